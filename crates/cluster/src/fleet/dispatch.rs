//! Keeps every tablet served, and the servers level.

use std::collections::{BTreeMap, BTreeSet};

use std::time::Duration;

use ebla_model::{Address, Error, ErrorKind, Result};
use ebla_store::Directory;
use ebla_tablet::{ServerId, Stored, TableId, TabletKey, survey};
use futures_util::future::{self, join_all};
use futures_util::stream::{self, FuturesUnordered};
use futures_util::{FutureExt, StreamExt};

use super::map::{Entry, Holder};
use super::{Fleet, RETRY_PAUSE, TICK};
use crate::peer::{Damaged, Order, Report};

/// A server's loads are fetched this often, and less often for each tablet that it has.
const LOAD_INTERVAL: Duration = Duration::from_secs(2);
const LOAD_INTERVAL_PER_TABLET: Duration = Duration::from_millis(5);
/// A member that answers nothing for this many leases is condemned all the same.
const SILENT_LEASES_MAX: u32 = 3;
const SURVEYS_AT_ONCE: usize = 16;
const SURVEY_PAUSE_MAX: Duration = Duration::from_secs(2);
/// How long the creation of a table waits for its tablets to be served. Requests wait on.
const PLACEMENT_PATIENCE: Duration = Duration::from_secs(5);

impl Fleet {
    /// Follows the roster, and sends waiting tablets to servers.
    pub(super) async fn dispatch(&self) {
        let (mut roster, mut changes) = (self.membership.roster(), self.changes.subscribe());
        let mut errands = FuturesUnordered::new();
        loop {
            let members = roster.borrow_and_update().members.clone();
            let (joined, orders) = {
                let state = &mut *self.state.lock();
                (state.set_members(&members), state.assign())
            };
            errands.extend(joined.into_iter().map(|server| self.watch(server).boxed()));
            errands.extend(
                orders.into_iter().map(|(server, entries)| self.open(server, entries).boxed()),
            );

            let run_errands = async {
                while errands.next().await.is_some() {}
                future::pending().await
            };
            let follow_roster = roster.changed().map(|_| self.suspicion.notify_one());
            let news =
                [run_errands.boxed(), follow_roster.boxed(), changes.changed().map(drop).boxed()];
            self.engine.runtime.within(TICK, future::select_all(news)).await;
        }
    }

    /// Asks a server for reports, for as long as it is one.
    async fn watch(&self, id: ServerId) {
        let runtime = &self.engine.runtime;
        let (mut loads_due, mut silence) = (runtime.now(), Duration::ZERO);
        let look =
            || self.state.lock().servers.get(&id).map(|it| (it.reported, it.tablets.len() as u32));
        while let Some((reported, tablets)) = look() {
            let known = reported.filter(|_| runtime.now() < loads_due).map(|(_, digest)| digest);
            if known.is_none() {
                loads_due = runtime.now() + LOAD_INTERVAL + LOAD_INTERVAL_PER_TABLET * tablets;
            }
            // Silence is counted rather than timed, so that a pause of the master condemns nobody.
            let heard =
                runtime.within(self.lease, self.order_and_hear(id, Order::Report(known))).await;
            let pause = if let Some(Ok(())) = heard { TICK } else { RETRY_PAUSE };
            silence = match heard {
                Some(Ok(())) => Duration::ZERO,
                Some(Err(_)) => silence + pause,
                None => silence + self.lease,
            };
            if let Some(server) = self.state.lock().servers.get_mut(&id) {
                server.is_lost = silence >= self.lease * SILENT_LEASES_MAX;
                if server.is_lost {
                    self.suspicion.notify_one();
                }
            }
            self.sleep(pause).await;
        }
    }

    async fn open(&self, server: ServerId, entries: Vec<Entry>) {
        let tablets: BTreeSet<_> = entries.iter().map(|entry| entry.key).collect();
        let order = Order::Open(tablets.into_iter().collect());
        let outcome = self.order::<(Report, Vec<Damaged>)>(server, order).await;
        self.follow_catalog();
        self.update(|state| {
            match outcome {
                Ok((report, damaged)) => {
                    state.hear(server, report);
                    damaged.into_iter().for_each(|rows| state.note_damage(rows));
                }
                Err(error) => tracing::warn!("server {server} has not opened its tablets: {error}"),
            }
            state.finish_open(&entries);
        });
    }

    /// Has the tablets of a new table served, and gives that a moment to happen.
    pub(crate) async fn place(&self, table: TableId, tablets: Vec<Stored>) {
        self.follow_catalog();
        self.update(|state| tablets.iter().for_each(|tablet| state.note_stored(tablet)));
        let is_served = |entry: &Entry| matches!(entry.holder, Holder::Serving(_));
        let served = self.until(|state| state.map.of_table(table).all(is_served).then_some(Ok(())));
        self.engine.runtime.within(PLACEMENT_PATIENCE, self.in_office(served)).await;
    }

