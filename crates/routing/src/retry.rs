//! Which failures are worth another attempt, how soon, and for how long.

use std::time::{Duration, Instant};

use ebla_model::{Context, Error, ErrorKind, Result};
use ebla_runtime::Runtime;

const PAUSE_MIN: Duration = Duration::from_millis(5);
/// Short, since it adds to the time that a failover takes.
const PAUSE_MAX: Duration = Duration::from_millis(100);
/// Giving up this early lets the caller hear the cause, and that nothing was applied.
const DEADLINE_MARGIN: Duration = Duration::from_millis(10);

pub(crate) fn unavailable(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unavailable, cause)
}

pub(crate) fn is_unavailable(error: &Error) -> bool {
    error.kind() == ErrorKind::Unavailable
}

/// The failure of a call that changes nothing, for which a lost reply is as good as a refusal.
pub(crate) fn repeatable(error: Error) -> Error {
    match error.kind() {
        ErrorKind::Unknown => unavailable(error.message()),
        _ => error,
    }
}

/// Paces the attempts at one call. It reads no clock until something goes wrong.
pub(crate) struct Retry {
    patience: Duration,
    deadline: Option<Instant>,
    /// Set at the first sign of trouble.
    limit: Option<Instant>,
    failures: u32,
}

impl Retry {
    pub(crate) fn new(patience: Duration, context: &Context) -> Self {
        Self { patience, deadline: context.deadline, limit: None, failures: 0 }
    }

    /// Starts afresh, since the call has made progress.
    pub(crate) fn reset(&mut self) {
        (self.limit, self.failures) = (None, 0);
    }

    /// Whether even the attempt that follows a failure at once has failed.
    pub(crate) fn is_backing_off(&self) -> bool {
        self.failures > 1
    }

    /// When patience or the deadline runs out.
    pub(crate) fn limit(&mut self, runtime: &dyn Runtime) -> Instant {
        *self.limit.get_or_insert_with(|| {
            let limit = runtime.now() + self.patience;
            self.deadline.map_or(limit, |deadline| deadline.min(limit))
        })
    }

    /// Waits until the next attempt is due, or hands `cause` back if there should be none.
    pub(crate) async fn pause(&mut self, runtime: &dyn Runtime, cause: Error) -> Result<()> {
        if !is_unavailable(&cause) {
            return Err(cause);
        }
        let left = self.limit(runtime).saturating_duration_since(runtime.now());
        let Some(left) = left.checked_sub(DEADLINE_MARGIN).filter(|left| !left.is_zero()) else {
            return Err(cause);
        };
        self.failures = self.failures.saturating_add(1);
        if self.is_backing_off() {
            let pause = PAUSE_MIN.saturating_mul(2_u32.saturating_pow(self.failures - 2));
            // Chance keeps the callers that failed together from returning together.
            let percent = 75 + (runtime.random() % 26) as u32;
            let pause = pause.min(PAUSE_MAX) * percent / 100;
            if pause >= left {
                return Err(cause);
            }
            runtime.sleep(pause).await;
        }
        Ok(())
    }
}
