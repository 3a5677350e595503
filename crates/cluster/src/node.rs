//! A whole database in one process.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{
    ConditionalMutation, Context, Error, InstanceName, KeyRange, KeySample, ModifyRule, Query,
    Reply, Result, Row, RowMutation, RowStream, Schema, SchemaChange, Service, TableName,
};
use ebla_runtime::{Runtime, System};
use ebla_store::{Disk, Folder, LocalDisk};
use ebla_tablet::{Engine, Outcome, Tablet};

use crate::master::Master;
use crate::read::{self, TableScan};
use crate::server::Server;
use crate::write::Write;
use crate::{Coordinator, InProcess, Options, maintenance, recovery};

/// All that a [`Node`] knows of the world. Tests pass simulated parts.
pub struct Surroundings {
    /// Clocks, chance and tasks.
    pub runtime: Arc<dyn Runtime>,
    /// The database's folder.
    pub disk: Arc<dyn Disk>,
    /// Who may be master.
    pub coordinator: Arc<dyn Coordinator>,
}

/// A master and a tablet server on one folder.
///
/// Dropping it without [`Node::close`] loses nothing; the next start replays the log.
pub struct Node {
    folder: Folder,
    server: Arc<Server>,
    master: Arc<Master>,
}

impl Node {
    /// Opens the database in `folder`, or creates one if the folder is missing or empty.
    pub async fn open(folder: &Path, options: Options) -> Result<Arc<Self>> {
        let disk = LocalDisk::new(folder).map_err(|cause| {
            Error::invalid(format!("cannot use the folder {folder:?}: {cause}"))
        })?;
        let surroundings = Surroundings {
            runtime: Arc::new(System),
            disk: Arc::new(disk),
            coordinator: Arc::new(InProcess::default()),
        };
        Self::open_in(surroundings, options).await
    }

    /// The same, in any surroundings.
    pub async fn open_in(surroundings: Surroundings, options: Options) -> Result<Arc<Self>> {
        let Surroundings { runtime, disk, coordinator } = surroundings;
        let config = options.engine_config()?;
        let folder = Folder::open(runtime.clone(), disk).await?;
        let (engine, replay) = Engine::open(runtime.clone(), folder.clone(), config).await?;
        let server = Server::new(engine, options);
        let master = Arc::new(Master { server: server.clone(), coordinator });
        let node = Arc::new(Self { folder, server: server.clone(), master });
        let recovering = server.clone();
        runtime.background(async move { recovery::recover(&recovering, replay).await }).await?;
        runtime.spawn_background(Box::pin(maintenance::run(server)));
        Ok(node)
    }

    /// Refuses further requests, flushes all data to files and frees the folder. On an error
    /// nothing is lost: what was not flushed is in the log.
    pub async fn close(&self) -> Result<()> {
        let (server, folder) = (self.server.clone(), self.folder.clone());
        let close = async move {
            let outcome = server.close().await;
            folder.unlock();
            outcome
        };
        self.server.engine.runtime.background(close).await
    }

    /// Flushes a table's memtables and runs the merges that this makes due.
    pub async fn flush(&self, table: &TableName) -> Result<()> {
        let flush = |tablet: Arc<Tablet>| async move {
            tablet.flush().await?;
            tablet.merge().await.map(|()| Outcome::Done)
        };
        self.on_tablets(table, KeyRange::ALL, flush).await
    }

    /// Splits the tablet that holds `key`, so that one begins there.
    pub async fn split(&self, table: &TableName, key: Bytes) -> Result<()> {
        let table = self.server.table(table)?;
        self.detached(async move { table.split(&key).await }).await
    }

