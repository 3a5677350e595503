//! One thread, seeded chance, a wall clock that stands still and timers that never wait.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ebla_model::Timestamp;
use ebla_runtime::{Runtime, Task};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};

struct World {
    tasks: Handle,
    start: Instant,
    random: Mutex<fastrand::Rng>,
}

/// Runs `work`, and then kills all that it has started. Panics if any of that did.
pub fn run<T>(seed: u64, work: impl AsyncFnOnce(Arc<dyn Runtime>) -> T) -> T {
    let threads = Builder::new_current_thread().enable_time().start_paused(true).build();
    let outcome = threads.expect("a runtime of one thread needs nothing").block_on(async {
        let (tasks, start) = (Handle::current(), tokio::time::Instant::now().into_std());
        work(Arc::new(World { tasks, start, random: fastrand::Rng::with_seed(seed).into() })).await
    });
    assert!(!HAS_PANICKED.take(), "a task panicked");
    outcome
}

thread_local!(static HAS_PANICKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

impl Runtime for World {
    fn wall_time(&self) -> Timestamp {
        1_000_000_000
    }

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn uptime(&self) -> Duration {
        self.now() - self.start
    }

    fn sleep(&self, duration: Duration) -> Task {
        Box::pin(tokio::time::sleep(duration))
    }

    fn yield_now(&self) -> Task {
        Box::pin(tokio::task::yield_now())
    }

    fn random(&self) -> u64 {
        self.random.lock().u64(..)
    }

    fn parallelism(&self) -> usize {
        2
    }

    fn spawn(&self, task: Task) {
        // Tokio would swallow a panic, and the test see only an error.
        let watched = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(task));
        self.tasks.spawn(async { watched.await.inspect_err(|_| HAS_PANICKED.set(true)) });
    }

    fn spawn_background(&self, task: Task) {
        self.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.spawn(Box::pin(async { job() }));
    }
}
