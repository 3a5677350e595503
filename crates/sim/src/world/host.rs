//! A machine, and the `ebla serve` that may be running on it.

use std::sync::Arc;
use std::time::Duration;

use ebla_cluster::{ClusterSurroundings, Node, Surroundings};
use ebla_model::{Address, ErrorKind, Result};
use ebla_runtime::Runtime;
use parking_lot::Mutex;

use super::bucket::Bucket;
use super::etcd::EtcdClient;
use super::{Deployment, LEASE, Link, Party, Process, World};

pub(crate) struct Host {
    pub(crate) index: usize,
    pub(crate) address: Address,
    running: Mutex<Option<Running>>,
}

/// The node is there while its port is open.
type Running = (Arc<Process>, Option<Arc<Node>>);

impl Host {
    pub(super) fn new(index: usize) -> Self {
        Self { index, address: format!("host{index}:8086").into(), running: Mutex::default() }
    }

    pub(crate) fn process(&self) -> Option<Arc<Process>> {
        self.running.lock().as_ref().map(|(process, _)| process.clone())
    }

    pub(crate) fn listener(&self) -> Option<(Arc<Process>, Arc<Node>)> {
        self.running.lock().clone().and_then(|(process, node)| Some((process, node?)))
    }

    /// Starts a node, unless one is running. One that cannot start tries again, as under systemd.
    pub(crate) fn boot(&self, world: &Arc<World>) {
        if self.process().is_some() {
            return;
        }
        let (world, process, index) = (world.clone(), Process::new(&world.scheduler), self.index);
        tracing::info!("host {index} boots as process {}", process.group);
        *self.running.lock() = Some((process.clone(), None));
        process.clone().spawn(Box::pin(async move {
            let host = &world.hosts[index];
            let node = loop {
                match host.open(&world, &process).await {
                    Ok(node) => break node,
                    Err(error) => {
                        tracing::info!("cannot start: {error}");
                        assert_ne!(error.kind(), ErrorKind::DataLoss, "{error}");
                        world.sleep(Duration::from_millis(300)).await;
                    }
                }
            };
            *host.running.lock() = Some((process, Some(node.clone())));
            let cause = node.superseded().await;
            tracing::info!("{cause}");
            host.kill(&world);
        }));
    }

    async fn open(&self, world: &Arc<World>, process: &Arc<Process>) -> Result<Arc<Node>> {
        let (runtime, party) = (process.clone(), Party::Host(self.index));
        let outside =
            Arc::new(Bucket { world: world.clone(), party, objects: world.archive.clone() });
        let (objects, coordinator) = match world.deployment() {
            Deployment::Folder(disk) => {
                return Node::open_in(
                    Surroundings { runtime, disk: Arc::new(disk), outside },
                    world.options,
                )
                .await;
            }
            Deployment::Bucket(objects) => (objects, None),
            Deployment::Cluster(objects) => {
                let client = EtcdClient { world: world.clone(), process: process.clone(), party };
                (objects, Some(Arc::new(client) as _))
            }
        };
        let surroundings = ClusterSurroundings {
            runtime,
            objects: Arc::new(Bucket { world: world.clone(), party, objects }),
            outside,
            coordinator,
            network: Arc::new(Link { world: world.clone(), party }),
            address: self.address.clone(),
            lease: LEASE,
        };
        Node::join(surroundings, world.options).await
    }

    /// As SIGKILL.
    pub(crate) fn kill(&self, world: &World) {
        let running = self.running.lock().take();
        if let Some((process, _)) = running {
            world.scheduler.kill(process.group);
        }
    }

    /// As SIGTERM, and then a new start.
    pub(crate) fn restart(&self, world: &Arc<World>) {
        let Some((process, node)) = self.listener() else { return };
        let (world, index) = (world.clone(), self.index);
        process.spawn(Box::pin(async move {
            let host = &world.hosts[index];
            node.hand_over().await;
            host.running.lock().iter_mut().for_each(|(_, listener)| *listener = None);
            world.sleep(world.some_time(Duration::from_millis(500))).await;
            _ = node.close().await.inspect_err(|error| tracing::info!("cannot close: {error}"));
            host.kill(&world);
            host.boot(&world);
        }));
    }
}
