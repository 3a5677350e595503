//! Weighs a filter, and refuses one that is small to write but would multiply the work for each cell.
//!
//! The evaluator recurses only where a cell takes two branches or more. Each such place counts as
//! doubling the cell at least, so the limit on copies bounds the stack as well.

use super::limits::{COPIES_MAX, STEPS_MAX};
use super::program::{CellTest, Op, Program, RESULT, RowTest, StepId};
use crate::Result;
use crate::error::require;

/// The worst case for one cell that enters some steps, if no step drops it.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    pub(super) copies: u64,
    /// The steps that the cell and its copies take in one pass.
    pub(super) steps: u64,
    /// The states of patterns that each byte of a key or a qualifier visits in one pass.
    pub(super) name_states: u64,
    /// The same for each byte of the value.
    pub(super) value_states: u64,
    /// The passes over the row before the one that yields the output.
    probes: u64,
}

impl Cost {
    const FREE: Self = Self { copies: 1, steps: 0, name_states: 0, value_states: 0, probes: 0 };
    const STEP: Self = Self { steps: 1, ..Self::FREE };

    fn followed_by(self, next: Self) -> Self {
        Self {
            copies: self.copies.saturating_mul(next.copies),
            probes: self.probes + next.probes,
            ..self.join(next, |own, next| own.saturating_add(self.copies.saturating_mul(next)))
        }
    }

    fn beside(self, other: Self) -> Self {
        Self { probes: self.probes.max(other.probes), ..self.join(other, u64::saturating_add) }
    }

    fn or(self, other: Self) -> Self {
        self.join(other, u64::max)
    }

    fn join(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            copies: join(self.copies, other.copies),
            steps: join(self.steps, other.steps),
            name_states: join(self.name_states, other.name_states),
            value_states: join(self.value_states, other.value_states),
            probes: join(self.probes, other.probes),
        }
    }
}

impl Program {
    pub(super) fn checked_cost(&self) -> Result<Cost> {
        let cost = self.cost(self.entry, RESULT)?;
        require!(
            cost.steps.saturating_mul(cost.probes + 1) <= STEPS_MAX,
            "the filter's interleaves and conditions could take one cell through more than \
             {STEPS_MAX} steps"
        );
        Ok(cost)
    }

    fn cost(&self, first: StepId, end: StepId) -> Result<Cost> {
        let mut total = Cost::FREE;
        for step in self.stretch(first, end) {
            let branch = |first| self.cost(first, step.next);
            total = total.followed_by(match &step.op {
                Op::Fork(fork) => {
                    let mut worst = Cost::STEP;
                    for selection in fork.selections() {
                        let mut sum = Cost { copies: 0, ..Cost::STEP };
                        for &first in selection {
                            sum = sum.beside(branch(first)?);
                        }
                        worst = worst.or(sum);
                    }
                    worst
                }
                Op::Condition(condition) => {
                    let predicate = self.cost(condition.predicate, condition.witness)?;
                    let steps = predicate.steps.saturating_add(predicate.copies);
                    Cost { copies: 1, steps, probes: predicate.probes + 1, ..predicate }
                        .followed_by(branch(condition.then)?.or(branch(condition.otherwise)?))
                }
                Op::Row(RowTest::Key(pattern)) | Op::Cell(CellTest::Qualifier(pattern)) => {
                    Cost { name_states: pattern.states(), ..Cost::STEP }
                }
                Op::Cell(CellTest::Value(pattern)) => {
                    Cost { value_states: pattern.states(), ..Cost::STEP }
                }
                _ => Cost::STEP,
            });
            require!(
                total.copies <= COPIES_MAX,
                "the filter's interleaves could make more than {COPIES_MAX} copies of one cell"
            );
        }
        Ok(total)
    }
}
