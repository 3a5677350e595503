//! Row locks, for writes that read first. Other writes only check that their row is not held.

use std::pin::pin;

use bytes::Bytes;
use parking_lot::MutexGuard;

use crate::tablet::{State, Tablet};

/// Keeps other writers off a row until it is dropped.
pub(super) struct RowHold<'a> {
    tablet: &'a Tablet,
    key: &'a Bytes,
}

impl Tablet {
    /// Runs `act` under the tablet's lock, at a moment when nobody holds the row `key`.
    #[inline]
    pub(super) async fn when_free<T>(
        &self,
        key: &[u8],
        act: impl FnOnce(MutexGuard<'_, State>) -> T,
    ) -> T {
        loop {
            let released = {
                let state = self.state.lock();
                if !state.held_rows.contains(key) {
                    return act(state);
                }
                // Taken under the lock, so it hears of any later release.
                self.row_released.notified()
            };
            pin!(released).await;
        }
    }

    pub(super) async fn hold<'a>(&'a self, key: &'a Bytes) -> RowHold<'a> {
        self.when_free(key, |mut state| state.held_rows.insert(key.clone())).await;
        RowHold { tablet: self, key }
    }
}

impl Drop for RowHold<'_> {
    fn drop(&mut self) {
        self.tablet.state.lock().held_rows.remove(self.key);
        self.tablet.row_released.notify_waiters();
    }
}
