//! What the clients know about each row, and so what a read of it may return.
//!
//! Every row holds one number that only grows. It may never read below a number that was
//! acknowledged or seen before the read began, nor above the last that was sent.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use ebla::{Query, Result, Row, RowMutation, Table};

pub(super) const FAMILIES: &str = "a:versions=1 b:versions=1 odd:versions=1 sum:aggregate=sum";
pub(super) const ROWS: usize = 3000;
const VALUE_BYTES: usize = 2000;

/// How a row holds its number.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// As the timestamp of a cell in `a`, in `b`, and in `odd` if the number is.
    Versioned,
    /// In a counter in `a` and another in `b`.
    Counter,
    /// In `sum`.
    Sum,
}

impl Kind {
    /// Counters and sums are few, so that they are contended, and spread over the tablets.
    pub(super) fn of(row: usize) -> Self {
        match row % 1000 {
            300 => Self::Counter,
            700 => Self::Sum,
            _ => Self::Versioned,
        }
    }

    pub(super) fn rows(self) -> Vec<usize> {
        (0..ROWS).filter(|&row| Self::of(row) == self).collect()
    }
}

pub(super) fn key(row: usize) -> String {
    format!("{row:05}")
}

pub(super) struct Ledger {
    known: Vec<AtomicI64>,
    sent: Vec<AtomicI64>,
    /// Values are cut from this, each at its own offset.
    noise: Vec<u8>,
}

impl Ledger {
    pub(super) fn new(random: &mut fastrand::Rng) -> Self {
        let zeros = || (0..ROWS).map(|_| AtomicI64::new(0)).collect();
        let mut noise = vec![0; 1 << 20];
        random.fill(&mut noise);
        Self { known: zeros(), sent: zeros(), noise }
    }

    /// Notes that the row's next number is about to be sent, and returns it.
    pub(super) fn send(&self, row: usize) -> i64 {
        self.sent[row].fetch_add(1, SeqCst) + 1
    }

    /// Notes that the server acknowledged or showed `number`.
    pub(super) fn confirm(&self, row: usize, number: i64) {
        self.known[row].fetch_max(number, SeqCst);
    }

    pub(super) fn known(&self, row: usize) -> i64 {
        self.known[row].load(SeqCst)
    }

    /// After a restart and a check of every row: a write that is absent now must stay so.
    pub(super) fn forget_unapplied(&self) {
        (0..ROWS).for_each(|row| self.sent[row].store(self.known(row), SeqCst));
    }

    /// The change that takes a versioned row to `number`.
    pub(super) fn version(&self, row: usize, number: i64) -> RowMutation {
        let change = RowMutation::new(key(row)).delete_family("odd");
        self.cells(row, number)
            .fold(change, |change, (family, value)| change.set_at(family, "", number, value))
    }

    fn cells(&self, row: usize, number: i64) -> impl Iterator<Item = (&str, &[u8])> {
        let start = (row * 7919 + number as usize * 104_729) % (self.noise.len() - 3 * VALUE_BYTES);
        let families = ["a", "b", "odd"].into_iter().take(2 + number as usize % 2);
        families.zip(self.noise[start..].chunks(VALUE_BYTES))
    }

    /// Reads the rows `first..=last`, and holds each to what is known.
    pub(super) async fn check(&self, table: &Table, first: usize, last: usize) -> Result<()> {
        let floors: Vec<_> = (first..=last).map(|row| self.known(row)).collect();
        let mut scan = table.scan(Query::range(key(first)..=key(last))).await?;
        let mut next = scan.next().await?;
        for (row, floor) in (first..).zip(floors) {
            let found = next.take_if(|found| found.key() == key(row).as_bytes());
            let number = found.as_ref().map_or(0, |found| self.number_in(row, found));
            let ceiling = self.sent[row].load(SeqCst);
            assert!(number >= floor, "row {row} is at {number}, but was known to be at {floor}");
            assert!(number <= ceiling, "row {row} is at {number}, but only {ceiling} was sent");
            self.confirm(row, number);
            if found.is_some() {
                next = scan.next().await?;
            }
        }
        assert!(next.is_none(), "a row came twice, out of order or out of range");
        Ok(())
    }

    /// The number that `found` holds, given that it is whole.
    fn number_in(&self, row: usize, found: &Row) -> i64 {
        let first = found.cells().next().expect("a row has a cell");
        let cells: Vec<_> = found.cells().map(|cell| (cell.family, cell.value)).collect();
        let (number, is_whole) = match Kind::of(row) {
            Kind::Versioned => {
                (Some(first.timestamp), cells.into_iter().eq(self.cells(row, first.timestamp)))
            }
            Kind::Counter => (first.as_i64(), cells == [("a", first.value), ("b", first.value)]),
            Kind::Sum => (first.as_i64(), cells == [("sum", first.value)]),
        };
        let versions = || Vec::from_iter(found.cells().map(|cell| (cell.family, cell.timestamp)));
        assert!(is_whole, "row {row} is torn or damaged: {:?}", versions());
        number.expect("a counter has 8 bytes")
    }
}
