//! A server to test, and Google's generated clients, which accept 4 MiB a message.
//!
//! With `API_TESTS_ON_A_CLUSTER` set, as `cargo xtask cluster-test` does, each test's server is a
//! process in a real cluster. It has been drained, so it forwards every row to the other two.

use std::any::Any;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ebla_cluster::{Node, Options};
use ebla_grpc::Config;
use ebla_model::{Context, Service};
use ebla_remote::Connection;
use ebla_testbed::Cluster;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tonic::transport::Channel;
pub(crate) use tonic::{Code, Status};
use tonic::{IntoRequest, Response, Streaming};

use crate::messages::admin::bigtable_table_admin_client::BigtableTableAdminClient;
use crate::messages::data::bigtable_client::BigtableClient;
use crate::messages::data::read_rows_response::cell_chunk::RowStatus;
use crate::messages::*;

pub(crate) const ROOMY: Config = Config { request_bytes: 512 << 20, is_in_cluster: false };

/// A front door on a free port, until this is dropped.
pub(crate) struct Listening {
    pub(crate) address: SocketAddr,
    stop: oneshot::Sender<()>,
    served: JoinHandle<std::io::Result<()>>,
}

impl Listening {
    pub(crate) async fn start(service: Arc<dyn Service>, config: Config) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (stop, stopped)) = (listener.local_addr().unwrap(), oneshot::channel());
        let shutdown = async { _ = stopped.await };
        let served = tokio::spawn(ebla_grpc::serve(listener, service, config, shutdown));
        Self { address, stop, served }
    }

    pub(crate) async fn stop(self) {
        drop(self.stop);
        self.served.await.unwrap().unwrap();
    }
}

pub(crate) struct Server {
    pub(crate) door: Listening,
    pub(crate) node: Arc<dyn Service>,
    pub(crate) channel: Channel,
    /// What must last as long as the server does.
    _surroundings: Box<dyn Any + Send + Sync>,
}

