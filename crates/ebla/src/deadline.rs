//! Timeouts. The service is told the deadline so that it can stop working, and the client keeps it
//! too, since a peer that has hung tells no one.

use std::time::{Duration, Instant};

use ebla_model::{Context, Error, ErrorKind, Reply, Result};

/// The context of a call that starts now.
pub(crate) fn starting_now(timeout: Option<Duration>) -> Context {
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    Context { deadline, ..Context::default() }
}

/// Waits for `reply`, but not past the deadline of `context`.
pub(crate) async fn within<T>(context: &Context, reply: Reply<'_, T>) -> Result<T> {
    let Some(deadline) = context.deadline else { return reply.await };
    let late = || Error::new(ErrorKind::DeadlineExceeded, "the call timed out");
    // The timer alone would let a scan run on for as long as it never has to wait.
    if deadline <= Instant::now() {
        return Err(late());
    }
    tokio::time::timeout_at(deadline.into(), reply).await.map_err(|_| late())?
}
