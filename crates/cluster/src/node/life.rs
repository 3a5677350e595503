//! One life of a member: one id, one log, one seat in the roster. It ends when it is fenced.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ebla_coordinator::{Coordinator, InProcess, Member, Membership, Roster};
use ebla_model::{Address, Context, Error, ErrorKind, KeyRange, Result};
use ebla_routing::Router;
use ebla_tablet::servers::{self, Standing};
use ebla_tablet::{Engine, ServerId};
use futures_util::FutureExt;
use futures_util::future::{self, Either};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::ClusterSurroundings;
use crate::catalog::Listing;
use crate::fleet::Fleet;
use crate::master::Master;
use crate::peer::{self, Order, Request};
use crate::server::{Server, maintenance};
use crate::{Options, location};

/// How long the store has to take a new server's first documents.
const START_PATIENCE: Duration = Duration::from_secs(10);
const PROBE_PATIENCE: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(200);
const TABLES_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A node that the store has failed for this many leases makes way for those that it may not.
const OUTAGE_LEASES_MAX: u32 = 2;

pub(super) struct Life {
    pub(super) server: Arc<Server>,
    pub(super) membership: Arc<dyn Membership>,
    pub(super) roster: watch::Receiver<Roster>,
    /// Present while this life is the master's.
    pub(super) master: Mutex<Option<Arc<Master>>>,
}

impl Life {
    pub(super) async fn begin(
        surroundings: &ClusterSurroundings,
        options: Options,
    ) -> Result<Arc<Self>> {
        let ClusterSurroundings { runtime, objects, coordinator, address, .. } = surroundings;
        let engine =
            Engine::on_shared_store(runtime.clone(), objects.clone(), options.engine_config()?);
        let database = ebla_store::claim(&**objects, runtime.random()).await?;
        let (server, alone) = (Server::new(engine.clone(), options), InProcess::default());
        let in_time = |outcome: Option<Result<()>>| {
            let late = format!("{} takes no writes", objects.describe());
            outcome.unwrap_or(Err(Error::new(ErrorKind::Unavailable, late)))
        };
        in_time(
            runtime.within(START_PATIENCE, server.catalog.establish(Listing::default())).await,
        )?;
        server.catalog.check_is_database()?;

        // The roster first: a server that is in the store and not in the roster is condemned.
        let member = Member { id: engine.server.0, address: address.clone() };
        let coordinator = coordinator.as_deref().unwrap_or(&alone as &dyn Coordinator);
        let membership: Arc<dyn Membership> = coordinator.join(database, member).await?.into();
        let life = Arc::new(Self {
            roster: membership.roster(),
            server,
            membership,
            master: Mutex::default(),
        });
        let enlist = async {
            engine.enlist(address.clone()).await?;
            // Any later change is announced to this server.
            life.server.catalog.current().await?;
            life.server.catalog.current_records().await?;
            life.check_same_store().await
        };
        let start = async {
            if surroundings.coordinator.is_some() {
                life.check_no_rival_cluster(surroundings).await?;
            }
            in_time(runtime.within(START_PATIENCE, enlist).await)
        };
        if let Err(error) = start.await {
            life.end("it could not start").await;
            return Err(error);
        }
        runtime.spawn_background(Box::pin(maintenance::run(life.server.clone())));
        tracing::info!("joined as server {} at {address}", engine.server);
        Ok(life)
    }

    /// With two coordinators, two masters would condemn each other's servers without end. So one
    /// that is about to be master first makes sure that nobody is serving outside its roster.
    async fn check_no_rival_cluster(&self, surroundings: &ClusterSurroundings) -> Result<()> {
        let (engine, me) = (&self.server.engine, self.server.engine.server.0);
        // After a wipe, the others need a moment to come back.
        let patience = engine.runtime.now() + 2 * surroundings.lease;
        while self.roster.borrow().master().is_some_and(|master| master.id == me) {
            let mut strays = servers::list(&engine.store).await?;
            let members = self.roster.borrow().members.clone();
            strays.retain(|stray, standing| {
                *standing == Standing::Trusted && members.iter().all(|member| member.id != stray.0)
            });
            let probes =
                strays.into_keys().map(|stray| self.address_if_running(stray, surroundings));
            let Some(rival) = future::join_all(probes).await.into_iter().flatten().next() else {
                break;
            };
            if engine.runtime.now() >= patience {
                let message = format!(
                    "the node at {rival} is serving {}, but is not in this etcd; check --etcd, or stop every node before you change it",
                    engine.store.objects.describe()
                );
                return Err(Error::new(ErrorKind::FailedPrecondition, message));
            }
            engine.runtime.sleep(PAUSE).await;
        }
        Ok(())
    }

