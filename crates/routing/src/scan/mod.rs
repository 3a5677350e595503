//! A read across nodes: one segment after another, with the next few opened ahead.
//!
//! Invariant: the rows still to give are, in order, those of `current` beyond the last key passed,
//! then `refused`, then `ahead`, then `rest`. A fill reads from one stream once, so that a failure
//! never voids rows that another stream gave.

mod plan;
mod tally;

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use ebla_model::{
    Address, Context, Error, Filter, Progress, Query, ReadStats, Reply, Result, RowSink, RowStream,
    TableName,
};
use ebla_runtime::Runtime;
use tokio::sync::oneshot;

use self::plan::{Segment, Unplanned};
use self::tally::{Tally, Tallying};
use crate::locations::Position;
use crate::peers::Link;
use crate::retry::{Retry, is_unavailable, repeatable};
use crate::router::direct;
use crate::task::spawn_owned;
use crate::{Router, pool};

/// How many segments are opened ahead for single keys, whose replies tend to be short.
const KEY_SEGMENTS_AHEAD: usize = 16;
/// The same for ranges, each of which may fill a connection's window with rows.
const RANGE_SEGMENTS_AHEAD: usize = 2;
/// About what a segment that is opened ahead may hold.
const SEGMENT_AHEAD_BYTES: usize = 1 << 20;
/// A read of fewer rows than this is likely to end in the tablet where it is.
const SMALL_LIMIT: u64 = 1_000;
/// The most tablets in a segment, which bounds the time to plan it.
const SEGMENT_TABLETS_MAX: usize = 256;
/// The same under a small limit.
const SHORT_SEGMENT_TABLETS_MAX: usize = 4;
/// How long a read waits for a node before it closes what it has opened ahead.
const STALL: Duration = Duration::from_secs(1);

/// A node's reply to a segment's request.
struct Stream {
    link: Link,
    rows: Box<dyn RowStream>,
}

/// A segment, and how far its request has come.
struct Leg {
    segment: Segment,
    /// The task that opens it ahead of its turn.
    opening: Option<oneshot::Receiver<Result<Stream>>>,
    stream: Option<Stream>,
}

impl From<Segment> for Leg {
    fn from(segment: Segment) -> Self {
        Self { segment, opening: None, stream: None }
    }
}

/// What the requests of one read have in common.
#[derive(Clone)]
struct Source {
    router: Router,
    context: Context,
    table: TableName,
    filter: Filter,
    is_limited: bool,
    reversed: bool,
    wants_stats: bool,
}

impl Source {
    fn query(&self, segment: &Segment, tally: &Tally) -> Query {
        Query {
            rows: segment.rows.clone(),
            filter: self.filter.clone(),
            limit: self.is_limited.then_some(tally.rows_left),
            reversed: self.reversed,
            wants_stats: self.wants_stats,
        }
    }

    async fn open(&self, node: &Address, query: Query) -> Result<Stream> {
        let link = self.router.0.peers.link(node).await?;
        let rows = link.watch(link.service().read(&self.context, &self.table, query)).await?;
        Ok(Stream { link, rows })
    }
}

pub(crate) struct Scan {
    source: Source,
    /// How many keys the read names, if it names no range.
    key_count: Option<u64>,
    current: Option<Leg>,
    /// What a node did not give of its segment.
    refused: Unplanned,
    ahead: VecDeque<Leg>,
    rest: Unplanned,
    tally: Tally,
    retry: Retry,
}

