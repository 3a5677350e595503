//! Turns a list of edits to one row, in which order matters, into runs, in which it does not.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use ebla_model::limits::MUTATIONS_MAX;
use ebla_model::order::compare;
use ebla_model::{Error, FamilyAccess, Result, TimeRange, Timestamp};
use smallvec::SmallVec;

use crate::format::row;
use crate::format::run::{Kind, RunWriter};
use crate::format::time_ranges::TimeRanges;
use crate::layout::Layout;
use crate::log::record::RecordBuilder;

/// What a delete reaches. Families are positions in the layout.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scope<'a> {
    Row,
    Family(usize),
    Column(usize, &'a [u8]),
}

/// An entry of a run to be.
struct Entry<'a> {
    family: usize,
    /// `None` for a delete of the family.
    qualifier: Option<&'a [u8]>,
    change: Change<'a>,
    /// Its place in the list.
    index: usize,
}

enum Change<'a> {
    Delete(TimeRange),
    Set(Timestamp, &'a [u8]),
}

impl Entry<'_> {
    #[inline]
    fn version(&self) -> Option<Timestamp> {
        match self.change {
            Change::Delete(_) => None,
            Change::Set(timestamp, _) => Some(timestamp),
        }
    }

    /// The order of a row's runs and their entries.
    #[inline]
    fn order(&self, other: &Self) -> Ordering {
        let by_qualifier = || match (self.qualifier, other.qualifier) {
            (Some(a), Some(b)) => compare(a, b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        };
        let by_version = || self.version().map(Reverse).cmp(&other.version().map(Reverse));
        self.family.cmp(&other.family).then_with(by_qualifier).then_with(by_version)
    }
}

#[derive(Default)]
pub(super) struct RowEdits<'a> {
    entries: SmallVec<[Entry<'a>; 2]>,
    /// Each with the number of cells that were set before it.
    deletes: Vec<(usize, Scope<'a>, TimeRange)>,
}

impl<'a> RowEdits<'a> {
    #[inline]
    pub(super) fn set(
        &mut self,
        family: usize,
        qualifier: &'a [u8],
        timestamp: Timestamp,
        value: &'a [u8],
    ) {
        let (change, index) = (Change::Set(timestamp, value), self.entries.len());
        self.entries.push(Entry { family, qualifier: Some(qualifier), change, index });
    }

    pub(super) fn delete(&mut self, scope: Scope<'a>, range: TimeRange) {
        self.deletes.push((self.entries.len(), scope, range));
    }

    pub(super) fn clear(&mut self) {
        self.entries.clear();
        self.deletes.clear();
    }

    /// Appends the edits to `record`. On an error it appends nothing.
    #[inline]
    pub(super) fn encode(
        &mut self,
        record: &mut RecordBuilder,
        key: &[u8],
        layout: &Layout,
        access: &FamilyAccess,
    ) -> Result<()> {
        if !self.deletes.is_empty() {
            self.settle_deletes(layout, access)?;
        }
        if self.entries.is_empty() {
            return Ok(());
        }
        if !self.entries.is_sorted_by(|a, b| a.order(b).is_lt()) {
            self.entries.sort_unstable_by(|a, b| a.order(b).then(b.index.cmp(&a.index)));
            self.entries
                .dedup_by(|later, kept| kept.version().is_some() && later.order(kept).is_eq());
        }
        record.put_row(key, |out| {
            for entries in self.entries.chunk_by(|a, b| a.family == b.family) {
                row::put_run(out, layout.families[entries[0].family].id, |out| {
                    put_entries(out, entries)
                });
            }
        });
        Ok(())
    }

    /// Drops the cells that a later delete covers. What the deletes then still mean is for older
    /// layers, and becomes entries.
    fn settle_deletes(&mut self, layout: &Layout, access: &FamilyAccess) -> Result<()> {
        let mut later: BTreeMap<Scope<'a>, TimeRanges> = BTreeMap::new();
        let mut deletes = self.deletes.drain(..).rev().peekable();
        let mut take_deletes_after = |later: &mut BTreeMap<_, TimeRanges>, cells: usize| {
            while let Some((_, scope, range)) = deletes.next_if(|&(before, ..)| before >= cells) {
                later.entry(scope).or_default().insert(range);
            }
        };
        self.entries.reverse();
        self.entries.retain(|entry| {
            take_deletes_after(&mut later, entry.index + 1);
            let (family, qualifier, Some(timestamp)) =
                (entry.family, entry.qualifier, entry.version())
            else {
                return true;
            };
            let scopes = [
                Scope::Row,
                Scope::Family(family),
                Scope::Column(family, qualifier.unwrap_or_default()),
            ];
            let covers = |scope| later.get(scope).is_some_and(|ranges| ranges.contains(timestamp));
            family == Layout::TOKENS || !scopes.iter().any(covers)
        });
        take_deletes_after(&mut later, 0);

        let entries_max = self.entries.len() + 4 * MUTATIONS_MAX;
        for (scope, ranges) in &later {
            let mut add = |family, qualifier| {
                let entry =
                    |range| Entry { family, qualifier, change: Change::Delete(range), index: 0 };
                self.entries.extend(ranges.iter().map(entry));
                if self.entries.len() > entries_max && *scope == Scope::Row {
                    return Err(Error::invalid("too many time ranges in the deletes of one row"));
                }
                Ok(())
            };
            match *scope {
                Scope::Family(family) => add(family, None)?,
                Scope::Column(family, qualifier) => add(family, Some(qualifier))?,
                Scope::Row => layout
                    .user_families()
                    .filter(|(_, family)| access.allows(&family.name))
                    .try_for_each(|(family, _)| add(family, None))?,
            }
        }
        Ok(())
    }
}

#[inline]
fn put_entries(out: &mut Vec<u8>, entries: &[Entry<'_>]) {
    let mut run = RunWriter::default();
    for Entry { qualifier, change, .. } in entries {
        match change {
            Change::Delete(range) => run.push_delete(out, *qualifier, *range),
            Change::Set(timestamp, value) => {
                run.push(out, Kind::Cell, qualifier.unwrap_or_default(), *timestamp, value);
            }
        }
    }
    run.finish(out);
}
