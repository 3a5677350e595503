//! The threads on which a store's requests run.
//!
//! Invariant: they only move bytes. A connection lives on the threads that opened it, so if callers
//! ran their own requests, a write of the log could wait behind a compaction.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let processors = std::thread::available_parallelism().map_or(1, usize::from);
    Builder::new_multi_thread()
        .worker_threads((processors / 4).clamp(2, 8))
        .max_blocking_threads(64)
        .thread_name("ebla-store")
        .enable_all()
        .build()
        .expect("the system lets a process start a few threads")
});

/// The threads, for work that nobody waits for.
pub(crate) fn handle() -> &'static Handle {
    RUNTIME.handle()
}

/// Starts `work` at once. It runs to its end even if the caller stops waiting.
pub(crate) fn run<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = T> {
    outcome(RUNTIME.spawn(work))
}

/// As [`run`], for a job that waits in system calls.
pub(crate) fn blocking<T: Send + 'static>(
    job: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = T> {
    outcome(RUNTIME.spawn_blocking(job))
}

/// The result of a task that nobody aborts.
pub(crate) async fn outcome<T>(task: JoinHandle<T>) -> T {
    task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}