impl Scan {
    /// Returns once a node has accepted the read, and so has checked it.
    pub(crate) async fn start(
        router: &Router,
        context: &Context,
        table: &TableName,
        query: Query,
    ) -> Result<Box<dyn RowStream>> {
        // A read of one row whose node is known needs no plan.
        let known = match (&query.rows.keys[..], &query.rows.ranges[..]) {
            ([key], []) => router.0.locator.cached(table, Position::At(key)),
            _ => None,
        };
        if let Some(location) = &known
            && let Some(shared) = pool::read(router, &location.node, context, table, &query).await
        {
            return Ok(shared);
        }
        let ranges = if known.is_some() { Ok(Vec::new()) } else { query.rows.to_ranges() };
        if known.is_none() && !ranges.as_ref().is_ok_and(|ranges| !ranges.is_empty()) {
            // There is nothing to read, but a node knows which error comes first, if any.
            Box::pin(router.check_read(context, table, &query)).await?;
        }
        let Query { rows, filter, limit, reversed, wants_stats } = query;
        let mut scan = Box::new(Self {
            source: Source {
                router: router.clone(),
                context: direct(context),
                table: table.clone(),
                filter,
                is_limited: limit.is_some(),
                reversed,
                wants_stats,
            },
            key_count: rows.ranges.is_empty().then_some(rows.keys.len() as u64),
            current: known.map(|location| Segment { rows, location }.into()),
            refused: Unplanned::new(Vec::new(), reversed),
            ahead: VecDeque::new(),
            rest: Unplanned::new(ranges?, reversed),
            tally: Tally::new(limit),
            retry: router.retry(context),
        });
        while let Err(cause) = scan.open().await {
            Box::pin(scan.recover(cause)).await?;
        }
        scan.retry.reset();
        Ok(scan)
    }

    /// One attempt to have a stream to read from, unless no segment is left.
    async fn open(&mut self) -> Result<()> {
        if self.current.is_none() {
            self.current = Box::pin(self.next_leg()).await?;
            self.open_ahead();
        }
        let Self { source, current, ahead, tally, .. } = self;
        let Some(leg) = current.as_mut().filter(|leg| leg.stream.is_none()) else { return Ok(()) };
        let opened = async {
            if let Some(opening) = leg.opening.take()
                && let Ok(opened) = opening.await
            {
                return opened;
            }
            source.open(&leg.segment.location.node, source.query(&leg.segment, tally)).await
        };
        leg.stream = Some(unblocking(source.router.runtime(), ahead, opened).await?);
        Ok(())
    }

    async fn next_leg(&mut self) -> Result<Option<Leg>> {
        let tablets_max = self.segment_tablets_max();
        let unplanned = match self.refused.position() {
            Some(_) => &mut self.refused,
            None if self.ahead.is_empty() => &mut self.rest,
            None => return Ok(self.ahead.pop_front()),
        };
        let Some(position) = unplanned.position() else { return Ok(None) };
        let Source { router, context, table, .. } = &self.source;
        let locator = &router.0.locator;
        let first = locator.locate(context, table, position, &mut self.retry).await?;
        Ok(Some(unplanned.cut(&first, tablets_max, |at| locator.cached(table, at)).into()))
    }

    /// Sends the requests of the next few segments, as far as their nodes are known.
    fn open_ahead(&mut self) {
        let wanted = match self.key_count {
            _ if self.may_end_soon() => 0,
            Some(_) => KEY_SEGMENTS_AHEAD,
            None => RANGE_SEGMENTS_AHEAD,
        };
        let Source { router, table, .. } = &self.source;
        let cached = |at: Position<'_>| router.0.locator.cached(table, at);
        while self.ahead.len() < wanted
            && let Some(first) = self.rest.position().and_then(cached)
        {
            let mut leg = Leg::from(self.rest.cut(&first, SEGMENT_TABLETS_MAX, cached));
            // A read in this process does nothing until it is filled.
            if router.0.peers.local(&first.node).is_none() {
                let source = self.source.clone();
                let query = source.query(&leg.segment, &self.tally);
                // A task, since a call that is left unpolled could hold up its whole connection.
                let open = async move { source.open(&first.node, query).await };
                leg.opening = Some(spawn_owned(router.runtime(), open));
            }
            self.ahead.push_back(leg);
        }
    }

    /// Whether the limit is small, and could end the read.
    fn may_end_soon(&self) -> bool {
        let rows_left = self.tally.rows_left;
        let keys_left = self.key_count.map(|keys| keys.saturating_sub(self.tally.rows_given()));
        rows_left < SMALL_LIMIT && keys_left.is_none_or(|keys| rows_left < keys)
    }

    fn segment_tablets_max(&self) -> usize {
        if self.may_end_soon() { SHORT_SEGMENT_TABLETS_MAX } else { SEGMENT_TABLETS_MAX }
    }

