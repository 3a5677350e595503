//! Matches a filter's patterns against one value a slice at a time, so that the read can give way
//! in between however large the value is.

use std::collections::BTreeMap;

use super::pattern::Matcher;
use super::plan::State;
use super::program::{CellTest, Op, Program, StepId};

/// The states that one slice may visit: tens of milliseconds at worst, and mostly a thousandth of it.
pub(super) const SLICE_STATES: u64 = 1 << 22;

#[derive(Default)]
pub(super) struct Study {
    /// The steps before this one have their verdict on the value.
    next: StepId,
    /// What each has learnt of its automaton serves for the next value too.
    matchers: BTreeMap<StepId, Matcher>,
}

impl Study {
    /// Matches one slice. Once every pattern's verdict is in `states`, it says so instead.
    pub(super) fn advance(
        &mut self,
        program: &Program,
        states: &mut [State],
        value: &[u8],
    ) -> bool {
        for (id, step) in program.steps.iter().enumerate().skip(self.next) {
            if let Op::Cell(CellTest::Value(pattern)) = &step.op {
                let slice_bytes = (SLICE_STATES / pattern.states()).max(1) as usize;
                let matcher = self.matchers.entry(id).or_default();
                states[id].verdict = matcher.advance(pattern, value, slice_bytes);
                self.next = id + usize::from(states[id].verdict.is_some());
                return false;
            }
        }
        true
    }

    /// Forgets the value.
    pub(super) fn reset(&mut self, states: &mut [State]) {
        self.next = 0;
        for (&id, matcher) in &mut self.matchers {
            matcher.reset();
            states[id].verdict = None;
        }
    }
}
