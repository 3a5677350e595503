//! The branches of an interleave.
//!
//! Clients ask for several columns with one branch for each. Trying every branch on every cell
//! would make that quadratic, so such branches are found by their qualifier instead.

use super::Want;
use super::pattern::Text;
use super::program::{CellTest, Op, Program, StepId};

pub(super) struct Fork {
    /// The first step of each branch. Those that can keep the same cell are in the filter's order.
    pub(super) branches: Vec<StepId>,
    /// The one qualifier that each branch is about, ascending. Empty unless every branch has one.
    qualifiers: Vec<Text>,
}

impl Fork {
    /// Each of `branches` must lead to `next` in `program`.
    pub(super) fn new(branches: Vec<StepId>, next: StepId, program: &Program) -> Self {
        let keyed = |&first: &StepId| Some((sole_qualifier(program, first, next)?, first));
        let Some(mut keyed) = branches.iter().map(keyed).collect::<Option<Vec<_>>>() else {
            return Self { branches, qualifiers: Vec::new() };
        };
        keyed.sort_by_key(|&(qualifier, _)| qualifier);
        let (qualifiers, branches) = keyed
            .into_iter()
            .map(|(qualifier, first)| (Text::from_slice(qualifier), first))
            .unzip();
        Self { branches, qualifiers }
    }

    /// The branches that a cell with `qualifier` must take, and what all the others want.
    #[inline]
    pub(super) fn select(&self, qualifier: &[u8]) -> (&[StepId], Want) {
        if self.qualifiers.is_empty() {
            return (&self.branches, Want::NextRow);
        }
        let start = self.qualifiers.partition_point(|other| **other < *qualifier);
        let count = self.qualifiers[start..].iter().take_while(|own| ***own == *qualifier).count();
        let is_last = start + count == self.qualifiers.len();
        let others_want = if is_last { Want::NextFamily } else { Want::NextColumn };
        (&self.branches[start..][..count], others_want)
    }

    /// Every group of branches that one cell may take.
    pub(super) fn selections(&self) -> Vec<&[StepId]> {
        if self.qualifiers.is_empty() {
            return vec![&self.branches];
        }
        self.qualifiers.chunk_by(Text::eq).map(|same| self.select(&same[0]).0).collect()
    }
}

/// The qualifier without which a cell can have no effect in a branch.
fn sole_qualifier(program: &Program, first: StepId, end: StepId) -> Option<&[u8]> {
    program
        .stretch(first, end)
        .take_while(|step| matches!(step.op, Op::Cell(_) | Op::ColumnLimit(_)))
        .find_map(|step| match &step.op {
            Op::Cell(CellTest::Qualifier(pattern)) => pattern.literal(),
            Op::Cell(CellTest::ColumnRange(_, range)) => range.as_single(),
            _ => None,
        })
}
