//! Writes rows as framed `ReadRowsResponse` messages, straight into the buffer that is sent.
//!
//! A row is committed by a flag on its last chunk, and a sink learns that a cell was the last only
//! afterwards. So each chunk leaves room in its length for the flag, and while a row is open its
//! newest chunk is never handed out.

use std::time::Duration;

use ebla_model::{Cell, ReadStats, RowSink};
use prost::encoding::encoded_len_varint;

use super::MESSAGE_BYTES_MAX;
use crate::proto::{Put, delimited_size, fill_varint};
use crate::transport::frame;

/// A longer value is split. With its coordinates, a piece always fits one message.
const VALUE_PIECE_BYTES: usize = MESSAGE_BYTES_MAX / 2;
/// The buffer grows in few steps: most single rows, a few rows, a whole batch.
const CAPACITIES: [usize; 3] = [2 << 10, 16 << 10, ChunkEncoder::FULL_BYTES + (16 << 10)];
/// The key of `chunks`: field 1, delimited.
const CHUNK_KEY: u8 = 1 << 3 | 2;
/// `commit_row = true`.
const COMMIT: [u8; 2] = [9 << 3, 1];

/// A [`RowSink`] whose output is the body of a `ReadRows` reply.
#[derive(Default)]
pub struct ChunkEncoder {
    out: Vec<u8>,
    /// Where the unfinished message starts.
    message: Option<usize>,
    /// Where the open row's newest chunk starts, and where its contents do.
    chunk: Option<(usize, usize)>,
    /// The size of what the last [`Self::take`] held back.
    held_bytes: usize,
    /// The key of a row whose first cell is yet to come.
    key: Vec<u8>,
    /// The family of the open row's last cell, or empty.
    family: String,
}

impl ChunkEncoder {
    /// The size of a batch: it spreads the cost of a send, and is still in the processor's cache.
    pub const FULL_BYTES: usize = 128 << 10;

    /// Whether a row has begun and not ended.
    pub fn is_within_row(&self) -> bool {
        self.chunk.is_some() || !self.key.is_empty()
    }

    /// Whether there is nothing to take.
    pub fn is_empty(&self) -> bool {
        self.out.is_empty()
    }

    /// Says, between rows, that the read has passed `key`.
    pub fn scanned(&mut self, key: &[u8]) {
        self.close_message();
        frame::write(&mut self.out, |out| out.bytes(2, key));
    }

    /// Adds the statistics that end a reply.
    pub fn stats(&mut self, stats: ReadStats, latency: Duration) {
        self.reserve(128);
        let counts = [stats.rows_seen, stats.rows_returned, stats.cells_seen, stats.cells_returned];
        let full_view = |out: &mut Vec<u8>| {
            out.message(1, |out| (1..).zip(counts).for_each(|(tag, count)| out.count(tag, count)));
            out.message(2, |out| out.duration(1, latency));
        };
        self.out.message(3, |out| out.message(1, full_view));
    }

    /// Takes the messages that are ready to send.
    pub fn take(&mut self) -> Vec<u8> {
        let mut rest = Vec::new();
        let held = self.chunk.map(|(start, contents)| {
            frame::open(&mut rest);
            rest.extend_from_slice(&self.out[start..]);
            self.out.truncate(start);
            (frame::PREFIX_BYTES, frame::PREFIX_BYTES + contents - start)
        });
        self.close_message();
        (self.chunk, self.message, self.held_bytes) = (held, held.map(|_| 0), rest.len());
        std::mem::replace(&mut self.out, rest)
    }

    /// Goes on in the memory of a batch that has been sent, unless a huge cell has inflated it.
    pub fn recycle(&mut self, mut sent: Vec<u8>) {
        if sent.capacity() <= MESSAGE_BYTES_MAX {
            sent.clone_from(&self.out);
            self.out = sent;
        }
    }

    fn close_message(&mut self) {
        match self.message.take() {
            Some(start) if start + frame::PREFIX_BYTES == self.out.len() => {
                self.out.truncate(start);
            }
            Some(start) => frame::close(&mut self.out, start),
            None => {}
        }
    }

    /// Makes room for `bytes` more, in the buffer and in an open message.
    #[inline(always)]
    fn reserve(&mut self, bytes: usize) {
        let end = self.out.len() + bytes;
        let fits = self.message.is_some_and(|start| end - start <= MESSAGE_BYTES_MAX);
        if !fits || end > self.out.capacity() {
            self.extend(bytes, fits);
        }
    }

