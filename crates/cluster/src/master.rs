//! The master: creates, changes and deletes tables. No data passes through it.
//!
//! Each change commits at one document of the catalog. What comes before that is invisible, and
//! what comes after, a restart would do too.

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, KeyRange, Result, Schema, SchemaChange, TableName};
use ebla_tablet::{Layout, Lsn, SchemaVersion, TableId, Tablet};
use futures_util::{StreamExt, stream};

use crate::Coordinator;
use crate::catalog::{self, Entry};
use crate::server::Server;
use crate::table::{Routes, Table};

const CREATIONS_AT_ONCE: usize = 32;

pub(crate) struct Master {
    pub(crate) server: Arc<Server>,
    pub(crate) coordinator: Arc<dyn Coordinator>,
}

impl Master {
    pub(crate) async fn create_table(
        &self,
        name: TableName,
        schema: Schema,
        splits: Vec<Bytes>,
    ) -> Result<Arc<Schema>> {
        let (layout, ranges) = (Arc::new(Layout::new(schema)?), KeyRange::partition(splits)?);
        let _master = self.coordinator.lock_master().await?;
        if self.server.has_table(&name) {
            let message = format!("table {:?} already exists", name.as_str());
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        }
        let engine = &self.server.engine;
        let id = TableId(engine.runtime.random());
        let creations =
            ranges.into_iter().map(|range| Tablet::create(engine, id, layout.clone(), range));
        let created: Vec<_> =
            stream::iter(creations.collect::<Vec<_>>()).buffered(CREATIONS_AT_ONCE).collect().await;
        let tablets = match created.into_iter().collect() {
            Ok(tablets) => tablets,
            Err(error) => return catalog::purge(engine, id).await.and(Err(error)),
        };
        let entry = Entry { name, layout: Some(layout.clone()) };
        catalog::commit(engine, id, layout.version(), &entry).await?;
        self.server.add(Table::new(id, entry.name, Routes { layout: layout.clone(), tablets }));
        Ok(layout.schema().clone())
    }

    /// Returns once every tablet has the new schema in force.
    pub(crate) async fn alter_table(
        &self,
        name: TableName,
        changes: Vec<SchemaChange>,
    ) -> Result<Arc<Schema>> {
        let _master = self.coordinator.lock_master().await?;
        let (engine, table) = (&self.server.engine, self.server.table(&name)?);
        let _shape = table.shape.write().await;
        let layout = Arc::new(table.layout()?.changed(&changes, engine.runtime.wall_time())?);
        catalog::commit(
            engine,
            table.id,
            layout.version(),
            &Entry { name, layout: Some(layout.clone()) },
        )
        .await?;

        let (tablets, mut logged) = (table.routes()?.tablets.clone(), Lsn::default());
        for tablet in tablets {
            logged = logged.max(tablet.install(&layout).await);
        }
        table.set_layout(layout.clone());
        engine.announce_work();
        engine.durable(logged).await.map_err(crate::write::outcome_unknown)?;
        Ok(layout.schema().clone())
    }

    pub(crate) async fn delete_table(&self, name: TableName) -> Result<()> {
        let master = self.coordinator.lock_master().await?;
        let (engine, table) = (&self.server.engine, self.server.table(&name)?);
        let layout = table.layout()?;
        layout.schema().check_unprotected(&format!("table {:?}", name.id()))?;
        let version = SchemaVersion(layout.version().0 + 1);
        catalog::commit(engine, table.id, version, &Entry { name, layout: None }).await?;

        let _shape = table.shape.write().await;
        self.server.remove(&table.name);
        drop(master);
        for tablet in table.withdraw() {
            tablet.discard().await;
        }
        if let Err(error) = catalog::purge(engine, table.id).await {
            tracing::warn!("{error}; the next start will try again");
        }
        engine.announce_work();
        Ok(())
    }
}
