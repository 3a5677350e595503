//! A runtime on the test's own thread and clock.

use std::time::{Duration, Instant};

use ebla_model::Timestamp;
use ebla_runtime::{Runtime, Task};
use parking_lot::Mutex;

pub(crate) struct TokioRuntime(Mutex<fastrand::Rng>);

impl Default for TokioRuntime {
    fn default() -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(0)))
    }
}

impl Runtime for TokioRuntime {
    fn wall_time(&self) -> Timestamp {
        0
    }

    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn uptime(&self) -> Duration {
        unreachable!("routing holds no lease")
    }

    fn sleep(&self, duration: Duration) -> Task {
        Box::pin(tokio::time::sleep(duration))
    }

    fn yield_now(&self) -> Task {
        Box::pin(tokio::task::yield_now())
    }

    fn random(&self) -> u64 {
        self.0.lock().u64(..)
    }

    fn parallelism(&self) -> usize {
        1
    }

    fn spawn(&self, task: Task) {
        tokio::spawn(task);
    }

    fn spawn_background(&self, task: Task) {
        self.spawn(task);
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        job();
    }
}
