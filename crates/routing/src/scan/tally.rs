//! What a read has given its caller, which is where it resumes and when it ends.

use ebla_model::{Cell, ReadStats, RowSink};
use smallvec::SmallVec;

#[derive(Default)]
pub(super) struct Tally {
    /// The rows that the limit still allows.
    pub(super) rows_left: u64,
    /// Grows whenever a row begins or ends, or a key is skipped.
    pub(super) steps: u64,
    pub(super) is_within_row: bool,
    /// The last key that was given or skipped. Empty at first, which no row's key is.
    passed_key: SmallVec<[u8; 64]>,
    was_skipped: bool,
    /// What was given, and what the streams that have ended saw.
    stats: ReadStats,
}

impl Tally {
    pub(super) fn new(limit: Option<u64>) -> Self {
        Self { rows_left: limit.unwrap_or(u64::MAX), ..Self::default() }
    }

    pub(super) fn rows_given(&self) -> u64 {
        self.stats.rows_returned
    }

    pub(super) fn passed_key(&self) -> Option<&[u8]> {
        Some(&self.passed_key[..]).filter(|key| !key.is_empty())
    }

    pub(super) fn skipped_key(&self) -> Option<&[u8]> {
        self.passed_key().filter(|_| self.was_skipped)
    }

    /// Notes a stream's last skipped key, which counts only between rows and within the limit.
    pub(super) fn skip_to(&mut self, key: &[u8]) {
        if !self.is_within_row && self.rows_left > 0 && *self.passed_key != *key {
            self.pass(key, true);
        }
    }

    fn pass(&mut self, key: &[u8], was_skipped: bool) {
        self.passed_key.clear();
        self.passed_key.extend_from_slice(key);
        self.was_skipped = was_skipped;
        self.steps += 1;
    }

    /// The work so far, with that of the stream that is being read.
    pub(super) fn stats(&self, stream: ReadStats) -> ReadStats {
        ReadStats {
            rows_seen: self.stats.rows_seen + stream.rows_seen,
            cells_seen: self.stats.cells_seen + stream.cells_seen,
            ..self.stats
        }
    }

    pub(super) fn end_stream(&mut self, stream: ReadStats) {
        self.stats = self.stats(stream);
    }
}

/// Passes rows on to a sink and tallies them. It drops those past the limit, which a stream that
/// was opened ahead could not know.
pub(super) struct Tallying<'a> {
    pub(super) tally: &'a mut Tally,
    pub(super) sink: &'a mut dyn RowSink,
}

impl RowSink for Tallying<'_> {
    fn start_row(&mut self, key: &[u8]) {
        if self.tally.rows_left > 0 {
            self.tally.pass(key, false);
            self.tally.is_within_row = true;
            self.sink.start_row(key);
        }
    }

    fn cell(&mut self, cell: Cell<'_>) {
        if self.tally.is_within_row {
            self.tally.stats.cells_returned += 1;
            self.sink.cell(cell);
        }
    }

    fn end_row(&mut self) {
        if std::mem::take(&mut self.tally.is_within_row) {
            self.tally.steps += 1;
            self.tally.rows_left -= 1;
            self.tally.stats.rows_returned += 1;
            self.sink.end_row();
        }
    }

    fn is_full(&self) -> bool {
        self.tally.rows_left == 0 || self.sink.is_full()
    }

    fn admits(&mut self, bytes: usize) -> bool {
        self.sink.admits(bytes)
    }
}
