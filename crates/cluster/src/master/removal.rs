//! How things leave the catalog: on request, when their time is up, or with their maker.
//!
//! A deleted table first only loses its name. Its tablets are served, flushed and recovered as
//! before, so bringing it back is one more change of the catalog.

use std::sync::{Arc, Weak};
use std::time::Duration;

use ebla_model::limits::DELETED_TABLES_MAX;
use ebla_model::{DeletedTable, Error, ErrorKind, Result, TableName, Timestamp};
use ebla_store::Directory;
use ebla_tablet::TableId;

use super::{Master, Turn};
use crate::catalog::{Tables, Target};
use crate::location::check_users_own;
use crate::sweep;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(1);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

impl Master {
    pub(crate) async fn delete_table(&self, name: TableName) -> Result<()> {
        let (server, mut turn) = (&self.server, self.turn().await?);
        let (id, window) = (turn.tables.id(&name)?, server.options.undelete_window);
        let is_sound = match server.catalog.describe(&name).await {
            Ok((_, layout)) => {
                layout.schema().check_unprotected(&format!("table {:?}", name.id()))?;
                true
            }
            // Or else there would be no way to be rid of it.
            Err(error) if error.kind() == ErrorKind::DataLoss => false,
            Err(error) => return Err(error),
        };
        if window.is_zero() || !is_sound || check_users_own(&name).is_err() {
            return self.remove(&mut turn, vec![id]).await;
        }
        let delete_time = server.engine.runtime.wall_time();
        let expire_time =
            delete_time.saturating_add(window.as_micros().try_into().unwrap_or(Timestamp::MAX));
        let next = turn.tables.next(|listing| {
            listing.tables.remove(&name);
            listing.deleted.push((id, DeletedTable { name, delete_time, expire_time }));
            if listing.deleted.len() > DELETED_TABLES_MAX {
                listing.remove(listing.deleted[0].0);
            }
        });
        self.amend(&mut turn, next).await
    }

    pub(crate) async fn undelete(&self, name: TableName) -> Result<DeletedTable> {
        let mut turn = self.turn().await?;
        turn.tables.check_room(&Target::Table(name.clone()))?;
        let (id, table) = deleted_as(&turn.tables, &name)?.pop().expect("there is at least one");
        let next = turn.tables.next(|listing| {
            listing.deleted.retain(|(other, _)| *other != id);
            listing.tables.insert(name, id);
        });
        self.amend(&mut turn, next).await.map(|()| table)
    }

    pub(crate) async fn purge(&self, name: TableName) -> Result<Vec<DeletedTable>> {
        let mut turn = self.turn().await?;
        let (ids, tables) = deleted_as(&turn.tables, &name)?.into_iter().unzip();
        self.remove(&mut turn, ids).await.map(|()| tables)
    }

    /// Removes what has expired or been abandoned, for as long as there is this master.
    pub(crate) async fn remove_what_is_due(master: Weak<Self>) {
        while let Some(master) = master.upgrade() {
            let (server, mut pause) = (master.server.clone(), EXPIRY_INTERVAL);
            let outcome = master.remove_due().await;
            if server.engine.check_running().is_err() {
                return;
            }
            if let Err(error) = outcome {
                tracing::warn!(
                    "removing what has expired failed, and will be tried again: {error}"
                );
                pause = REST_AFTER_FAILURE;
            }
            // A server that has been dropped must not stay in memory, or keep its folder locked.
            let pause = server.engine.runtime.sleep(pause);
            drop(server);
            pause.await;
        }
    }

    async fn remove_due(self: Arc<Self>) -> Result<()> {
        let (server, mut abandoned) = (self.server.clone(), Vec::new());
        let (known, now) = (server.catalog.known(), server.engine.runtime.wall_time());
        for (&id, draft) in &known.listing.drafts {
            let is_abandoned = match &self.fleet {
                Some(fleet) => fleet.has_abandoned(draft).await,
                None => !server.is_making(draft.ticket),
            };
            abandoned.extend(is_abandoned.then_some(id));
        }
        if abandoned.is_empty() && known.expired(now).next().is_none() {
            return Ok(());
        }
        let remove = async move {
            let mut turn = self.turn().await?;
            abandoned.retain(|&id| turn.tables.is_draft(id));
            abandoned.extend(turn.tables.expired(now));
            self.remove(&mut turn, abandoned).await
        };
        server.detached(|_| remove).await
    }

    pub(super) async fn remove(&self, turn: &mut Turn<'_>, ids: Vec<TableId>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let next = turn.tables.next(|listing| ids.into_iter().for_each(|id| listing.remove(id)));
        self.amend(turn, next).await
    }

    /// Frees what is left of `id`, which `last` was the last version to list.
    pub(super) async fn bury(&self, id: TableId, last: &Tables) {
        if let Some(fleet) = &self.fleet {
            return fleet.bury(id, last.lenders(id));
        }
        let store = &self.server.engine.store;
        self.server.let_go_of_files(id);
        let mut outcome = sweep::table(store, id).await;
        if last.is_draft(id) {
            // The files that it has copied in never had handles.
            outcome = outcome.and(sweep::delete_all(store, Directory::SsTables, id).await);
        }
        _ = outcome.inspect_err(|error| tracing::warn!("{error}; the next start will try again"));
    }
}

/// The deleted tables that had `name`, oldest first. There is at least one.
fn deleted_as(tables: &Tables, name: &TableName) -> Result<Vec<(TableId, DeletedTable)>> {
    let all = tables.listing.deleted.iter();
    let found: Vec<_> = all.filter(|(_, table)| table.name == *name).cloned().collect();
    if found.is_empty() {
        let message = format!("no deleted table {:?} is being kept", name.as_str());
        return Err(Error::new(ErrorKind::NotFound, message));
    }
    Ok(found)
}
