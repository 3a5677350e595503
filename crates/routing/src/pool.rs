//! Point reads that a node forwards to another at the same moment share one request, since a
//! request costs both nodes far more than a cached row does.
//!
//! Invariant: a read joins only a request that has yet to be sent, so its row is as fresh as if it
//! had gone alone. No read waits for company: the request goes once its task gets a turn.
//!
//! Sharing is only a short cut. If the request fails, is slow or meets a long row, each read is made
//! alone and has an outcome of its own, and the node is sent no shared request for a while.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use ebla_model::{
    Address, Cell, Context, Filter, Progress, Query, ReadStats, Reply, Row, RowCollector, RowSink,
    RowStream, TableName,
};
use ebla_runtime::Runtime;
use futures_util::future::{join_all, ready};
use parking_lot::Mutex;
use smallvec::SmallVec;
use tokio::sync::oneshot;

use crate::peers::{Link, Peer};
use crate::router::direct;
use crate::{Router, RouterConfig};

/// A node reads the keys of a request in turn, so each adds to the wait of the others.
const KEYS_MAX: usize = 32;
/// Bounds the search for a read's group.
const GROUPS_MAX: usize = 16;
/// A row waits for its reader outside any budget.
const ROW_BYTES_MAX: usize = 8 << 10;
/// Rows that take longer are not cached, and are better fetched side by side.
const WAIT_MAX: Duration = Duration::from_millis(10);
/// How long nothing is shared after a request has come to nothing.
const REST: Duration = Duration::from_secs(1);

/// The reads that are about to go to one node.
#[derive(Default)]
pub(crate) struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    /// Owned by the task that will send them, so that no read waits for one that was dropped.
    gathering: Weak<Mutex<Vec<Group>>>,
    rests_until: Option<Instant>,
}

/// Reads that differ only in their keys.
struct Group {
    context: Context,
    table: TableName,
    filter: Filter,
    /// Dropping a sender has its read made alone.
    readers: BTreeMap<Bytes, SmallVec<[oneshot::Sender<Option<Row>>; 1]>>,
}

/// Answers a read of one key on `node` from a shared request. `None` if it must be made alone.
pub(crate) async fn read(
    router: &Router,
    node: &Address,
    context: &Context,
    table: &TableName,
    query: &Query,
) -> Option<Box<dyn RowStream>> {
    let RouterConfig { runtime, local, .. } = &*router.0.config;
    // A client may have no thread to spare for a task, and statistics are of a whole request.
    if local.is_none() || query.wants_stats || query.limit == Some(0) {
        return None;
    }
    // The first of a burst goes at once, and so does a read that is alone.
    let (key, peer) = (query.rows.keys.first()?, router.0.peers.busy(node)?);
    let (sender, row) = oneshot::channel();
    {
        let mut state = peer.pool.0.lock();
        state.rests_until.take_if(|until| *until <= runtime.now());
        if state.rests_until.is_some() {
            return None;
        }
        let gathering = state.gathering.upgrade().unwrap_or_else(|| {
            let gathering = Arc::default();
            state.gathering = Arc::downgrade(&gathering);
            runtime.spawn(Box::pin(send(runtime.clone(), peer.clone(), gathering.clone())));
            gathering
        });
        let mut groups = gathering.lock();
        let group = group_for(&mut groups, context, table, &query.filter)?;
        group.readers.entry(key.clone()).or_default().push(sender);
    }
    Some(Box::new(Answer { row: row.await.ok()?, stats: ReadStats::default() }))
}

fn group_for<'a>(
    groups: &'a mut Vec<Group>,
    context: &Context,
    table: &TableName,
    filter: &Filter,
) -> Option<&'a mut Group> {
    let fits = |group: &Group| {
        group.readers.len() < KEYS_MAX
            && (&group.table, &group.filter) == (table, filter)
            && is_same_reader(&group.context, context)
    };
    let index = groups.iter().position(fits).unwrap_or(groups.len());
    if index == groups.len() && index < GROUPS_MAX {
        let (context, table, filter) = (direct(context), table.clone(), filter.clone());
        groups.push(Group { context, table, filter, readers: BTreeMap::new() });
    }
    groups.get_mut(index)
}

