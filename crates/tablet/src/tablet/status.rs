//! What a tablet tells the server that schedules its maintenance.

use std::collections::VecDeque;

use bytes::Bytes;
use ebla_model::Timestamp;

use super::Tablet;
use super::sections::stored_bytes;
use crate::ids::Lsn;

/// A prime, so that sampling does not fall into step with a client's pattern.
const SAMPLE_INTERVAL: u64 = 509;
const SAMPLES_MAX: usize = 64;
/// Any prefix of a key will do to split at.
const SAMPLE_BYTES_MAX: usize = 256;

/// A tablet's condition at one moment.
#[derive(Clone, Debug, Default)]
pub struct TabletStatus {
    /// The size of its files' rows.
    pub stored_bytes: u64,
    /// The size of the memtable that takes writes.
    pub active_bytes: u64,
    /// When that memtable took its first.
    pub active_since: Option<Timestamp>,
    /// The size of the memtables that wait for a flush, if any does.
    pub frozen_bytes: Option<u64>,
    /// The oldest record of the log that it still needs.
    pub oldest_unflushed: Option<Lsn>,
    /// The most files that a read of one family of one row may meet.
    pub depth: usize,
    /// How much [`Tablet::merge`] would rewrite, if it has work.
    pub merge_bytes: Option<u64>,
    /// Whether only [`Tablet::compact`] can do the merging that is due.
    pub must_regroup: bool,
    /// From when on [`Tablet::compact`] would free space that should be freed.
    pub major_due: Option<Timestamp>,
    /// How many keys and ranges have been read in it and rows written, since it was opened.
    pub requests: u64,
}

impl TabletStatus {
    /// The size of its rows, in files and in memory.
    pub fn bytes(&self) -> u64 {
        self.stored_bytes + self.active_bytes + self.frozen_bytes.unwrap_or(0)
    }
}

/// Counts requests, and keeps a few recent keys.
#[derive(Default)]
pub(super) struct Traffic {
    requests: u64,
    samples: VecDeque<Bytes>,
}

impl Traffic {
    #[inline]
    pub(super) fn count(&mut self, key: &[u8]) {
        self.requests += 1;
        if self.requests.is_multiple_of(SAMPLE_INTERVAL) {
            self.samples.truncate(SAMPLES_MAX - 1);
            self.samples
                .push_front(Bytes::copy_from_slice(&key[..key.len().min(SAMPLE_BYTES_MAX)]));
        }
    }

    pub(super) fn samples(&self) -> Vec<Bytes> {
        self.samples.iter().cloned().collect()
    }
}

impl Tablet {
    /// The tablet's condition now.
    pub fn status(&self) -> TabletStatus {
        let state = self.state.lock();
        let (frozen, plan) = (&state.view.frozen, &state.view.plan);
        TabletStatus {
            stored_bytes: stored_bytes(&state.view.sections),
            active_bytes: state.active_bytes.unsigned_abs(),
            active_since: state.first_write.map(|(_, time)| time),
            frozen_bytes: frozen
                .iter()
                .map(|frozen| frozen.bytes.unsigned_abs())
                .reduce(|a, b| a + b),
            oldest_unflushed: frozen
                .iter()
                .find_map(|frozen| frozen.first_lsn)
                .or(state.first_write.map(|(lsn, _)| lsn)),
            depth: plan.depth,
            merge_bytes: plan
                .merges
                .iter()
                .map(|(_, inputs)| stored_bytes(inputs))
                .reduce(|a, b| a + b),
            must_regroup: plan.must_regroup,
            major_due: plan.major_due,
            requests: state.traffic.requests,
        }
    }
}