    /// Reads from the store what no server has told of.
    pub(super) async fn survey(&self) {
        let all_heard = self.until(|state| {
            let mut servers = state.servers.values();
            (servers.len() > 0 && servers.all(|server| server.reported.is_some())).then_some(())
        });
        self.engine.runtime.within(TICK, all_heard).await;
        let (runtime, mut pause) = (&self.engine.runtime, Duration::ZERO);
        loop {
            let idle_since = runtime.now();
            let tables = self.until(|state| {
                state.set_tables(self.server.catalog.known());
                Some(state.map.incomplete_tables()).filter(|tables| !tables.is_empty())
            });
            let surveys = stream::iter(tables.await).map(|table| self.survey_table(table));
            let is_again = runtime.now() - idle_since < SURVEY_PAUSE_MAX;
            for outcome in surveys.buffer_unordered(SURVEYS_AT_ONCE).collect::<Vec<_>>().await {
                _ = outcome
                    .inspect_err(|error| tracing::warn!("a tablet cannot be served: {error}"));
            }
            // What keeps failing is tried ever more seldom.
            pause = if is_again {
                (2 * pause).clamp(RETRY_PAUSE / 4, SURVEY_PAUSE_MAX)
            } else {
                Duration::ZERO
            };
            self.sleep(pause).await;
        }
    }

    async fn survey_table(&self, table: TableId) -> Result<()> {
        let store = &self.engine.store;
        let manifests = store.objects.numbered(Directory::Manifests, &[table.0]).await?;
        let known: BTreeSet<_> = {
            let state = self.state.lock();
            let served =
                state.map.of_table(table).filter(|it| matches!(it.holder, Holder::Serving(_)));
            served.map(|entry| entry.key.id).collect()
        };
        let found = survey(store, &manifests, |tablet| known.contains(&tablet)).await;
        let mut faults = found.iter().filter_map(|stored| stored.as_ref().err());
        let damage =
            faults.clone().all(|fault| fault.kind() == ErrorKind::DataLoss).then(|| faults.next());
        self.update(|state| {
            found.iter().flatten().for_each(|stored| state.note_stored(stored));
            if let Some(cause) = damage.flatten() {
                for gap in state.map.gaps(table) {
                    state.note_damage((table, gap, cause.to_string()));
                }
            }
        });
        self.suspicion.notify_one();
        // A table that another master has deleted would otherwise be surveyed for ever.
        self.server.catalog.current().await?;
        found.into_iter().try_for_each(|stored| stored.map(drop))
    }

    /// Moves tablets, a round at a time.
    pub(super) async fn balance(&self) {
        loop {
            // With the coordinator down, nobody would learn of the root tablet's move.
            if self.state.lock().rebalance().is_empty() || self.membership.confirm().await.is_err()
            {
                self.sleep(TICK).await;
                continue;
            }
            let (mut routes, mut trips) = (BTreeMap::<_, Vec<TabletKey>>::new(), Vec::new());
            self.update(|state| {
                for planned in state.rebalance() {
                    routes.entry((planned.from, planned.to)).or_default().push(planned.tablet);
                }
                for ((from, to), tablets) in routes {
                    let entries = state.served_by(from, &tablets);
                    state.busy.extend(entries.iter().map(|entry| entry.key));
                    trips.push(self.relocate(entries, from, to));
                }
            });
            if !join_all(trips).await.contains(&true) {
                self.sleep(TICK).await;
            }
        }
    }

    /// Says whether any tablet was released.
    async fn relocate(&self, entries: Vec<Entry>, from: ServerId, to: ServerId) -> bool {
        let tablets = entries.iter().map(|entry| entry.key).collect();
        let outcome = self.order_and_hear(from, Order::Release(tablets)).await;
        let has_moved = outcome.is_ok() && !entries.is_empty();
        // Whatever has not been released, the new server leaves alone.
        self.open(to, entries).await;
        has_moved
    }

    /// Returns once the node at `address` serves no tablet, and will be given none.
    pub(crate) async fn drain(&self, address: &Address) -> Result<()> {
        let refusal = |message| Error::new(ErrorKind::FailedPrecondition, message);
        let roster = self.membership.confirm().await.map_err(|cause| {
            refusal(format!("no tablet is moved while etcd is out of reach: {cause}"))
        })?;
        let member = roster.members.iter().rfind(|member| member.address == *address);
        let id = ServerId(
            member
                .ok_or_else(|| {
                    Error::new(
                        ErrorKind::NotFound,
                        format!("no node of this cluster has the address {address:?}"),
                    )
                })?
                .id,
        );
        let check_has_heir = |state: &super::State| {
            let has_heir = state.servers.iter().any(|(&other, it)| other != id && !it.is_draining);
            has_heir
                .then_some(())
                .ok_or_else(|| refusal(format!("no other node can take the tablets of {address}")))
        };
        let drain = async {
            self.until(|state| (!state.servers.is_empty()).then_some(())).await;
            check_has_heir(&self.state.lock())?;
            self.order_and_hear(id, Order::Drain).await?;
            self.until(|state| {
                let is_empty =
                    state.servers.get(&id).is_none_or(|server| server.tablets.is_empty());
                let is_done = is_empty && state.busy.is_empty();
                if is_done { Some(Ok(())) } else { check_has_heir(state).err().map(Err) }
            })
            .await
        };
        self.in_office(drain).await
    }
}
