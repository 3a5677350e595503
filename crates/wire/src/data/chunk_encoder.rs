//! Writes rows as framed `ReadRowsResponse` messages, straight into the buffer that is sent.
//!
//! Google's Go client refuses a message that leaves a row open, so only a row that fits no message
//! is cut. Its Python client takes a row's key from the first chunk of every message, so each
//! message starts with one, even in the middle of a value.
//!
//! An open row's last message is therefore never handed out. That also keeps its newest chunk at
//! hand, which leaves room in its length for the flag that commits the row.

use std::time::Duration;

use ebla_model::{Cell, ReadStats, RowSink};
use prost::encoding::encoded_len_varint;

use super::MESSAGE_BYTES_MAX;
use crate::proto::{Put, delimited_size, fill_varint};
use crate::transport::frame;

/// The longest message that every client accepts. Only a row that needs it gets one so long.
pub(super) const UNCUT_BYTES_MAX: usize = 4 << 20;
/// A value that fits no message is split. With its coordinates, a piece always fits one.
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
    /// Where the open row starts in that message. Until it does, its key is still to be written.
    row: Option<usize>,
    /// Where the open row's newest chunk starts, and where its contents do.
    chunk: (usize, usize),
    /// Whether the open row spans messages.
    is_cut: bool,
    /// The size of what the last [`Self::take`] held back.
    held_bytes: usize,
    /// The key of the open row, or empty.
    key: Vec<u8>,
    /// The family of the open row's last cell, or empty.
    family: String,
}

impl ChunkEncoder {
    /// The size of a batch: it spreads the cost of a send, and is still in the processor's cache.
    pub const FULL_BYTES: usize = 128 << 10;
    /// The most of an open row that is held back.
    pub const HELD_BYTES_MAX: usize = UNCUT_BYTES_MAX;

    /// Whether the last [`Self::take`] held back a batch or more of an open row.
    pub fn holds_long_row(&self) -> bool {
        self.held_bytes >= Self::FULL_BYTES
    }

    /// Whether a row has begun and not ended.
    pub fn is_within_row(&self) -> bool {
        !self.key.is_empty()
    }

    /// Whether there is nothing to take.
    pub fn is_empty(&self) -> bool {
        self.out.is_empty()
    }

    /// The memory in use. After [`Self::take`], it is that of at most one message of an open row.
    pub fn memory_bytes(&self) -> usize {
        self.out.capacity()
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
        let rest = match self.row {
            None => {
                self.close_message();
                Vec::new()
            }
            Some(frame::PREFIX_BYTES) => {
                self.held_bytes = self.out.len();
                return Vec::new();
            }
            Some(row) => {
                let rest = [&[0; frame::PREFIX_BYTES], &self.out[row..]].concat();
                self.out.truncate(row);
                self.close_message();
                self.move_row(row, 0);
                rest
            }
        };
        self.held_bytes = rest.len();
        std::mem::replace(&mut self.out, rest)
    }

    /// Goes on in the memory of a batch that has been sent, unless a huge row has inflated it.
    pub fn recycle(&mut self, mut sent: Vec<u8>) {
        if self.out.is_empty() && sent.capacity() <= MESSAGE_BYTES_MAX {
            sent.clear();
            self.out = sent;
        }
    }

