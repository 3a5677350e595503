//! How far the engine may skip, and how a later step's answer to that carries back to the entry.
//!
//! A step that wants the next column says that no more cells of this column, even further copies
//! of the present one, can have any effect by reaching it. So it is for families and rows.

use Want::{NextCell, NextColumn, NextFamily, NextRow};

/// The next cell that could change the result. The engine may skip those before it, or ignore this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    /// The very next one.
    NextCell,
    /// The first of the next column.
    NextColumn,
    /// The first of the next family.
    NextFamily,
    /// None in this pass over the row.
    NextRow,
}

/// What a step that passed a cell on wants, for each thing that the step after it may want.
#[derive(Clone, Copy)]
pub(super) struct Relay([Want; 4]);

impl Relay {
    /// The step has nothing to add.
    pub(super) const SAME: Self = Self([NextCell, NextColumn, NextFamily, NextRow]);
    /// It counts the row's cells, so none may be skipped while any is wanted.
    pub(super) const COUNTING: Self = Self([NextCell, NextCell, NextCell, NextRow]);
    /// It keeps no later cell of this column.
    pub(super) const LAST_OF_COLUMN: Self = Self([NextColumn, NextColumn, NextFamily, NextRow]);
    /// It keeps no later cell of this row.
    pub(super) const LAST_OF_ROW: Self = Self([NextRow; 4]);
    /// It keeps no later column of this family.
    pub(super) const LAST_COLUMN: Self = Self([NextCell, NextFamily, NextFamily, NextRow]);
    /// It keeps no later family.
    pub(super) const LAST_FAMILY: Self = Self([NextCell, NextColumn, NextRow, NextRow]);

    /// It has other branches, which did not get the cell and want `others`.
    #[inline]
    pub(super) fn beside(others: Want) -> Self {
        Self(Self::SAME.0.map(|want| want.min(others)))
    }

    #[inline]
    pub(super) fn of(self, later: Want) -> Want {
        self.0[later as usize]
    }

    /// This step and the one after it, as one.
    #[inline]
    pub(super) fn before(self, later: Self) -> Self {
        Self(later.0.map(|want| self.of(want)))
    }
}

/// What one step did with a cell.
pub(super) enum Outcome {
    Kept(Relay),
    Dropped(Want),
}

impl Outcome {
    /// Keeps the cell, or else wants `otherwise`.
    #[inline]
    pub(super) fn keep_if(keep: bool, otherwise: Want) -> Self {
        if keep { Self::Kept(Relay::SAME) } else { Self::Dropped(otherwise) }
    }

    /// The same outcome, with what the step knows about the cells to come.
    #[inline]
    pub(super) fn knowing(self, known: bool, relay: Relay) -> Self {
        match self {
            Self::Kept(_) if known => Self::Kept(relay),
            Self::Dropped(want) if known => Self::Dropped(relay.of(want)),
            outcome => outcome,
        }
    }
}
