//! Reads a backup from the store of its catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use ebla_model::{Backup, BackupName, Error, ErrorKind, Result};
use ebla_runtime::Runtime;
use ebla_store::{Directory, damaged};
use ebla_tablet::{FileName, Image, Layout, TableId};

use super::Catalog;
use super::tables::backup_not_found;

/// All of a backup but its files.
pub(crate) struct Shelved {
    pub(crate) backup: Backup,
    pub(crate) layout: Arc<Layout>,
    pub(crate) image: Image,
}

impl Shelved {
    /// Reads the backup `id`, which the catalog has been seen to list as `name`.
    pub(crate) async fn read(
        runtime: &dyn Runtime,
        catalog: &Catalog,
        name: &BackupName,
        id: TableId,
    ) -> Result<Self> {
        let read = async {
            let image = Image::read(runtime, &catalog.store, id).await?;
            catalog.check_whole(name, id, &image).await?;
            let layout = catalog.layout(id).await?;
            let both = catalog.known().listing.backups.get(&id).cloned().zip(layout);
            let (backup, layout) = both.ok_or_else(|| backup_not_found(name))?;
            Ok(Self { backup, layout, image })
        };
        catalog.unless_deleted(name, id, read.await).await
    }
}

impl Catalog {
    /// Refuses a backup that has lost rows or files. Its blocks are not read.
    async fn check_whole(&self, name: &BackupName, id: TableId, image: &Image) -> Result<()> {
        if self.known().listing.incomplete.contains(&id) {
            return Err(damaged(name.as_str(), "a repair has given up some of its rows"));
        }
        let mut unseen: BTreeSet<_> = image.files().collect();
        for lender in image.lenders() {
            let files = self.store.objects.numbered(Directory::SsTables, &[lender.0]).await?;
            files.into_iter().for_each(|file| _ = unseen.remove(&FileName::from(file)));
        }
        unseen.first().map_or(Ok(()), |file| Err(damaged(&file.object(), "it is missing")))
    }

    /// The `outcome` of reading a backup. What seems damaged may only have been deleted meanwhile.
    pub(crate) async fn unless_deleted<T>(
        &self,
        name: &BackupName,
        id: TableId,
        outcome: Result<T>,
    ) -> Result<T> {
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::DataLoss => {
                if self.current().await?.is_gone(id) {
                    return Err(backup_not_found(name));
                }
                let message = format!("backup {:?} cannot be used: {cause}", name.id());
                Err(Error::new(ErrorKind::DataLoss, message))
            }
            outcome => outcome,
        }
    }
}
