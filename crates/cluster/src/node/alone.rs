//! Brings up a node that has a folder to itself.

use std::sync::Arc;

use ebla_model::{Error, Result};
use ebla_store::{Directory, damaged};
use ebla_tablet::servers::{self, Standing};
use ebla_tablet::{DeadLog, FileName, Restarted, TableId, restart, sweep_retired_logs};

use crate::catalog::{Tables, birth};
use crate::server::Server;
use crate::sweep;

/// Nothing is deleted until all has been read and found whole.
pub(super) async fn recover(server: Arc<Server>) -> Result<()> {
    let (engine, tables) = (&server.engine, server.catalog.current().await?);
    let layouts = server.layouts(tables.ids().collect()).await?;
    let Restarted { tablets, logged_tables } = restart(engine, &layouts).await?;
    for (id, tablets) in tablets {
        if let Some(name) = tables.name(id) {
            server.serve(id, name, &layouts[&id], tablets).await?;
        }
    }

    let objects = &engine.store.objects;
    let files = objects.numbered(Directory::SsTables, &[]).await?.into_iter().map(FileName::from);
    let orphans: Vec<_> = files.filter(|file| !engine.holds_file(file)).collect();
    let with_data = logged_tables.into_iter().chain(orphans.iter().map(|file| file.tablet.table));
    let unborn = find_unborn(&server, &tables, with_data).await?;

    let mut litter = sweep::find(&engine.store, &tables).await?;
    litter.extend(orphans.into_iter().map(FileName::object));
    objects.delete(litter).await?;
    for table in unborn {
        sweep::table(&engine.store, table).await?;
    }
    // The folder may be a copy of a cluster's store, whose tablets have now been taken over.
    for (dead, standing) in servers::list(&engine.store).await? {
        if standing != Standing::Retired {
            servers::condemn(&engine.store, dead).await?;
            if let Some(log) = DeadLog::seal(engine, dead).await? {
                log.retire(|table| tables.is_deleted(table)).await?;
            }
        }
    }
    sweep_retired_logs(engine).await
}

/// The tables whose creation a crash cut short. One that has data, or that would not have been the
/// next, shows instead that the newest catalog has been lost.
async fn find_unborn(
    server: &Server,
    tables: &Tables,
    mut with_data: impl Iterator<Item = TableId>,
) -> Result<Vec<TableId>> {
    let lost = || -> Error {
        damaged(&server.engine.store.objects.describe(), "its newest catalog is missing")
    };
    let is_ahead = |table: &TableId| birth(*table) > tables.number;
    if with_data.any(|table| is_ahead(&table)) {
        return Err(lost());
    }
    let manifests = server.engine.store.objects.numbered::<3>(Directory::Manifests, &[]).await?;
    let mut unborn: Vec<_> =
        manifests.iter().map(|name| TableId(name[0])).filter(is_ahead).collect();
    unborn.dedup();
    if unborn.iter().any(|&table| birth(table) > tables.number + 1) {
        Err(lost())
    } else {
        Ok(unborn)
    }
}