    /// Runs work that changes files to its end, even if its caller stops waiting.
    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let server = self.server.clone();
        self.server.engine.runtime.background(async move { server.while_open(work).await }).await
    }

    async fn on_tablets<F>(
        &self,
        table: &TableName,
        range: KeyRange,
        act: impl Fn(Arc<Tablet>) -> F + Send + Sync + 'static,
    ) -> Result<()>
    where
        F: Future<Output = Result<Outcome>> + Send,
    {
        let (table, engine) = (self.server.table(table)?, self.server.engine.clone());
        self.detached(async move {
            table.for_each_tablet(&range, act).await?;
            engine.collect_files().await
        })
        .await
    }

    fn administer<'a, T: Send + 'static, F>(
        &'a self,
        context: &'a Context,
        action: &'static str,
        table: &'a TableName,
        change: impl FnOnce(Arc<Master>, TableName) -> F,
    ) -> Reply<'a, T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let change = self.detached(change(self.master.clone(), table.clone()));
        Box::pin(async move {
            let principal = context.principal.as_deref();
            change.await.inspect(|_| tracing::debug!(table = table.as_str(), principal, "{action}"))
        })
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.server.engine.stop();
    }
}

impl Service for Node {
    fn create_table<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        schema: Schema,
        splits: Vec<Bytes>,
    ) -> Reply<'a, Arc<Schema>> {
        self.administer(context, "created", table, |master, name| async move {
            master.create_table(name, schema, splits).await
        })
    }

    fn schema<'a>(&'a self, _: &'a Context, table: &'a TableName) -> Reply<'a, Arc<Schema>> {
        Box::pin(async { Ok(self.server.table(table)?.layout()?.schema().clone()) })
    }

    fn list_tables<'a>(
        &'a self,
        _: &'a Context,
        instance: &'a InstanceName,
    ) -> Reply<'a, Vec<TableName>> {
        Box::pin(async { self.server.table_names(instance) })
    }

    fn alter_table<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        changes: Vec<SchemaChange>,
    ) -> Reply<'a, Arc<Schema>> {
        self.administer(context, "altered", table, |master, name| async move {
            master.alter_table(name, changes).await
        })
    }

    fn delete_table<'a>(&'a self, context: &'a Context, table: &'a TableName) -> Reply<'a, ()> {
        self.administer(context, "deleted", table, |master, name| async move {
            master.delete_table(name).await
        })
    }

    fn drop_rows<'a>(
        &'a self,
        _: &'a Context,
        table: &'a TableName,
        prefix: Bytes,
    ) -> Reply<'a, ()> {
        // A copy, since sections keep the bounds and the prefix may be a slice of a whole request.
        let hole = KeyRange::prefix(&prefix);
        Box::pin(self.on_tablets(table, hole.clone(), move |tablet| {
            let hole = hole.clone();
            async move { tablet.drop_rows(&hole).await }
        }))
    }

    fn compact<'a>(&'a self, _: &'a Context, table: &'a TableName) -> Reply<'a, ()> {
        Box::pin(self.on_tablets(
            table,
            KeyRange::ALL,
            |tablet| async move { tablet.compact().await },
        ))
    }

    fn read<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        query: Query,
    ) -> Reply<'a, Box<dyn RowStream>> {
        let scan = self
            .server
            .table(table)
            .and_then(|table| TableScan::new(&self.server.engine, table, context, &query));
        Box::pin(std::future::ready(scan.map(|scan| Box::new(scan) as _)))
    }

    fn sample_keys<'a>(
        &'a self,
        _: &'a Context,
        table: &'a TableName,
    ) -> Reply<'a, Vec<KeySample>> {
        Box::pin(async { read::sample_keys(&*self.server.table(table)?) })
    }

    fn mutate_row<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        mutation: RowMutation,
    ) -> Reply<'a, ()> {
        Box::pin(
            async move { Write::new(&self.server, table, context)?.mutate_row(&mutation).await },
        )
    }

    fn mutate_rows<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        batch: Vec<RowMutation>,
    ) -> Reply<'a, Vec<Result<()>>> {
        Box::pin(async move { Write::new(&self.server, table, context)?.mutate_rows(batch).await })
    }

    fn check_and_mutate<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        request: ConditionalMutation,
    ) -> Reply<'a, bool> {
        Box::pin(async move {
            Write::new(&self.server, table, context)?.check_and_mutate(&request).await
        })
    }

    fn read_modify_write<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        key: Bytes,
        rules: Vec<ModifyRule>,
    ) -> Reply<'a, Row> {
        Box::pin(async move {
            Write::new(&self.server, table, context)?.read_modify_write(&key, &rules).await
        })
    }
}
