//! The tables in a store: for each, numbered documents of which the highest is its schema.
//!
//! A table exists from its first document until one that says it is deleted. That one goes last,
//! after all that the table owned, so a crash can leave litter but never half a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use ebla_model::{Result, TableName};
use ebla_store::{Directory, document};
use ebla_tablet::{Engine, Layout, SchemaVersion, TableId};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) name: TableName,
    /// `None` once the table is deleted.
    pub(crate) layout: Option<Arc<Layout>>,
}

async fn list(engine: &Engine) -> Result<Vec<[u64; 2]>> {
    engine.objects.numbered(Directory::Schemas, &[]).await
}

/// Each table's newest entry, and the names of the documents that those replace.
pub(crate) async fn load(engine: &Engine) -> Result<(BTreeMap<TableId, Entry>, Vec<String>)> {
    let (mut entries, mut replaced) = (BTreeMap::new(), Vec::new());
    for versions in list(engine).await?.chunk_by(|a, b| a[0] == b[0]) {
        let mut names: Vec<_> =
            versions.iter().map(|&numbers| Directory::Schemas.object(numbers)).collect();
        let newest = names.pop().unwrap_or_default();
        entries.insert(TableId(versions[0][0]), document::load(&*engine.objects, &newest).await?);
        replaced.append(&mut names);
    }
    Ok((entries, replaced))
}

/// Stores version `version` of a table's entry. On an error the one before still stands.
pub(crate) async fn commit(
    engine: &Engine,
    table: TableId,
    version: SchemaVersion,
    entry: &Entry,
) -> Result<()> {
    engine.commit(|version| Directory::Schemas.object([table.0, version]), version.0, entry).await
}

/// Removes the documents of a table that has been deleted, or was never finished.
pub(crate) async fn purge(engine: &Engine, table: TableId) -> Result<()> {
    ebla_tablet::delete_manifests(engine, table).await?;
    for numbers in list(engine).await?.into_iter().filter(|numbers| numbers[0] == table.0) {
        // An older version that came back without the newer would revive the table.
        engine.objects.sync(Directory::Schemas).await?;
        engine.objects.delete(vec![Directory::Schemas.object(numbers)]).await?;
    }
    Ok(())
}
