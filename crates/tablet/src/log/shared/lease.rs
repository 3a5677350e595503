//! The right to answer from memory.
//!
//! A seal stops a server's writes, but its reads never meet the store. So it keeps asking the store
//! whether it has been condemned, and each "no" is good for [`TERM`] from the moment of asking. A
//! successor lets that run out before it serves. etcd has no part in this.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use ebla_model::{Error, ErrorKind, Result};
use ebla_runtime::Runtime;
use ebla_store::Store;
use tokio::sync::{Notify, watch};

use super::servers;
use crate::ids::ServerId;
use crate::log::queue::Queue;

const TERM: Duration = Duration::from_millis(800);
/// What a successor waits: the term, and an eighth more in case its clock runs faster.
pub(crate) const TERM_WITH_DRIFT: Duration = Duration::from_millis(900);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(200);
/// How long an answer waits for a renewal.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) struct Lease {
    runtime: Arc<dyn Runtime>,
    store: Arc<Store>,
    server: ServerId,
    queue: Arc<Queue>,
    /// In microseconds of uptime.
    valid_until: AtomicU64,
    changed: Notify,
    /// Why it will never be renewed again.
    revoked: watch::Sender<Option<Error>>,
    /// Counted rather than timed, so that a pause of this process is not held against the store.
    intervals_without_store: AtomicU32,
}

impl Lease {
    pub(super) fn new(
        runtime: Arc<dyn Runtime>,
        store: Arc<Store>,
        server: ServerId,
        queue: Arc<Queue>,
    ) -> Arc<Self> {
        let (valid_until, changed, revoked, intervals_without_store) = Default::default();
        Arc::new(Self {
            runtime,
            store,
            server,
            queue,
            valid_until,
            changed,
            revoked,
            intervals_without_store,
        })
    }

    #[inline]
    fn now(&self) -> u64 {
        self.runtime.uptime().as_micros() as u64
    }

    /// Renews the lease until the log is closed. A request that hangs holds up no later one.
    pub(super) async fn keep(self: Arc<Self>) {
        while !self.queue.is_closed() {
            self.intervals_without_store.fetch_add(1, Ordering::Relaxed);
            self.runtime.spawn(Box::pin(self.clone().renew()));
            self.runtime.sleep(RENEWAL_INTERVAL).await;
        }
    }

    async fn renew(self: Arc<Self>) {
        let asked = self.now();
        match servers::is_condemned(&self.store, self.server).await {
            Ok(true) => self.revoke("the master has given it up for dead"),
            Ok(false) => {
                self.valid_until.fetch_max(asked + TERM.as_micros() as u64, Ordering::Relaxed);
                self.changed.notify_waiters();
                self.intervals_without_store.store(0, Ordering::Relaxed);
            }
            Err(error) => tracing::debug!("the read lease was not renewed: {error}"),
        }
    }

    /// Succeeds only if no successor had begun to serve when it was called.
    #[inline]
    pub(crate) async fn confirm(&self) -> Result<()> {
        let moment = self.now();
        if self.covers(moment) { Ok(()) } else { Box::pin(self.wait_to_cover(moment)).await }
    }

    #[inline]
    pub(crate) fn is_valid(&self) -> bool {
        self.covers(self.now())
    }

    #[inline]
    fn covers(&self, moment: u64) -> bool {
        moment < self.valid_until.load(Ordering::Relaxed)
    }

    async fn wait_to_cover(&self, moment: u64) -> Result<()> {
        let renewed = async {
            loop {
                let changed = self.changed.notified();
                self.revoked.borrow().clone().map_or(Ok(()), Err)?;
                if self.covers(moment) {
                    return Ok(());
                }
                changed.await;
            }
        };
        self.runtime.within(PATIENCE, renewed).await.unwrap_or_else(|| {
            let message = format!("cannot reach {}", self.store.objects.describe());
            Err(Error::new(ErrorKind::Unavailable, message))
        })
    }

    /// Ends the server's right to its tablets, and fails all who wait for its log.
    pub(crate) fn revoke(&self, cause: &str) {
        let message = format!("this node has lost its tablets, since {cause}");
        let error = Error::new(ErrorKind::Unavailable, message);
        self.queue.close();
        self.queue.fail(error.clone());
        self.revoked.send_modify(|revoked| _ = revoked.get_or_insert(error));
        self.changed.notify_waiters();
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.revoked.borrow().is_some()
    }

    /// Ends once the lease is revoked, and says why it was.
    pub(crate) async fn revoked(&self) -> Error {
        let mut revoked = self.revoked.subscribe();
        let cause = revoked.wait_for(Option::is_some).await;
        cause.ok().and_then(|cause| cause.clone()).unwrap_or_else(Error::closed)
    }

    /// How long the store has not answered this server. One that is only full still serves reads.
    pub(crate) fn outage(&self) -> Duration {
        RENEWAL_INTERVAL * self.intervals_without_store.load(Ordering::Relaxed).saturating_sub(1)
    }
}
