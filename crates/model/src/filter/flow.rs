//! Takes one cell through a program's steps.
//!
//! Every step yields only copies of the cell that it is given. Taking each cell all the way through
//! before the next therefore leaves the output of interleaves and sinks in order, with no merging.

use std::cmp::Ordering;

use super::Want;
use super::hint::{Outcome, Relay};
use super::plan::State;
use super::program::{CellTest, Op, Program, StepId};
use crate::{Cell, FamilyAccess};

impl Program {
    /// Takes `cell`, which is in the column with the number `column`, through all the steps.
    #[inline]
    pub(super) fn push(
        &self,
        states: &mut [State],
        cell: Cell<'_>,
        column: u64,
        emit: &mut impl FnMut(Cell<'_>),
    ) -> Want {
        let mut flow = Flow { program: self, states, column, emit, sated: false };
        let want = flow.run(self.entry, cell);
        if want == Want::NextRow || !flow.sated {
            return want;
        }
        // Branches that dropped this cell have not heard that the step they lead to is done.
        self.spread_idleness(states);
        if states[self.entry].idle { Want::NextRow } else { want }
    }
}

/// The way of one cell and its copies.
struct Flow<'a, Emit> {
    program: &'a Program,
    states: &'a mut [State],
    column: u64,
    emit: &'a mut Emit,
    /// Whether the cell has filled a row limit or satisfied a predicate.
    sated: bool,
}

impl<'a, Emit: FnMut(Cell<'_>)> Flow<'a, Emit> {
    /// Takes `cell` from the step `first` as far as it goes, and returns what that step wants next.
    fn run(&mut self, first: StepId, mut cell: Cell<'a>) -> Want {
        let (mut id, mut relay) = (first, Relay::SAME);
        let last_want = loop {
            let (step, state) = (&self.program.steps[id], &mut self.states[id]);
            if state.idle {
                break Want::NextRow;
            }
            id = step.next;
            let outcome = match &step.op {
                Op::Emit => {
                    (self.emit)(cell);
                    break Want::NextCell;
                }
                // An empty value may have been stripped since it was studied.
                Op::Cell(test) => match state.verdict.filter(|_| !cell.value.is_empty()) {
                    Some(matches) => Outcome::keep_if(matches, Want::NextCell),
                    None => test.judge(cell),
                },
                Op::RowOffset(offset) if state.cells < *offset => {
                    state.cells += 1;
                    break Want::NextCell;
                }
                // A row test that drops the row is idle.
                Op::Row(_) | Op::RowOffset(_) => continue,
                Op::RowLimit(limit) => {
                    state.cells += 1;
                    state.idle = state.cells == *limit;
                    self.sated |= state.idle;
                    Outcome::Kept(if state.idle { Relay::LAST_OF_ROW } else { Relay::COUNTING })
                }
                Op::ColumnLimit(limit) => {
                    let before = if state.column == self.column { state.cells } else { 0 };
                    if before == *limit {
                        break Want::NextColumn;
                    }
                    (state.column, state.cells) = (self.column, before + 1);
                    Outcome::Kept(Relay::SAME).knowing(state.cells == *limit, Relay::LAST_OF_COLUMN)
                }
                Op::StripValue => {
                    cell.value = &[];
                    continue;
                }
                Op::Label(label) => {
                    cell.label = Some(label);
                    continue;
                }
                Op::Fork(fork) => match fork.select(cell.qualifier) {
                    (&[only], others_want) => {
                        id = only;
                        Outcome::Kept(Relay::beside(others_want))
                    }
                    (branches, others_want) => {
                        let wants = branches.iter().map(|&branch| self.run(branch, cell));
                        break wants.fold(others_want, Want::min);
                    }
                },
                Op::Condition(condition) => {
                    id = condition.route(state.verdict);
                    continue;
                }
                Op::Witness { .. } => {
                    (state.verdict, state.idle, self.sated) = (Some(true), true, true);
                    break Want::NextRow;
                }
            };
            match outcome {
                Outcome::Kept(own) => relay = relay.before(own),
                Outcome::Dropped(want) => break want,
            }
        };
        relay.of(last_want)
    }
}

impl CellTest {
    #[inline]
    fn judge(&self, cell: Cell<'_>) -> Outcome {
        match self {
            Self::Access(FamilyAccess::View(region)) => {
                Outcome::keep_if(region.has_column(cell.family, cell.qualifier), Want::NextColumn)
            }
            Self::Access(access) => Outcome::keep_if(access.allows(cell.family), Want::NextFamily),
            Self::Family(pattern) => {
                let (matches, is_last) = pattern.locate(cell.family.as_bytes());
                Outcome::keep_if(matches, Want::NextFamily).knowing(is_last, Relay::LAST_FAMILY)
            }
            Self::Qualifier(pattern) => {
                let (matches, is_last) = pattern.locate(cell.qualifier);
                Outcome::keep_if(matches, Want::NextColumn).knowing(is_last, Relay::LAST_COLUMN)
            }
            Self::ColumnRange(family, range) => match cell.family.cmp(family) {
                Ordering::Less => Outcome::Dropped(Want::NextFamily),
                Ordering::Equal if !range.ends_by(cell.qualifier) => {
                    Outcome::keep_if(*range.start <= *cell.qualifier, Want::NextColumn)
                        .knowing(true, Relay::LAST_FAMILY)
                }
                _ => Outcome::Dropped(Want::NextRow),
            },
            Self::Time(range) if cell.timestamp < range.start => Outcome::Dropped(Want::NextColumn),
            Self::Time(range) => Outcome::keep_if(range.contains(cell.timestamp), Want::NextCell),
            Self::Value(pattern) => Outcome::keep_if(pattern.matches(cell.value), Want::NextCell),
            Self::ValueRange(range) => Outcome::keep_if(range.contains(cell.value), Want::NextCell),
            Self::ValueBitmask(mask) => {
                let has_bits = mask.len() == cell.value.len()
                    && mask.iter().zip(cell.value).all(|(mask, value)| value & mask == *mask);
                Outcome::keep_if(has_bits, Want::NextCell)
            }
        }
    }
}
