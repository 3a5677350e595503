//! A machine, and the `ebla serve` that may be running on it.

use std::sync::Arc;
use std::time::Duration;

use ebla_cluster::{ClusterSurroundings, Node, Surroundings};
use ebla_coordinator::Coordinator;
use ebla_model::{Address, ErrorKind, Result};
use ebla_runtime::Runtime;
use ebla_store::MemoryObjects;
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
        match world.deployment() {
            Deployment::Folder(disk) => {
                let (runtime, outside) = (process.clone(), self.bucket(world, &world.archive));
                Node::open_in(
                    Surroundings { runtime, disk: Arc::new(disk), outside },
                    world.options,
                )
                .await
            }
            Deployment::Bucket(objects) => self.join(world, process, &objects, None).await,
            Deployment::Cluster(objects) => {
                let party = Party::Host(self.index);
                let client = EtcdClient { world: world.clone(), process: process.clone(), party };
                self.join(world, process, &objects, Some(Arc::new(client))).await
            }
        }
    }

    pub(crate) async fn join(
        &self,
        world: &Arc<World>,
        process: &Arc<Process>,
        objects: &MemoryObjects,
        coordinator: Option<Arc<dyn Coordinator>>,
    ) -> Result<Arc<Node>> {
        let surroundings = ClusterSurroundings {
            runtime: process.clone(),
            objects: self.bucket(world, objects),
            outside: self.bucket(world, &world.archive),
            coordinator,
            network: Arc::new(Link { world: world.clone(), party: Party::Host(self.index) }),
            address: self.address.clone(),
            lease: LEASE,
        };
        Node::join(surroundings, world.options).await
    }

    fn bucket(&self, world: &Arc<World>, objects: &MemoryObjects) -> Arc<Bucket> {
        Arc::new(Bucket {
            world: world.clone(),
            party: Party::Host(self.index),
            objects: objects.clone(),
        })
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
