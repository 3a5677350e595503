//! The tablet server: the tables that are open, and their orderly end.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebla_model::{InstanceName, Result, TableName};
use ebla_tablet::{Engine, Lsn, Tablet};
use futures_util::{StreamExt, stream};
use parking_lot::RwLock;

use crate::Options;
use crate::table::{Table, not_found};

/// Flushes mostly wait for syncs, which the disk can do together.
pub(crate) const FLUSHES_AT_ONCE: usize = 4;

pub(crate) struct Server {
    pub(crate) engine: Arc<Engine>,
    pub(crate) options: Options,
    tables: RwLock<BTreeMap<TableName, Arc<Table>>>,
    /// Shared by all work that changes files, so that closing can wait for it. Holds how closing
    /// went, once it has.
    activity: tokio::sync::RwLock<Option<Result<()>>>,
}

impl Server {
    pub(crate) fn new(engine: Arc<Engine>, options: Options) -> Arc<Self> {
        Arc::new(Self { engine, options, tables: RwLock::default(), activity: Default::default() })
    }

    #[inline]
    pub(crate) fn table(&self, name: &TableName) -> Result<Arc<Table>> {
        self.engine.check_running()?;
        self.tables.read().get(name).cloned().ok_or_else(|| not_found(name))
    }

    pub(crate) fn table_names(&self, instance: &InstanceName) -> Result<Vec<TableName>> {
        self.engine.check_running()?;
        Ok(self.tables.read().keys().filter(|name| name.is_in(instance)).cloned().collect())
    }

    pub(crate) fn has_table(&self, name: &TableName) -> bool {
        self.tables.read().contains_key(name)
    }

    pub(crate) fn add(&self, table: Arc<Table>) {
        let replaced = self.tables.write().insert(table.name.clone(), table);
        assert!(replaced.is_none(), "letting go of a table would delete its files");
    }

    pub(crate) fn remove(&self, name: &TableName) {
        self.tables.write().remove(name);
    }

    /// Every tablet, with its table.
    pub(crate) fn tablets(&self) -> Vec<(Arc<Table>, Arc<Tablet>)> {
        let mut tablets = Vec::new();
        for table in self.tables.read().values() {
            if let Ok(routes) = table.routes() {
                tablets.extend(routes.tablets.iter().map(|tablet| (table.clone(), tablet.clone())));
            }
        }
        tablets
    }

    /// Runs `work` unless the server is closing, and keeps it from closing meanwhile.
    pub(crate) async fn while_open<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _activity = self.activity.read().await;
        self.engine.check_running()?;
        work.await
    }

    /// Lets the log forget what no tablet needs. `last` must have been read before `oldest_needed`
    /// was gathered, or a write in between would be forgotten too.
    pub(crate) fn release_log(&self, last: Lsn, oldest_needed: impl Iterator<Item = Lsn>) {
        self.engine
            .release_log_through(oldest_needed.map(|lsn| Lsn(lsn.0 - 1)).fold(last, Lsn::min));
    }

    /// Stops all work and flushes every tablet, so that the folder holds no log and no garbage.
    pub(crate) async fn close(&self) -> Result<()> {
        self.engine.stop();
        let mut closed = self.activity.write().await;
        if closed.is_none() {
            *closed = Some(self.flush_all().await);
        }
        closed.clone().unwrap_or(Ok(()))
    }

    async fn flush_all(&self) -> Result<()> {
        let last = self.engine.last_lsn();
        let flushes = self.tablets().into_iter().map(async |(_, tablet)| tablet.flush().await);
        let outcomes: Vec<_> = stream::iter(flushes.collect::<Vec<_>>())
            .buffer_unordered(FLUSHES_AT_ONCE)
            .collect()
            .await;
        outcomes.into_iter().collect::<Result<()>>()?;
        // A deleted table's last records have no flush to wait for them.
        self.engine.durable(last).await?;
        self.engine.release_log_through(last);
        self.engine.shrink_log().await?;
        self.engine.collect_files().await
    }
}
