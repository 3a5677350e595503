//! Connections to nodes, and the watchdog that gives up on a node that has stopped.
//!
//! A paused process accepts connections and never answers. Silence alone proves nothing, since a
//! call may be slow, so a node is given up only once it is both silent and no longer a member. It
//! is then sent nothing until it is a member again. No call has a timer of its own.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use ebla_model::{Address, Error, ErrorKind, Reply, Result, Service};
use futures_util::future::{self, Either};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, oneshot};

use crate::RouterConfig;
use crate::locator::Locator;
use crate::pool::Pool;
use crate::retry::unavailable;
use crate::task::spawn_owned;

const TICK: Duration = Duration::from_millis(250);
const MEMBERS_WAIT_MAX: Duration = Duration::from_secs(2);
/// Past this many, idle connections are closed, so that those to departed nodes cannot pile up.
const PEERS_MAX: usize = 4096;

/// The way to one node.
pub(crate) enum Link {
    Local(Arc<dyn Service>),
    Remote(Arc<Peer>),
}

impl Link {
    pub(crate) fn service(&self) -> &Arc<dyn Service> {
        match self {
            Self::Local(service) => service,
            Self::Remote(peer) => &peer.service,
        }
    }

    /// Waits for a reply from this node. `Unknown` if the node is given up first.
    pub(crate) async fn watch<T>(&self, mut reply: Reply<'_, T>) -> Result<T> {
        let Self::Remote(peer) = self else { return reply.await };
        if let Poll::Ready(result) = poll_fn(|cx| Poll::Ready(reply.as_mut().poll(cx))).await {
            return result;
        }
        let _waiting = Waiting::new(peer);
        // Made before the flag is read, so that no notice falls between the two.
        let given_up = pin!(peer.given_up.notified());
        if !peer.is_given_up.load(SeqCst)
            && let Either::Left((result, _)) = future::select(reply, given_up).await
        {
            if result.is_ok() {
                peer.has_answered.store(true, Relaxed);
            }
            return result;
        }
        let message = format!("{} stopped answering and has left the cluster", peer.address);
        Err(Error::new(ErrorKind::Unknown, message))
    }
}

/// A connection to another node.
pub(crate) struct Peer {
    address: Address,
    service: Arc<dyn Service>,
    peers: Weak<Peers>,
    pub(crate) pool: Pool,
    /// How many calls wait for the node now.
    waiting: AtomicUsize,
    /// Whether a call has begun to wait since the last tick.
    was_called: AtomicBool,
    /// Whether a call has succeeded since the last tick.
    has_answered: AtomicBool,
    is_watched: AtomicBool,
    watchdog: Mutex<Option<oneshot::Receiver<()>>>,
    is_given_up: AtomicBool,
    given_up: Notify,
}

/// Counts a call among those that wait for a node, and sees to it that the node is watched.
struct Waiting<'a>(&'a Peer);

impl<'a> Waiting<'a> {
    fn new(peer: &'a Arc<Peer>) -> Self {
        peer.waiting.fetch_add(1, SeqCst);
        peer.was_called.store(true, Relaxed);
        if !peer.is_watched.load(SeqCst)
            && !peer.is_watched.swap(true, SeqCst)
            && let Some(peers) = peer.peers.upgrade()
        {
            let watchdog = watch_over(Arc::downgrade(peer), peers.config.clone());
            let mut slot = peer.watchdog.lock();
            *slot = Some(spawn_owned(&*peers.config.runtime, watchdog));
        }
        Self(peer)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, SeqCst);
    }
}

impl Peer {
    /// Ends the watch, unless a call needs it. One that comes later starts the next.
    fn end_watch(&self) -> bool {
        if self.was_called.swap(false, Relaxed) || self.waiting.load(SeqCst) > 0 {
            return false;
        }
        self.is_watched.store(false, SeqCst);
        self.waiting.load(SeqCst) == 0 || self.is_watched.swap(true, SeqCst)
    }

