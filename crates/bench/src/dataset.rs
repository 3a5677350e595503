//! What the rows of a benchmark hold.
//!
//! Invariant: a value is a function of its row, column and timestamp alone. Any process can check
//! any cell, whoever wrote it and whenever.

use std::sync::LazyLock;

use bytes::{Bytes, BytesMut};
use clap::ValueEnum;
use ebla::{Mutation, RowMutation, Timestamp, WriteTime};

/// The one family of a benchmark's table.
pub(crate) const FAMILY: &str = "f";
/// A millisecond: the finest step between timestamps that every server takes.
pub(crate) const TICK: Timestamp = 1_000;
/// The most rows of a dataset. Keys have room for the inserts that follow.
pub(crate) const ROWS_MAX: u64 = 1_000_000_000_000;

const COLUMNS_MAX: usize = 100_000;
const VALUE_BYTES_MAX: usize = 100_000;

/// What each row of a table looks like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    /// One value of 1,000 bytes
    Narrow,
    /// Ten values of 100 bytes
    Wide,
    /// One value of 20 bytes
    Tiny,
    /// One value of 100 KB
    Large,
    /// 100,000 columns of 20 bytes
    Columns,
    /// 1,000 versions of 100 bytes in one column
    Versions,
}

/// The dimensions of a row.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Columns to a row.
    pub columns: usize,
    /// Versions to a column, as loaded. Updates add more.
    pub versions: usize,
    /// The size of each value.
    pub value_bytes: usize,
}

impl Shape {
    /// The dimensions of a row.
    pub fn layout(self) -> Layout {
        let (columns, versions, value_bytes) = match self {
            Self::Narrow => (1, 1, 1_000),
            Self::Wide => (10, 1, 100),
            Self::Tiny => (1, 1, 20),
            Self::Large => (1, 1, VALUE_BYTES_MAX),
            Self::Columns => (COLUMNS_MAX, 1, 20),
            Self::Versions => (1, 1_000, 100),
        };
        Layout { columns, versions, value_bytes }
    }

    /// How many rows, and at least one, weigh as much as `narrow_rows` narrow ones. A cell counts
    /// as 100 bytes or more and a row as 1,000 or more, since small ones cost by number.
    pub fn rows_like(self, narrow_rows: u64) -> u64 {
        let Layout { columns, versions, value_bytes } = self.layout();
        let weight = (columns * versions * value_bytes.max(100)).div_ceil(1_000);
        (narrow_rows / weight as u64).max(1)
    }
}

/// The rows `0..rows` of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dataset {
    /// What each row looks like.
    pub shape: Shape,
    /// How many there are. At least one.
    pub rows: u64,
}

/// `letter`, then `number` in decimal, padded so that names sort as their numbers do.
fn numbered<const BYTES: usize>(letter: u8, mut number: u64) -> [u8; BYTES] {
    let mut name = [letter; BYTES];
    for digit in name[1..].iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
    name
}

/// The key of a row of the dataset.
pub(crate) fn key(row: u64) -> [u8; 16] {
    numbered(b'r', row)
}

/// The name of a column.
pub(crate) fn qualifier(column: usize) -> &'static [u8; 6] {
    static QUALIFIERS: LazyLock<Vec<[u8; 6]>> =
        LazyLock::new(|| (0..COLUMNS_MAX as u64).map(|column| numbered(b'c', column)).collect());
    &QUALIFIERS[column]
}

/// A bijection after which neighbouring numbers have nothing in common.
fn scramble(number: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let spread = number.wrapping_add(1).wrapping_mul(ODD);
    let spread = (spread ^ (spread >> 32)).wrapping_mul(ODD);
    spread ^ (spread >> 32)
}

/// A cell's value: a fixed pad of random words, each XORed with one random word of the cell's own.
///
/// Making or checking one runs at the speed of a copy, yet no two share bytes for a codec to find.
#[derive(Clone, Copy)]
pub(crate) struct Value(u64);

static PAD: LazyLock<Vec<u64>> =
    LazyLock::new(|| (0..=VALUE_BYTES_MAX as u64 / 8).map(scramble).collect());

impl Value {
    pub(crate) fn of(row: u64, column: usize, timestamp: Timestamp) -> Self {
        let place = scramble(row).wrapping_add(timestamp.cast_unsigned()) ^ ((column as u64) << 46);
        Self(scramble(place))
    }