impl Server {
    /// A server with no table.
    pub(crate) async fn empty(config: Config) -> Self {
        if std::env::var_os("API_TESTS_ON_A_CLUSTER").is_some() {
            return Self::in_cluster(config).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let options = Options { memory_bytes: 2 << 30, ..Options::default() };
        let node = Node::open(folder.path(), options).await.unwrap();
        Self::behind(Listening::start(node.clone(), config).await, node, folder).await
    }

    async fn in_cluster(config: Config) -> Self {
        // That memory gives a node's own door the room of `ROOMY`.
        let mut cluster = Cluster::start(3, |serve, _| serve.option("--memory", "8GiB")).unwrap();
        // Both the master and the others get their turn as the door.
        static TURN: AtomicUsize = AtomicUsize::new(0);
        let mut entry = cluster.nodes.remove(TURN.fetch_add(1, Ordering::Relaxed) % 3);
        let address = entry.address;
        let node = Arc::new(Connection::connect(&address.to_string()).await.unwrap());
        node.drain(&Context::default(), address.to_string().into()).await.unwrap();
        if config.request_bytes != ROOMY.request_bytes {
            // No `--memory` makes a door this tight, so one of our own stands before the node's.
            let door = Listening::start(node.clone(), config).await;
            return Self::behind(door, node, (entry, cluster)).await;
        }
        let (stop, stopped) = oneshot::channel();
        let served = tokio::spawn(async move {
            _ = stopped.await;
            let stopping = tokio::task::spawn_blocking(move || {
                entry.process.stop().unwrap();
                drop(entry);
            });
            Ok(stopping.await?)
        });
        Self::behind(Listening { address, stop, served }, node, cluster).await
    }

    async fn behind(
        door: Listening,
        node: Arc<dyn Service>,
        surroundings: impl Any + Send + Sync,
    ) -> Self {
        let endpoint = Channel::from_shared(format!("http://{}", door.address)).unwrap();
        let channel = endpoint.connect().await.unwrap();
        Self { door, node, channel, _surroundings: Box::new(surroundings) }
    }

    /// A server whose table [`TABLE`] is `table`.
    pub(crate) async fn with(table: admin::Table) -> Self {
        let server = Self::empty(ROOMY).await;
        server.create("t", table, &[]).await.unwrap();
        server
    }

    /// A server whose table [`TABLE`] has the families `f` and `g`.
    pub(crate) async fn start() -> Self {
        Self::with(plain_table()).await
    }

    /// The same, with the cell `f:q@1000=v` in each of the rows `keys`.
    pub(crate) async fn with_rows(keys: &[&str]) -> Self {
        let server = Self::start().await;
        for key in keys {
            server.write(key, [set("f:q", 1000, "v")]).await.unwrap();
        }
        server
    }

    pub(crate) fn data(&self) -> BigtableClient<Channel> {
        BigtableClient::new(self.channel.clone())
    }

    pub(crate) fn admin(&self) -> BigtableTableAdminClient<Channel> {
        BigtableTableAdminClient::new(self.channel.clone())
    }

    pub(crate) async fn create(
        &self,
        id: &str,
        table: admin::Table,
        splits: &[&str],
    ) -> Result<admin::Table, Status> {
        let split = |key| admin::create_table_request::Split { key: bytes(key) };
        let request = admin::CreateTableRequest {
            parent: INSTANCE.into(),
            table_id: id.into(),
            table: Some(table),
            initial_splits: splits.iter().map(split).collect(),
        };
        self.admin().create_table(request).await.map(Response::into_inner)
    }

    pub(crate) async fn table(&self, view: admin::table::View) -> Result<admin::Table, Status> {
        let request = admin::GetTableRequest { name: TABLE.into(), view: view.into() };
        self.admin().get_table(request).await.map(Response::into_inner)
    }

    pub(crate) async fn delete_table(&self) -> Result<(), Status> {
        self.admin().delete_table(admin::DeleteTableRequest { name: TABLE.into() }).await.map(drop)
    }

    pub(crate) async fn modify(
        &self,
        steps: impl Into<Vec<Modification>>,
    ) -> Result<admin::Table, Status> {
        let request = admin::ModifyColumnFamiliesRequest {
            name: TABLE.into(),
            modifications: steps.into(),
            ignore_warnings: false,
        };
        self.admin().modify_column_families(request).await.map(Response::into_inner)
    }

    pub(crate) async fn update(
        &self,
        paths: &[&str],
        table: admin::Table,
    ) -> Result<Operation, Status> {
        self.admin().update_table(update_request(paths, table)).await.map(Response::into_inner)
    }

    pub(crate) async fn write(
        &self,
        key: &str,
        mutations: impl Into<Vec<data::Mutation>>,
    ) -> Result<(), Status> {
        self.data().mutate_row(write_request(key, mutations)).await.map(drop)
    }

    /// Each entry's code, in the order of the reply, which must be that of the request.
    pub(crate) async fn write_batch(
        &self,
        entries: impl IntoIterator<Item = (&str, Vec<data::Mutation>)>,
    ) -> Result<Vec<Code>, Status> {
        let entry = |(key, mutations)| data::mutate_rows_request::Entry {
            row_key: bytes(key),
            mutations,
            idempotency: None,
        };
        let entries = entries.into_iter().map(entry).collect();
        let request = data::MutateRowsRequest { table_name: TABLE.into(), entries, ..default() };
        let replies = all(self.data().mutate_rows(request).await).await?;
        let code = |(index, entry): (i64, data::mutate_rows_response::Entry)| {
            assert_eq!(entry.index, index);
            Code::from(entry.status.expect("even OK is stated").code)
        };
        Ok((0..).zip(replies.into_iter().flat_map(|reply| reply.entries)).map(code).collect())
    }

    pub(crate) async fn check_and_mutate(
        &self,
        key: &str,
        predicate: Option<Filter>,
        [true_mutations, false_mutations]: [Vec<data::Mutation>; 2],
    ) -> Result<bool, Status> {
        let request = data::CheckAndMutateRowRequest {
            table_name: TABLE.into(),
            row_key: bytes(key),
            predicate_filter: predicate.map(filter),
            true_mutations,
            false_mutations,
            ..default()
        };
        Ok(self.data().check_and_mutate_row(request).await?.into_inner().predicate_matched)
    }

    pub(crate) async fn replies(
        &self,
        request: impl IntoRequest<data::ReadRowsRequest>,
    ) -> Result<Vec<data::ReadRowsResponse>, Status> {
        all(self.data().read_rows(request).await).await
    }

    /// The cells that `request` reads, each as `key family:qualifier@timestamp=value`.
    pub(crate) async fn read(&self, request: data::ReadRowsRequest) -> Result<Vec<String>, Status> {
        let show = |cell: ReadCell| {
            let (qualifier, value) = (cell.qualifier.escape_ascii(), cell.value.escape_ascii());
            let labels: String = cell.labels.iter().map(|label| format!(" [{label}]")).collect();
            format!("{} {}:{qualifier}@{}={value}{labels}", cell.key, cell.family, cell.timestamp)
        };
        Ok(merge(self.replies(request).await?).into_iter().map(show).collect())
    }

    pub(crate) async fn cells(&self) -> Vec<String> {
        self.read(read_all()).await.unwrap()
    }

    pub(crate) async fn filtered(&self, by: Filter) -> Result<Vec<String>, Status> {
        self.read(data::ReadRowsRequest { filter: Some(filter(by)), ..read_all() }).await
    }

    /// The keys of the rows that `request` reads, joined by spaces.
    pub(crate) async fn keys(&self, request: data::ReadRowsRequest) -> Result<String, Status> {
        let mut keys: Vec<_> =
            merge(self.replies(request).await?).into_iter().map(|cell| cell.key).collect();
        keys.dedup();
        Ok(keys.join(" "))
    }

    pub(crate) async fn samples(&self) -> Vec<data::SampleRowKeysResponse> {
        let request = data::SampleRowKeysRequest { table_name: TABLE.into(), ..default() };
        all(self.data().sample_row_keys(request).await).await.unwrap()
    }
}

async fn all<T>(reply: Result<Response<Streaming<T>>, Status>) -> Result<Vec<T>, Status> {
    let (mut stream, mut messages) = (reply?.into_inner(), Vec::new());
    while let Some(message) = stream.message().await? {
        messages.push(message);
    }
    Ok(messages)
}

/// The code of a call that must have failed, with a message.
#[track_caller]
pub(crate) fn code<T: std::fmt::Debug>(outcome: Result<T, Status>) -> Code {
    let status = outcome.unwrap_err();
    assert!(!status.message().is_empty());
    status.code()
}

#[derive(Clone, Default)]
pub(crate) struct ReadCell {
    key: String,
    family: String,
    qualifier: Vec<u8>,
    timestamp: i64,
    labels: Vec<String>,
    pub(crate) value: Vec<u8>,
}

/// Merges chunks into cells, as strictly as the strictest of Google's clients.
pub(crate) fn merge(replies: Vec<data::ReadRowsResponse>) -> Vec<ReadCell> {
    let (mut cells, mut cell) = (Vec::new(), ReadCell::default());
    let (mut within_row, mut announced_size) = (false, 0);
    for (index, chunk) in replies.into_iter().flat_map(|reply| (0..).zip(reply.chunks)) {
        let opens = index == 0 || !within_row;
        assert_eq!(!chunk.row_key.is_empty(), opens, "the key opens each row and each message");
        assert!(within_row || chunk.family_name.is_some());
        assert!(chunk.family_name.is_none() || chunk.qualifier.is_some());
        if announced_size > 0 {
            assert!(chunk.qualifier.is_none() && chunk.timestamp_micros == 0);
            assert!(chunk.labels.is_empty() && [0, announced_size].contains(&chunk.value_size));
        } else {
            if !within_row {
                cell.key = chunk.row_key.escape_ascii().to_string();
            }
            cell.family = chunk.family_name.unwrap_or(cell.family);
            cell.qualifier = chunk.qualifier.unwrap_or(cell.qualifier);
            (cell.timestamp, cell.labels) = (chunk.timestamp_micros, chunk.labels);
        }
        cell.value.extend_from_slice(&chunk.value);
        if chunk.value_size == 0 {
            assert!(announced_size == 0 || cell.value.len() == announced_size as usize);
            let value = std::mem::take(&mut cell.value);
            cells.push(ReadCell { value, ..cell.clone() });
        }
        announced_size = chunk.value_size;
        within_row = chunk.row_status.is_none();
        assert!(within_row || chunk.row_status == Some(RowStatus::CommitRow(true)));
        assert!(within_row || announced_size == 0);
    }
    assert!(!within_row, "the reply ends mid-row");
    cells
}
