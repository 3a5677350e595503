//! Ranges of rows that are known to have no live cell.
//!
//! A table used as a queue is read from its start and deleted behind the reader. Without gaps, each
//! read would step over every row deleted since the last major compaction.
//!
//! Invariant: no write has touched a gap since a scan found it empty.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;
use ebla_model::KeyRange;
use ebla_model::limits::ROW_KEY_BYTES_MAX;

use super::selection::Selection;
use crate::ids::Lsn;

const GAPS_MAX: usize = 256;
static PAST_EVERY_KEY: [u8; ROW_KEY_BYTES_MAX + 1] = [0xFF; ROW_KEY_BYTES_MAX + 1];

/// Where a sweep of `range` begins.
pub(crate) fn origin(range: &KeyRange, reversed: bool) -> Bytes {
    match reversed {
        false => range.start.clone(),
        true => range.end.clone().unwrap_or(Bytes::from_static(&PAST_EVERY_KEY)),
    }
}

pub(crate) struct Gap {
    /// The first key past the gap.
    pub(crate) end: Bytes,
    /// The columns that are known to be empty.
    pub(crate) selection: Selection,
    /// The deletes that emptied them are durable once this is.
    pub(crate) as_of: Lsn,
}

/// Gaps that do not overlap, by their first key.
#[derive(Default)]
pub(crate) struct Gaps(BTreeMap<Bytes, Gap>);

impl Gaps {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    fn last_before(&self, bound: Bound<&[u8]>) -> Option<(&Bytes, &Gap)> {
        self.0.range::<[u8], _>((Bound::Unbounded, bound)).next_back()
    }

    /// Cuts off the gap, if there is one, at the end of `range` where a sweep would begin.
    pub(crate) fn trim(&self, range: &mut KeyRange, reversed: bool, selection: &Selection) -> Lsn {
        let origin = origin(range, reversed);
        let found = match reversed {
            false => self.last_before(Bound::Included(&origin)).filter(|(_, gap)| gap.end > origin),
            true => self.last_before(Bound::Excluded(&origin)).filter(|(_, gap)| gap.end >= origin),
        };
        let covers =
            |gap: &Gap| gap.selection == Selection::Everything || gap.selection == *selection;
        let Some((start, gap)) = found.filter(|(_, gap)| covers(gap)) else {
            return Lsn::default();
        };
        if reversed {
            range.end = Some(start.clone());
        } else {
            range.start = gap.end.clone();
        }
        gap.as_of
    }

    /// Records a gap. It absorbs those of the same selection that it touches, and replaces others
    /// that it overlaps.
    pub(crate) fn insert(&mut self, mut start: Bytes, mut gap: Gap) {
        let candidates = self.0.range::<[u8], _>((Bound::Unbounded, Bound::Included(&gap.end[..])));
        let touching = candidates.rev().take_while(|(_, other)| other.end >= start);
        for other_start in touching.map(|(start, _)| start.clone()).collect::<Vec<_>>() {
            if let Some(other) = self.0.remove(&other_start)
                && other.selection == gap.selection
            {
                start = start.min(other_start);
                gap.end = gap.end.max(other.end);
                gap.as_of = gap.as_of.max(other.as_of);
            }
        }
        if self.0.len() == GAPS_MAX {
            let oldest = self.0.iter().min_by_key(|(_, gap)| gap.as_of);
            oldest.map(|(start, _)| start.clone()).and_then(|start| self.0.remove(&start));
        }
        self.0.insert(start, gap);
    }

    /// Ends the gap that holds `key` just before it.
    #[inline]
    pub(crate) fn note_write(&mut self, key: &[u8]) {
        let before = (Bound::Unbounded, Bound::Included(key));
        if let Some((_, gap)) = self.0.range_mut::<[u8], _>(before).next_back()
            && *gap.end > *key
        {
            gap.end = Bytes::copy_from_slice(key);
        }
    }
}
