//! Reads `ReadRowsResponse` messages into a [`RowSink`].
//!
//! The sink is given committed rows only, so a read that breaks off can resume after the last of
//! them. A row within one message is borrowed from it; one that spans messages is gathered first.

use bytes::Bytes;
use ebla_model::limits::ROW_READ_BYTES_MAX;
use ebla_model::{Cell, ReadStats, Result, Row, RowSink, Timestamp};
use smallvec::SmallVec;

use crate::proto::{Fields, malformed};

/// One `CellChunk`.
#[derive(Default)]
struct Chunk<'a> {
    key: &'a [u8],
    family: Option<&'a str>,
    qualifier: Option<&'a [u8]>,
    timestamp: Timestamp,
    label: Option<&'a str>,
    value: &'a [u8],
    value_continues: bool,
    reset: bool,
    commit: bool,
}

impl<'a> Chunk<'a> {
    #[inline(always)]
    fn decode(mut fields: Fields<'a>) -> Result<Self> {
        let mut chunk = Self::default();
        while let Some(field) = fields.next()? {
            match field.tag {
                1 => chunk.key = field.bytes()?,
                2 => chunk.family = Some(field.message()?.text(1)?),
                3 => chunk.qualifier = Some(field.message()?.bytes(1)?),
                4 => chunk.timestamp = field.int()?,
                5 => chunk.label = Some(field.text()?),
                6 => chunk.value = field.bytes()?,
                7 => chunk.value_continues = field.flag()?,
                8 => chunk.reset = field.flag()?,
                9 => chunk.commit = field.flag()?,
                _ => {}
            }
        }
        Ok(chunk)
    }
}

/// A cell whose value is still arriving. Its column is the row's current one.
struct SplitCell {
    timestamp: Timestamp,
    label: Option<String>,
    value: Vec<u8>,
}

/// The part of an uncommitted row that is owned, because it outlives a message or was split.
#[derive(Default)]
struct Gathered {
    row: Option<Row>,
    bytes: usize,
    split: Option<SplitCell>,
}

impl Gathered {
    fn push(&mut self, key: &[u8], cell: Cell<'_>) -> Result<()> {
        self.grow(cell.family.len() + cell.qualifier.len() + cell.value.len())?;
        self.row.get_or_insert_with(|| Row::new(key)).push(cell);
        Ok(())
    }

    /// Servers count a row's size in their own ways, so this only stops one that never ends.
    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes + 1;
        if self.bytes > 8 * ROW_READ_BYTES_MAX {
            return Err(malformed("a row is far past the limit on its size"));
        }
        Ok(())
    }
}

/// The state of one reply. After an error, only its progress means anything.
#[derive(Default)]
pub struct ChunkDecoder {
    /// The key, family and qualifier that the next message's first chunk inherits.
    column: (Vec<u8>, String, Vec<u8>),
    gathered: Gathered,
    passed_key: Vec<u8>,
    passed_key_was_skipped: bool,
    keys_passed: u64,
    stats: ReadStats,
}

