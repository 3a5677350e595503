//! What the tablets of one server share: the store, the log, the caches and the memory budget.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use ebla_model::{Error, ErrorKind, Result};
use ebla_runtime::Runtime;
use ebla_store::{Directory, Folder, Objects, document};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::Notify;

use crate::budget::Budget;
use crate::ids::Lsn;
use crate::log::Log;
use crate::log::replay::Replay;
use crate::pacer::Pacer;
use crate::read::parking::Parking;
use crate::sstable::cache::Caches;
use crate::sstable::file::ReleasedFiles;
use crate::sstable::read_ahead::ReadAheadUse;
use crate::sstable::shared_reads::SharedReads;

/// How an [`Engine`] uses the machine.
#[derive(Clone, Copy, Debug)]
pub struct EngineConfig {
    /// The shares of memory.
    pub budget: Budget,
    /// The size at which a memtable is frozen, however much memory is free.
    pub flush_bytes: u64,
    /// The most that merging and major compactions together write in a second.
    pub compaction_bytes_per_second: Option<u64>,
}

/// The shared half of the storage engine; each [`crate::Tablet`] is the other.
///
/// It starts no maintenance by itself. Its owner waits on [`Engine::work_arrived`], looks at each
/// tablet's status and decides what to flush, compact and split.
pub struct Engine {
    /// Clocks, chance and tasks.
    pub runtime: Arc<dyn Runtime>,
    /// Where manifests and SSTables are.
    pub objects: Arc<dyn Objects>,
    /// The settings.
    pub config: EngineConfig,
    pub(crate) log: Arc<Log>,
    pub(crate) caches: Caches,
    pub(crate) shared_reads: SharedReads,
    pub(crate) parking: Arc<Parking>,
    pub(crate) read_ahead: ReadAheadUse,
    pub(crate) released_files: ReleasedFiles,
    pub(crate) write_pacer: Pacer,
    compaction_pacer: Pacer,
    memtable_bytes: AtomicI64,
    /// Signalled when a flush has ended, well or not.
    pub(crate) room: Notify,
    /// Why the last flush failed, if it did.
    pub(crate) flush_fault: Mutex<Option<Error>>,
    work: Notify,
    is_stopping: AtomicBool,
    /// Set if the engine stopped without learning whether a document was stored.
    doubt: OnceLock<Error>,
}

impl Engine {
    /// An engine on `folder`, and its log's records. It takes writes once those are replayed.
    pub async fn open(
        runtime: Arc<dyn Runtime>,
        folder: Folder,
        config: EngineConfig,
    ) -> Result<(Arc<Self>, Replay)> {
        let budget = config.budget;
        let log = Arc::new(Log::new(runtime.clone(), folder.clone(), budget));
        let replay = Replay::begin(log.clone()).await?;
        let engine = Self {
            runtime,
            objects: Arc::new(folder),
            config,
            log,
            caches: Caches::new(budget.for_caches(0)),
            shared_reads: SharedReads::default(),
            parking: Arc::new(Parking::new(budget.read_ahead_bytes)),
            read_ahead: ReadAheadUse::default(),
            released_files: Arc::default(),
            write_pacer: Pacer::default(),
            compaction_pacer: Pacer::default(),
            memtable_bytes: AtomicI64::new(0),
            room: Notify::new(),
            flush_fault: Mutex::default(),
            work: Notify::new(),
            is_stopping: AtomicBool::new(false),
            doubt: OnceLock::new(),
        };
        Ok((Arc::new(engine), replay))
    }

    /// Waits until the log's record `lsn` is durable. After an error it may still become so.
    pub fn durable(&self, lsn: Lsn) -> impl Future<Output = Result<()>> {
        self.log.durable(lsn)
    }

    /// The log's latest record.
    pub fn last_lsn(&self) -> Lsn {
        self.log.last_lsn()
    }

    /// Records up to this one make the log too long, and should be flushed.
    pub fn overdue_lsn(&self) -> Lsn {
        self.log.overdue()
    }

