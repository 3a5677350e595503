//! `ebla serve`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{Etcd, Minio, Process, free_address, program};

/// How to start a node. A later setting replaces an earlier one of the same name.
#[derive(Clone)]
pub struct Serve {
    options: BTreeMap<&'static str, OsString>,
    variables: BTreeMap<&'static str, String>,
}

/// A node that was started with an empty cache.
pub struct Node {
    /// To stop, kill or pause it.
    pub process: Process,
    /// Where clients and the other nodes reach it.
    pub address: SocketAddr,
    _cache: TempDir,
}

impl Serve {
    /// On a folder, or on a bucket's URL.
    pub fn on(data: impl Into<OsString>) -> Self {
        Self { options: BTreeMap::new(), variables: BTreeMap::new() }.option("--data", data)
    }

    /// Under `prefix` in MinIO's bucket.
    pub fn on_bucket(minio: &Minio, prefix: &str) -> Self {
        Self { variables: minio.variables().into(), ..Self::on(Minio::url(prefix)) }
    }

    /// As one of a cluster.
    pub fn with_etcd(self, etcd: &Etcd) -> Self {
        self.option("--etcd", etcd.url())
    }

    /// With an option of the command line.
    pub fn option(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.options.insert(name, value.into());
        self
    }

    /// With a variable of the environment.
    pub fn variable(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.variables.insert(name, value.into());
        self
    }

    /// Starts a node on a free port, and waits until it listens.
    pub fn start(&self) -> Result<Node> {
        self.start_at(free_address()?)
    }

    /// Starts a node, and waits until it listens.
    pub fn start_at(&self, address: SocketAddr) -> Result<Node> {
        let mut node = self.launch(address)?;
        node.process.wait_until_ready(|it| it.output().contains("Ebla is serving"))?;
        Ok(node)
    }

    /// Starts a node, and does not wait for it.
    pub fn launch(&self, address: SocketAddr) -> Result<Node> {
        let cache = tempfile::tempdir()?;
        let mut command = Command::new(program("ebla"));
        command.args(["serve", "--listen", &address.to_string()]);
        for (name, value) in &self.options {
            command.arg(name).arg(value);
        }
        if self.options["--data"].to_string_lossy().contains("://") {
            command.arg("--cache-dir").arg(cache.path());
        }
        // The caller's own cloud account must have no say.
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"AWS_") {
                command.env_remove(name);
            }
        }
        command.envs(crate::LOOPBACK_ONLY).envs(&self.variables);
        let process = Process::start(format!("the node at {address}"), &mut command)?;
        Ok(Node { process, address, _cache: cache })
    }
}
