//! All that the master believes of its cluster, and what should be done about it. No I/O.
//!
//! None of it is stored. A new master learns it again from the servers and the manifests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use ebla_coordinator::Member;
use ebla_model::{Address, KeyRange, Load};
use ebla_tablet::{FileName, ServerId, Stored, TabletKey};
use tokio::sync::watch;

use super::map::{Entry, Holder, Place, TabletMap};
use super::policy::{self, Move};
use crate::catalog::Tables;
use crate::peer::{Damaged, Report, TabletReport};

/// A member that has not been condemned.
pub(super) struct Server {
    pub(super) address: Address,
    /// Dropped with the server, which ends the calls to it.
    pub(super) presence: watch::Sender<()>,
    pub(super) is_draining: bool,
    /// It does not answer, and should be condemned.
    pub(super) is_lost: bool,
    /// The sequence number and the digest of its latest report.
    pub(super) reported: Option<(u64, u64)>,
    /// What that report listed, and where each tablet is in the map.
    pub(super) tablets: Vec<(TabletKey, Load)>,
    places: Vec<Place>,
    pub(super) load: Load,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) servers: BTreeMap<ServerId, Server>,
    pub(super) tables: Arc<Tables>,
    pub(super) map: TabletMap,
    /// The servers whose tablets may be taken.
    condemned: BTreeSet<ServerId>,
    /// The tablets that an order is under way for.
    pub(super) busy: BTreeSet<TabletKey>,
    /// Rows that cannot be served, and why.
    pub(super) damaged: BTreeMap<Place, (KeyRange, String)>,
    /// Where METADATA may be out of date, most urgent first.
    pub(super) unpublished: VecDeque<Place>,
    /// Files that servers have let go.
    pub(super) suspects: BTreeSet<FileName>,
}

impl State {
    /// Follows the roster, and returns the servers that are new.
    pub(super) fn set_members(&mut self, members: &[Member]) -> Vec<ServerId> {
        let present: BTreeSet<_> = members.iter().map(|member| ServerId(member.id)).collect();
        let gone: Vec<_> =
            self.servers.keys().filter(|id| !present.contains(id)).copied().collect();
        gone.into_iter().for_each(|id| self.remove_server(id));
        let mut new = Vec::new();
        for Member { id, address } in members {
            let id = ServerId(*id);
            if !self.condemned.contains(&id) && !self.servers.contains_key(&id) {
                let (presence, is_draining, is_lost, reported, tablets, places, load) =
                    Default::default();
                let address = address.clone();
                let server = Server {
                    address,
                    presence,
                    is_draining,
                    is_lost,
                    reported,
                    tablets,
                    places,
                    load,
                };
                self.servers.insert(id, server);
                new.push(id);
            }
        }
        new
    }

    fn remove_server(&mut self, id: ServerId) {
        let places = self.servers.remove(&id).map(|server| server.places).unwrap_or_default();
        places.iter().for_each(|place| self.map.orphan(place, id));
    }

    pub(super) fn note_condemned(&mut self, id: ServerId) {
        self.condemned.insert(id);
        self.remove_server(id);
    }

    pub(super) fn is_condemned(&self, id: ServerId) -> bool {
        id == ServerId::FOLDER || self.condemned.contains(&id)
    }

    pub(super) fn set_tables(&mut self, tables: Arc<Tables>) {
        if tables.number <= self.tables.number {
            return;
        }
        let old = std::mem::replace(&mut self.tables, tables.clone());
        old.ids().filter(|&id| tables.is_gone(id)).for_each(|id| self.map.forget_table(id));
        tables.ids().filter(|&id| old.name(id).is_none()).for_each(|id| self.map.doubt(id));
    }

    /// Takes in a report, unless a later one has come first.
    pub(super) fn hear(&mut self, id: ServerId, report: Report) {
        self.suspects.extend(report.released_files);
        let Some(server) = self.servers.get_mut(&id) else { return };
        if server.reported.is_some_and(|(sequence, _)| sequence > report.sequence) {
            return;
        }
        server.is_draining = report.is_draining;
        let Some(mut tablets) = report.tablets else { return };
        let is_first = server.reported.replace((report.sequence, report.digest)).is_none();
        // One of a table that is not listed yet is reported again within seconds.
        tablets.retain(|tablet| self.tables.name(tablet.key.table).is_some());
        let present: BTreeSet<_> = tablets.iter().map(|tablet| tablet.key).collect();
        for ((key, _), place) in server.tablets.drain(..).zip(server.places.drain(..)) {
            if !present.contains(&key) {
                self.map.orphan(&place, id);
            }
        }

        for TabletReport { key, range, epoch, bytes, requests_per_second } in tablets {
            let place = (key.table, range.start.clone());
            // A tablet that has just moved is as busy as it was.
            let before = || self.map.get(&place).map_or(0, |old| old.load.requests_per_second);
            let load =
                Load { bytes, requests_per_second: requests_per_second.unwrap_or_else(before) };
            if self.map.learn(Entry { key, range, epoch, load, holder: Holder::Serving(id) }) {
                self.damaged.remove(&place);
                if is_first {
                    // What a new master hears first has most likely been published before.
                    self.unpublished.push_back(place.clone());
                } else {
                    self.unpublished.push_front(place.clone());
                }
            }
            server.tablets.push((key, load));
            server.places.push(place);
        }
        server.load = server.tablets.iter().map(|&(_, load)| load).sum();
    }