    async fn address_if_running(
        &self,
        server: ServerId,
        surroundings: &ClusterSurroundings,
    ) -> Option<Address> {
        let address = servers::address(&self.server.engine.store, server).await.ok().flatten();
        let address = address.filter(|address| *address != surroundings.address)?;
        let (node, context) = (surroundings.network.peer(&address).ok()?, Context::default());
        let question = node
            .peer_call(&context, peer::encode(&Request::Order(server, Order::Holds(Vec::new()))));
        surroundings.runtime.within(PROBE_PATIENCE, question).await?.ok().map(|_| address)
    }

    /// A copy of a database has its id, but not the servers that have started on it since.
    async fn check_same_store(&self) -> Result<()> {
        let engine = &self.server.engine;
        // One that is still starting enters the store within moments.
        for _ in 0..15 {
            let mut elders = self.roster.borrow().members.clone();
            elders
                .truncate(elders.iter().take_while(|member| member.id != engine.server.0).count());
            let known = servers::list(&engine.store).await?;
            if elders.is_empty()
                || elders.iter().any(|member| known.contains_key(&ServerId(member.id)))
            {
                return Ok(());
            }
            engine.runtime.sleep(PAUSE).await;
        }
        let message = format!(
            "the nodes in this etcd serve a copy of {}, not that store itself; give each copy an etcd of its own",
            engine.store.objects.describe()
        );
        Err(Error::new(ErrorKind::FailedPrecondition, message))
    }

    /// Is the master whenever the roster says so, and returns why the life is over.
    pub(super) async fn live(&self, router: &Router, surroundings: &ClusterSurroundings) -> Error {
        let engine = &self.server.engine;
        let watch_store = async {
            // With nobody to make way for, it is best to wait.
            let limit =
                surroundings.coordinator.as_ref().map(|_| surroundings.lease * OUTAGE_LEASES_MAX);
            while limit.is_none_or(|limit| engine.store_outage() < limit) {
                engine.runtime.sleep(PAUSE).await;
            }
            engine.fence("it cannot reach the store");
        };
        let duties = future::join(self.lead(router, surroundings.lease), watch_store);
        match future::select(pin!(engine.fenced()), pin!(duties)).await {
            Either::Left((cause, _)) => cause,
            Either::Right((_, fenced)) => fenced.await,
        }
    }

    async fn lead(&self, router: &Router, lease: Duration) {
        let (mut roster, me) = (self.roster.clone(), self.server.engine.server.0);
        let is_master = |roster: &Roster| roster.master().is_some_and(|master| master.id == me);
        while roster.wait_for(is_master).await.is_ok() {
            tracing::info!("this node is the master");
            let fleet =
                Fleet::new(self.server.clone(), router.clone(), self.membership.clone(), lease);
            let master = Master::new(self.server.clone(), Some(fleet.clone()));
            *self.master.lock() = Some(master.clone());
            let is_deposed = roster.wait_for(|roster| !is_master(roster)).map(drop);
            let removal = Master::remove_what_is_due(Arc::downgrade(&master));
            future::select_all([
                is_deposed.boxed(),
                future::join(fleet.run(), removal).map(drop).boxed(),
                self.hold_office(&fleet, master).boxed(),
            ])
            .await;
            *self.master.lock() = None;
        }
    }

    /// Finishes what the last master left, and creates the tables of locations. Returns if one of
    /// those is deleted, so that a new term builds it again.
    async fn hold_office(&self, fleet: &Fleet, master: Arc<Master>) {
        let tables = [&*location::ROOT, &*location::METADATA];
        let prepare = |server: Arc<Server>, master: Arc<Master>| async move {
            master.take_office().await?;
            for table in tables {
                if server.catalog.known().id(table).is_err() {
                    master
                        .create_table(table.clone(), location::schema(), vec![KeyRange::ALL])
                        .await?;
                }
            }
            Ok(())
        };
        while self.server.detached(|server| prepare(server, master.clone())).await.is_err() {
            self.server.engine.runtime.sleep(PAUSE).await;
        }
        while tables.iter().all(|table| self.server.catalog.known().id(table).is_ok()) {
            self.server.engine.runtime.sleep(TABLES_CHECK_INTERVAL).await;
            if let Some(&damaged) = tables.iter().find(|table| fleet.has_damage(table)) {
                tracing::warn!("{damaged} is damaged, and will be built again");
                let master = master.clone();
                _ = self
                    .server
                    .detached(|_| async move { master.delete_table(damaged.clone()).await })
                    .await;
            }
        }
        // The deletion is announced first.
        _ = master.take_office().await;
    }

    /// Stops serving, and tells the others at once. `cause` follows "since".
    pub(super) async fn end(&self, cause: &str) {
        self.server.engine.fence(cause);
        *self.master.lock() = None;
        // If this fails, the lease runs out instead.
        _ = self.membership.leave().await;
    }
}
