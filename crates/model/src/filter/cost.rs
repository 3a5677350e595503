//! Refuses a filter that is small to write but would multiply the work for each cell.
//!
//! The evaluator recurses only where a cell takes two branches or more. Each such place counts as
//! doubling the cell at least, so the limit on copies bounds the stack as well.

use super::limits::{COPIES_MAX, STEPS_MAX};
use super::program::{Op, Program, RESULT, StepId};
use crate::Result;
use crate::error::require;

/// The worst case for one cell that enters some steps, if no step drops it.
#[derive(Clone, Copy)]
struct Cost {
    copies: u64,
    /// The steps that the cell and its copies take in one pass.
    steps: u64,
    /// The passes over the row before the one that yields the output.
    probes: u64,
}

impl Cost {
    const FREE: Self = Self { copies: 1, steps: 0, probes: 0 };
    const STEP: Self = Self { steps: 1, ..Self::FREE };

    fn followed_by(self, next: Self) -> Self {
        Self {
            copies: self.copies.saturating_mul(next.copies),
            steps: self.steps.saturating_add(self.copies.saturating_mul(next.steps)),
            probes: self.probes + next.probes,
        }
    }

    fn beside(self, other: Self) -> Self {
        Self {
            copies: self.copies.saturating_add(other.copies),
            steps: self.steps.saturating_add(other.steps),
            probes: self.probes.max(other.probes),
        }
    }

    fn or(self, other: Self) -> Self {
        Self {
            copies: self.copies.max(other.copies),
            steps: self.steps.max(other.steps),
            probes: self.probes.max(other.probes),
        }
    }
}

impl Program {
    pub(super) fn check_cost(&self) -> Result<()> {
        let cost = self.cost(self.entry, RESULT)?;
        require!(
            cost.steps.saturating_mul(cost.probes + 1) <= STEPS_MAX,
            "the filter's interleaves and conditions could take one cell through more than \
             {STEPS_MAX} steps"
        );
        Ok(())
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
                    Cost { copies: 1, steps, probes: predicate.probes + 1 }
                        .followed_by(branch(condition.then)?.or(branch(condition.otherwise)?))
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