    /// Takes in what a manifest says.
    pub(super) fn note_stored(&mut self, stored: &Stored) {
        if self.tables.name(stored.key().table).is_some() {
            self.map.learn(Entry {
                key: stored.source(),
                range: stored.range().clone(),
                epoch: stored.epoch(),
                load: Load { bytes: stored.stored_bytes(), requests_per_second: 0 },
                holder: Holder::Last(stored.owner()),
            });
        }
    }

    pub(super) fn note_damage(&mut self, (table, range, cause): Damaged) {
        let place = (table, range.start.clone());
        let damage = (range, cause);
        if self.damaged.insert(place.clone(), damage.clone()) != Some(damage) {
            self.unpublished.push_front(place);
        }
    }

    /// Whether all rows are served that can be.
    pub(super) fn is_recovered(&mut self) -> bool {
        let tables = self.map.incomplete_tables().into_iter();
        let gaps = tables
            .flat_map(|table| self.map.gaps(table).into_iter().map(move |gap| (table, gap.start)));
        gaps.chain(self.map.waiting().map(Entry::place))
            .all(|place| self.damaged.contains_key(&place))
    }

    fn for_policy(&self) -> Vec<policy::Server<'_>> {
        let heard = self.servers.iter().filter(|(_, it)| it.reported.is_some() && !it.is_lost);
        heard
            .map(|(&id, Server { is_draining, tablets, load, .. })| policy::Server {
                id,
                is_draining: *is_draining,
                tablets,
                load: *load,
            })
            .collect()
    }

    /// Which waiting tablets each server should open. They are busy until [`Self::finish_open`].
    pub(super) fn assign(&mut self) -> BTreeMap<ServerId, Vec<Entry>> {
        let (mut orders, mut free) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for entry in self.map.waiting().filter(|entry| !self.busy.contains(&entry.key)) {
            match entry.holder {
                Holder::Last(Some(owner)) if self.servers.contains_key(&owner) => {
                    orders.entry(owner).or_default().push(entry.clone());
                }
                Holder::Last(Some(owner)) if !self.is_condemned(owner) => {}
                _ => free.push(entry),
            }
        }
        let loads: Vec<_> = free.iter().map(|entry| entry.load).collect();
        let mut servers = self.for_policy();
        if servers.iter().all(|server| server.is_draining) {
            // Better there than nowhere.
            servers.iter_mut().for_each(|server| server.is_draining = false);
        }
        let chosen = policy::assign(&servers, &loads).unwrap_or_default();
        for (entry, server) in free.into_iter().zip(chosen) {
            orders.entry(server).or_default().push(entry.clone());
        }
        self.busy.extend(orders.values().flatten().map(|entry| entry.key));
        orders
    }

    /// What an order has left unserved is not as it was believed to be.
    pub(super) fn finish_open(&mut self, entries: &[Entry]) {
        for entry in entries {
            self.busy.remove(&entry.key);
            let place = entry.place();
            let is_unchanged =
                |now: &Entry| now.epoch == entry.epoch && matches!(now.holder, Holder::Last(_));
            if self.map.get(&place).is_some_and(is_unchanged) {
                self.map.forget(&place);
            }
        }
    }

    /// The next round of moves, once all is served and the last round is over.
    pub(super) fn rebalance(&self) -> Vec<Move> {
        let is_calm = self.busy.is_empty() && self.map.waiting().len() == 0;
        if is_calm { policy::rebalance(&self.for_policy()) } else { Vec::new() }
    }

    /// Those of `tablets` that `server` is believed to serve.
    pub(super) fn served_by(&self, server: ServerId, tablets: &[TabletKey]) -> Vec<Entry> {
        let Some(server) = self.servers.get(&server) else { return Vec::new() };
        let chosen =
            server.tablets.iter().zip(&server.places).filter(|((key, _), _)| tablets.contains(key));
        chosen
            .filter_map(|((key, _), place)| {
                self.map.get(place).filter(|it| it.key == *key).cloned()
            })
            .collect()
    }

    /// Where a tablet is served, if it is.
    pub(super) fn address_of(&self, entry: &Entry) -> Option<&Address> {
        let Holder::Serving(server) = entry.holder else { return None };
        self.servers.get(&server).map(|server| &server.address)
    }
}

#[cfg(test)]
mod tests;
