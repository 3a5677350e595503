//! A coordinator with leases, which can be cut off, stopped and wiped.

use std::sync::{Arc, Weak};
use std::time::Duration;

use ebla_coordinator::{Coordinator, Member, Membership, Roster};
use ebla_model::{Address, Error, ErrorKind, Reply, Result};
use ebla_runtime::Runtime;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{LEASE, Party, Process, World};

const POLL_INTERVAL: Duration = Duration::from_millis(400);

#[derive(Default)]
pub(crate) struct Etcd(Mutex<Keys>);

#[derive(Default)]
struct Keys {
    /// With the ends of their leases.
    members: Vec<(Member, Duration)>,
    root: Option<Address>,
    down_until: Duration,
}

impl Etcd {
    pub(crate) fn wipe(&self) {
        *self.0.lock() = Keys::default();
    }

    /// Leases begin again when it is back.
    pub(crate) fn stop_until(&self, time: Duration) {
        let mut keys = self.0.lock();
        keys.down_until = time;
        keys.members.iter_mut().for_each(|(_, end)| *end = time + LEASE);
    }

    pub(crate) fn revoke(&self, address: &Address) {
        self.0.lock().members.retain(|(member, _)| member.address != *address);
    }

    /// The master's address, and the root tablet's.
    pub(crate) fn notables(&self) -> [Option<Address>; 2] {
        let keys = self.0.lock();
        [keys.members.first().map(|(member, _)| member.address.clone()), keys.root.clone()]
    }
}

impl Keys {
    fn roster(&self) -> Roster {
        Roster {
            members: self.members.iter().map(|(member, _)| member.clone()).collect(),
            root: self.root.clone(),
        }
    }

    /// Says whether the member had to be registered.
    fn renew(&mut self, member: &Member, now: Duration) -> bool {
        match self.members.iter_mut().find(|(known, _)| known == member) {
            Some((_, end)) => *end = now + LEASE,
            None => {
                self.members.push((member.clone(), now + LEASE));
                return true;
            }
        }
        false
    }
}

#[derive(Clone)]
pub(super) struct EtcdClient {
    pub(super) world: Arc<World>,
    pub(super) process: Arc<Process>,
    pub(super) party: Party,
}

impl EtcdClient {
    async fn call<T>(&self, act: impl FnOnce(&mut Keys, Duration) -> Result<T>) -> Result<T> {
        let world = &self.world;
        world.sleep(world.some_time(Duration::from_millis(8))).await;
        let outcome = {
            let (keys, now) = (&mut *world.etcd.0.lock(), world.now());
            if now < keys.down_until || world.is_cut(self.party, Party::Etcd) {
                return Err(Error::new(ErrorKind::Unavailable, "etcd is out of reach"));
            }
            keys.members.retain(|&(_, end)| now < end);
            act(keys, now)
        };
        world.sleep(world.some_time(Duration::from_millis(8))).await;
        outcome
    }
}

struct Seat {
    client: EtcdClient,
    member: Member,
    roster: watch::Sender<Roster>,
    /// `None` once the member has left.
    settled_at: Mutex<Option<Duration>>,
}

impl Coordinator for EtcdClient {
    fn join(&self, _: u64, member: Member) -> Reply<'_, Box<dyn Membership>> {
        Box::pin(async move {
            let roster = self.call(|keys, now| {
                keys.renew(&member, now);
                Ok(keys.roster())
            });
            let roster = watch::Sender::new(roster.await?);
            let settled_at = Mutex::new(Some(Duration::ZERO));
            let seat = Arc::new(Seat { client: self.clone(), member, roster, settled_at });
            self.process.spawn(Box::pin(keep_alive(self.clone(), Arc::downgrade(&seat))));
            Ok(Box::new(Holder(seat)) as _)
        })
    }
}

async fn keep_alive(client: EtcdClient, seat: Weak<Seat>) {
    loop {
        client.world.sleep(POLL_INTERVAL).await;
        let Some(seat) = seat.upgrade().filter(|seat| seat.settled_at.lock().is_some()) else {
            return;
        };
        let renewal = client.call(|keys, now| {
            if let Some(settled_at) = &mut *seat.settled_at.lock()
                && keys.renew(&seat.member, now)
            {
                *settled_at = now + LEASE;
            }
            Ok(keys.roster())
        });
        if let Ok(roster) = renewal.await {
            seat.show(roster);
        }
    }
}

impl Seat {
    fn show(&self, new: Roster) {
        self.roster.send_if_modified(|old| std::mem::replace(old, new.clone()) != new);
    }
}

struct Holder(Arc<Seat>);

impl Holder {
    async fn as_member(&self, act: impl FnOnce(&mut Keys)) -> Result<Roster> {
        let Seat { client, member, settled_at, .. } = &*self.0;
        let call = client.call(|keys, now| {
            let is_member = keys.members.iter().any(|(known, _)| known == member);
            if !is_member || settled_at.lock().is_none_or(|time| now < time) {
                return Err(Error::new(ErrorKind::Unavailable, "the membership has lapsed"));
            }
            act(keys);
            Ok(keys.roster())
        });
        call.await
    }
}

impl Membership for Holder {
    fn roster(&self) -> watch::Receiver<Roster> {
        self.0.roster.subscribe()
    }

    fn confirm(&self) -> Reply<'_, Roster> {
        Box::pin(self.as_member(|_| {}))
    }

    fn set_root(&self, node: Address) -> Reply<'_, ()> {
        Box::pin(async {
            self.as_member(|keys| keys.root = Some(node)).await.map(|roster| self.0.show(roster))
        })
    }

    fn leave(&self) -> Reply<'_, ()> {
        *self.0.settled_at.lock() = None;
        Box::pin(self.0.client.call(|keys, _| {
            keys.members.retain(|(known, _)| *known != self.0.member);
            Ok(())
        }))
    }
}