impl ChunkDecoder {
    /// Gives `sink` the rows that `message` commits.
    pub fn decode(&mut self, message: &Bytes, sink: &mut dyn RowSink) -> Result<()> {
        let inherited = std::mem::take(&mut self.column);
        let (mut key, mut family, mut qualifier) =
            (&inherited.0[..], &inherited.1[..], &inherited.2[..]);
        let mut cells = SmallVec::<[Cell<'_>; 16]>::new();
        let mut fields = Fields::of(message);
        while let Some(field) = fields.next()? {
            if field.tag != 1 {
                continue;
            }
            let chunk = Chunk::decode(field.message()?)?;
            if chunk.reset {
                (key, self.gathered) = (&[], Gathered::default());
                cells.clear();
                continue;
            }
            if key.is_empty() {
                if chunk.key.is_empty() || chunk.family.is_none() || chunk.qualifier.is_none() {
                    return Err(malformed("a row starts without its key or column"));
                }
                key = chunk.key;
            } else if !chunk.key.is_empty() && chunk.key != key {
                return Err(malformed("a row starts before the last was committed"));
            }
            family = chunk.family.unwrap_or(family);
            qualifier = chunk.qualifier.unwrap_or(qualifier);
            let Chunk { timestamp, value, label, .. } = chunk;
            let cell = Cell { family, qualifier, timestamp, value, label };
            if chunk.value_continues || self.gathered.split.is_some() {
                cells.drain(..).try_for_each(|cell| self.gathered.push(key, cell))?;
                self.gather_piece(key, cell, chunk.value_continues)?;
            } else {
                cells.push(cell);
            }
            if chunk.commit {
                self.commit(std::mem::take(&mut key), &mut cells, sink)?;
                cells.clear();
            }
        }
        if !key.is_empty() {
            cells.drain(..).try_for_each(|cell| self.gathered.push(key, cell))?;
            self.column = (key.into(), family.into(), qualifier.into());
        }
        self.decode_progress(Fields::of(message))
    }

    fn gather_piece(&mut self, key: &[u8], piece: Cell<'_>, continues: bool) -> Result<()> {
        self.gathered.grow(piece.value.len())?;
        let mut split = self.gathered.split.take().unwrap_or_else(|| SplitCell {
            timestamp: piece.timestamp,
            label: piece.label.map(Into::into),
            value: Vec::new(),
        });
        split.value.extend_from_slice(piece.value);
        if continues {
            self.gathered.split = Some(split);
            return Ok(());
        }
        let (timestamp, label) = (split.timestamp, split.label.as_deref());
        self.gathered.push(key, Cell { timestamp, label, value: &split.value, ..piece })
    }

    fn commit(&mut self, key: &[u8], cells: &mut [Cell<'_>], sink: &mut dyn RowSink) -> Result<()> {
        if self.gathered.split.is_some() {
            return Err(malformed("a row is committed in the middle of a value"));
        }
        self.gathered.bytes = 0;
        match self.gathered.row.take() {
            None => self.emit(key, cells, sink),
            Some(row) => {
                let mut all: Vec<_> = row.cells().chain(cells.iter().copied()).collect();
                self.emit(key, &mut all, sink);
            }
        }
        Ok(())
    }

    fn emit(&mut self, key: &[u8], cells: &mut [Cell<'_>], sink: &mut dyn RowSink) {
        // Google's API leaves the order of families open; the model does not.
        let in_order =
            |a: &Cell<'_>, b: &Cell<'_>| std::ptr::eq(a.family, b.family) || a.family <= b.family;
        if !cells.is_sorted_by(in_order) {
            cells.sort_by_key(|cell| cell.family);
        }
        sink.start_row(key);
        cells.iter().for_each(|&cell| sink.cell(cell));
        sink.end_row();
        self.pass(key, false);
        self.stats.rows_returned += 1;
        self.stats.cells_returned += cells.len() as u64;
    }

    fn decode_progress(&mut self, mut fields: Fields<'_>) -> Result<()> {
        while let Some(field) = fields.next()? {
            match field.tag {
                2 if !field.bytes()?.is_empty() => self.pass(field.bytes()?, true),
                3 => {
                    let counts = field.message()?.message(1)?.message(1)?;
                    self.stats.rows_seen = counts.int(1)?.cast_unsigned();
                    self.stats.cells_seen = counts.int(3)?.cast_unsigned();
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn pass(&mut self, key: &[u8], skipped: bool) {
        self.passed_key.clear();
        self.passed_key.extend_from_slice(key);
        self.passed_key_was_skipped = skipped;
        self.keys_passed += 1;
    }

    /// Checks that the reply may end here.
    pub fn finish(&self) -> Result<()> {
        if self.column.0.is_empty() { Ok(()) } else { Err(malformed("the reply ends mid-row")) }
    }

    /// Forgets the uncommitted row, to go on with the reply to a resumed read.
    pub fn restart(&mut self) {
        (self.column, self.gathered) = Default::default();
    }

    /// The last key that the read has returned or skipped: it resumes after this one.
    pub fn passed_key(&self) -> Option<&[u8]> {
        Some(&self.passed_key[..]).filter(|key| !key.is_empty())
    }

    /// How often [`Self::passed_key`] has moved on.
    pub fn keys_passed(&self) -> u64 {
        self.keys_passed
    }

    /// [`Self::passed_key`], if that row was not returned.
    pub fn skipped_key(&self) -> Option<&[u8]> {
        self.passed_key().filter(|_| self.passed_key_was_skipped)
    }

    /// The work so far. Until the server reports what it saw, that is what it has returned.
    pub fn stats(&self) -> ReadStats {
        match self.stats {
            ReadStats { rows_seen: 0, rows_returned, cells_returned, .. } => {
                ReadStats { rows_seen: rows_returned, cells_seen: cells_returned, ..self.stats }
            }
            reported => reported,
        }
    }
}