    /// Lets the log reuse the space of records up to `lsn`, which no tablet needs any more.
    pub fn release_log_through(&self, lsn: Lsn) {
        self.log.release_through(lsn);
    }

    /// Gives the space of released records back to the disk.
    pub async fn shrink_log(&self) -> Result<()> {
        self.log.shrink().await
    }

    /// The size of all memtables, frozen ones included.
    pub fn memtable_bytes(&self) -> u64 {
        self.memtable_bytes.load(Ordering::Relaxed).try_into().unwrap_or(0)
    }

    /// The size of all memtables at which flushing starts, early enough that writers need not wait.
    pub fn flush_start_bytes(&self) -> u64 {
        self.config.budget.memtable_bytes / 4 * 3
    }

    pub(crate) fn add_memtable_bytes(&self, growth: i64) {
        let before = self.memtable_bytes.fetch_add(growth, Ordering::Relaxed);
        if (before..before + growth).contains(&self.flush_start_bytes().cast_signed()) {
            self.announce_work();
        }
        let for_caches = |bytes: i64| self.config.budget.for_caches(bytes.max(0).unsigned_abs());
        if for_caches(before) != for_caches(before + growth) {
            self.caches.set_budget(|| self.config.budget.for_caches(self.memtable_bytes()));
        }
    }

    /// Ends when a tablet may need maintenance.
    pub async fn work_arrived(&self) {
        self.work.notified().await;
    }

    /// Ends the wait in [`Engine::work_arrived`], or the next one.
    pub fn announce_work(&self) {
        self.work.notify_one();
    }

    /// Refuses further writes and cuts compactions short. Flushes still work.
    pub fn stop(&self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.log.seal();
        self.room.notify_waiters();
        self.announce_work();
    }

    /// Fails once the engine has been stopped.
    #[inline]
    pub fn check_running(&self) -> Result<()> {
        if self.is_stopping.load(Ordering::Relaxed) { Err(Error::closed()) } else { Ok(()) }
    }

    /// Stores version `number` of a document whose versions `name` names, and removes the one
    /// before. On an error that one still stands, unless the engine has stopped. In that case what
    /// is in memory may be behind the store, so nothing more is committed or deleted.
    pub async fn commit(
        &self,
        name: impl Fn(u64) -> String,
        number: u64,
        document: &(impl Serialize + Sync),
    ) -> Result<()> {
        self.check_certain()?;
        let (next, has_stopped) = (name(number), || self.check_running().is_err());
        let outcome =
            document::commit(&*self.runtime, &*self.objects, &next, document, has_stopped);
        outcome.await.inspect_err(|error| {
            if error.kind() == ErrorKind::Unknown {
                self.doubt.get_or_init(|| error.clone());
            }
        })?;
        // One that stays behind is outnumbered, and the next start removes it.
        _ = self.objects.delete(vec![name(number - 1)]).await;
        Ok(())
    }

    fn check_certain(&self) -> Result<()> {
        self.doubt.get().cloned().map_or(Ok(()), Err)
    }

    pub(crate) async fn pace_compaction(&self, bytes: usize) {
        if let Some(rate) = self.config.compaction_bytes_per_second {
            self.compaction_pacer.charge(&*self.runtime, bytes, rate);
            self.compaction_pacer.wait(&*self.runtime).await;
        }
    }

    /// Deletes the files that nothing refers to any more.
    ///
    /// The caller must hold every tablet that exists, or their files would count as such.
    pub async fn collect_files(&self) -> Result<()> {
        self.parking.evict_stale(self.runtime.now());
        let released = std::mem::take(&mut *self.released_files.lock());
        if released.is_empty() {
            return Ok(());
        }
        self.check_certain()?;
        let cached: HashSet<_> =
            released.iter().filter(|file| file.was_cached).map(|file| file.id).collect();
        if !cached.is_empty() {
            self.caches.forget(&cached);
        }
        let names = released.iter().map(|file| Directory::SsTables.object([file.id.0]));
        let outcome = self.objects.delete(names.collect()).await;
        if outcome.is_err() {
            self.released_files.lock().extend(released);
        }
        outcome
    }
}