    fn word(self, pad: u64) -> [u8; 8] {
        (pad ^ self.0).to_le_bytes()
    }

    pub(crate) fn fill(self, bytes: &mut [u8]) {
        let (words, tail) = bytes.as_chunks_mut();
        tail.copy_from_slice(&self.word(PAD[words.len()])[..tail.len()]);
        words.iter_mut().zip(&*PAD).for_each(|(word, pad)| *word = self.word(*pad));
    }

    /// Whether `bytes`, which are no longer than a shape's value, begin this value.
    pub(crate) fn matches(self, bytes: &[u8]) -> bool {
        let (words, tail) = bytes.as_chunks();
        // No early exit, so that the loop is vectorized.
        let flipped_bits = (words.iter().zip(&*PAD))
            .fold(0, |bits, (word, pad)| bits | (u64::from_le_bytes(*word) ^ pad ^ self.0));
        flipped_bits == 0 && tail.iter().zip(self.word(PAD[words.len()])).all(|(a, b)| *a == b)
    }
}

/// Makes writes. Their bytes share a buffer, which is reused once they have been dropped.
pub(crate) struct RowWriter {
    layout: Layout,
    buffer: BytesMut,
}

impl RowWriter {
    pub(crate) fn new(shape: Shape) -> Self {
        Self { layout: shape.layout(), buffer: BytesMut::new() }
    }

    /// Makes room for `rows` whole rows.
    pub(crate) fn reserve(&mut self, rows: u64) {
        let Layout { columns, versions, value_bytes } = self.layout;
        self.buffer.reserve(rows as usize * (key(0).len() + columns * versions * value_bytes));
    }

    /// Writes all that `row` holds, under `key`.
    pub(crate) fn whole_row(&mut self, key: &[u8], row: u64) -> RowMutation {
        let Layout { columns, versions, .. } = self.layout;
        self.reserve(1);
        self.buffer.extend_from_slice(key);
        let mut write = RowMutation::new(self.buffer.split().freeze());
        write.mutations.reserve_exact(columns * versions);
        for column in 0..columns {
            for version in 1..=versions as Timestamp {
                write.mutations.push(self.cell(row, column, version * TICK));
            }
        }
        write
    }

    pub(crate) fn cell(&mut self, row: u64, column: usize, timestamp: Timestamp) -> Mutation {
        self.buffer.resize(self.layout.value_bytes, 0);
        Value::of(row, column, timestamp).fill(&mut self.buffer);
        Mutation::Set {
            family: const { ebla::FamilyName::new_inline(FAMILY) },
            qualifier: Bytes::from_static(qualifier(column)),
            time: WriteTime::Exact(timestamp),
            value: self.buffer.split().freeze(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn keys_sort_as_their_numbers_do() {
        assert_eq!(&key(42), b"r000000000000042");
        assert!([0, 9, 10, 99_999, ROWS_MAX, 2 * ROWS_MAX].map(key).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn a_change_to_any_byte_is_caught() {
        let value = Value::of(7, 3, TICK);
        let mut bytes = [0; 20];
        value.fill(&mut bytes);
        assert!(value.matches(&bytes));
        for index in 0..bytes.len() {
            let mut damaged = bytes;
            damaged[index] ^= 1;
            assert!(!value.matches(&damaged), "byte {index}");
        }
    }

    #[test]
    fn values_share_nothing_that_a_codec_could_use() {
        let mut seen = HashSet::new();
        for (row, column, version) in (0..300).map(|n| (n / 30, n as usize % 10, n / 10 % 3)) {
            let mut bytes = [0; 100];
            Value::of(row, column, version as Timestamp * TICK).fill(&mut bytes);
            assert!(bytes.windows(6).all(|window| seen.insert(window.to_vec())));
        }
    }

    #[test]
    fn a_batch_of_any_shape_fits_one_request() {
        for shape in Shape::value_variants() {
            let Layout { columns, versions, .. } = shape.layout();
            let cells = shape.rows_like(10_000) as usize * columns * versions;
            assert!(cells <= ebla::limits::MUTATIONS_MAX, "{shape:?}");
        }
    }
}
