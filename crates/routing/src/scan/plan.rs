//! Cuts a read's rows into segments: runs of tablets on one node, each of them one request.
//!
//! Cutting a segment takes time for its own keys and tablets only, whatever is left behind it.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::limits::ROW_KEY_BYTES_MAX;
use ebla_model::{KeyRange, Location, Result, RowSet, successor};

use crate::locations::Position;

/// Some rows that one node is thought to serve.
pub(super) struct Segment {
    pub(super) rows: RowSet,
    /// The node, and all from the first to the last of the tablets.
    pub(super) location: Arc<Location>,
}

/// Rows that no request has been planned for.
pub(super) struct Unplanned {
    /// Ascending, apart and not empty.
    ranges: VecDeque<KeyRange>,
    reversed: bool,
}

impl Unplanned {
    /// `ranges` as [`RowSet::to_ranges`] gives them.
    pub(super) fn new(ranges: Vec<KeyRange>, reversed: bool) -> Self {
        Self { ranges: ranges.into(), reversed }
    }

    /// Where the read goes on, unless nothing is left.
    pub(super) fn position(&self) -> Option<Position<'_>> {
        Some(match self.reversed {
            false => Position::At(&self.ranges.front()?.start),
            true => Position::Below(self.ranges.back()?.end.as_deref()),
        })
    }

    /// Takes the rows in `first`, which is the tablet at the position, and in the tablets after it
    /// as long as `cached` has them on the same node.
    pub(super) fn cut(
        &mut self,
        first: &Location,
        tablets_max: usize,
        cached: impl Fn(Position<'_>) -> Option<Arc<Location>>,
    ) -> Segment {
        let (mut taken, mut span) = (Vec::new(), first.range.clone());
        self.take(&span, &mut taken);
        for _ in 1..tablets_max {
            let next = self.position().and_then(&cached).filter(|next| next.node == first.node);
            let Some(next) = next else { break };
            match self.reversed {
                false => span.end.clone_from(&next.range.end),
                true => span.start.clone_from(&next.range.start),
            }
            self.take(&span, &mut taken);
        }
        let mut rows = RowSet::default();
        for range in KeyRange::union(taken) {
            // A range may hold one byte string that would be refused as a key.
            match range.as_single().map(<[u8]>::len) {
                Some(1..=ROW_KEY_BYTES_MAX) => rows.keys.push(range.start),
                _ => rows.ranges.push(range.into()),
            }
        }
        Segment { rows, location: Arc::new(Location { range: span, node: first.node.clone() }) }
    }

    /// Moves to `taken` all that comes before the far end of `span`.
    fn take(&mut self, span: &KeyRange, taken: &mut Vec<KeyRange>) {
        while self.position().is_some_and(|position| position.lies_in(span))
            && let Some(range) = self.pop()
        {
            taken.push(range.intersection(span));
            range.without(span).for_each(|beyond| self.push(beyond));
        }
    }

    /// Takes back the rows of a segment that lie beyond `passed`. They are read first.
    pub(super) fn put_back(&mut self, rows: &RowSet, passed: Option<&[u8]>) -> Result<()> {
        let beyond = match passed {
            None => KeyRange::ALL,
            Some(key) if self.reversed => {
                KeyRange { start: Bytes::new(), end: Some(Bytes::copy_from_slice(key)) }
            }
            Some(key) => KeyRange { start: successor(key), end: None },
        };
        let mut ranges = rows.to_ranges()?;
        if !self.reversed {
            ranges.reverse();
        }
        let left = ranges.iter().map(|range| range.intersection(&beyond));
        left.filter(|range| !range.is_empty()).for_each(|range| self.push(range));
        Ok(())
    }

    fn pop(&mut self) -> Option<KeyRange> {
        if self.reversed { self.ranges.pop_back() } else { self.ranges.pop_front() }
    }

    fn push(&mut self, next: KeyRange) {
        if self.reversed { self.ranges.push_back(next) } else { self.ranges.push_front(next) }
    }
}
