//! The cache of tablets' locations.
//!
//! Invariant: the ranges kept for a table are not empty and do not overlap, and all tables together
//! stay within [`BYTES_MAX`].

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Address, KeyRange, Location, TableName};

/// Room for some 60,000 tablets with short keys.
const BYTES_MAX: usize = 16 << 20;
/// What an entry takes besides its keys, roughly.
const ENTRY_BYTES: usize = 224;

/// A place in a table, which lies in exactly one tablet.
#[derive(Clone, Copy)]
pub(crate) enum Position<'a> {
    /// At this key.
    At(&'a [u8]),
    /// Just below this key, or at the table's end.
    Below(Option<&'a [u8]>),
}

impl<'a> Position<'a> {
    pub(crate) fn lies_in(self, range: &KeyRange) -> bool {
        match self {
            Self::At(key) => range.contains(key),
            Self::Below(Some(key)) => {
                range.start < key && range.end.as_ref().is_none_or(|end| key <= end)
            }
            Self::Below(None) => range.end.is_none(),
        }
    }

    pub(crate) fn key(self) -> Option<&'a [u8]> {
        match self {
            Self::At(key) => Some(key),
            Self::Below(key) => key,
        }
    }
}

/// One table's locations, by their first key.
type Tablets = BTreeMap<Bytes, Arc<Location>>;

#[derive(Default)]
pub(crate) struct Locations {
    tables: BTreeMap<TableName, Tablets>,
    bytes: usize,
}

impl Locations {
    pub(crate) fn get(&self, table: &TableName, position: Position<'_>) -> Option<&Arc<Location>> {
        let start_max = match position {
            Position::At(key) => Included(key),
            Position::Below(key) => key.map_or(Unbounded, Excluded),
        };
        let mut candidates = self.tables.get(table)?.range::<[u8], _>((Unbounded, start_max));
        candidates.next_back().map(|(_, it)| it).filter(|it| position.lies_in(&it.range))
    }

    /// Keeps `location` in place of all that it overlaps.
    pub(crate) fn insert(&mut self, table: &TableName, location: &Location) {
        if location.range.is_empty() {
            return;
        }
        self.remove(table, &location.range, |_| true);
        if self.bytes + footprint(location) > BYTES_MAX {
            // Hits cost nothing to record this way, and a lookup brings back what is missed.
            let mut is_kept = true;
            self.retain(|_| {
                is_kept = !is_kept;
                is_kept
            });
        }
        // Copies, since a key may be a slice of a whole reply.
        let start = Bytes::copy_from_slice(&location.range.start);
        let end = location.range.end.as_deref().map(Bytes::copy_from_slice);
        let range = KeyRange { start: start.clone(), end };
        let location = Arc::new(Location { range, node: location.node.clone() });
        self.bytes += footprint(&location);
        self.tables.entry(table.clone()).or_default().insert(start, location);
    }

    /// Forgets the locations that overlap `range`, which is not empty, and that `is_stale` picks.
    pub(crate) fn remove(
        &mut self,
        table: &TableName,
        range: &KeyRange,
        is_stale: impl Fn(&Location) -> bool,
    ) {
        let first = self.get(table, Position::At(&range.start)).map_or(range, |it| &it.range);
        let starts = (Included(first.start.clone()), range.end.clone().map_or(Unbounded, Excluded));
        let Some(tablets) = self.tables.get_mut(table) else { return };
        for (_, location) in tablets.extract_if(starts, |_, location| is_stale(location)) {
            self.bytes -= footprint(&location);
        }
        if tablets.is_empty() {
            self.tables.remove(table);
        }
    }

    pub(crate) fn remove_node(&mut self, node: &Address) {
        self.retain(|location| location.node != *node);
    }

    fn retain(&mut self, mut is_kept: impl FnMut(&Location) -> bool) {
        self.tables.retain(|_, tablets| {
            for (_, location) in tablets.extract_if(.., |_, location| !is_kept(location)) {
                self.bytes -= footprint(&location);
            }
            !tablets.is_empty()
        });
    }
}

fn footprint(location: &Location) -> usize {
    ENTRY_BYTES + location.range.start.len() + location.range.end.as_ref().map_or(0, Bytes::len)
}

#[cfg(test)]
mod tests {
    use ebla_model::ByteRange;

    use super::*;

    fn table() -> TableName {
        "projects/p/instances/i/tables/t".parse().unwrap()
    }

    fn location(start: &str, end: &str, node: &str) -> Location {
        Location { range: ByteRange::new(start..end).rows().unwrap(), node: node.into() }
    }

    #[test]
    fn a_newer_location_replaces_those_it_overlaps() {
        let (mut cache, table) = (Locations::default(), &table());
        for (start, end, node) in
            [("", "c", "1"), ("c", "f", "2"), ("f", "k", "3"), ("k", "", "4"), ("d", "k", "5")]
        {
            cache.insert(table, &location(start, end, node));
        }
        let node = |position| cache.get(table, position).map(|it| &*it.node);
        assert_eq!(node(Position::Below(Some(b"c"))), Some("1"));
        assert_eq!(node(Position::At(b"c")), None);
        assert_eq!(node(Position::Below(Some(b"d"))), None);
        assert_eq!(node(Position::At(b"g")), Some("5"));
        assert_eq!(node(Position::Below(Some(b"k"))), Some("5"));
        assert_eq!(node(Position::Below(None)), Some("4"));
    }

    #[test]
    fn the_cache_stays_within_its_size() {
        let (mut cache, table) = (Locations::default(), &table());
        let key = |index: usize| format!("{index:05}{}", "x".repeat(8 << 10));
        for index in 0..3_000 {
            cache.insert(table, &location(&key(index), &key(index + 1), "node"));
            assert!(cache.bytes <= BYTES_MAX);
            assert!(cache.get(table, Position::At(key(index).as_bytes())).is_some());
        }
        assert!(cache.bytes > BYTES_MAX / 3);
        cache.remove_node(&"node".into());
        assert_eq!((cache.bytes, cache.tables.len()), (0, 0));
    }
}
