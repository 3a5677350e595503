//! Feeds one row at a time through a scan's filter into its sink.
//!
//! It can pause at any cell, and within the matching of a large value, so the work between pauses is
//! bounded. A large cell is neither loaded nor given until the sink admits it.

use ebla_model::filter::limits::COPIED_BYTES_MAX;
use ebla_model::filter::{Evaluator, Pass, Want};
use ebla_model::limits::{LARGE_CELL_BYTES, ROW_READ_BYTES_MAX};
use ebla_model::{Cell, Error, ReadStats, Result, RowSink};

use super::reader::{Flow, Reader, Visit};
use crate::engine::Engine;

/// About a millisecond's worth of rows and cells.
pub(super) const WORK_MAX: u64 = 16 << 10;
/// A value costs work even if the filter gives the sink nothing of it.
const VALUE_BYTES_PER_WORK: u64 = 1 << 10;
/// A filter's effort is its worst case, which few come near.
const EFFORT_PER_WORK: u64 = 2 << 10;

/// How much of a row has been dealt with.
pub(super) enum Given {
    All,
    /// The rest must come from the same reader.
    Part,
    /// The sink has had nothing of the row, and cannot take it yet. It is read again later, so
    /// that a scan that waits holds no large cell.
    Nothing,
}

pub(super) struct RowFeed {
    pub(super) filter: Evaluator,
    pub(super) row: RowProgress,
    pub(super) stats: ReadStats,
    /// What has been done since the scan last rested.
    pub(super) work: u64,
    /// Whether the row has been put off already. Doing so twice could go on for ever.
    is_second_try: bool,
}

/// What a scan has given of the current row.
#[derive(Default)]
pub(super) struct RowProgress {
    pub(super) is_seen: bool,
    pub(super) is_started: bool,
    is_replay: bool,
    /// Whether the sink has admitted the cell that the reader has postponed.
    is_admitted: bool,
    has_too_many_copies: bool,
    bytes: usize,
}

impl RowFeed {
    pub(super) fn new(filter: Evaluator) -> Self {
        let (row, stats) = Default::default();
        Self { filter, row, stats, work: 0, is_second_try: false }
    }

    /// The size past which cells may take too much memory or time to be given without a look.
    pub(super) fn bulky_bytes(&self) -> usize {
        if self.filter.passes_all() {
            return LARGE_CELL_BYTES;
        }
        let quick_bytes = Evaluator::STUDY_EFFORT / self.filter.effort(1, 1).max(1);
        (LARGE_CELL_BYTES / self.filter.copies_max().max(1)).min(quick_bytes as usize)
    }

    /// Begins a row, and says whether it may yield a cell.
    #[inline]
    pub(super) fn start_row(&mut self, key: &[u8]) -> bool {
        self.work += 1 + self.filter.effort(key.len(), 0) / EFFORT_PER_WORK;
        self.row = RowProgress::default();
        self.filter.passes_all() || self.filter.start_row(key)
    }

    /// Passes the rest of the reader's row through the filter, as often as the filter asks.
    #[inline]
    pub(super) async fn give_row(
        &mut self,
        reader: &mut Reader,
        engine: &Engine,
        sink: &mut dyn RowSink,
    ) -> Result<Given> {
        let passes_all = self.filter.passes_all();
        loop {
            if let Some((bytes, value)) = reader.postponed()
                && let Some(given) = self.prepare(bytes, value, sink)
            {
                return Ok(given);
            }
            let Self { filter, row, stats, work, .. } = self;
            let visit = reader.visit(engine, |key, _, cell| {
                row.is_seen = true;
                stats.cells_seen += u64::from(!row.is_replay);
                *work += 1 + cell.value.len() as u64 / VALUE_BYTES_PER_WORK;
                let want = if passes_all {
                    row.give(key, cell, sink, stats);
                    Want::NextCell
                } else {
                    *work +=
                        filter.effort(cell.qualifier.len(), cell.value.len()) / EFFORT_PER_WORK;
                    let bytes_max = row.bytes + size(cell) + COPIED_BYTES_MAX;
                    filter.push(cell, &mut |copy| {
                        row.has_too_many_copies |= row.bytes + size(copy) > bytes_max;
                        row.give(key, copy, sink, stats);
                    })
                };
                Flow { want, pause: row.must_pause(sink, *work) }
            });
            let visit = visit.await?;
            self.row.check(reader.key())?;
            match visit {
                Visit::Postponed => {}
                Visit::Paused => return Ok(Given::Part),
                Visit::Complete if passes_all || self.filter.end_pass() == Pass::Done => {
                    self.is_second_try = false;
                    return Ok(Given::All);
                }
                Visit::Complete => {
                    self.row.is_replay = true;
                    reader.rewind();
                }
            }
        }
    }

    /// Readies the sink and the filter for a bulky cell, or says how the fill must end.
    #[cold]
    fn prepare(
        &mut self,
        bytes: usize,
        value: Option<&[u8]>,
        sink: &mut dyn RowSink,
    ) -> Option<Given> {
        let with_copies =
            bytes.saturating_mul(self.filter.copies_max()).min(bytes + COPIED_BYTES_MAX);
        if with_copies > LARGE_CELL_BYTES && !self.row.is_admitted && !sink.admits(with_copies) {
            let must_stay = self.row.is_started || std::mem::replace(&mut self.is_second_try, true);
            return Some(if must_stay { Given::Part } else { Given::Nothing });
        }
        self.row.is_admitted = true;
        while value.is_some_and(|value| !self.filter.study(value)) {
            self.work += Evaluator::STUDY_EFFORT / EFFORT_PER_WORK;
            if self.work >= WORK_MAX {
                return Some(Given::Part);
            }
        }
        self.row.is_admitted = false;
        None
    }
}

/// What a cell counts for in a row's size.
#[inline]
fn size(cell: Cell<'_>) -> usize {
    const COORDINATES_BYTES: usize = 16;
    cell.qualifier.len() + cell.value.len() + COORDINATES_BYTES
}

impl RowProgress {
    /// A row is cut only once it has grown this large, since a pause within a row pins its reader.
    const UNCUT_BYTES: usize = 256 << 10;

    #[inline]
    fn give(&mut self, key: &[u8], cell: Cell<'_>, sink: &mut dyn RowSink, stats: &mut ReadStats) {
        self.bytes += size(cell);
        if self.is_past_a_limit() {
            return;
        }
        if !self.is_started {
            self.is_started = true;
            sink.start_row(key);
        }
        sink.cell(cell);
        stats.cells_returned += 1;
    }

    #[inline]
    fn is_past_a_limit(&self) -> bool {
        self.bytes > ROW_READ_BYTES_MAX || self.has_too_many_copies
    }

    #[inline]
    fn check(&self, key: &[u8]) -> Result<()> {
        if !self.is_past_a_limit() {
            return Ok(());
        }
        Err(match self.has_too_many_copies {
            true => Error::invalid(format!(
                "the filter's interleaves make over {} MiB of copies of one cell",
                COPIED_BYTES_MAX >> 20
            )),
            false => Error::row_too_large(key),
        })
    }

    #[inline]
    fn must_pause(&self, sink: &dyn RowSink, work: u64) -> bool {
        work >= 2 * WORK_MAX
            || (self.bytes >= Self::UNCUT_BYTES && (self.is_past_a_limit() || sink.is_full()))
    }
}
