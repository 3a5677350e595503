//! The master's changes to tables and schemas. No data passes through it.
//!
//! Each change commits at one document. What comes before that is invisible, and what comes after,
//! the next master would do too. The store keeps two masters from both committing; taking turns
//! only keeps one from getting in its own way.

mod backups;
mod removal;

use std::sync::Arc;

use ebla_model::{
    Error, ErrorKind, KeyRange, RecordChanges, Result, Schema, SchemaChange, TableName,
};
use ebla_tablet::{Layout, Stored, TableId, Tablet};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use tokio::sync::{Mutex, MutexGuard};

use crate::catalog::{Tables, Target};
use crate::fleet::Fleet;
use crate::server::Server;
use crate::sweep;

const CREATIONS_AT_ONCE: usize = 32;

pub(crate) struct Master {
    server: Arc<Server>,
    /// `None` if `server` is the only one.
    pub(crate) fleet: Option<Arc<Fleet>>,
    /// The version of the catalog that every server is known to have acted on, with all schemas.
    announced: Mutex<Option<u64>>,
}

/// The master's attention, and the tables as they stand.
struct Turn<'a> {
    announced: MutexGuard<'a, Option<u64>>,
    tables: Arc<Tables>,
}

impl Master {
    pub(crate) fn new(server: Arc<Server>, fleet: Option<Arc<Fleet>>) -> Arc<Self> {
        Arc::new(Self { server, fleet, announced: Mutex::default() })
    }

    /// First finishes what an earlier master, or an earlier call, may have left half announced.
    async fn turn(&self) -> Result<Turn<'_>> {
        let mut announced = self.announced.lock().await;
        let tables = self.server.catalog.current().await?;
        if *announced != Some(tables.number) {
            self.announce(None).await?;
            *announced = Some(tables.number);
        }
        Ok(Turn { announced, tables })
    }

    pub(crate) async fn take_office(&self) -> Result<()> {
        self.turn().await.map(drop)
    }

    /// Returns once no server can serve a deleted table, or an old schema of `table`, or of any.
    async fn announce(&self, table: Option<TableId>) -> Result<()> {
        match &self.fleet {
            Some(fleet) => fleet.announce(table).await,
            None => self.server.refresh(table).await,
        }
    }

    /// Makes a change with `commit`, and announces it. If that fails, the next turn does.
    async fn change(
        &self,
        turn: &mut Turn<'_>,
        table: Option<TableId>,
        commit: impl Future<Output = Result<u64>>,
    ) -> Result<()> {
        *turn.announced = None;
        let number = commit.await?;
        self.announce(table).await.map_err(|cause| {
            let message = format!("the change is made, but may not be in force yet: {cause}");
            Error::new(ErrorKind::Unknown, message)
        })?;
        *turn.announced = Some(number);
        Ok(())
    }

    /// Commits the next catalog. Announces it if it changes which tables exist or can be reached,
    /// and frees what it no longer lists.
    async fn amend(&self, turn: &mut Turn<'_>, next: Arc<Tables>) -> Result<()> {
        let last = turn.tables.clone();
        let commit = async { self.server.catalog.commit(next.clone()).await.map(|()| next.number) };
        let changed =
            last.ids().find(|&id| next.is_gone(id) || next.is_live(id) != last.is_live(id));
        match changed {
            Some(_) => self.change(turn, changed, commit).await?,
            None => *turn.announced = Some(commit.await?),
        }
        for id in last.all_ids().filter(|&id| next.is_gone(id)).collect::<Vec<_>>() {
            self.bury(id, &last).await;
        }
        turn.tables = next;
        Ok(())
    }

    pub(crate) async fn create_table(
        &self,
        name: TableName,
        schema: Schema,
        ranges: Vec<KeyRange>,
    ) -> Result<Arc<Schema>> {
        let layout = Arc::new(Layout::new(Schema { restored_from: None, ..schema })?);
        let (Server { engine, catalog, .. }, mut turn) = (&*self.server, self.turn().await?);
        let id = turn.tables.new_id(&Target::Table(name.clone()), engine.runtime.random())?;
        let create = async {
            let creations =
                ranges.into_iter().map(|range| Stored::create(engine, id, &layout, range));
            let creations = stream::iter(creations.collect::<Vec<_>>());
            let created: Vec<_> = creations.buffered(CREATIONS_AT_ONCE).collect().await;
            let tablets = created.into_iter().collect::<Result<Vec<_>>>()?;
            catalog.commit_layout(id, &layout).await?;
            let next = turn.tables.next(|listing| _ = listing.tables.insert(name.clone(), id));
            catalog.commit(next).await.map(|()| tablets)
        };
        let tablets = match create.await {
            Ok(tablets) => tablets,
            Err(error) if error.kind() == ErrorKind::Unknown => return Err(error),
            Err(error) => return sweep::table(&engine.store, id).await.and(Err(error)),
        };
        // No server has anything to unlearn.
        *turn.announced = Some(turn.tables.number + 1);
        if let Some(fleet) = &self.fleet {
            drop(turn);
            fleet.place(id, tablets).await;
        } else {
            let open = |stored| Tablet::created(engine, &layout, stored);
            self.server.serve(id, &name, &layout, tablets.into_iter().map(open).collect()).await?;
        }
        Ok(layout.schema().clone())
    }

    /// Returns once every tablet has the new schema in force.
    pub(crate) async fn alter_table(
        &self,
        name: TableName,
        changes: Vec<SchemaChange>,
    ) -> Result<Arc<Schema>> {
        let (Server { engine, catalog, .. }, mut turn) = (&*self.server, self.turn().await?);
        let (id, layout) = catalog.describe(&name).await?;
        let layout = Arc::new(layout.changed(&changes, engine.runtime.wall_time())?);
        let number = turn.tables.number;
        let commit = async { catalog.commit_layout(id, &layout).await.map(|()| number) };
        self.change(&mut turn, Some(id), commit).await?;
        Ok(layout.schema().clone())
    }

    /// Says whether `version` was the newest. Either way, every server then has the newest.
    pub(crate) async fn change_records(
        &self,
        version: u64,
        changes: RecordChanges,
    ) -> Result<bool> {
        let (catalog, mut turn) = (&self.server.catalog, self.turn().await?);
        let (records, tables) = (catalog.current_records().await?, turn.tables.clone());
        let next = (records.version == version).then(|| records.changed(changes)).transpose()?;
        let commit = async {
            OptionFuture::from(next.map(|next| catalog.commit_records(next))).await.transpose()?;
            if tables.listing.has_registry || catalog.known_records().version == 0 {
                return Ok(tables.number);
            }
            catalog.commit(tables.next(|listing| listing.has_registry = true)).await?;
            Ok(tables.number + 1)
        };
        self.change(&mut turn, None, commit).await.map(|()| records.version == version)
    }
}
