//! Finds a tablet: in the cache, from a lookup that is under way, or by a lookup of its own.
//!
//! No lock is held across a lookup, which on a node is itself a routed read. A caller takes only
//! locations from another's lookup, never an error: that one may have begun before the table did.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebla_model::{Address, Context, Error, ErrorKind, KeyRange, Location, Result, TableName};
use ebla_runtime::Runtime;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::Directory;
use crate::locations::{Locations, Position};
use crate::retry::{Retry, repeatable, unavailable};

/// Another's lookup may be stuck on a part of METADATA that this caller does not need.
const SHARED_WAIT_MAX: Duration = Duration::from_millis(250);

pub(crate) struct Locator {
    runtime: Arc<dyn Runtime>,
    directory: Arc<dyn Directory>,
    cache: RwLock<Locations>,
    /// For each table, the end of the lookup that other misses wait for.
    lookups: Mutex<BTreeMap<TableName, Arc<Notify>>>,
}

/// Wakes those who wait for a lookup, however it ends.
struct SharedLookup<'a> {
    locator: &'a Locator,
    table: &'a TableName,
}

impl Drop for SharedLookup<'_> {
    fn drop(&mut self) {
        let ended = self.locator.lookups.lock().remove(self.table);
        ended.inspect(|ended| ended.notify_waiters());
    }
}

impl Locator {
    pub(crate) fn new(runtime: Arc<dyn Runtime>, directory: Arc<dyn Directory>) -> Self {
        Self { runtime, directory, cache: RwLock::default(), lookups: Mutex::default() }
    }

    pub(crate) fn cached(&self, table: &TableName, at: Position<'_>) -> Option<Arc<Location>> {
        self.cache.read().get(table, at).cloned()
    }

    /// One attempt to find the tablet at a position. `Unavailable` if it has no node for now.
    pub(crate) async fn locate(
        &self,
        context: &Context,
        table: &TableName,
        at: Position<'_>,
        retry: &mut Retry,
    ) -> Result<Arc<Location>> {
        if let Some(location) = self.cached(table, at) {
            return Ok(location);
        }
        let is_backing_off = retry.is_backing_off();
        let find = async |context: Context| self.miss(&context, table, at, is_backing_off).await;
        Box::pin(consult(&*self.runtime, context, table, retry, find)).await
    }

    async fn miss(
        &self,
        context: &Context,
        table: &TableName,
        at: Position<'_>,
        is_backing_off: bool,
    ) -> Result<Arc<Location>> {
        let under_way = match self.lookups.lock().entry(table.clone()) {
            Entry::Occupied(entry) => Some(entry.get().clone().notified_owned()),
            Entry::Vacant(entry) => {
                entry.insert(Arc::default());
                None
            }
        };
        let Some(ended) = under_way else {
            let _shared = SharedLookup { locator: self, table };
            return self.look_up(context, table, at).await;
        };
        let has_ended = self.runtime.within(SHARED_WAIT_MAX, ended).await.is_some();
        match self.cached(table, at) {
            Some(location) => Ok(location),
            // However many calls wait out a failover, they keep about one lookup going.
            None if has_ended && is_backing_off => Err(unserved(table)),
            None => self.look_up(context, table, at).await,
        }
    }

    async fn look_up(
        &self,
        context: &Context,
        table: &TableName,
        at: Position<'_>,
    ) -> Result<Arc<Location>> {
        let key = at.key().map(Bytes::copy_from_slice);
        let answer = self.directory.locate(context, table, key).await?;
        let mut cache = self.cache.write();
        answer.iter().for_each(|location| cache.insert(table, location));
        let found = answer.into_iter().rfind(|location| at.lies_in(&location.range));
        found.map(Arc::new).ok_or_else(|| unserved(table))
    }

    /// Forgets that `node` serves any of `range`. What has been learnt of other nodes stays.
    pub(crate) fn forget(&self, table: &TableName, range: &KeyRange, node: &Address) {
        self.cache.write().remove(table, range, |location| location.node == *node);
    }

    pub(crate) fn forget_table(&self, table: &TableName) {
        self.cache.write().remove(table, &KeyRange::ALL, |_| true);
    }

    pub(crate) fn forget_node(&self, node: &Address) {
        self.cache.write().remove_node(node);
    }
}

/// Puts a question to the directory on behalf of a call, for as long as that call will wait.
///
/// The call has sent nothing meanwhile, so a question that goes unanswered is `Unavailable`.
pub(crate) async fn consult<T, F: Future<Output = Result<T>>>(
    runtime: &dyn Runtime,
    context: &Context,
    table: &TableName,
    retry: &mut Retry,
    ask: impl FnOnce(Context) -> F,
) -> Result<T> {
    let limit = retry.limit(runtime);
    let (principal, proof) = (context.principal.clone(), context.proof);
    let question = ask(Context { principal, proof, deadline: Some(limit), ..Context::default() });
    match runtime.within(limit.saturating_duration_since(runtime.now()), question).await {
        Some(Ok(answer)) => Ok(answer),
        Some(Err(error)) if error.kind() != ErrorKind::DeadlineExceeded => Err(repeatable(error)),
        _ => Err(unavailable(format!("looking up table {:?} took too long", table.as_str()))),
    }
}

fn unserved(table: &TableName) -> Error {
    unavailable(format!("a tablet of table {:?} has no node for now", table.as_str()))
}
