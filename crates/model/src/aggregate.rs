//! Aggregate families: how a cell folds what is added to it.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Counted, Error, IntoBytes, Result, Sketch};

/// How an aggregate family folds its inputs.
///
/// A sum, a minimum or a maximum reads as 8 bytes, big-endian and signed. A count of distinct
/// values reads as a [`Sketch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Aggregate {
    /// The sum of 64-bit numbers, which wraps on overflow.
    Sum,
    /// The least of them.
    Min,
    /// The greatest of them.
    Max,
    /// About how many distinct 64-bit numbers there were.
    UniqueNumbers,
    /// About how many distinct byte strings there were.
    UniqueBytes,
}

/// What is folded into a cell of an aggregate family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AggregateInput {
    /// A value for any family but one of [`Aggregate::UniqueBytes`].
    Number(i64),
    /// A value for a family of [`Aggregate::UniqueBytes`].
    Bytes(Bytes),
    /// All the inputs behind a cell of the same kind of family, given as that cell reads.
    State(Bytes),
}

impl From<i64> for AggregateInput {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl AggregateInput {
    /// A byte string, or text.
    pub fn bytes(value: impl IntoBytes) -> Self {
        Self::Bytes(value.into_bytes())
    }

    pub(crate) fn payload_bytes(&self) -> usize {
        match self {
            Self::Number(_) => 0,
            Self::Bytes(bytes) | Self::State(bytes) => bytes.len(),
        }
    }
}

impl Aggregate {
    /// What its sketches count, if its cells are sketches.
    pub fn counted(self) -> Option<Counted> {
        match self {
            Self::Sum | Self::Min | Self::Max => None,
            Self::UniqueNumbers => Some(Counted::Numbers),
            Self::UniqueBytes => Some(Counted::Bytes),
        }
    }

    /// The number that a cell stands for: its sum, minimum or maximum, or its sketch's estimate.
    pub fn result(self, cell: &[u8]) -> Result<i64> {
        match self.counted() {
            Some(counted) => Ok(Sketch::from_bytes(cell, counted)?.estimate()),
            None => number_in(cell),
        }
    }

    /// The state of a cell that reads as `cell`.
    pub fn resume(self, cell: &[u8]) -> Result<Accumulator> {
        Ok(Accumulator(match self.counted() {
            Some(counted) => State::Sketch(Sketch::from_bytes(cell, counted)?),
            None => State::Number(number_in(cell)?),
        }))
    }

    /// Folds `input` into a cell's state, and returns whether the cell must be written again.
    pub fn fold(self, state: &mut Option<Accumulator>, input: &AggregateInput) -> Result<bool> {
        let is_new = state.is_none();
        let operand = self.operand(input)?;
        let first = || match self.counted() {
            Some(counted) => State::Sketch(Sketch::new(counted)),
            None if self == Self::Min => State::Number(i64::MAX),
            None if self == Self::Max => State::Number(i64::MIN),
            None => State::Number(0),
        };
        let has_changed = match (&mut state.get_or_insert_with(|| Accumulator(first())).0, operand)
        {
            (State::Sketch(sketch), Operand::Number(number)) => sketch.add_number(number),
            (State::Sketch(sketch), Operand::Bytes(bytes)) => sketch.add(bytes),
            (State::Sketch(sketch), Operand::Sketch(other)) => sketch.merge(&other),
            (State::Number(old), Operand::Number(number)) => {
                let new = match self {
                    Self::Min => number.min(*old),
                    Self::Max => number.max(*old),
                    _ => number.wrapping_add(*old),
                };
                std::mem::replace(old, new) != new
            }
            (State::Number(_), _) => return Err(Error::invalid("the state is another family's")),
        };
        Ok(is_new || has_changed)
    }

    pub(crate) fn check(self, input: &AggregateInput) -> Result<()> {
        self.operand(input).map(drop)
    }

    fn operand(self, input: &AggregateInput) -> Result<Operand<'_>> {
        let takes = self.counted().unwrap_or(Counted::Numbers);
        match (input, takes) {
            (AggregateInput::Number(number), Counted::Numbers) => Ok(Operand::Number(*number)),
            (AggregateInput::Bytes(bytes), Counted::Bytes) => Ok(Operand::Bytes(bytes)),
            (AggregateInput::State(cell), _) => Ok(match self.resume(cell)?.0 {
                State::Number(number) => Operand::Number(number),
                State::Sketch(sketch) => Operand::Sketch(sketch),
            }),
            _ => Err(Error::invalid(format!("its inputs must be {takes}"))),
        }
    }
}

fn number_in(cell: &[u8]) -> Result<i64> {
    let wrong_size = |_| Error::invalid(format!("a state takes 8 bytes, not {}", cell.len()));
    cell.try_into().map(i64::from_be_bytes).map_err(wrong_size)
}

/// A cell of an aggregate family, while inputs are folded into it.
#[derive(Debug)]
pub struct Accumulator(State);

#[derive(Debug)]
enum State {
    Number(i64),
    Sketch(Sketch),
}

/// An input that suits its family.
enum Operand<'a> {
    Number(i64),
    Bytes(&'a [u8]),
    Sketch(Sketch),
}

impl Accumulator {
    /// The cell's value.
    pub fn to_bytes(&self) -> Vec<u8> {
        match &self.0 {
            State::Number(number) => number.to_be_bytes().into(),
            State::Sketch(sketch) => sketch.to_bytes(),
        }
    }
}
