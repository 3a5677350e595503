//! Runs a filter over rows, one cell at a time, in memory that does not depend on the row.
//!
//! Every step yields only copies of the cell that it is given. Taking each cell all the way through
//! before the next therefore leaves the output of interleaves and sinks in order, with no merging.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};

use smallvec::SmallVec;

use super::hint::{Outcome, Relay};
use super::plan::{Plan, State};
use super::program::{CellTest, Op, Program, RESULT, RowTest, StepId};
use super::{Columns, Filter, Want};
use crate::{Cell, FamilyAccess, KeyRange, Result, Schema};

/// Whether the evaluator has finished with a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// It needs the same cells again, from the first.
    Again,
    /// It has emitted all that the row yields.
    Done,
}

/// A compiled filter, and its progress through one row.
///
/// A row takes one pass, after as many more as it takes to settle the filter's conditions.
///
/// ```
/// use ebla_model::filter::{Evaluator, Pass, Want};
/// use ebla_model::{Cell, FamilyAccess, Filter, Schema};
///
/// let row = [3, 2, 1]
///     .map(|timestamp| Cell { family: "f", qualifier: b"q", timestamp, value: b"", label: None });
/// let filter = Filter::time_range(..3).and(Filter::CellsPerRowLimit(1));
/// let mut evaluator = Evaluator::new(&filter, &Schema::default(), &FamilyAccess::All, 0)?;
///
/// let mut kept = Vec::new();
/// let mut reading = evaluator.start_row(b"key");
/// while reading {
///     for cell in row {
///         if evaluator.push(cell, &mut |cell| kept.push(cell.timestamp)) == Want::NextRow {
///             break;
///         }
///     }
///     reading = evaluator.end_pass() == Pass::Again;
/// }
/// assert_eq!(kept, [2]);
/// # Ok::<(), ebla_model::Error>(())
/// ```
pub struct Evaluator {
    program: Program,
    rows: Option<KeyRange>,
    seed: u64,
    /// Whether rows differ in the steps that they take. If not, no pass needs planning.
    needs_plans: bool,
    plan: Plan,
    /// One for each step.
    states: Vec<State>,
    /// Kept only if a step counts the cells of each column.
    column: Option<ColumnTracker>,
}

impl Evaluator {
    /// Checks and compiles `filter`. A family that `access` hides is treated as one that does not
    /// exist. With the same `seed`, a row sample keeps the same rows.
    pub fn new(filter: &Filter, schema: &Schema, access: &FamilyAccess, seed: u64) -> Result<Self> {
        let program = Program::new(filter, schema, access)?;
        let has = |wanted: fn(&Op) -> bool| program.steps.iter().any(|step| wanted(&step.op));
        let needs_plans = has(|op| matches!(op, Op::Row(_) | Op::Condition(_)));
        Ok(Self {
            rows: if needs_plans { program.rows() } else { None },
            seed,
            needs_plans,
            plan: Plan::Emit,
            states: vec![State::default(); program.steps.len()],
            column: has(|op| matches!(op, Op::ColumnLimit(_))).then(ColumnTracker::default),
            program,
        })
    }

    /// A range outside which no row yields a cell, if one is known. It may be empty.
    pub fn rows(&self) -> Option<&KeyRange> {
        self.rows.as_ref()
    }

    /// The columns of `family` that can affect the result. All others may be left out, unread, in
    /// every pass. This is worked out on each call: ask once for a read, not for each row.
    pub fn columns(&self, family: &str) -> Columns {
        self.program.columns(family)
    }

    /// Whether every cell passes unchanged, so that the evaluator may be bypassed.
    #[inline]
    pub fn passes_all(&self) -> bool {
        self.program.entry == RESULT
    }

    /// Begins the first pass over a row, abandoning any other. False if the row can yield nothing.
    #[inline]
    pub fn start_row(&mut self, key: &[u8]) -> bool {
        self.states.fill(State::default());
        !self.needs_plans || self.plan_row(key)
    }

