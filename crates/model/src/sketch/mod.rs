//! HyperLogLog++ sketches, in the format of Google's ZetaSketch library.
//!
//! The first bits of a value's hash pick a register, which keeps the highest rank that it has seen:
//! one more than the zeros that follow those bits. An input that teaches a sketch nothing leaves
//! every byte of it as it was, so that nothing need be written.

mod estimate;
mod fingerprint;
mod format;
mod sparse;

use std::fmt;

use self::fingerprint::fingerprint;
use self::sparse::Precision;
use crate::{Error, Result};

/// The library's default, which takes 32 KiB and errs by about 0.6%.
const PRECISION: Precision = Precision { dense: 15, sparse: 20 };

/// What a [`Sketch`] counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counted {
    /// 64-bit numbers.
    Numbers,
    /// Byte strings, or text as UTF-8.
    Bytes,
}

impl fmt::Display for Counted {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Numbers => "64-bit numbers",
            Self::Bytes => "bytes or strings",
        })
    }
}

/// Estimates how many distinct values it has been given.
///
/// ```
/// use ebla_model::{Counted, Sketch};
///
/// let mut visitors = Sketch::new(Counted::Bytes);
/// for name in ["ada", "bob", "ada"] {
///     visitors.add(name.as_bytes());
/// }
/// assert_eq!(Sketch::from_bytes(&visitors.to_bytes(), Counted::Bytes)?.estimate(), 2);
/// # Ok::<(), ebla_model::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sketch {
    counted: Counted,
    /// The adds that changed it, and the inputs of the merged sketches that did.
    inputs: i64,
    precision: Precision,
    form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Sparse(Vec<u32>),
    Dense(Vec<u8>),
}

impl Sketch {
    /// What the registers of a cell take at most.
    pub const CELL_BYTES: usize = 1 << PRECISION.dense;

    /// A sketch of no values.
    pub fn new(counted: Counted) -> Self {
        Self { counted, inputs: 0, precision: PRECISION, form: Form::Sparse(Vec::new()) }
    }

    /// Reads a cell of a HyperLogLog family, or what ZetaSketch has serialized.
    pub fn from_bytes(bytes: &[u8], counted: Counted) -> Result<Self> {
        format::decode(bytes, counted)
            .map_err(|cause| Error::invalid(format!("not a valid HLL++ sketch: {cause}")))
    }

    /// The sketch as ZetaSketch serializes it.
    pub fn to_bytes(&self) -> Vec<u8> {
        format::encode(self)
    }

    /// Adds a value, and returns whether that changed the sketch.
    pub fn add(&mut self, value: &[u8]) -> bool {
        let has_changed = self.insert([fingerprint(value)].into_iter());
        self.note(has_changed, 1)
    }

    /// As [`Self::add`], for a sketch of [`Counted::Numbers`].
    pub fn add_number(&mut self, value: i64) -> bool {
        self.add(&value.to_le_bytes())
    }

    /// Adds the values of `other`, and returns whether that changed the sketch. The result has the
    /// lower precision of the two.
    pub fn merge(&mut self, other: &Self) -> bool {
        if other.hashes().next().is_none() {
            return false;
        }
        let precision = self.precision.min(other.precision);
        let is_dense = self.is_dense() || other.is_dense();
        let is_rebuilt = (precision, is_dense) != (self.precision, self.is_dense());
        if is_rebuilt {
            self.rebuild(precision, is_dense);
        }
        let has_grown = self.insert(other.hashes());
        self.note(is_rebuilt || has_grown, other.inputs)
    }

    /// About how many distinct values there were.
    pub fn estimate(&self) -> i64 {
        let estimate = match &self.form {
            Form::Sparse(list) => estimate::of_sparse(list.len(), self.precision.sparse),
            Form::Dense(registers) => estimate::of_dense(registers, self.precision.dense),
        };
        estimate.round() as i64
    }

    fn is_dense(&self) -> bool {
        matches!(self.form, Form::Dense(_))
    }

    fn note(&mut self, has_changed: bool, inputs: i64) -> bool {
        if has_changed {
            self.inputs = self.inputs.saturating_add(inputs);
        }
        has_changed
    }

    /// Hashes that would make this sketch again, at its own precision or a lower one.
    fn hashes(&self) -> impl Iterator<Item = u64> {
        let (list, registers) = match &self.form {
            Form::Sparse(list) => (&list[..], &[][..]),
            Form::Dense(registers) => (&[][..], &registers[..]),
        };
        let used = (0..).zip(registers).filter(|&(_, &rank)| rank > 0);
        let dense = used.map(|(index, &rank)| hash_with(self.precision.dense, index, rank));
        list.iter().map(|&entry| self.precision.hash(entry)).chain(dense)
    }

    fn insert(&mut self, hashes: impl Iterator<Item = u64>) -> bool {
        let precision = self.precision;
        match &mut self.form {
            Form::Dense(registers) => hashes.fold(false, |has_changed, hash| {
                let register = &mut registers[(hash >> (64 - precision.dense)) as usize];
                let rank = rank_after(precision.dense, hash).max(*register);
                has_changed | (std::mem::replace(register, rank) < rank)
            }),
            Form::Sparse(list) => {
                let has_changed = precision.insert(list, hashes);
                // An entry takes at least a byte. The exact size is known only when it is written.
                if list.len() > precision.sparse_bytes_max() {
                    self.rebuild(precision, true);
                }
                has_changed
            }
        }
    }

    fn rebuild(&mut self, precision: Precision, is_dense: bool) {
        let form = match is_dense {
            true => Form::Dense(vec![0; 1 << precision.dense]),
            false => Form::Sparse(Vec::new()),
        };
        let old = std::mem::replace(self, Self { precision, form, ..*self });
        self.insert(old.hashes());
    }
}

/// The rank of a hash whose bits are all zero after the first `bits`.
fn rank_max(bits: u32) -> u8 {
    (65 - bits) as u8
}

fn rank_after(bits: u32, hash: u64) -> u8 {
    rank_max(bits).min((hash << bits).leading_zeros() as u8 + 1)
}

/// The least hash that begins with the `bits` bits of `prefix`, and has `rank` after them.
fn hash_with(bits: u32, prefix: u64, rank: u8) -> u64 {
    prefix << (64 - bits) | 1 << (64 - bits) >> rank
}

#[cfg(test)]
mod tests;
