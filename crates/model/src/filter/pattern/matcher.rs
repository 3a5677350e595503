//! A match that can stop after any byte and go on later.

use regex_automata::Anchored;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::start;

use super::Pattern;

/// The progress of one pattern through one subject.
#[derive(Default)]
pub(in crate::filter) struct Matcher {
    cache: Option<Cache>,
    /// The bytes that have been read, and the state that they lead to.
    progress: Option<(usize, LazyStateID)>,
}

impl Matcher {
    /// Reads up to `slice_bytes` more of `subject`, and returns whether it matches once that is known.
    pub(in crate::filter) fn advance(
        &mut self,
        pattern: &Pattern,
        subject: &[u8],
        slice_bytes: usize,
    ) -> Option<bool> {
        let stepwise = match pattern {
            Pattern::Compiled(compiled) => compiled.stepwise(),
            _ => None,
        };
        // Any other pattern reads the subject once at most, as fast as memory goes.
        let verdict = stepwise.and_then(|dfa| self.step(dfa, subject, slice_bytes));
        verdict.unwrap_or_else(|| Some(pattern.matches(subject)))
    }

    pub(in crate::filter) fn reset(&mut self) {
        self.progress = None;
    }

    /// `None` if the automaton gives up, which it is not configured to do.
    fn step(&mut self, dfa: &DFA, subject: &[u8], slice_bytes: usize) -> Option<Option<bool>> {
        let cache = self.cache.get_or_insert_with(|| dfa.create_cache());
        let (read, mut state) = match self.progress {
            Some(progress) => progress,
            None => {
                (0, dfa.start_state(cache, &start::Config::new().anchored(Anchored::Yes)).ok()?)
            }
        };
        let end = subject.len().min(read + slice_bytes);
        for &byte in &subject[read..end] {
            state = dfa.next_state(cache, state, byte).ok()?;
            if state.is_dead() {
                return Some(Some(false));
            }
        }
        if end < subject.len() {
            self.progress = Some((end, state));
            return Some(None);
        }
        Some(Some(dfa.next_eoi_state(cache, state).ok()?.is_match()))
    }
}
