//! Calls between processes, with the failures that a real connection reports.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebla_cluster::Node;
use ebla_model::{
    Address, Backup, BackupRequest, Cell, ConditionalMutation, Context, DeletedTable, Error,
    ErrorKind, InstanceName, KeySample, Location, ModifyRule, Progress, Query, ReadStats, Reply,
    Result, Row, RowCollector, RowMutation, RowSink, RowStream, Schema, SchemaChange, Service,
    Status, TableName, TabletSummary, UndeleteRequest,
};
use ebla_routing::Network;
use ebla_runtime::Runtime;
use futures_util::future::{self, Either};
use tokio::sync::oneshot;

use super::{Party, Process, World};

/// A connection is given up after this many seconds of silence.
const SILENT_SECONDS_MAX: u32 = 6;

/// One party's way into the network.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) world: Arc<World>,
    pub(crate) party: Party,
}

impl Network for Link {
    fn peer(&self, address: &Address) -> Result<Arc<dyn Service>> {
        Ok(Arc::new(Peer { link: self.clone(), host: self.world.host_at(address).index }))
    }
}

#[derive(Clone)]
struct Peer {
    link: Link,
    host: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Reads,
    Changes,
}

impl Peer {
    fn is_cut(&self) -> bool {
        self.link.world.is_cut(self.link.party, Party::Host(self.host))
    }

    fn listener(&self) -> Result<(Arc<Process>, Arc<Node>)> {
        let refused = || {
            Error::new(ErrorKind::Unavailable, format!("host {} refuses connections", self.host))
        };
        self.link.world.hosts[self.host].listener().ok_or_else(refused)
    }

    /// Waits for a message to get across, and says whether it has.
    async fn cross(&self) -> bool {
        let world = &self.link.world;
        // A packet often brings several messages, which then arrive at one instant.
        let next_packet = Duration::from_millis(world.now().as_millis() as u64 + 1) - world.now();
        let alone = world.some_time(Duration::from_millis(2));
        world.sleep(if world.chance(0.5) { next_packet } else { alone }).await;
        for _ in 0..SILENT_SECONDS_MAX {
            if !self.is_cut() {
                return !world.chance(world.weather.lock().broken_calls);
            }
            world.sleep(Duration::from_secs(1)).await;
        }
        false
    }

    /// Runs `work` in `process`. As with gRPC, the server may or may not notice a caller leave.
    async fn exchange<T: Send + 'static>(
        &self,
        context: &Context,
        call: Call,
        process: &Process,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (world, outside): (_, &dyn Runtime) = (&self.link.world, &*self.link.world.outside);
        let kind = if call == Call::Changes { ErrorKind::Unknown } else { ErrorKind::Unavailable };
        let lost = || Error::new(kind, format!("lost host {} during a call", self.host));
        let exchange = async {
            if !self.cross().await {
                return Err(lost());
            }
            let ((mut sender, mut reply), notices) = (oneshot::channel(), world.chance(0.5));
            process.spawn(Box::pin(async move {
                let left =
                    async { if notices { sender.closed().await } else { future::pending().await } };
                let outcome = match future::select(pin!(work), pin!(left)).await {
                    Either::Left((outcome, _)) => outcome,
                    Either::Right(_) => return,
                };
                _ = sender.send(outcome);
            }));
            let mut silent_seconds = 0;
            while silent_seconds < SILENT_SECONDS_MAX {
                match outside.within(Duration::from_secs(1), &mut reply).await {
                    Some(Ok(outcome)) => {
                        return if self.cross().await { outcome } else { Err(lost()) };
                    }
                    Some(Err(_)) => break,
                    None if self.is_cut() || process.is_paused() => silent_seconds += 1,
                    None => silent_seconds = 0,
                }
            }
            Err(lost())
        };
        let Some(deadline) = context.deadline else { return exchange.await };
        let late = || Err(Error::new(ErrorKind::DeadlineExceeded, "the deadline passed"));
        outside
            .within(deadline.saturating_duration_since(outside.now()), exchange)
            .await
            .unwrap_or_else(late)
    }

    fn call<'a, T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &'a self,
        context: &'a Context,
        call: Call,
        work: impl FnOnce(Arc<Node>, Context) -> F + Send + 'a,
    ) -> Reply<'a, T> {
        Box::pin(async move {
            let (process, node) = self.listener()?;
            self.exchange(context, call, &process, work(node, context.clone())).await
        })
    }
}

