//! Nodes, their etcd and their bucket.

use anyhow::Result;

use crate::{Etcd, Minio, Node, Serve};

/// A running cluster. Its parts are dropped in this order, the nodes first.
pub struct Cluster {
    /// In the order in which they were started.
    pub nodes: Vec<Node>,
    /// How they were started.
    pub serve: Serve,
    /// Their coordinator.
    pub etcd: Etcd,
    /// Their store.
    pub minio: Minio,
}

impl Cluster {
    /// Where in the bucket its database is.
    pub const PREFIX: &str = "db";

    /// Starts etcd, MinIO and `nodes` nodes, whose options `adjust` may change.
    pub fn start(nodes: usize, adjust: impl FnOnce(Serve, &Minio) -> Serve) -> Result<Self> {
        let (etcd, minio) = (Etcd::start()?, Minio::start()?);
        let serve = adjust(Serve::on_bucket(&minio, Self::PREFIX).with_etcd(&etcd), &minio);
        let nodes = (0..nodes).map(|_| serve.start()).collect::<Result<_>>()?;
        Ok(Self { nodes, serve, etcd, minio })
    }

    /// Starts one more node.
    pub fn add_node(&mut self) -> Result<()> {
        self.nodes.push(self.serve.start()?);
        Ok(())
    }

    /// Kills a node if it still runs, and starts another at its address.
    pub fn restart_node(&mut self, index: usize) -> Result<()> {
        self.nodes[index].process.kill();
        self.nodes[index] = self.serve.start_at(self.nodes[index].address)?;
        Ok(())
    }
}
