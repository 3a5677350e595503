//! One client's connection: through one node, as a stock client's, or to all, as the Rust client's.

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{
    Context, ErrorKind, Progress, Query, Result, Row, RowCollector, Service, TableName,
};
use ebla_routing::Network;
use ebla_runtime::Runtime;

use crate::world::{Link, Party, World};

/// What an answer says of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Applied,
    Refused,
    Unknown,
}

pub(crate) struct Client {
    world: Arc<World>,
    /// The longest pause before a call.
    pause: Duration,
    timeout: Option<Duration>,
    service: Option<Arc<dyn Service>>,
}

impl Client {
    pub(crate) fn new(world: &Arc<World>, pause: Duration) -> Self {
        let timeout = Duration::from_millis(250 << world.random(|random| random.u32(..6)));
        Self { world: world.clone(), pause, timeout: Some(timeout), service: None }
    }

    /// One whose calls have no deadline.
    pub(crate) fn patient(world: &Arc<World>) -> Self {
        Self { timeout: None, ..Self::new(world, Duration::from_millis(20)) }
    }

    pub(crate) async fn next_call(&mut self) -> (Arc<dyn Service>, Context) {
        let world = &self.world;
        world.sleep(world.some_time(self.pause)).await;
        let service = loop {
            if let Some(service) = &self.service {
                break service.clone();
            }
            self.service = self.connect().await;
        };
        let deadline = self.timeout.map(|timeout| self.world.outside.now() + timeout);
        (service, Context { deadline, ..Context::default() })
    }

    async fn connect(&self) -> Option<Arc<dyn Service>> {
        let world = &self.world;
        let listening: Vec<_> =
            world.hosts.iter().filter(|host| host.listener().is_some()).collect();
        let host = world.random(|random| random.choice(listening)).unwrap_or(&world.hosts[0]);
        let network = Arc::new(Link { world: world.clone(), party: Party::Clients });
        let seed = network.peer(&host.address).ok()?;
        if host.listener().is_none() || world.chance(0.5) {
            return Some(seed);
        }
        ebla_routing::connect(world.outside.clone(), network, seed).await.ok()
    }

    /// Panics at any error that faults do not explain. After the others it may try another node.
    pub(crate) fn fate<T>(&mut self, outcome: &Result<T>) -> Fate {
        let Err(error) = outcome else { return Fate::Applied };
        tracing::debug!("at {:?} a client hears: {error}", self.world.now());
        if self.world.chance(0.5) {
            self.service = None;
        }
        match error.kind() {
            ErrorKind::Unavailable | ErrorKind::ResourceExhausted => Fate::Refused,
            ErrorKind::Unknown | ErrorKind::DeadlineExceeded => Fate::Unknown,
            kind => panic!("a client got {kind:?}: {error}"),
        }
    }
}

/// The rows that a read gives before it ends or fails.
pub(crate) async fn read(
    service: &dyn Service,
    context: &Context,
    table: &TableName,
    query: Query,
) -> (Vec<Row>, Result<()>) {
    let (mut rows, mut collector) = (Vec::new(), RowCollector::default());
    let read = async {
        let mut stream = service.read(context, table, query).await?;
        loop {
            let progress = stream.fill(&mut collector).await?;
            rows.extend(std::iter::from_fn(|| collector.pop()));
            if progress == Progress::Done {
                return Ok(());
            }
        }
    };
    let outcome = read.await;
    (rows, outcome)
}