    /// Notes that the open row, which started at `row`, now starts the message at `message`.
    fn move_row(&mut self, row: usize, message: usize) {
        let moved = |position| position - row + message + frame::PREFIX_BYTES;
        self.chunk = (moved(self.chunk.0), moved(self.chunk.1));
        (self.message, self.row) = (Some(message), Some(moved(row)));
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

    #[inline(always)]
    fn fits_message(&self, bytes: usize) -> bool {
        let max = if self.is_cut { MESSAGE_BYTES_MAX } else { UNCUT_BYTES_MAX };
        self.message
            .is_some_and(|start| self.out.len() + bytes <= start + frame::PREFIX_BYTES + max)
    }

    /// Makes room for `bytes` more, in the buffer and in an open message.
    #[inline(always)]
    fn reserve(&mut self, bytes: usize) {
        if !self.fits_message(bytes) || self.out.len() + bytes > self.out.capacity() {
            self.extend(bytes);
        }
    }

    fn extend(&mut self, bytes: usize) {
        let needed = self.out.len() + frame::PREFIX_BYTES + bytes;
        let capacity = CAPACITIES.into_iter().find(|&capacity| capacity >= needed);
        self.out.reserve(capacity.unwrap_or(needed) - self.out.len());
        if let (Some(message), Some(row)) = (self.message, self.row)
            && row > message + frame::PREFIX_BYTES
            && !self.fits_message(bytes)
        {
            // The row may yet fit a message of its own.
            self.out.splice(row..row, [0; frame::PREFIX_BYTES]);
            frame::close(&mut self.out[..row], message);
            self.move_row(row, row);
        }
        if !self.fits_message(bytes) {
            self.close_message();
            self.message = Some(frame::open(&mut self.out));
            self.is_cut |= self.row.take().is_some();
        }
    }

    /// What the row's key adds to the next chunk.
    #[inline(always)]
    fn key_size(&self) -> usize {
        if self.row.is_none() { delimited_size(self.key.len()) } else { 0 }
    }

    /// Starts a chunk whose contents, apart from the row's key, will take `length` bytes.
    #[inline(always)]
    fn open_chunk(&mut self, length: usize) {
        self.reserve(delimited_size(self.key_size() + length + COMMIT.len()));
        let (start, length) = (self.out.len(), self.key_size() + length);
        self.out.push(CHUNK_KEY);
        self.out.varint((length + COMMIT.len()) as u64);
        self.chunk = (start, self.out.len());
        fill_varint(&mut self.out[start + 1..], length);
        if self.row.is_none() {
            self.row = Some(start);
            self.out.bytes(1, &self.key);
        }
    }

    /// Writes a cell's first chunk. `total` is the size of a split value, and otherwise 0.
    #[inline(always)]
    fn first_chunk(&mut self, cell: Cell<'_>, total: usize) {
        let new_family = self.family != cell.family;
        self.open_chunk(coordinates_size(cell, new_family) + value_size(cell.value, total));
        let out = &mut self.out;
        if new_family {
            out.delimiter(2, delimited_size(cell.family.len()));
            out.bytes(1, cell.family);
            self.family.clear();
            self.family.push_str(cell.family);
        }
        out.delimiter(3, delimited_size(cell.qualifier.len()));
        out.bytes(1, cell.qualifier);
        out.int(4, cell.timestamp);
        if let Some(label) = cell.label {
            out.bytes(5, label);
        }
        put_value(out, cell.value, total);
    }

    #[cold]
    fn large_cell(&mut self, cell: Cell<'_>) {
        let total = cell.value.len();
        let length = delimited_size(self.key.len())
            + coordinates_size(cell, self.family != cell.family)
            + value_size(cell.value, 0);
        if delimited_size(length + COMMIT.len()) <= UNCUT_BYTES_MAX {
            return self.first_chunk(cell, 0);
        }
        self.out.reserve(total + Self::FULL_BYTES);
        let mut rest = cell.value;
        self.first_chunk(Cell { value: next_piece(&mut rest), ..cell }, total);
        while !rest.is_empty() {
            let piece = next_piece(&mut rest);
            let total = if rest.is_empty() { 0 } else { total };
            self.open_chunk(value_size(piece, total));
            put_value(&mut self.out, piece, total);
        }
    }
}

/// Google's Node client decodes each piece as UTF-8 by itself, so none ends within a character.
fn next_piece<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let is_boundary = |&end: &usize| rest.get(end).is_none_or(|byte| byte & 0xC0 != 0x80);
    let end = (VALUE_PIECE_BYTES..VALUE_PIECE_BYTES + 4).find(is_boundary);
    let piece;
    (piece, *rest) = rest.split_at(end.unwrap_or(VALUE_PIECE_BYTES).min(rest.len()));
    piece
}

#[inline(always)]
fn coordinates_size(cell: Cell<'_>, new_family: bool) -> usize {
    let wrapped_size = |length| delimited_size(delimited_size(length));
    wrapped_size(cell.qualifier.len())
        + (1 + encoded_len_varint(cell.timestamp.cast_unsigned()))
        + cell.label.map_or(0, |label| delimited_size(label.len()))
        + if new_family { wrapped_size(cell.family.len()) } else { 0 }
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
            self.large_cell(cell);
        }
    }

    fn end_row(&mut self) {
        self.row.take().expect("a row has a cell");
        self.key.clear();
        self.is_cut = false;
        let (start, contents) = self.chunk;
        self.out.extend_from_slice(&COMMIT);
        let length = self.out.len() - contents;
        fill_varint(&mut self.out[start + 1..contents], length);
    }

    fn is_full(&self) -> bool {
        // A row that was held back ends its batch, so that the read gets to pause between rows.
        let held_row_has_ended = self.held_bytes > 0 && self.row.is_none();
        held_row_has_ended || self.out.len() >= self.held_bytes + Self::FULL_BYTES
    }
}
