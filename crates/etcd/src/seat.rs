//! One member's place in etcd: taking it, keeping it, and taking it again.
//!
//! In a session, the keys are read once and then watched, while the lease is renewed over the same
//! connection. Any fault ends the session, and the next one trusts no revision from it. That one
//! rule covers restarts, compaction and a wiped etcd. The renewals double as the check that a quiet
//! watch still has a live connection.
//!
//! Invariant: the roster holds this member only while nothing has shown that its key is gone.

use std::time::{Duration, Instant};

use ebla_coordinator::{Member, Roster};
use ebla_model::{Address, Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::Etcd;
use crate::client::Client;
use crate::keys::{self, Keys};
use crate::messages::{Condition, Put};

/// A renewal is sent a quarter of a lease after the last, and given up after a third. That leaves
/// over a third in which to reach another server.
const RENEWALS_PER_LEASE: u32 = 4;
const RENEWAL_TIMEOUTS_PER_LEASE: u32 = 3;
const PAUSE_BETWEEN_SESSIONS: Duration = Duration::from_millis(100);

pub(crate) struct Seat {
    etcd: Etcd,
    database: u64,
    member: Member,
    pub(crate) roster: watch::Sender<Roster>,
    session: Mutex<Session>,
}

struct Session {
    /// Which of etcd's servers `client` calls.
    server: usize,
    client: Client,
    /// `None` while this is no member.
    lease: Option<i64>,
    rejoined_at: Option<Instant>,
    /// The kind of the fault that was logged last, until a renewal succeeds.
    reported: Option<ErrorKind>,
}

/// etcd has shown that the member's key is gone.
struct Lapsed;

impl Seat {
    /// Joins through the first server that answers.
    pub(crate) async fn take(etcd: Etcd, database: u64, member: Member) -> Result<Self> {
        let client = Client::new(&etcd.servers[0]);
        let session = Session { server: 0, client, lease: None, rejoined_at: None, reported: None };
        let (roster, session) = (watch::Sender::default(), Mutex::new(session));
        let seat = Self { etcd, database, member, roster, session };
        let mut causes = Vec::new();
        for _ in &seat.etcd.servers {
            let client = seat.client();
            let joined = async {
                let lease = seat.register(&client).await?;
                seat.session.lock().lease = Some(lease);
                Keys::read(&client).await
            };
            match joined.await {
                Ok(keys) => {
                    seat.publish(&keys);
                    return Ok(seat);
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    causes.push(error.to_string());
                }
                Err(error) => return Err(error),
            }
            seat.turn_to_next_server();
        }
        Err(Error::new(ErrorKind::Unavailable, causes.join("; ")))
    }

    /// Runs one session after another, until dropped.
    pub(crate) async fn keep(&self) {
        loop {
            match self.run_session(&self.client()).await {
                Ok(Lapsed) => _ = self.lapse(),
                Err(error) => {
                    if self.session.lock().reported.replace(error.kind()) != Some(error.kind()) {
                        tracing::warn!(
                            "{error}; trying again, and until then there is no failover"
                        );
                    }
                    self.turn_to_next_server();
                }
            }
            sleep(PAUSE_BETWEEN_SESSIONS).await;
        }
    }

    pub(crate) async fn confirm(&self) -> Result<Roster> {
        let client = self.client();
        let keys = Keys::read(&client).await?;
        if !self.is_listed_in(&keys) {
            return Err(no_member(&client));
        }
        // Looked at after the read, which may have seen a registration that began after this call.
        let session = self.session.lock();
        let is_recent = |time: Instant| time.elapsed() < self.etcd.lease;
        if session.lease.is_none() || session.rejoined_at.is_some_and(is_recent) {
            return Err(client.error(ErrorKind::Unavailable, "may not list every node again yet"));
        }
        Ok(keys.roster())
    }

    /// Only a member may, so that a master that wakes from a pause cannot undo its successor's word.
    pub(crate) async fn set_root(&self, node: &Address) -> Result<()> {
        let (client, is_member) = (self.client(), Condition::holds(keys::member(&self.member)));
        let is_set = client.put_if(is_member, [keys::root(node)]).await?;
        is_set.then_some(()).ok_or_else(|| no_member(&client))
    }

    /// [`Seat::keep`] must have been stopped, or it would join again.
    pub(crate) async fn leave(&self) -> Result<()> {
        match self.lapse() {
            Some(lease) => self.client().revoke(lease).await,
            None => Ok(()),
        }
    }

    async fn run_session(&self, client: &Client) -> Result<Lapsed> {
        let held = self.session.lock().lease;
        let lease = match held {
            Some(lease) => lease,
            None => self.rejoin(client).await?,
        };
        // A renewal waits for no read, which would use up the time to reach another server.
        tokio::select! {
            end = self.renew(client, lease) => end,
            end = self.follow(client) => end,
        }
    }

    async fn rejoin(&self, client: &Client) -> Result<i64> {
        let lease = self.register(client).await?;
        let mut session = self.session.lock();
        (session.lease, session.rejoined_at) = (Some(lease), Some(Instant::now()));
        tracing::warn!("this node had dropped out of etcd, and has joined again");
        Ok(lease)
    }

    /// Puts this member's key under a new lease, and returns the lease.
    async fn register(&self, client: &Client) -> Result<i64> {
        let lease = self.grant(client).await?;
        let database = keys::database(self.database);
        // After a wipe, the root's last known node keeps requests flowing until the master speaks.
        let root = self.roster.borrow().root.as_ref().map(keys::root);
        let is_unclaimed = Condition::is_absent(database.key.clone());
        client.put_if(is_unclaimed, [database.clone()].into_iter().chain(root)).await?;
        let member = Put { lease, ..keys::member(&self.member) };
        if !client.put_if(Condition::holds(database), [member]).await? {
            let what = format!(
                "belongs to another database; check --data and --etcd, or if that database is no \
                 longer served, run `etcdctl del --prefix {}`",
                keys::PREFIX
            );
            return Err(client.error(ErrorKind::FailedPrecondition, what));
        }
        Ok(lease)
    }

    async fn grant(&self, client: &Client) -> Result<i64> {
        let wanted = self.etcd.lease.as_secs().cast_signed();
        let granted = client.grant(wanted).await?;
        if granted.seconds != wanted {
            let what = format!(
                "grants no lease shorter than {}s; raise --lease from {wanted}s, or lower etcd's \
                 --election-timeout",
                granted.seconds
            );
            return Err(client.error(ErrorKind::FailedPrecondition, what));
        }
        Ok(granted.id)
    }

    async fn renew(&self, client: &Client, lease: i64) -> Result<Lapsed> {
        while client.renew(lease, self.etcd.lease / RENEWAL_TIMEOUTS_PER_LEASE).await? {
            if self.session.lock().reported.take().is_some() {
                tracing::info!("in touch with etcd again");
            }
            sleep(self.etcd.lease / RENEWALS_PER_LEASE).await;
        }
        Ok(Lapsed)
    }

    async fn follow(&self, client: &Client) -> Result<Lapsed> {
        let mut keys = Keys::read(client).await?;
        let mut changes = keys.watch(client).await?;
        while self.is_listed_in(&keys) {
            self.publish(&keys);
            keys.apply(changes.next().await?);
        }
        Ok(Lapsed)
    }

    fn publish(&self, keys: &Keys) {
        let roster = keys.roster();
        self.roster.send_if_modified(|known| std::mem::replace(known, roster) != *known);
    }

    /// Stops counting this member, and returns the lease that it had.
    fn lapse(&self) -> Option<i64> {
        self.roster.send_if_modified(|roster| {
            let place = roster.members.iter().position(|member| *member == self.member);
            place.map(|place| roster.members.remove(place)).is_some()
        });
        self.session.lock().lease.take()
    }

    fn is_listed_in(&self, keys: &Keys) -> bool {
        keys.holds(&keys::database(self.database)) && keys.holds(&keys::member(&self.member))
    }

    fn client(&self) -> Client {
        self.session.lock().client.clone()
    }

    /// Makes a new connection even to the same server, since the old one may have gone silent.
    fn turn_to_next_server(&self) {
        let mut session = self.session.lock();
        session.server = (session.server + 1) % self.etcd.servers.len();
        session.client = Client::new(&self.etcd.servers[session.server]);
    }
}

fn no_member(client: &Client) -> Error {
    client.error(ErrorKind::Unavailable, "no longer lists this node")
}
