//! The master's picture of every tablet. No I/O.
//!
//! News comes late and in any order, from servers and from manifests. Where two tablets overlap,
//! one descends from the other or is the other, so the higher epoch is the later.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use ebla_model::{KeyRange, Load};
use ebla_tablet::{Epoch, ServerId, TableId, TabletKey};

/// A table, and the first key of one of its tablets.
pub(super) type Place = (TableId, Bytes);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holder {
    Serving(ServerId),
    /// It is not served, and its manifest is believed to name this owner.
    Last(Option<ServerId>),
}

#[derive(Clone)]
pub(super) struct Entry {
    /// What a server is told to open.
    pub(super) key: TabletKey,
    pub(super) range: KeyRange,
    pub(super) epoch: Epoch,
    pub(super) load: Load,
    pub(super) holder: Holder,
}

impl Entry {
    pub(super) fn place(&self) -> Place {
        (self.key.table, self.range.start.clone())
    }
}

#[derive(Default)]
pub(super) struct TabletMap {
    /// No two overlap.
    entries: BTreeMap<Place, Entry>,
    /// Those that are not served.
    waiting: BTreeSet<Place>,
    /// The tables that may have rows with no entry.
    in_doubt: BTreeSet<TableId>,
}

impl TabletMap {
    pub(super) fn get(&self, place: &Place) -> Option<&Entry> {
        self.entries.get(place)
    }

    pub(super) fn of_table(&self, table: TableId) -> impl Iterator<Item = &Entry> {
        self.from((table, Bytes::new()))
    }

    fn from(&self, place: Place) -> impl Iterator<Item = &Entry> {
        let table = place.0;
        self.entries
            .range(place..)
            .map(|(_, entry)| entry)
            .take_while(move |entry| entry.key.table == table)
    }

    pub(super) fn waiting(&self) -> impl ExactSizeIterator<Item = &Entry> {
        self.waiting.iter().map(|place| &self.entries[place])
    }

    /// The entry that holds the first row of `place`, if any does.
    fn covering(&self, place: &Place) -> Option<&Entry> {
        let (_, entry) = self.entries.range(..=place).next_back()?;
        (entry.key.table == place.0 && entry.range.contains(&place.1)).then_some(entry)
    }

    /// Takes in `new` unless later news stands there, and says whether its location is news. At the
    /// same epoch, a server's word beats a manifest's.
    pub(super) fn learn(&mut self, new: Entry) -> bool {
        let place = new.place();
        let first = self.covering(&place).map_or(place.clone(), Entry::place);
        let overlapped: Vec<_> =
            self.from(first).take_while(|old| old.range.overlaps(&new.range)).collect();
        let is_served = matches!(new.holder, Holder::Serving(_));
        if overlapped
            .iter()
            .any(|old| old.epoch > new.epoch || (old.epoch == new.epoch && !is_served))
        {
            return false;
        }
        let same = overlapped.first().filter(|old| old.range == new.range);
        let is_news = same.is_none_or(|old| (old.epoch, old.holder) != (new.epoch, new.holder));
        if same.is_none() {
            let places: Vec<_> = overlapped.into_iter().map(Entry::place).collect();
            places.iter().for_each(|place| self.forget(place));
        }
        if is_served {
            self.waiting.remove(&place);
        } else {
            self.waiting.insert(place.clone());
        }
        self.entries.insert(place, new);
        is_news && is_served
    }

    /// Notes that `server` no longer serves the tablet at `place`, if it did.
    pub(super) fn orphan(&mut self, place: &Place, server: ServerId) {
        let entry = self.entries.get_mut(place).filter(|it| it.holder == Holder::Serving(server));
        if let Some(entry) = entry {
            entry.holder = Holder::Last(Some(server));
            self.waiting.insert(place.clone());
        }
    }

    /// Drops an entry, so that the store is asked what is there.
    pub(super) fn forget(&mut self, place: &Place) {
        self.entries.remove(place);
        self.waiting.remove(place);
        self.doubt(place.0);
    }

    pub(super) fn doubt(&mut self, table: TableId) {
        self.in_doubt.insert(table);
    }

    pub(super) fn forget_table(&mut self, table: TableId) {
        let places: Vec<_> = self.of_table(table).map(Entry::place).collect();
        places.iter().for_each(|place| self.forget(place));
        self.in_doubt.remove(&table);
    }

    /// The rows of a table that have no entry.
    pub(super) fn gaps(&self, table: TableId) -> Vec<KeyRange> {
        KeyRange::gaps(self.of_table(table).map(|entry| &entry.range))
    }

    /// The tables that have such rows.
    pub(super) fn incomplete_tables(&mut self) -> Vec<TableId> {
        let mut in_doubt = std::mem::take(&mut self.in_doubt);
        in_doubt.retain(|&table| !self.gaps(table).is_empty());
        self.in_doubt = in_doubt;
        self.in_doubt.iter().copied().collect()
    }
}
