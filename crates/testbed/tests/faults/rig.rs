//! Three nodes whose every link goes through a proxy, and the faults that can befall them.
//!
//! A node advertises a proxy, which the others and the Rust client dial. Clients that stand for
//! Google's dial the node itself, and so go on asking one that is cut off from all else.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ebla::Client;
use ebla_testbed::{Cluster, Etcd, Link, Minio, Node, Proxy, Serve, free_address};

pub(crate) const NODES: usize = 3;

/// A number is a node.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Kill(usize),
    KillAll,
    Pause(usize),
    Terminate(usize),
    Drain(usize),
    /// Others cannot reach it. It can reach them.
    CutFromNodes(usize, Link),
    CutFromEtcd(usize, Link),
    CutFromStore(usize, Link),
    CutFromAll(usize, Link),
    KillEtcd,
    PauseEtcd,
    WipeEtcd,
    PauseStore,
}

/// What is left to do once a node's fault is over.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Paused,
    Drained,
    Ending,
    Dead,
}

struct Member {
    node: Node,
    state: State,
    serve: Serve,
    from_nodes: Proxy,
    to_etcd: Proxy,
    to_store: Proxy,
    /// What its processes have printed, once they have ended.
    log: PathBuf,
}

impl Member {
    fn start(etcd: &Etcd, minio: &Minio, log: PathBuf) -> Self {
        let address = free_address().unwrap();
        let [from_nodes, to_etcd, to_store] =
            [address, etcd.address, minio.address].map(|server| Proxy::before(server).unwrap());
        let serve = Serve::on_bucket(minio, Cluster::PREFIX)
            .option("--advertise", from_nodes.address.to_string())
            .option("--etcd", to_etcd.url())
            .option("--lease", "2s")
            .option("--memory", "256MiB")
            .variable("AWS_ENDPOINT_URL", to_store.url());
        let node = serve.start_at(address).unwrap();
        Self { node, state: State::Running, serve, from_nodes, to_etcd, to_store, log }
    }

    fn cut(&self, link: Link) {
        [&self.from_nodes, &self.to_etcd, &self.to_store].iter().for_each(|proxy| proxy.set(link));
    }

    fn kill(&mut self) {
        if matches!(self.state, State::Running | State::Paused | State::Drained) {
            self.node.process.check_running().unwrap();
        }
        self.node.process.kill();
        self.state = State::Dead;
    }

    fn revive(&mut self) {
        let process = &mut self.node.process;
        match std::mem::replace(&mut self.state, State::Running) {
            State::Running => return process.check_running().unwrap(),
            State::Paused => return process.resume().unwrap(),
            State::Drained => process.terminate().unwrap(),
            State::Ending | State::Dead => {}
        }
        // Amid other faults it may well fail to flush, and say so.
        process.wait().unwrap();
        assert!(!process.output().contains("panicked"), "{}", process.output());
        self.keep_output();
        self.node = self.serve.start_at(self.node.address).unwrap();
    }

    fn keep_output(&self) {
        let mut log = File::options().create(true).append(true).open(&self.log).unwrap();
        log.write_all(self.node.process.output().as_bytes()).unwrap();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.keep_output();
        }
    }
}

/// Its parts are dropped in this order, the nodes first.
pub(crate) struct Rig {
    members: [Member; NODES],
    etcd: Etcd,
    minio: Minio,
}

impl Rig {
    /// If the test fails, the nodes' logs are in `folder`.
    pub(crate) fn start(folder: &Path) -> Self {
        let (etcd, minio) = (Etcd::start().unwrap(), Minio::start().unwrap());
        let start = |node| Member::start(&etcd, &minio, folder.join(format!("node-{node}.log")));
        Self { members: std::array::from_fn(start), etcd, minio }
    }

    /// Where a node itself listens.
    pub(crate) fn address(&self, node: usize) -> String {
        self.members[node].node.address.to_string()
    }

    /// Returns whether the fault struck. A process that is out of order already is left so.
    pub(crate) async fn inflict(&mut self, fault: Fault, client: &Client) -> bool {
        let Self { members, etcd, minio } = self;
        match fault {
            Fault::Pause(node) | Fault::Terminate(node) | Fault::Drain(node)
                if members[node].state != State::Running =>
            {
                return false;
            }
            Fault::Kill(node) if members[node].state == State::Dead => return false,
            Fault::Kill(node) => members[node].kill(),
            Fault::KillAll => members.iter_mut().for_each(Member::kill),
            Fault::Pause(node) => {
                members[node].node.process.pause().unwrap();
                members[node].state = State::Paused;
            }
            Fault::Terminate(node) => {
                members[node].node.process.terminate().unwrap();
                members[node].state = State::Ending;
            }
            Fault::Drain(node) => {
                // Even a call that fails may have set it draining.
                members[node].state = State::Drained;
                let address = members[node].from_nodes.address.to_string();
                return client.with_timeout(Duration::from_secs(3)).drain(&address).await.is_ok();
            }
            Fault::CutFromNodes(node, link) => members[node].from_nodes.set(link),
            Fault::CutFromEtcd(node, link) => members[node].to_etcd.set(link),
            Fault::CutFromStore(node, link) => members[node].to_store.set(link),
            Fault::CutFromAll(node, link) => members[node].cut(link),
            Fault::KillEtcd => etcd.process.kill(),
            Fault::PauseEtcd => return etcd.process.pause().is_ok(),
            Fault::WipeEtcd => etcd.wipe().unwrap(),
            Fault::PauseStore => minio.process.pause().unwrap(),
        }
        true
    }

    /// Ends every fault. The nodes come last, since one does not start without etcd and its store.
    pub(crate) fn heal(&mut self) {
        self.minio.process.resume().unwrap();
        if self.etcd.process.resume().is_err() {
            self.etcd.restart().unwrap();
        }
        self.members.iter().for_each(|member| member.cut(Link::Whole));
        let (paused, others): (Vec<_>, _) =
            self.members.iter_mut().partition(|member| member.state == State::Paused);
        // One that is ending may wait for one that is paused.
        paused.into_iter().chain(others).for_each(Member::revive);
    }
}