    fn plan_row(&mut self, key: &[u8]) -> bool {
        for (id, step) in self.program.steps.iter().enumerate() {
            if let Op::Row(test) = &step.op {
                self.states[id].verdict = Some(test.keeps(key, (self.seed, id)));
            }
        }
        self.plan_pass()
    }

    fn plan_pass(&mut self) -> bool {
        self.plan = self.program.plan(&mut self.states);
        self.plan != Plan::Skip
    }

    /// Takes the next cell of the pass, in the row's order. Only the last pass calls `emit`, up to
    /// [`COPIES_MAX`](super::limits::COPIES_MAX) times for one cell.
    #[inline]
    pub fn push(&mut self, cell: Cell<'_>, emit: &mut impl FnMut(Cell<'_>)) -> Want {
        let column = self.column.as_mut().map_or(0, |column| column.number_of(cell));
        Flow { program: &self.program, states: &mut self.states, column, emit }
            .run(self.program.entry, cell)
    }

    /// Ends a pass, after its last cell or after [`Want::NextRow`].
    #[inline]
    pub fn end_pass(&mut self) -> Pass {
        if self.plan != Plan::Probe {
            return Pass::Done;
        }
        self.program.settle(&mut self.states);
        if self.plan_pass() { Pass::Again } else { Pass::Done }
    }
}

/// Gives each column a number that differs from that of every column before it in the pass.
#[derive(Default)]
struct ColumnTracker {
    family: SmallVec<[u8; 16]>,
    qualifier: SmallVec<[u8; 32]>,
    number: u64,
}

impl ColumnTracker {
    #[inline]
    fn number_of(&mut self, cell: Cell<'_>) -> u64 {
        if *self.qualifier != *cell.qualifier {
            self.qualifier.clear();
            self.qualifier.extend_from_slice(cell.qualifier);
            self.number += 1;
        }
        if *self.family != *cell.family.as_bytes() {
            self.family.clear();
            self.family.extend_from_slice(cell.family.as_bytes());
            self.number += 1;
        }
        self.number
    }
}

/// The way of one cell and its copies through the steps.
struct Flow<'a, Emit> {
    program: &'a Program,
    states: &'a mut [State],
    column: u64,
    emit: &'a mut Emit,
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
                Op::Cell(test) => test.judge(cell),
                Op::RowOffset(offset) if state.cells < *offset => {
                    state.cells += 1;
                    break Want::NextCell;
                }
                // A row test that drops the row is idle.
                Op::Row(_) | Op::RowOffset(_) => continue,
                Op::RowLimit(limit) => {
                    state.cells += 1;
                    state.idle = state.cells == *limit;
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
                Op::Fork(branches) => {
                    let wants = branches.iter().map(|&branch| self.run(branch, cell));
                    break wants.fold(Want::NextRow, Want::min);
                }
                Op::Condition(condition) => {
                    id = condition.route(state.verdict);
                    continue;
                }
                Op::Witness { .. } => {
                    state.verdict = Some(true);
                    break Want::NextRow;
                }
            };
            match outcome {
                Outcome::Kept(own) => relay = relay.before(own),
                Outcome::Dropped(want) => break want,
            }
        };
        let want = relay.of(last_want);
        // Remembered, since the next cell may be dropped before the step that said so.
        self.states[first].idle |= want == Want::NextRow;
        want
    }
}

impl RowTest {
    /// A sample hashes `salt` with the key, so that its choice does not depend on the rows before.
    fn keeps(&self, key: &[u8], salt: impl Hash) -> bool {
        match self {
            Self::Never => false,
            Self::Key(pattern) => pattern.matches(key),
            Self::Sample(probability) => {
                let mut hasher = DefaultHasher::new();
                (salt, key).hash(&mut hasher);
                (hasher.finish() as f64) < probability * u64::MAX as f64
            }
        }
    }
}

impl CellTest {
    #[inline]
    fn judge(&self, cell: Cell<'_>) -> Outcome {
        match self {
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
