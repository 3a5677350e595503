//! Brings up every tablet of a folder. The lock is the fence, so the folder's own tablets need no
//! new manifest, and an SSTable is first opened when a request needs it.
//!
//! The folder may be a copy of a bucket. Tablets of other servers are then taken over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ebla_model::Result;
use ebla_store::{Directory, damaged};

use super::stored::{Stored, survey};
use super::takeover::{Replayer, take_over};
use super::{Role, Tablet};
use crate::engine::Engine;
use crate::ids::{Lsn, ServerId, TableId};
use crate::layout::Layout;
use crate::log::Medium;
use crate::log::dead::{DeadLog, Visitor};
use crate::log::folder::replay::Replay;
use crate::log::shared::servers;

/// What a folder holds.
pub struct Restarted {
    /// Each table's tablets, in order of key.
    pub tablets: BTreeMap<TableId, Vec<Arc<Tablet>>>,
    /// Every table that the folder's log has a record of.
    pub logged_tables: BTreeSet<TableId>,
}

/// Opens the tablets of `tables`, and the log for writing.
pub async fn restart(
    engine: &Arc<Engine>,
    tables: &BTreeMap<TableId, Arc<Layout>>,
) -> Result<Restarted> {
    let Medium::Folder(log) = &engine.log.medium else { unreachable!("only a folder restarts") };
    let mut manifests = engine.store.objects.numbered(Directory::Manifests, &[]).await?;
    manifests.retain(|&[table, _, _]| tables.contains_key(&TableId(table)));
    let found = survey(&engine.store, &manifests, |_| false).await;
    let mut found = found.into_iter().collect::<Result<Vec<_>>>()?;
    sort_and_check_cover(tables, &mut found)?;

    let (mut own, mut flushed) = (Replayer::new(engine), Lsn::default());
    let mut others = BTreeMap::<_, Vec<_>>::new();
    for stored in found {
        let layout = &tables[&stored.key().table];
        if stored.owner() == Some(ServerId::FOLDER) {
            flushed = flushed.max(stored.state.checkpoint.redo);
            own.add(stored, layout, Role::Serving)?;
        } else {
            others.entry(stored.owner()).or_default().push((stored, layout.clone()));
        }
    }
    let (mut replay, mut logged_tables) = (Replay::begin(log.clone()).await?, BTreeSet::new());
    while let Some(records) = replay.next().await? {
        logged_tables.extend(records.iter().map(|(_, record)| record.tablet.table));
        own.visit(records).await?;
    }
    replay.finish(flushed)?;

    let mut opened: Vec<_> = own.tablets.into_values().collect();
    opened.iter().for_each(|tablet| tablet.end_replay());
    for (owner, tablets) in others {
        let mut log = None;
        if let Some(server) = owner {
            servers::condemn(&engine.store, server).await?;
            log = DeadLog::seal(engine, server).await?;
        }
        for taken in take_over(engine, log.as_ref(), tablets).await {
            opened.push(taken?);
        }
    }
    opened.sort_unstable_by(|a, b| a.range.start.cmp(&b.range.start));
    let mut tablets = BTreeMap::<_, Vec<_>>::new();
    opened.into_iter().for_each(|tablet| tablets.entry(tablet.key.table).or_default().push(tablet));
    Ok(Restarted { tablets, logged_tables })
}

/// A table's tablets must hold every key, once.
fn sort_and_check_cover<T>(tables: &BTreeMap<TableId, T>, found: &mut [Stored]) -> Result<()> {
    found.sort_unstable_by(|a, b| {
        (a.key().table, &a.range().start).cmp(&(b.key().table, &b.range().start))
    });
    let mut rest = &*found;
    for &table in tables.keys() {
        let tablets;
        (tablets, rest) = rest.split_at(rest.partition_point(|tablet| tablet.key().table == table));
        let starts = tablets.iter().map(|tablet| Some(&tablet.range().start[..])).chain([None]);
        let ends = tablets.iter().map(|tablet| tablet.range().end.as_deref());
        if starts.ne([Some(&[][..])].into_iter().chain(ends)) {
            let cause = "a manifest of one of its tablets is missing";
            return Err(damaged(&format!("table {:016x}", table.0), cause));
        }
    }
    Ok(())
}