    fn extend(&mut self, bytes: usize, fits_message: bool) {
        let needed = self.out.len() + frame::PREFIX_BYTES + bytes;
        let capacity = CAPACITIES.into_iter().find(|&capacity| capacity >= needed);
        self.out.reserve(capacity.unwrap_or(needed) - self.out.len());
        if !fits_message {
            self.close_message();
            self.message = Some(frame::open(&mut self.out));
        }
    }

    /// Starts a chunk whose contents will take `length` bytes.
    #[inline(always)]
    fn open_chunk(&mut self, length: usize) {
        self.reserve(delimited_size(length + COMMIT.len()));
        let start = self.out.len();
        self.out.push(CHUNK_KEY);
        self.out.varint((length + COMMIT.len()) as u64);
        self.chunk = Some((start, self.out.len()));
        fill_varint(&mut self.out[start + 1..], length);
    }

    /// Writes a cell's first chunk. `total` is the size of a split value, and otherwise 0.
    #[inline(always)]
    fn first_chunk(&mut self, cell: Cell<'_>, total: usize) {
        let new_family = self.family != cell.family;
        let (family, qualifier) = (cell.family.len(), cell.qualifier.len());
        let timestamp_size = 1 + encoded_len_varint(cell.timestamp.cast_unsigned());
        let mut length = delimited_size(delimited_size(qualifier))
            + timestamp_size
            + cell.label.map_or(0, |label| delimited_size(label.len()))
            + value_size(cell.value, total);
        if new_family {
            length += delimited_size(delimited_size(family));
        }
        if !self.key.is_empty() {
            length += delimited_size(self.key.len());
        }
        self.open_chunk(length);

        let out = &mut self.out;
        if !self.key.is_empty() {
            out.bytes(1, &self.key);
            self.key.clear();
        }
        if new_family {
            out.delimiter(2, delimited_size(family));
            out.bytes(1, cell.family);
            self.family.clear();
            self.family.push_str(cell.family);
        }
        out.delimiter(3, delimited_size(qualifier));
        out.bytes(1, cell.qualifier);
        out.int(4, cell.timestamp);
        if let Some(label) = cell.label {
            out.bytes(5, label);
        }
        put_value(out, cell.value, total);
    }

    #[cold]
    fn split_cell(&mut self, cell: Cell<'_>) {
        let total = cell.value.len();
        self.out.reserve(total + Self::FULL_BYTES);
        let (value, rest) = cell.value.split_at(VALUE_PIECE_BYTES);
        self.first_chunk(Cell { value, ..cell }, total);
        let mut pieces = rest.chunks(VALUE_PIECE_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let total = if pieces.peek().is_some() { total } else { 0 };
            self.open_chunk(value_size(piece, total));
            put_value(&mut self.out, piece, total);
        }
    }
}

#[inline(always)]
fn value_size(piece: &[u8], total: usize) -> usize {
    delimited_size(piece.len()) + if total > 0 { 1 + encoded_len_varint(total as u64) } else { 0 }
}

#[inline(always)]
fn put_value(out: &mut Vec<u8>, piece: &[u8], total: usize) {
    out.bytes(6, piece);
    if total > 0 {
        out.count(7, total as u64);
    }
}

impl RowSink for ChunkEncoder {
    fn start_row(&mut self, key: &[u8]) {
        self.key.extend_from_slice(key);
        self.family.clear();
    }

    fn cell(&mut self, cell: Cell<'_>) {
        if cell.value.len() <= VALUE_PIECE_BYTES {
            self.first_chunk(cell, 0);
        } else {
            self.split_cell(cell);
        }
    }

    fn end_row(&mut self) {
        let (start, contents) = self.chunk.take().expect("a row has a cell");
        self.out.extend_from_slice(&COMMIT);
        let length = self.out.len() - contents;
        fill_varint(&mut self.out[start + 1..contents], length);
    }

    fn is_full(&self) -> bool {
        // A row that was cut ends its last batch, so that the read gets to pause between rows.
        let cut_row_has_ended = self.held_bytes > 0 && self.chunk.is_none();
        cut_row_has_ended || self.out.len() >= self.held_bytes + Self::FULL_BYTES
    }
}
