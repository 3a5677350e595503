//! The clients that keep a server busy from its start to its death.

use std::collections::HashSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use ebla::{ModifyRule, Result, RowMutation, Table};
use fastrand::Rng;

use super::ledger::{Kind, Ledger, ROWS, key};

#[derive(Clone, Copy, Debug)]
pub(super) enum Role {
    /// Writes the rows that leave this remainder, one at a time or in batches.
    Writer(usize),
    Incrementer,
    /// Adds to the sum in this row.
    Adder(usize),
    Reader,
    Compactor,
}

const WRITERS: usize = 4;

impl Role {
    /// All but the compactor.
    pub(super) fn usual() -> Vec<Self> {
        let (writers, adders) =
            ((0..WRITERS).map(Self::Writer), Kind::Sum.rows().into_iter().map(Self::Adder));
        writers.chain(adders).chain([Self::Incrementer; 4]).chain([Self::Reader; 2]).collect()
    }
}

/// What the clients of one run of the server share.
pub(super) struct Load {
    table: Table,
    ledger: Arc<Ledger>,
    /// Set just before the kill. Until then, no call may fail.
    pub(super) doomed: AtomicBool,
    pub(super) rows_written: AtomicUsize,
    counts_returned: Mutex<HashSet<(usize, i64)>>,
    versioned: Vec<usize>,
    counters: Vec<usize>,
}

impl Load {
    pub(super) fn new(table: Table, ledger: Arc<Ledger>) -> Self {
        Self {
            table,
            ledger,
            doomed: AtomicBool::new(false),
            rows_written: AtomicUsize::new(0),
            counts_returned: Mutex::default(),
            versioned: Kind::Versioned.rows(),
            counters: Kind::Counter.rows(),
        }
    }

    /// Plays `role` until the server dies.
    pub(super) async fn play(self: Arc<Self>, role: Role, mut random: Rng) {
        while !self.doomed.load(SeqCst) {
            let outcome = match role {
                Role::Writer(remainder) => self.write(remainder, &mut random).await,
                Role::Incrementer => self.increment(&mut random).await,
                Role::Adder(row) => self.add(row, &mut random).await,
                Role::Reader => self.read(&mut random).await,
                Role::Compactor => self.table.compact().await,
            };
            if let Err(error) = outcome {
                assert!(self.doomed.load(SeqCst), "{role:?} failed on a live server: {error:?}");
            }
        }
    }

    async fn write(&self, remainder: usize, random: &mut Rng) -> Result<()> {
        let count = if random.bool() { 1 } else { random.usize(2..40) };
        let mut pick = || random.usize(..self.versioned.len() / WRITERS) * WRITERS + remainder;
        let rows = (0..count).map(|_| self.versioned[pick()]);
        let writes: Vec<_> = rows.map(|row| (row, self.ledger.send(row))).collect();
        let outcomes = match writes[..] {
            [(row, number)] => vec![self.table.apply(self.ledger.version(row, number)).await],
            _ => {
                let batch = writes.iter().map(|&(row, number)| self.ledger.version(row, number));
                self.table.apply_batch(Vec::from_iter(batch)).await?
            }
        };
        assert_eq!(outcomes.len(), count);
        for ((row, number), outcome) in writes.into_iter().zip(outcomes) {
            outcome?;
            self.ledger.confirm(row, number);
            self.rows_written.fetch_add(1, SeqCst);
        }
        Ok(())
    }

    async fn increment(&self, random: &mut Rng) -> Result<()> {
        let row = self.counters[random.usize(..self.counters.len())];
        let floor = self.ledger.known(row);
        self.ledger.send(row);
        let rules = ["a", "b"].map(|family| ModifyRule::increment(family, "", 1));
        let counters = self.table.read_modify_write(key(row), rules).await?;
        let count = counters.cells().next().unwrap().as_i64().unwrap();
        let is_new = count > floor && self.counts_returned.lock().unwrap().insert((row, count));
        assert!(is_new, "the counter in row {row} reached {count} twice");
        self.ledger.confirm(row, count);
        Ok(())
    }

    /// Add number `n` has token `n`. Repeating any that applied, in this run of the server or an
    /// earlier one, must change nothing, and the one that a kill lost is sent again.
    async fn add(&self, row: usize, random: &mut Rng) -> Result<()> {
        let number = match self.ledger.known(row) {
            known @ 1.. if random.bool() => [known, random.i64(1..=known)][random.usize(..2)],
            _ => self.ledger.send(row),
        };
        let add = RowMutation::new(key(row)).aggregate("sum", "", 0, 1);
        self.table.apply(add.idempotent(number.to_be_bytes())).await?;
        self.ledger.confirm(row, number);
        Ok(())
    }

    async fn read(&self, random: &mut Rng) -> Result<()> {
        let first = random.usize(..ROWS);
        let (first, last) = match random.u8(..3) {
            0 => (first, (first + 30).min(ROWS - 1)),
            1 => (first, first),
            // Every counter and sum is at a multiple of 100.
            _ => (first / 100 * 100, first / 100 * 100),
        };
        self.ledger.check(&self.table, first, last).await
    }
}
