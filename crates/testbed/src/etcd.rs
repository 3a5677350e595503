//! An etcd of one member.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::process::answers;
use crate::{Process, free_address, program};

/// A running etcd. The shortest lease that it grants is the default's, 2 s.
pub struct Etcd {
    /// To kill or pause it.
    pub process: Process,
    /// Where clients reach it.
    pub address: SocketAddr,
    folder: TempDir,
}

impl Etcd {
    /// Starts one with no keys.
    pub fn start() -> Result<Self> {
        let (address, folder) = (free_address()?, tempfile::tempdir()?);
        Ok(Self { process: launch(address, folder.path())?, address, folder })
    }

    /// What `--etcd` takes.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Kills it if it runs, and starts it with the keys that it had.
    pub fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = launch(self.address, self.folder.path())?;
        Ok(())
    }

    /// Kills it if it runs, and starts it with no keys and at the first revision.
    pub fn wipe(&mut self) -> Result<()> {
        self.process.kill();
        self.folder = tempfile::tempdir()?;
        self.restart()
    }
}

fn launch(address: SocketAddr, folder: &Path) -> Result<Process> {
    let (url, peer_url) = (format!("http://{address}"), format!("http://{}", free_address()?));
    let mut command = Command::new(program("etcd"));
    command
        .arg("--data-dir")
        .arg(folder.join("data"))
        .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
        .args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url])
        .args(["--logger", "zap", "--log-level", "error"])
        .args(["--initial-cluster", &format!("default={peer_url}")]);
    let mut process = Process::start("etcd", &mut command)?;
    process.wait_until_ready(|_| answers(address, "/health"))?;
    Ok(process)
}
