//! Finds the tablets in a store, and what in it belongs to none.
//!
//! Only manifests are read. An SSTable is first opened when a request needs it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ebla_model::Result;
use ebla_store::{Directory, damaged, document};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Tablet;
use super::manifest::{Manifest, Manifests, TabletState};
use crate::engine::Engine;
use crate::ids::{FileId, Lsn, TableId, TabletId};
use crate::layout::Layout;
use crate::sstable::file::SsTable;
use crate::sstable::section::{Section, SectionInfo};

const READS_AT_ONCE: usize = 32;

/// The tablets of every table, before the log is replayed.
pub struct Loaded {
    /// In order of key.
    pub tablets: BTreeMap<TableId, Vec<Arc<Tablet>>>,
    /// The latest record that any of them has flushed.
    pub flushed: Lsn,
    /// Objects that a crash left behind, which are safe to delete.
    pub leftovers: Vec<String>,
}

/// Opens the tablets of `tables`. A table with no layout has been deleted.
pub async fn load(
    engine: &Arc<Engine>,
    tables: &BTreeMap<TableId, Option<Arc<Layout>>>,
) -> Result<Loaded> {
    let mut leftovers = Vec::new();
    let names = engine.objects.numbered(Directory::Manifests, &[]).await?;
    let mut newest = Vec::new();
    for numbered in names.chunk_by(|a: &[u64; 3], b| a[..2] == b[..2]) {
        let is_deleted = matches!(tables.get(&TableId(numbered[0][0])), Some(None));
        let (stale, current) = numbered.split_at(numbered.len() - usize::from(!is_deleted));
        leftovers.extend(stale.iter().map(|&numbers| Directory::Manifests.object(numbers)));
        newest.extend_from_slice(current);
    }
    let read = async |numbers: [u64; 3]| {
        let name = Directory::Manifests.object(numbers);
        document::load::<Manifest>(&*engine.objects, &name)
            .await
            .map(|manifest| (numbers, manifest))
    };
    let manifests: Vec<_> =
        stream::iter(newest).map(read).buffered(READS_AT_ONCE).try_collect().await?;

    let has_own = |table, id: TabletId| {
        names.binary_search_by_key(&[table, id.0], |name| [name[0], name[1]]).is_ok()
    };
    let mut files = HashMap::new();
    let mut loaded = Loaded { tablets: BTreeMap::new(), flushed: Lsn::default(), leftovers };
    for (numbers @ [table, _, number], manifest) in manifests {
        let name = Directory::Manifests.object(numbers);
        let layout = match (tables.get(&TableId(table)), &manifest) {
            (Some(Some(layout)), _) => layout,
            // A table's schema is stored after its first manifests, so its creation was cut short.
            (_, Manifest::Serving(state)) if state.checkpoint.redo == Lsn::default() => {
                loaded.leftovers.push(name);
                continue;
            }
            _ => return Err(damaged(&name, "the schema of its table is missing")),
        };
        let states = match manifest {
            Manifest::Serving(state) => vec![(number, state)],
            Manifest::Replaced => Vec::new(),
            Manifest::Split(halves) => halves
                .into_iter()
                .filter(|half| !has_own(table, half.id))
                .map(|half| (0, half))
                .collect(),
        };
        for (number, TabletState { id, range, checkpoint, sections }) in states {
            if checkpoint.stamp.schema > layout.version() {
                return Err(damaged(&name, "the newest schema of its table is missing"));
            }
            loaded.flushed = loaded.flushed.max(checkpoint.redo);
            let open = |info: SectionInfo| {
                let file = files
                    .entry(info.file)
                    .or_insert_with(|| SsTable::new(info.file, &engine.released_files));
                Section::new(info, file.clone())
            };
            let sections = sections.into_iter().map(open).collect();
            let manifests = Manifests { table: TableId(table), tablet: id, number, checkpoint };
            let tablet = Tablet::new(engine.clone(), layout.clone(), manifests, range, sections);
            loaded.tablets.entry(TableId(table)).or_default().push(tablet);
        }
    }
    for (&table, _) in tables.iter().filter(|(_, layout)| layout.is_some()) {
        sort_and_check_cover(table, loaded.tablets.entry(table).or_default())?;
    }
    let stored = engine.objects.numbered(Directory::SsTables, &[]).await?;
    let orphans = stored.into_iter().filter(|&[id]| !files.contains_key(&FileId(id)));
    loaded.leftovers.extend(orphans.map(|id| Directory::SsTables.object(id)));
    Ok(loaded)
}

/// A table's tablets must hold every key, once.
fn sort_and_check_cover(table: TableId, tablets: &mut [Arc<Tablet>]) -> Result<()> {
    tablets.sort_unstable_by(|a, b| a.range.start.cmp(&b.range.start));
    let starts = tablets.iter().map(|tablet| Some(&tablet.range.start[..])).chain([None]);
    let ends = tablets.iter().map(|tablet| tablet.range.end.as_deref());
    if starts.eq([Some(&[][..])].into_iter().chain(ends)) {
        return Ok(());
    }
    Err(damaged(&format!("table {:016x}", table.0), "a manifest of one of its tablets is missing"))
}

/// Deletes the manifests of a table that has been deleted, or whose creation failed.
pub async fn delete_manifests(engine: &Engine, table: TableId) -> Result<()> {
    let names = engine.objects.numbered::<3>(Directory::Manifests, &[]).await?;
    let own = names.into_iter().filter(|name| name[0] == table.0);
    engine.objects.delete(own.map(|name| Directory::Manifests.object(name)).collect()).await?;
    engine.objects.sync(Directory::Manifests).await
}
