//! Holds a flow of bytes to a rate.

use std::time::{Duration, Instant};

use ebla_runtime::Runtime;
use parking_lot::Mutex;

/// Shorter waits are saved up, since a timer cannot keep them.
const WAIT_MIN: Duration = Duration::from_millis(5);

/// When the bytes that have passed so far will have been paid for.
#[derive(Default)]
pub(crate) struct Pacer(Mutex<Option<Instant>>);

impl Pacer {
    /// Counts `bytes` as having passed.
    pub(crate) fn charge(&self, runtime: &dyn Runtime, bytes: usize, bytes_per_second: u64) {
        let cost = Duration::from_secs_f64(bytes as f64 / bytes_per_second as f64);
        let (now, mut paid_until) = (runtime.now(), self.0.lock());
        *paid_until = Some(paid_until.unwrap_or(now).max(now) + cost);
    }

    /// Waits until all that has passed so far is paid for.
    pub(crate) async fn wait(&self, runtime: &dyn Runtime) {
        let owed = self.0.lock().map(|paid_until| paid_until.duration_since(runtime.now()));
        if let Some(owed) = owed.filter(|&owed| owed >= WAIT_MIN) {
            runtime.sleep(owed).await;
        }
    }
}
