//! A simulated process: its tasks, and its own idea of the time.

use std::future::poll_fn;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Poll;
use std::time::{Duration, Instant};

use ebla_model::Timestamp;
use ebla_runtime::{Runtime, Task};

use super::scheduler::{Group, Scheduler};

#[expect(clippy::disallowed_methods, reason = "an instant can only be had from the clock")]
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
const WALL_TIME_AT_START: Timestamp = 1_800_000_000_000_000;

pub(crate) struct Process {
    scheduler: Arc<Scheduler>,
    pub(crate) group: Group,
    wall_offset: AtomicI64,
    /// How fast its uptime runs. Two clocks differ by no more than leases allow for.
    rate: f64,
}

impl Process {
    pub(crate) fn new(scheduler: &Arc<Scheduler>) -> Arc<Self> {
        Arc::new(Self {
            scheduler: scheduler.clone(),
            group: scheduler.new_id(),
            wall_offset: scheduler.random(|random| random.i64(-500_000..500_000)).into(),
            rate: scheduler.random(|random| 0.95 + random.f64() / 10.0),
        })
    }

    pub(crate) fn jump_clock(&self, microseconds: i64) {
        self.wall_offset.fetch_add(microseconds, Ordering::Relaxed);
    }

    pub(crate) fn is_dead(&self) -> bool {
        self.scheduler.is_killed(self.group)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.scheduler.is_paused(self.group)
    }
}

impl Runtime for Process {
    fn wall_time(&self) -> Timestamp {
        let elapsed = self.scheduler.now().as_micros() as Timestamp;
        WALL_TIME_AT_START + elapsed + self.wall_offset.load(Ordering::Relaxed)
    }

    fn now(&self) -> Instant {
        *ORIGIN + self.scheduler.now()
    }

    fn uptime(&self) -> Duration {
        self.scheduler.now().mul_f64(self.rate)
    }

    fn sleep(&self, duration: Duration) -> Task {
        Box::pin(self.scheduler.sleep(duration))
    }

    fn yield_now(&self) -> Task {
        let mut has_yielded = false;
        Box::pin(poll_fn(move |context| {
            if std::mem::replace(&mut has_yielded, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        }))
    }

    fn random(&self) -> u64 {
        self.scheduler.random(|random| random.u64(..))
    }

    fn parallelism(&self) -> usize {
        2
    }

    fn spawn(&self, task: Task) {
        self.scheduler.spawn(self.group, task);
    }

    fn spawn_background(&self, task: Task) {
        self.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let draw = |random: &mut fastrand::Rng| Duration::from_micros(1 << random.u32(4..14));
        let waits = [(); 2].map(|()| self.scheduler.random(draw));
        let scheduler = self.scheduler.clone();
        self.spawn(Box::pin(async move {
            scheduler.sleep(waits[0] + waits[1]).await;
            job();
        }));
    }
}
