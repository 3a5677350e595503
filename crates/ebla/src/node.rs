//! A node on a shared store: where the engine meets the bucket, etcd and gRPC.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ebla_cluster::{ClusterSurroundings, Node, Options};
use ebla_etcd::Etcd;
use ebla_model::{Error, Result, Service};
use ebla_remote::Connection;
use ebla_runtime::System;

use crate::network::Grpc;

/// Where a [`ClusterNode`] finds its data and its fellows.
#[derive(Clone)]
pub struct ClusterConfig {
    /// `s3://bucket/prefix`, `gs://bucket/prefix`, `az://container/prefix`, or the path of a folder
    /// that all nodes share. A cloud's endpoint and credentials come from its usual variables.
    pub data: String,
    /// etcd's URLs. With none, the node serves a bucket alone, and fences whichever did before.
    pub etcd: Vec<String>,
    /// Where other nodes and clients reach this one, as `HOST:PORT`.
    pub address: String,
    /// How long a node may be silent before its tablets go to others, in whole seconds.
    pub lease: Duration,
    /// Where to keep copies of the store's files. By default the user's cache directory, or
    /// nowhere for a shared folder.
    pub cache_dir: Option<PathBuf>,
    /// How much to keep there. By default a quarter of the disk's free space, up to 32 GiB.
    pub cache_bytes: Option<u64>,
}

impl ClusterConfig {
    /// A node at `address` that serves `data` alone, with a lease of 5 s and the default cache.
    pub fn new(data: impl Into<String>, address: impl Into<String>) -> Self {
        Self {
            data: data.into(),
            etcd: Vec::new(),
            address: address.into(),
            lease: Duration::from_secs(5),
            cache_dir: None,
            cache_bytes: None,
        }
    }

    /// Whether `data` is meant as a URL, even one of an unknown scheme, rather than as a path.
    pub fn is_url(data: &str) -> bool {
        ebla_bucket::is_url(data)
    }
}

/// One node of a cluster, running in this process.
///
/// Serve [`Self::service`] at the node's address with `ebla_grpc::serve`. To stop it, call
/// [`Self::hand_over`], stop serving, and call [`Self::close`].
pub struct ClusterNode(Arc<Node>);

impl ClusterNode {
    /// Checks the store and etcd, and joins the cluster. An empty store becomes a new database.
    /// It returns before the node has been given any tablets.
    pub async fn join(config: ClusterConfig, options: Options) -> Result<Self> {
        let ClusterConfig { data, etcd, address, lease, cache_dir, cache_bytes } = config;
        // What can be refused without touching the store comes first.
        options.check()?;
        Connection::to_node(&address)?;
        let coordinator = match &etcd[..] {
            [] if ClusterConfig::is_url(&data) => None,
            [] => return Err(Error::invalid("sharing a folder takes etcd; or use Client::open")),
            urls => Some(Arc::new(Etcd::new(urls, lease)?) as _),
        };
        let store = ebla_bucket::Config { location: data, cache_dir, cache_bytes };
        let surroundings = ClusterSurroundings {
            runtime: Arc::new(System),
            objects: ebla_bucket::open(store).await?,
            coordinator,
            network: Arc::new(Grpc),
            address: address.into(),
            lease,
        };
        Node::join(surroundings, options).await.map(Self)
    }

    /// The whole database, as this node serves it.
    pub fn service(&self) -> Arc<dyn Service> {
        self.0.clone()
    }

    /// Has this node's tablets moved to others, and waits a bounded time for that. The node must
    /// still be served meanwhile.
    pub async fn hand_over(&self) {
        self.0.hand_over().await;
    }

    /// Flushes and releases the tablets that are left, and leaves the cluster. No acknowledged
    /// write depends on it.
    pub async fn close(&self) -> Result<()> {
        self.0.close().await
    }

    /// Ends only if this node has no etcd, and a later one has taken its bucket over.
    pub async fn superseded(&self) -> Error {
        self.0.superseded().await
    }
}

impl fmt::Debug for ClusterNode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ClusterNode").finish_non_exhaustive()
    }
}
