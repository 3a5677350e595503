//! Rows as a read returns them: borrowed cell by cell, or owned whole.

use std::collections::VecDeque;
use std::fmt;

use crate::Timestamp;

/// One version of one column, borrowed from wherever it is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell<'a> {
    /// The column's family.
    pub family: &'a str,
    /// The column's qualifier.
    pub qualifier: &'a [u8],
    /// The version.
    pub timestamp: Timestamp,
    /// The contents.
    pub value: &'a [u8],
    /// The label that a filter attached.
    pub label: Option<&'a str>,
}

impl Cell<'_> {
    /// The value as a counter, if it has the 8 bytes of one.
    pub fn as_i64(&self) -> Option<i64> {
        self.value.try_into().ok().map(i64::from_be_bytes)
    }
}

impl fmt::Debug for Cell<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (qualifier, value) = (self.qualifier.escape_ascii(), self.value.escape_ascii());
        write!(formatter, "{}:{qualifier}@{}={value}", self.family, self.timestamp)?;
        self.label.map_or(Ok(()), |label| write!(formatter, " [{label}]"))
    }
}

/// Receives the rows of a read, straight from storage.
///
/// Each row is one `start_row`, at least one `cell`, and one `end_row`.
pub trait RowSink: Send {
    /// A row begins.
    fn start_row(&mut self, key: &[u8]);
    /// The row's next cell.
    fn cell(&mut self, cell: Cell<'_>);
    /// The row is complete.
    fn end_row(&mut self);
    /// Whether the reader should pause soon, even within a row, so that the sink can be drained.
    fn is_full(&self) -> bool;
    /// Whether the reader may go on to a cell of about `bytes`, which is past
    /// [`LARGE_CELL_BYTES`](crate::limits::LARGE_CELL_BYTES). A sink that says no must then be
    /// full, and say yes in the next fill.
    fn admits(&mut self, _bytes: usize) -> bool {
        true
    }
}

/// A row that owns its key and cells, in a few allocations however many cells it has.
#[derive(Clone, PartialEq, Eq)]
pub struct Row {
    /// The key, then each cell's qualifier and value.
    bytes: Vec<u8>,
    key_len: usize,
    /// Each family's name, once, and each label.
    text: String,
    cells: Vec<CellEnds>,
}

/// Where a cell's parts end. Each starts where the part before it ends, except the family.
#[derive(Clone, Copy, PartialEq, Eq)]
struct CellEnds {
    timestamp: Timestamp,
    family: (u32, u32),
    label: (u32, u32),
    qualifier_end: u32,
    value_end: u32,
}

/// Reads are limited to far less than 4 GiB a row.
fn offset(length: usize) -> u32 {
    u32::try_from(length).expect("a row is under 4 GiB")
}

impl Row {
    /// A row with no cells yet.
    pub fn new(key: &[u8]) -> Self {
        Self::with_capacity(key, 0, 0)
    }

    fn with_capacity(key: &[u8], bytes: usize, cells: usize) -> Self {
        let mut bytes = Vec::with_capacity(bytes);
        bytes.extend_from_slice(key);
        Self { bytes, key_len: key.len(), text: String::new(), cells: Vec::with_capacity(cells) }
    }

    /// Appends a cell. Cells must come in their order.
    #[inline]
    pub fn push(&mut self, cell: Cell<'_>) {
        let family = match self.cells.last() {
            Some(last) if self.text_at(last.family) == cell.family => last.family,
            _ => self.push_text(cell.family),
        };
        let label = cell.label.map_or((0, 0), |label| self.push_text(label));
        self.bytes.extend_from_slice(cell.qualifier);
        let qualifier_end = offset(self.bytes.len());
        self.bytes.extend_from_slice(cell.value);
        let (timestamp, value_end) = (cell.timestamp, offset(self.bytes.len()));
        self.cells.push(CellEnds { timestamp, family, label, qualifier_end, value_end });
    }

    fn push_text(&mut self, text: &str) -> (u32, u32) {
        let start = offset(self.text.len());
        self.text.push_str(text);
        (start, offset(self.text.len()))
    }

    #[inline]
    fn text_at(&self, (start, end): (u32, u32)) -> &str {
        &self.text[start as usize..end as usize]
    }

