//! Decides, before each pass over a row, which steps take part in it.
//!
//! A pass settles every condition whose input and predicate depend on no unsettled one. The first
//! unsettled condition that cells can reach is always such a one, so each pass makes progress. The
//! pass that meets none is the last, and the only one in which cells are emitted.

use super::program::{Op, Program};

/// What one step knows about the present row.
#[derive(Clone, Copy, Default)]
pub(super) struct State {
    /// Whether a row test keeps the row, or whether a predicate holds, once known. A witness may
    /// learn it halfway through a pass; its condition is told before the next. For a value's
    /// pattern, whether it matches the next cell, if that has been studied.
    pub(super) verdict: Option<bool>,
    /// Whether no cell that reaches the step in the rest of this pass can have an effect.
    pub(super) idle: bool,
    /// The cells counted in this pass, or in `column` for a limit on each column.
    pub(super) cells: u32,
    pub(super) column: u64,
    input: Input,
}

/// What will reach a step in this pass.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Input {
    #[default]
    Nothing,
    /// The same cells as in the last pass.
    Final,
    /// Cells that depend on an unsettled condition.
    Partial,
}

/// The purpose of a pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    /// To settle some conditions.
    Probe,
    /// To emit the result.
    Emit,
    /// None: the row yields nothing.
    Skip,
}

impl Program {
    /// Readies `states` for a pass. The verdict of each row test must be in them.
    pub(super) fn plan(&self, states: &mut [State]) -> Plan {
        for state in states.iter_mut() {
            *state = State { verdict: state.verdict, ..State::default() };
        }
        let plan = self.trace_input(states);
        for (step, state) in self.steps.iter().zip(states.iter_mut()) {
            state.idle = match step.op {
                Op::Emit => plan != Plan::Emit,
                Op::Row(_) => state.verdict == Some(false),
                Op::Witness { .. } => state.input != Input::Final,
                _ => false,
            };
        }
        self.spread_idleness(states);
        plan
    }

    /// After a probe, takes each predicate that saw all its input and yielded nothing as false.
    pub(super) fn settle(&self, states: &mut [State]) {
        for (step, state) in self.steps.iter().zip(states) {
            if matches!(step.op, Op::Witness { .. }) && state.input == Input::Final {
                state.verdict.get_or_insert(false);
            }
        }
    }

    fn trace_input(&self, states: &mut [State]) -> Plan {
        let (mut probes, mut emits) = (false, false);
        states[self.entry].input = Input::Final;
        for (id, step) in self.steps.iter().enumerate().rev() {
            let State { input, verdict, .. } = states[id];
            let feed = |state: &mut State, input| state.input = state.input.max(input);
            match &step.op {
                Op::Emit => emits |= input != Input::Nothing,
                Op::Row(_) if verdict == Some(false) => {}
                Op::Fork(fork) => fork.branches.iter().for_each(|&id| feed(&mut states[id], input)),
                Op::Condition(condition) => {
                    if states[condition.witness].verdict.is_none() {
                        feed(&mut states[condition.predicate], input);
                    }
                }
                // The branches are fed only here, since the predicate may turn out false unread.
                &Op::Witness { condition: owner } => {
                    let Op::Condition(condition) = self.steps[owner].op else { continue };
                    if input == Input::Nothing {
                        let verdict = verdict.or(Some(false));
                        (states[id].verdict, states[owner].verdict) = (verdict, verdict);
                        let input = states[owner].input;
                        feed(&mut states[condition.route(verdict)], input);
                    } else {
                        probes = true;
                        feed(&mut states[condition.then], Input::Partial);
                        feed(&mut states[condition.otherwise], Input::Partial);
                    }
                }
                _ => feed(&mut states[step.next], input),
            }
        }
        match (emits, probes) {
            (false, _) => Plan::Skip,
            (true, true) => Plan::Probe,
            (true, false) => Plan::Emit,
        }
    }

    /// Makes each step idle that leads only to idle ones.
    pub(super) fn spread_idleness(&self, states: &mut [State]) {
        for (id, step) in self.steps.iter().enumerate() {
            states[id].idle |= match &step.op {
                Op::Emit | Op::Witness { .. } => false,
                Op::Fork(fork) => fork.branches.iter().all(|&id| states[id].idle),
                Op::Condition(condition) => states[condition.route(states[id].verdict)].idle,
                _ => states[step.next].idle,
            };
        }
    }
}
