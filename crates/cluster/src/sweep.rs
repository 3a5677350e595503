//! Finds the documents that no longer count: those of deleted tables, and those that a crash left
//! behind a newer version.

use ebla_model::Result;
use ebla_store::{Directory, Store};
use ebla_tablet::TableId;
use futures_util::TryStreamExt;

use crate::catalog::Tables;

/// Deletes the documents of a table that has been deleted, or was never finished.
pub(crate) async fn table(store: &Store, table: TableId) -> Result<()> {
    for directory in [Directory::Manifests, Directory::Schemas] {
        delete_all(store, directory, table).await?;
    }
    Ok(())
}

/// Deletes what `directory` holds of `table`.
pub(crate) async fn delete_all(store: &Store, directory: Directory, table: TableId) -> Result<()> {
    let prefix = directory.prefix(&[table.0]);
    store.objects.list(&prefix).try_for_each(|names| store.objects.delete(names)).await
}

/// The names of the documents that no longer count.
pub(crate) async fn find(store: &Store, tables: &Tables) -> Result<Vec<String>> {
    let mut litter = Vec::new();
    for directory in
        [Directory::Catalog, Directory::Registry, Directory::Schemas, Directory::Manifests]
    {
        let prefix = directory.prefix(&[]);
        let mut pages = store.objects.list(&prefix);
        // Pages mostly come in order, so a series that one ends in may go on in the next.
        let mut last = None;
        while let Some(page) = pages.try_next().await? {
            let numbers = page.iter().filter_map(|name| directory.numbers(name));
            let mut documents: Vec<_> = numbers.chain(last.take()).collect();
            documents.sort_unstable();
            documents.dedup();
            for series in documents.chunk_by(|a, b| a[..a.len() - 1] == b[..b.len() - 1]) {
                let is_deleted = series[0].len() > 1 && tables.is_gone(TableId(series[0][0]));
                let (stale, current) = series.split_at(series.len() - usize::from(!is_deleted));
                litter.extend(stale.iter().map(|numbers| directory.object(numbers)));
                last = current.first().cloned();
            }
        }
    }
    Ok(litter)
}