    /// The row key.
    #[inline]
    pub fn key(&self) -> &[u8] {
        &self.bytes[..self.key_len]
    }

    /// The cells: families by name, qualifiers ascending, versions newest first.
    #[inline]
    pub fn cells(&self) -> Cells<'_> {
        Cells { row: self, ends: self.cells.iter(), start: self.key_len }
    }

    /// The versions of one column, newest first.
    pub fn versions(
        &self,
        family: &str,
        qualifier: impl AsRef<[u8]>,
    ) -> impl Iterator<Item = Cell<'_>> {
        self.cells()
            .filter(move |cell| cell.family == family && cell.qualifier == qualifier.as_ref())
    }

    /// The value of a column's newest version.
    pub fn value(&self, family: &str, qualifier: impl AsRef<[u8]>) -> Option<&[u8]> {
        self.versions(family, qualifier).next().map(|cell| cell.value)
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ", self.key().escape_ascii())?;
        formatter.debug_list().entries(self.cells()).finish()
    }
}

/// The cells of a [`Row`].
#[derive(Clone)]
pub struct Cells<'a> {
    row: &'a Row,
    ends: std::slice::Iter<'a, CellEnds>,
    start: usize,
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline]
    fn next(&mut self) -> Option<Cell<'a>> {
        let ends = self.ends.next()?;
        let (qualifier_end, value_end) = (ends.qualifier_end as usize, ends.value_end as usize);
        let start = std::mem::replace(&mut self.start, value_end);
        Some(Cell {
            family: self.row.text_at(ends.family),
            qualifier: &self.row.bytes[start..qualifier_end],
            timestamp: ends.timestamp,
            value: &self.row.bytes[qualifier_end..value_end],
            label: (ends.label.1 > 0).then(|| self.row.text_at(ends.label)),
        })
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ends.size_hint()
    }
}

impl ExactSizeIterator for Cells<'_> {}

/// A [`RowSink`] that builds owned rows.
#[derive(Default)]
pub struct RowCollector {
    complete: VecDeque<Row>,
    complete_bytes: usize,
    partial: Option<Row>,
    /// The bytes and cells of the row before, since neighbours tend to be alike.
    last_shape: (usize, usize),
}

impl RowCollector {
    /// Small enough that rows are still in the processor's cache when they are taken.
    const FULL_BYTES: usize = 128 << 10;
    /// Guessing no larger than this keeps one huge row from inflating the next.
    const GUESS_MAX: (usize, usize) = (16 << 10, 128);

    /// Takes the next complete row.
    #[inline]
    pub fn pop(&mut self) -> Option<Row> {
        let row = self.complete.pop_front()?;
        self.complete_bytes -= row.footprint();
        Some(row)
    }
}

impl Row {
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + self.cells.len() * size_of::<CellEnds>()
    }
}

impl RowSink for RowCollector {
    fn start_row(&mut self, key: &[u8]) {
        self.partial = Some(Row::with_capacity(key, self.last_shape.0, self.last_shape.1));
    }

    fn cell(&mut self, cell: Cell<'_>) {
        self.partial.as_mut().expect("a row was started").push(cell);
    }

    fn end_row(&mut self) {
        let row = self.partial.take().expect("a row was started");
        let (bytes_max, cells_max) = Self::GUESS_MAX;
        self.last_shape = (row.bytes.len().min(bytes_max), row.cells.len().min(cells_max));
        self.complete_bytes += row.footprint();
        self.complete.push_back(row);
    }

    fn is_full(&self) -> bool {
        self.complete_bytes >= Self::FULL_BYTES
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_back_the_cells_it_was_given() {
        let cell = |family, qualifier: &'static str, timestamp, value: &'static str, label| Cell {
            family,
            qualifier: qualifier.as_bytes(),
            timestamp,
            value: value.as_bytes(),
            label,
        };
        let cells = [
            cell("f", "", 9, "new", None),
            cell("f", "", 1, "", Some("old")),
            cell("größe", "q", 0, "v", None),
        ];
        let mut row = Row::new(b"key");
        cells.into_iter().for_each(|cell| row.push(cell));
        assert_eq!(row.key(), b"key");
        assert_eq!(row.cells().collect::<Vec<_>>(), cells);
        assert_eq!(row.value("f", ""), Some(&b"new"[..]));
        assert_eq!(row.value("f", "q"), None);
    }
}
