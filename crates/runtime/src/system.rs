//! The operating system's clocks, and tokio's threads.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use ebla_model::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::{self, Handle, RuntimeFlavor};

use crate::{Runtime, Task};

static PARALLELISM: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// Threads of our own, so that a compaction never sits in front of a request, whatever kind of
/// runtime the caller has. The spare ones keep flushes moving while every processor compacts.
static BACKGROUND: LazyLock<runtime::Runtime> = LazyLock::new(|| {
    runtime::Builder::new_multi_thread()
        .worker_threads(*PARALLELISM + 2)
        .max_blocking_threads(64)
        .thread_name("ebla-background")
        .enable_all()
        .build()
        .expect("the system lets a process start a few threads")
});

/// The real [`Runtime`].
pub struct System;

impl Runtime for System {
    fn wall_time(&self) -> Timestamp {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        elapsed.as_micros().try_into().unwrap_or(Timestamp::MAX)
    }

    fn now(&self) -> Instant {
        Instant::now()
    }

    fn uptime(&self) -> Duration {
        // Elsewhere the monotonic clock is the one that counts a suspension.
        #[cfg(target_os = "linux")]
        let clock = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::Monotonic;
        clock_gettime(clock).try_into().unwrap_or_default()
    }

    fn sleep(&self, duration: Duration) -> Task {
        let _timers = BACKGROUND.enter();
        Box::pin(tokio::time::sleep(duration))
    }

    fn yield_now(&self) -> Task {
        Box::pin(tokio::task::yield_now())
    }

    fn random(&self) -> u64 {
        // The standard library keys this hash from the operating system, anew for each call.
        RandomState::new().hash_one(())
    }

    fn parallelism(&self) -> usize {
        *PARALLELISM
    }

    fn spawn(&self, task: Task) {
        // A current-thread runtime runs tasks only while its owner waits in it, and others may be
        // waiting for this one.
        let has_threads = |caller: &Handle| caller.runtime_flavor() == RuntimeFlavor::MultiThread;
        Handle::try_current()
            .ok()
            .filter(has_threads)
            .as_ref()
            .unwrap_or(BACKGROUND.handle())
            .spawn(task);
    }

    fn spawn_background(&self, task: Task) {
        BACKGROUND.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        BACKGROUND.spawn_blocking(job);
    }
}
