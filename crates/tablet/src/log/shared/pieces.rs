//! The durable objects of a shared log, and what their number and size call for. No I/O.
//!
//! A successor must read them all within its time to recover, so both are bounded. Flushes bound
//! the bytes. Flushing to bound the count too would write a tiny file for every tablet every few
//! seconds, so neighbouring small objects are first copied into one, a *bundle*.

use std::collections::VecDeque;

use bytes::Bytes;

use super::servers::{Floor, Span};
use crate::engine::EngineConfig;
use crate::ids::Lsn;

/// What one processor reads, replays and flushes in well under a second.
const RECOVERY_BYTES_PER_PROCESSOR: u64 = 16 << 20;
const RECOVERY_BYTES_MAX: u64 = 256 << 20;
/// The oldest of more objects than this are overdue.
const OBJECTS_MAX: usize = 384;
const SMALL_BYTES: usize = 128 << 10;
/// This many objects to bundle or delete are worth a truncation.
const TRUNCATION_OBJECTS: usize = 128;

pub(super) struct Piece {
    span: Span,
    pub(super) last_lsn: Lsn,
    bytes: u64,
    /// Kept of a small object until it has had its chance to be bundled.
    body: Option<Bytes>,
}

impl Piece {
    pub(super) fn new(span: Span, last_lsn: Lsn, body: Bytes) -> Self {
        let bytes = body.len() as u64;
        Self { span, last_lsn, bytes, body: (body.len() < SMALL_BYTES).then_some(body) }
    }
}

pub(super) struct Pieces {
    /// Oldest first.
    all: VecDeque<Piece>,
    /// Past half of this, the oldest records are overdue. Past all of it, writers wait.
    bytes_max: u64,
    /// The most to keep in memory for bundling, and in the store for nothing.
    held_bytes_max: u64,
    unneeded_bytes_max: u64,
}

#[derive(Default)]
pub(super) struct Length {
    pub(super) overdue: Lsn,
    pub(super) is_excessive: bool,
    pub(super) is_truncation_due: bool,
}

/// A truncation: what the oldest `count` pieces become.
pub(super) struct Plan {
    count: usize,
    floor: u64,
    kept: Vec<(Piece, Vec<Bytes>)>,
}

impl Pieces {
    pub(super) fn new(config: &EngineConfig, processors: usize) -> Self {
        let EngineConfig { budget, flush_bytes, .. } = *config;
        let recoverable = RECOVERY_BYTES_PER_PROCESSOR * processors.max(4) as u64;
        let bytes_max = recoverable.min(RECOVERY_BYTES_MAX).min(budget.log_bytes);
        Self {
            all: VecDeque::new(),
            bytes_max,
            held_bytes_max: flush_bytes.min(2 * budget.write_buffer_bytes as u64),
            unneeded_bytes_max: flush_bytes.min(bytes_max / 8),
        }
    }

    pub(super) fn push(&mut self, piece: Piece) {
        self.all.push_back(piece);
    }

    pub(super) fn measure(&self, obsolete: Lsn) -> Length {
        let unneeded = self.all.partition_point(|piece| piece.last_lsn <= obsolete);
        let (mut length, mut bytes, mut held) = (Length::default(), 0, (0, 0));
        for (newer, piece) in self.all.range(unneeded..).rev().enumerate() {
            bytes += piece.bytes;
            if bytes > self.bytes_max / 2 || newer >= OBJECTS_MAX {
                length.overdue = length.overdue.max(piece.last_lsn);
            }
            if piece.body.is_some() {
                held = (held.0 + 1, held.1 + piece.bytes);
            }
        }
        let unneeded_bytes: u64 = self.all.range(..unneeded).map(|piece| piece.bytes).sum();
        length.is_excessive = bytes > self.bytes_max;
        length.is_truncation_due = unneeded + held.0 >= TRUNCATION_OBJECTS
            || unneeded_bytes >= self.unneeded_bytes_max
            || held.1 >= self.held_bytes_max;
        length
    }