    /// Fills `sink` once from the current stream.
    async fn pull(&mut self, sink: &mut dyn RowSink) -> Result<Progress> {
        let Self { source, current, ahead, tally, .. } = self;
        let Some(Stream { link, rows }) = current.as_mut().and_then(|leg| leg.stream.as_mut())
        else {
            return Ok(Progress::Done);
        };
        let mut sink = Tallying { tally, sink };
        let filled = link.watch(rows.fill(&mut sink));
        let progress = unblocking(source.router.runtime(), ahead, filled).await?;
        if let Some(key) = rows.last_skipped_key() {
            tally.skip_to(key);
        }
        if progress == Progress::Done {
            self.end_leg();
            self.retry.reset();
        }
        let has_more = self.current.is_some()
            || !self.ahead.is_empty()
            || self.refused.position().or(self.rest.position()).is_some();
        Ok(if has_more && self.tally.rows_left > 0 { Progress::More } else { Progress::Done })
    }

    fn end_leg(&mut self) -> Option<Segment> {
        self.tally.end_stream(self.stream_stats());
        self.current.take().map(|leg| leg.segment)
    }

    fn stream_stats(&self) -> ReadStats {
        let stream = self.current.as_ref().and_then(|leg| leg.stream.as_ref());
        stream.map(|stream| stream.rows.stats()).unwrap_or_default()
    }

    /// Readies the read for another attempt, or hands `cause` back if there should be none.
    async fn recover(&mut self, cause: Error) -> Result<()> {
        let cause = repeatable(cause);
        if is_unavailable(&cause)
            && let Some(Segment { rows, location }) = self.end_leg()
        {
            // The node does not say which of the tablets it lacks.
            self.source.router.0.locator.forget(
                &self.source.table,
                &location.range,
                &location.node,
            );
            self.refused.put_back(&rows, self.tally.passed_key())?;
        }
        self.retry.pause(self.source.router.runtime(), cause).await
    }
}

/// Waits for `work`, and closes the streams opened ahead if that takes long.
///
/// A stream that nobody reads holds memory on its node and a part of its connection's window. The
/// stream that this read or another waits for may need just those.
async fn unblocking<T>(
    runtime: &dyn Runtime,
    ahead: &mut VecDeque<Leg>,
    work: impl Future<Output = T>,
) -> T {
    let mut work = pin!(work);
    if ahead.iter().any(|leg| leg.opening.is_some()) {
        if let Some(result) = runtime.within(STALL, &mut work).await {
            return result;
        }
        ahead.iter_mut().for_each(|leg| leg.opening = None);
    }
    work.await
}

impl RowStream for Scan {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async move {
            while self.tally.rows_left > 0 {
                let steps_before = self.tally.steps;
                let outcome = match self.open().await {
                    Ok(()) => self.pull(sink).await,
                    Err(cause) => Err(cause),
                };
                let has_moved = self.tally.steps > steps_before;
                match outcome {
                    Ok(progress) => {
                        if has_moved {
                            self.retry.reset();
                        }
                        return Ok(progress);
                    }
                    // What the sink has been given is void, and cannot be taken back.
                    Err(cause) if has_moved || self.tally.is_within_row => {
                        return Err(repeatable(cause));
                    }
                    Err(cause) => Box::pin(self.recover(cause)).await?,
                }
            }
            Ok(Progress::Done)
        })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        self.tally.skipped_key()
    }

    fn stats(&self) -> ReadStats {
        self.tally.stats(self.stream_stats())
    }

    fn window_bytes(&self) -> usize {
        let stream = self.current.as_ref().and_then(|leg| leg.stream.as_ref());
        let opened_ahead = self.ahead.iter().filter(|leg| leg.opening.is_some()).count();
        stream.map_or(0, |stream| stream.rows.window_bytes())
            + opened_ahead.min(RANGE_SEGMENTS_AHEAD) * SEGMENT_AHEAD_BYTES
    }

    fn shed(&mut self) {
        if let Some(stream) = self.current.as_mut().and_then(|leg| leg.stream.as_mut()) {
            stream.rows.shed();
        }
        self.ahead.iter_mut().for_each(|leg| leg.opening = None);
    }
}
