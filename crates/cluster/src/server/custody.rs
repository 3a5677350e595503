//! How tablets come to a server and leave it, and how they learn of changes to their tables.
//!
//! The master only suggests. Whether a tablet may be taken is read from the store, and settled
//! there by the commit of its next manifest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebla_model::{Result, TableName};
use ebla_tablet::{
    DeadLog, Layout, ServerId, Stored, TableId, Tablet, TabletKey, resolve, take_over,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::table::Table;
use super::{Server, all_at_once};
use crate::catalog::Tables;

/// For work that mostly waits for the store.
const REQUESTS_AT_ONCE: usize = 32;
const RELEASES_AT_ONCE: usize = 8;

/// Keeps a tablet from being opened or released twice at once.
struct Transit<'a>(&'a Server, TabletKey);

impl Drop for Transit<'_> {
    fn drop(&mut self) {
        self.0.in_transit.lock().remove(&self.1);
    }
}

impl Server {
    fn begin_transit(&self, tablet: TabletKey) -> Option<Transit<'_>> {
        let is_free = self.in_transit.lock().insert(tablet);
        is_free.then(|| Transit(self, tablet))
    }

    /// Takes those of `tablets`, or of what they have split into, that no trusted server owns.
    pub(crate) async fn open(&self, tablets: Vec<TabletKey>) -> Result<()> {
        let store = &*self.engine.store;
        let found = stream::iter(tablets).map(|tablet| resolve(store, tablet));
        let found: Vec<_> = found.buffered(REQUESTS_AT_ONCE).collect().await;
        let tables = self.catalog.current().await?;

        let (mut by_owner, mut transits) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        let mut outcome = Ok(());
        for stored in found
            .into_iter()
            .filter_map(|it| it.map_err(|error| outcome = Err(error)).ok())
            .flatten()
        {
            let Some(transit) = self.begin_transit(stored.key()) else { continue };
            if !self.has_rows_of(&stored, &tables) {
                transits.push(transit);
                // A tablet of this server's that is not open has no records to replay.
                let owner = stored.owner().filter(|&owner| owner != self.engine.server);
                by_owner.entry(owner).or_default().push(stored);
            }
        }
        let takeovers = by_owner.into_iter().map(|(owner, tablets)| self.take(owner, tablets));
        all_at_once(takeovers, REQUESTS_AT_ONCE).await.and(outcome)
    }

    /// Must be right even once the server has stopped, or an open tablet would lose its records.
    fn has_rows_of(&self, tablet: &Stored, tables: &Tables) -> bool {
        let (id, open) = (tablet.key().table, self.tables.read());
        let table = tables.name(id).and_then(|name| open.get(name));
        table.is_some_and(|table| table.id == id && table.overlaps(tablet.range()))
    }

    async fn take(&self, owner: Option<ServerId>, tablets: Vec<Stored>) -> Result<()> {
        let mut log = None;
        if let Some(owner) = owner {
            let Some(sealed) = DeadLog::seal(&self.engine, owner).await? else { return Ok(()) };
            log = Some(sealed);
        }
        let layouts =
            self.layouts(tablets.iter().map(|tablet| tablet.key().table).collect()).await?;
        let with_layout = |tablet: Stored| {
            layouts.get(&tablet.key().table).cloned().map(|layout| (tablet, layout))
        };
        let tablets = tablets.into_iter().filter_map(with_layout).collect();
        let taken = take_over(&self.engine, log.as_ref(), tablets).await;
        // Even after a failure: a manifest may name this server, and the next attempt not wait.
        if let Some(log) = &log {
            log.outlive_lease().await;
        }

        let (mut by_table, mut outcome) = (BTreeMap::<_, Vec<_>>::new(), Ok(()));
        for tablet in
            taken.into_iter().filter_map(|it| it.map_err(|error| outcome = Err(error)).ok())
        {
            by_table.entry(tablet.key().table).or_default().push(tablet);
        }
        // A change that was announced before the commit did not reach these tablets.
        let _schemas = self.schemas.lock().await;
        let tables = self.drop_deleted_tables().await?;
        let layouts = self.layouts(by_table.keys().copied().collect()).await?;
        for (id, tablets) in by_table {
            if let (Some(name), Some(layout)) = (tables.name(id), layouts.get(&id)) {
                self.serve(id, name, layout, tablets).await?;
            }
        }
        outcome
    }

    /// The current schemas of those `tables` that have not been deleted.
    pub(crate) async fn layouts(
        &self,
        tables: BTreeSet<TableId>,
    ) -> Result<BTreeMap<TableId, Arc<Layout>>> {
        let read = |table| async move {
            self.catalog.layout(table).await.map(|layout| layout.map(|layout| (table, layout)))
        };
        let layouts = stream::iter(tables).map(read).buffered(REQUESTS_AT_ONCE);
        Ok(layouts.try_collect::<Vec<_>>().await?.into_iter().flatten().collect())
    }

    /// Puts `tablets` in service, under `layout`, which no schema of theirs may be newer than.
    pub(crate) async fn serve(
        &self,
        id: TableId,
        name: &TableName,
        layout: &Arc<Layout>,
        tablets: Vec<Arc<Tablet>>,
    ) -> Result<()> {
        let known = self.tables.read().get(name).cloned();
        let table = known
            .unwrap_or_else(|| Table::new(self.engine.clone(), id, name.clone(), layout.clone()));
        assert_eq!(table.id, id, "a deleted table goes before another takes its name");
        let outcome = table.install(layout, tablets).await;
        self.tables.write().insert(name.clone(), table);
        outcome
    }

    /// Drops the tables that have been deleted, and installs the newest schema of `table`, or of all.
    pub(crate) async fn refresh(&self, table: Option<TableId>) -> Result<()> {
        let _schemas = self.schemas.lock().await;
        self.drop_deleted_tables().await?;
        let mut tables: Vec<_> = self.tables.read().values().cloned().collect();
        tables.retain(|open| table.is_none_or(|table| open.id == table));
        let layouts = self.layouts(tables.iter().map(|table| table.id).collect()).await?;
        for table in tables {
            if let Some(layout) = layouts.get(&table.id) {
                table.install(layout, Vec::new()).await?;
            }
        }
        Ok(())
    }

    async fn drop_deleted_tables(&self) -> Result<Arc<Tables>> {
        let tables = self.catalog.current().await?;
        let is_deleted = |_: &TableName, table: &mut Arc<Table>| tables.is_deleted(table.id);
        let deleted: Vec<_> = self.tables.write().extract_if(.., is_deleted).collect();
        for (_, table) in deleted {
            table.discard().await;
            self.engine.announce_work();
        }
        Ok(tables)
    }

    /// Gives up the tablets that are `chosen`.
    pub(crate) async fn release_where(&self, chosen: impl Fn(TabletKey) -> bool) -> Result<()> {
        let mut tablets = self.tablets();
        tablets.retain(|(_, tablet)| chosen(tablet.key()));
        let release = |(table, tablet): (Arc<Table>, Arc<Tablet>)| async move {
            let Some(_transit) = self.begin_transit(tablet.key()) else { return Ok(()) };
            tablet.release(|| table.withdraw(&tablet)).await
        };
        all_at_once(tablets.into_iter().map(release), RELEASES_AT_ONCE).await
    }
}