    /// `None` if a truncation would change nothing.
    pub(super) fn plan(&self, obsolete: Lsn) -> Option<Plan> {
        let needed: Vec<_> = self.all.iter().filter(|piece| piece.last_lsn > obsolete).collect();
        let join = |run: &[&Piece]| {
            let (first, last) = (run[0], run[run.len() - 1]);
            let span = Span { first: first.span.first, last: last.span.last };
            let bytes = run.iter().map(|piece| piece.bytes).sum();
            let bodies = run.iter().filter_map(|piece| piece.body.clone()).collect();
            (Piece { span, last_lsn: last.last_lsn, bytes, body: None }, bodies)
        };
        let runs = needed.chunk_by(|a, b| a.body.is_some() && b.body.is_some());
        let kept: Vec<_> = runs.map(join).collect();
        let is_change = kept.len() < self.all.len() || needed.iter().any(|it| it.body.is_some());
        let floor = self.all.back().filter(|_| is_change)?.span.last;
        Some(Plan { count: self.all.len(), floor, kept })
    }

    /// Returns the objects that the log no longer has.
    pub(super) fn carry_out(&mut self, plan: Plan) -> Vec<Span> {
        let mut unneeded: Vec<_> = self.all.drain(..plan.count).map(|piece| piece.span).collect();
        unneeded.retain(|span| plan.kept.binary_search_by_key(span, |(it, _)| it.span).is_err());
        plan.kept.into_iter().rev().for_each(|(piece, _)| self.all.push_front(piece));
        unneeded
    }
}

impl Plan {
    /// The objects to create.
    pub(super) fn bundles(&self) -> impl Iterator<Item = (Span, Bytes)> {
        let bundled = self.kept.iter().filter(|(_, bodies)| bodies.len() > 1);
        bundled.map(|(piece, bodies)| (piece.span, bodies.concat().into()))
    }

    pub(super) fn floor(&self) -> Floor {
        let kept = self.kept.iter().map(|(piece, _)| piece.span).collect();
        Floor { floor: self.floor, kept, address: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(sizes: impl IntoIterator<Item = usize>) -> Pieces {
        let budget = crate::Budget::new(1 << 30);
        let config =
            EngineConfig { budget, flush_bytes: 32 << 20, compaction_bytes_per_second: None };
        let mut pieces = Pieces::new(&config, 2);
        for (number, size) in (1..).zip(sizes) {
            pieces.push(Piece::new(Span::single(number), Lsn(10 * number), vec![0; size].into()));
        }
        pieces
    }

    #[test]
    fn neighbouring_small_objects_are_bundled_and_the_rest_stay() {
        let mut pieces = pieces([1, 2, 3, SMALL_BYTES, 5]);
        let plan = pieces.plan(Lsn(19)).unwrap();
        let bundle = Span { first: 2, last: 3 };
        assert_eq!(plan.bundles().collect::<Vec<_>>(), [(bundle, vec![0; 5].into())]);
        let kept = vec![bundle, Span::single(4), Span::single(5)];
        assert_eq!(plan.floor(), Floor { floor: 5, kept, address: None });
        assert_eq!(pieces.carry_out(plan), [1, 2, 3].map(Span::single));
        assert!(pieces.plan(Lsn(19)).is_none());
    }

    #[test]
    fn the_length_is_bounded_in_bytes_and_in_objects() {
        let length = pieces([20 << 20; 4]).measure(Lsn(0));
        assert_eq!((length.overdue, length.is_excessive), (Lsn(30), true));
        let length = pieces([20 << 20; 4]).measure(Lsn(30));
        assert_eq!((length.overdue, length.is_excessive), (Lsn(0), false));
        assert!(length.is_truncation_due);
        assert_eq!(pieces([1; OBJECTS_MAX + 2]).measure(Lsn(0)).overdue, Lsn(20));
    }
}