/// Implements methods that only cross the network: `name(borrowed; owned) -> Reply, kind`.
macro_rules! remote {
    ($($method:ident($($lent:ident: $lent_type:ty)?; $($given:ident: $given_type:ty),*) -> $reply:ty, $call:ident;)+) => {$(
        fn $method<'a>(&'a self, context: &'a Context, $($lent: &'a $lent_type,)? $($given: $given_type),*) -> Reply<'a, $reply> {
            $(let $lent = $lent.clone();)?
            self.call(context, Call::$call, move |node, context| async move {
                node.$method(&context, $(&$lent,)? $($given),*).await
            })
        }
    )+};
}

impl Service for Peer {
    remote! {
        create_table(table: TableName; schema: Schema, splits: Vec<Bytes>) -> Arc<Schema>, Changes;
        schema(table: TableName;) -> Arc<Schema>, Reads;
        list_tables(instance: InstanceName;) -> Vec<TableName>, Reads;
        alter_table(table: TableName; changes: Vec<SchemaChange>) -> Arc<Schema>, Changes;
        delete_table(table: TableName;) -> (), Changes;
        drop_rows(table: TableName; prefix: Bytes) -> (), Changes;
        compact(table: TableName;) -> (), Changes;
        sample_keys(table: TableName;) -> Vec<KeySample>, Reads;
        mutate_row(table: TableName; mutation: RowMutation) -> (), Changes;
        mutate_rows(table: TableName; batch: Vec<RowMutation>) -> Vec<Result<()>>, Changes;
        check_and_mutate(table: TableName; request: ConditionalMutation) -> bool, Changes;
        read_modify_write(table: TableName; key: Bytes, rules: Vec<ModifyRule>) -> Row, Changes;
        backups(; request: BackupRequest) -> Vec<Backup>, Changes;
        deleted_tables(; request: UndeleteRequest) -> Vec<DeletedTable>, Changes;
        status(;) -> Status, Reads;
        tablets(table: TableName;) -> Vec<TabletSummary>, Reads;
        split(table: TableName; key: Bytes) -> (), Changes;
        drain(; node: Address) -> (), Changes;
        members(;) -> Vec<Address>, Reads;
        locate(table: TableName; key: Option<Bytes>) -> Vec<Location>, Reads;
        peer_call(; message: Bytes) -> Bytes, Changes;
    }

    fn read<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        query: Query,
    ) -> Reply<'a, Box<dyn RowStream>> {
        Box::pin(async move {
            let ((process, node), table, theirs) =
                (self.listener()?, table.clone(), context.clone());
            let start = async move { node.read(&theirs, &table, query).await };
            let rows = self.exchange(context, Call::Reads, &process, start).await?;
            let far_end = Some((rows, RowCollector::default()));
            Ok(Box::new(RemoteRows {
                peer: self.clone(),
                process,
                context: context.clone(),
                far_end,
            }) as _)
        })
    }
}

/// A read whose every message is an exchange, and holds a few whole rows.
struct RemoteRows {
    peer: Peer,
    process: Arc<Process>,
    context: Context,
    far_end: Option<(Box<dyn RowStream>, RowCollector)>,
}

struct Message<'a> {
    rows: &'a mut RowCollector,
    room: usize,
}

impl RowSink for Message<'_> {
    fn start_row(&mut self, key: &[u8]) {
        self.rows.start_row(key);
    }

    fn cell(&mut self, cell: Cell<'_>) {
        self.rows.cell(cell);
    }

    fn end_row(&mut self) {
        self.rows.end_row();
        self.room = self.room.saturating_sub(1);
    }

    fn is_full(&self) -> bool {
        self.room == 0
    }
}

impl RowStream for RemoteRows {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async move {
            let gone = || Error::new(ErrorKind::Unavailable, "the read was cut off");
            let far_end = self.far_end.take().filter(|_| !self.process.is_dead());
            let (mut stream, mut rows) = far_end.ok_or_else(gone)?;
            let room = self.peer.link.world.random(|random| 1 << random.u32(..6));
            let fill = async move {
                let progress = stream.fill(&mut Message { rows: &mut rows, room }).await?;
                Ok((progress, stream, rows))
            };
            let (progress, stream, mut rows) =
                self.peer.exchange(&self.context, Call::Reads, &self.process, fill).await?;
            while let Some(row) = rows.pop() {
                sink.start_row(row.key());
                row.cells().for_each(|cell| sink.cell(cell));
                sink.end_row();
            }
            self.far_end = Some((stream, rows));
            Ok(progress)
        })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        None
    }

    fn stats(&self) -> ReadStats {
        ReadStats::default()
    }
}
