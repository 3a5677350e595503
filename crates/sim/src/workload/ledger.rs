//! The model of the rows that clients race on.
//!
//! All that a row holds only grows, so it has one history, and an answer names its place there.
//! Linearizability then comes to this: no answer is off that history, or behind what was known when
//! its call began.
//!
//! - `list:` is appended to with a unique number for each call.
//! - `a:` and `b:` have a counter for each writer, which it sets in both families at once.
//! - `sum:` is added to with an idempotency token, and each add is retried.

use std::collections::BTreeSet;

use bytes::Bytes;
use ebla_model::{Aggregate, Family, GcRule, Row, Schema};

pub(super) const ROWS: usize = 10;
pub(super) const WRITERS: usize = 3;

pub(super) fn key(row: usize) -> Bytes {
    format!("row{row}").into()
}

pub(super) fn row_of(key: &[u8]) -> usize {
    (0..ROWS).find(|&row| self::key(row) == key).expect("a row that was written")
}

pub(super) fn schema() -> Schema {
    let newest = || Family::new(GcRule::MaxVersions(1));
    let schema = Schema::default().with_family("sum", Family::aggregating(Aggregate::Sum));
    ["list", "a", "b", "padding"]
        .into_iter()
        .fold(schema, |schema, name| schema.with_family(name, newest()))
}

/// How far a row has come.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    pub(super) list: usize,
    pub(super) counters: [i64; WRITERS],
    pub(super) sum: i64,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// What calls that have ended show each row to have reached.
    pub(super) known: [Progress; ROWS],
    /// What has been asked for. Nothing can be ahead of it.
    pub(super) issued: [Progress; ROWS],
    /// The longest list that each row has shown.
    lists: [Vec<u32>; ROWS],
    /// How many adds have been acknowledged.
    acknowledged_adds: [i64; ROWS],
    last_number: u32,
    /// The appends, and the counters, that are said not to have been applied.
    refused_numbers: BTreeSet<u32>,
    refused_counts: BTreeSet<(usize, usize, i64)>,
}

pub(super) fn encode_list(list: &[u32]) -> Bytes {
    list.iter().flat_map(|number| number.to_be_bytes()).collect()
}

pub(super) fn list_of(row: &Row) -> Vec<u32> {
    let (numbers, rest) = row.value("list", "").unwrap_or_default().as_chunks();
    assert!(rest.is_empty(), "{row:?}");
    numbers.iter().copied().map(u32::from_be_bytes).collect()
}

impl Ledger {
    pub(super) fn new_number(&mut self) -> u32 {
        self.last_number += 1;
        self.last_number
    }

    pub(super) fn known_list(&self, row: usize) -> Vec<u32> {
        self.lists[row].clone()
    }

    pub(super) fn refuse_number(&mut self, row: usize, number: u32) {
        assert!(!self.lists[row].contains(&number), "append {number} is refused, yet applied");
        self.refused_numbers.insert(number);
    }

    pub(super) fn refuse_count(&mut self, row: usize, writer: usize, count: i64) {
        assert!(
            self.known[row].counters[writer] < count,
            "a write to row {row} is refused, yet applied"
        );
        self.refused_counts.insert((row, writer, count));
    }

    pub(super) fn acknowledge_add(&mut self, row: usize, before: Progress) {
        self.acknowledged_adds[row] += 1;
        let sum = &mut self.known[row].sum;
        *sum = (*sum).max(self.acknowledged_adds[row]).max(before.sum + 1);
    }

    /// Checks a row's list as a call found or left it, when `least` numbers were due.
    pub(super) fn see_list(&mut self, row: usize, list: &[u32], least: usize) {
        let longest = &mut self.lists[row];
        assert!(
            list.len() >= least,
            "row {row} is stale or has lost a write: {list:?}, after {longest:?}"
        );
        let agrees = list.iter().zip(&*longest).all(|(a, b)| a == b);
        assert!(agrees, "row {row} has two histories: {list:?} and {longest:?}");
        for number in list.iter().skip(longest.len()) {
            assert!(!longest.contains(number), "append {number} is applied twice to row {row}");
            assert!(
                !self.refused_numbers.contains(number),
                "append {number} is refused, yet applied"
            );
            longest.push(*number);
        }
        self.known[row].list = self.known[row].list.max(list.len());
    }

    /// Checks a whole row, as read by a call that began when it had reached `before`.
    pub(super) fn see_row(&mut self, row: usize, found: &Row, before: Progress) {
        self.see_list(row, &list_of(found), before.list);
        let number = |family, qualifier: &[u8]| {
            let mut versions = found.versions(family, qualifier);
            let newest = versions.next().and_then(|cell| cell.as_i64()).unwrap_or(0);
            assert!(versions.next().is_none(), "a collected version is back: {found:?}");
            newest
        };
        let (known, issued) = (&mut self.known[row], &self.issued[row]);
        for writer in 0..WRITERS {
            let count = number("a", &[writer as u8]);
            assert_eq!(count, number("b", &[writer as u8]), "a row shows half a write: {found:?}");
            let possible = before.counters[writer]..=issued.counters[writer];
            assert!(
                possible.contains(&count),
                "row {row} has counter {writer} at {count}, not in {possible:?}"
            );
            assert!(
                !self.refused_counts.contains(&(row, writer, count)),
                "a write to row {row} is refused, yet applied"
            );
            known.counters[writer] = known.counters[writer].max(count);
        }
        let (sum, possible) = (number("sum", b""), before.sum..=issued.sum);
        assert!(possible.contains(&sum), "row {row} has the sum {sum}, not in {possible:?}");
        known.sum = known.sum.max(sum);
    }
}