/// Deadlines may differ: a shared request is over too soon to matter to them.
fn is_same_reader(one: &Context, other: &Context) -> bool {
    let Context { principal, proof, view, readable, writable: _, deadline: _, is_direct: _ } = one;
    (principal, proof, view, readable)
        == (&other.principal, &other.proof, &other.view, &other.readable)
}

async fn send(runtime: Arc<dyn Runtime>, peer: Arc<Peer>, gathering: Arc<Mutex<Vec<Group>>>) {
    peer.pool.0.lock().gathering = Weak::new();
    let mut groups = std::mem::take(&mut *gathering.lock());
    groups.retain(|group| group.readers.values().flatten().nth(1).is_some());
    if groups.is_empty() {
        return;
    }
    let link = Link::Remote(peer.clone());
    let requests = join_all(groups.iter_mut().map(|group| group.answer(&link)));
    let outcomes = runtime.within(WAIT_MAX, requests).await;
    if outcomes.is_none_or(|outcomes| outcomes.contains(&None)) {
        peer.pool.0.lock().rests_until = Some(runtime.now() + REST);
    }
}

impl Group {
    /// Gives every reader its row, or none of them.
    async fn answer(&mut self, link: &Link) -> Option<()> {
        let filter = std::mem::take(&mut self.filter);
        let query = Query::keys(self.readers.keys().cloned()).filter(filter);
        let request = link.service().read(&self.context, &self.table, query);
        let (mut stream, mut sink) = (link.watch(request).await.ok()?, ShortRows::default());
        loop {
            let progress = stream.fill(&mut sink).await.ok().filter(|_| !sink.has_met_long_row)?;
            if progress == Progress::Done {
                break;
            }
        }
        // Both are in order of key.
        let mut rows = std::iter::from_fn(|| sink.rows.pop()).peekable();
        for (key, readers) in std::mem::take(&mut self.readers) {
            let copies = repeat_n(rows.next_if(|row| row.key() == key), readers.len());
            readers.into_iter().zip(copies).for_each(|(reader, row)| _ = reader.send(row));
        }
        Some(())
    }
}

/// Collects rows, and is full once one of them is too long.
#[derive(Default)]
struct ShortRows {
    rows: RowCollector,
    row_bytes: usize,
    has_met_long_row: bool,
}

impl RowSink for ShortRows {
    fn start_row(&mut self, key: &[u8]) {
        self.row_bytes = key.len();
        self.rows.start_row(key);
    }

    fn cell(&mut self, cell: Cell<'_>) {
        self.row_bytes += size_of::<Cell<'_>>() + cell.qualifier.len() + cell.value.len();
        self.has_met_long_row |= self.row_bytes > ROW_BYTES_MAX;
        if !self.has_met_long_row {
            self.rows.cell(cell);
        }
    }

    fn end_row(&mut self) {
        self.rows.end_row();
    }

    fn is_full(&self) -> bool {
        self.has_met_long_row
    }

    fn admits(&mut self, _bytes: usize) -> bool {
        self.has_met_long_row = true;
        false
    }
}

/// A read whose row has arrived, if it has one.
struct Answer {
    row: Option<Row>,
    stats: ReadStats,
}

impl RowStream for Answer {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        if let Some(row) = self.row.take() {
            sink.start_row(row.key());
            row.cells().for_each(|cell| sink.cell(cell));
            sink.end_row();
            (self.stats.rows_returned, self.stats.cells_returned) = (1, row.cells().len() as u64);
        }
        Box::pin(ready(Ok(Progress::Done)))
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        None
    }

    fn stats(&self) -> ReadStats {
        self.stats
    }
}
