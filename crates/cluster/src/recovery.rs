//! Brings a server up from what its store holds: schemas, then manifests, then the log.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ebla_model::Result;
use ebla_store::damaged;
use ebla_tablet::{Loaded, Replay, Tablet, TabletId};

use crate::catalog;
use crate::server::Server;
use crate::table::{Routes, Table};

/// Nothing is deleted until all has been read and found whole.
pub(crate) async fn recover(server: &Server, mut replay: Replay) -> Result<()> {
    let engine = &server.engine;
    let (entries, replaced_schemas) = catalog::load(engine).await?;
    let layouts: BTreeMap<_, _> =
        entries.iter().map(|(&id, entry)| (id, entry.layout.clone())).collect();
    let Loaded { mut tablets, flushed, leftovers } = ebla_tablet::load(engine, &layouts).await?;

    let by_id: HashMap<TabletId, Arc<Tablet>> =
        tablets.values().flatten().map(|tablet| (tablet.id(), tablet.clone())).collect();
    while let Some((lsn, record)) = replay.next().await? {
        // A tablet that is gone was deleted, or flushed before it split.
        let Some(tablet) = by_id.get(&record.tablet()) else { continue };
        tablet.replay(&record, lsn)?;
        if engine.memtable_bytes() > 2 * engine.config.budget.memtable_bytes {
            // The last run had more memory than this one.
            for tablet in tablets.values().flatten() {
                tablet.flush().await?;
            }
        }
    }
    replay.finish(flushed)?;
    by_id.values().for_each(|tablet| tablet.end_replay());

    let mut deleted = Vec::new();
    for (id, entry) in entries {
        let (Some(layout), Some(tablets)) = (entry.layout, tablets.remove(&id)) else {
            deleted.push(id);
            continue;
        };
        if server.has_table(&entry.name) {
            return Err(damaged(entry.name.as_str(), "two tables have this name"));
        }
        server.add(Table::new(id, entry.name, Routes { layout, tablets }));
    }
    engine.objects.delete([leftovers, replaced_schemas].concat()).await?;
    for id in deleted {
        catalog::purge(engine, id).await?;
    }
    Ok(())
}