    fn give_up(&self) {
        if let Some(peers) = self.peers.upgrade() {
            peers.known.write().insert(self.address.clone(), Known::GivenUp);
            peers.locator.forget_node(&self.address);
        }
        self.is_given_up.store(true, SeqCst);
        self.given_up.notify_waiters();
    }
}

/// Looks at a node once a tick, for as long as it is being called.
async fn watch_over(watched: Weak<Peer>, config: Arc<RouterConfig>) {
    // A call that began just before a tick has not been slow, so one silent tick is not enough.
    let mut was_silent = true;
    loop {
        config.runtime.sleep(TICK).await;
        let Some(peer) = watched.upgrade().filter(|peer| !peer.end_watch()) else { return };
        let is_silent = !peer.has_answered.swap(false, Relaxed);
        if std::mem::replace(&mut was_silent, is_silent) && is_silent {
            let address = peer.address.clone();
            drop(peer);
            if has_left(&config, &address).await
                && let Some(peer) = watched.upgrade()
                && !peer.has_answered.load(Relaxed)
            {
                return peer.give_up();
            }
        }
    }
}

/// Whether the directory says that `node` is no member. It is one as long as that is in doubt.
async fn has_left(config: &RouterConfig, node: &Address) -> bool {
    let members = config.runtime.within(MEMBERS_WAIT_MAX, config.directory.members()).await;
    matches!(members, Some(Ok(members)) if !members.is_empty() && !members.contains(node))
}

enum Known {
    Connected(Arc<Peer>),
    GivenUp,
}

pub(crate) struct Peers {
    config: Arc<RouterConfig>,
    locator: Arc<Locator>,
    known: RwLock<BTreeMap<Address, Known>>,
}

impl Peers {
    pub(crate) fn new(config: Arc<RouterConfig>, locator: Arc<Locator>) -> Arc<Self> {
        Arc::new(Self { config, locator, known: RwLock::default() })
    }

    /// This process's own service, if `node` is its address.
    pub(crate) fn local(&self, node: &Address) -> Option<&Weak<dyn Service>> {
        self.config.local.as_ref().filter(|(address, _)| address == node).map(|(_, it)| it)
    }

    /// The connection to `node`, if some call is waiting on it.
    pub(crate) fn busy(&self, node: &Address) -> Option<Arc<Peer>> {
        match self.known.read().get(node)? {
            Known::Connected(peer) if peer.waiting.load(Relaxed) > 0 => Some(peer.clone()),
            _ => None,
        }
    }

    pub(crate) async fn link(self: &Arc<Self>, node: &Address) -> Result<Link> {
        if let Some(local) = self.local(node) {
            return local.upgrade().map(Link::Local).ok_or_else(Error::closed);
        }
        let was_given_up = match self.known.read().get(node) {
            Some(Known::Connected(peer)) => return Ok(Link::Remote(peer.clone())),
            known => known.is_some(),
        };
        // Hints may name it for a while yet, and each write sent there would end as `Unknown`.
        if was_given_up && Box::pin(has_left(&self.config, node)).await {
            return Err(unavailable(format!("{node} has left the cluster")));
        }
        self.connect(node).map(Link::Remote)
    }

    fn connect(self: &Arc<Self>, node: &Address) -> Result<Arc<Peer>> {
        let service = self.config.network.peer(node)?;
        let mut known = self.known.write();
        if let Some(Known::Connected(peer)) = known.get(node) {
            return Ok(peer.clone());
        }
        if known.len() >= PEERS_MAX {
            known.retain(|_, it| matches!(it, Known::Connected(it) if Arc::strong_count(it) > 1));
        }
        let peer = Arc::new(Peer {
            address: node.clone(),
            service,
            peers: Arc::downgrade(self),
            pool: Pool::default(),
            waiting: AtomicUsize::new(0),
            was_called: AtomicBool::new(false),
            has_answered: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
            watchdog: Mutex::new(None),
            is_given_up: AtomicBool::new(false),
            given_up: Notify::new(),
        });
        known.insert(node.clone(), Known::Connected(peer.clone()));
        Ok(peer)
    }
}
