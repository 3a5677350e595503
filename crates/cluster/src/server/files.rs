//! Which of the files that a server has let go may be deleted.
//!
//! In a folder, a file is garbage once nothing has a handle of it, and backups have theirs for as
//! long as they exist. Only a draft or a damaged table refers to files without one. In a shared
//! store only the master can know, and the next report tells it where to look.

use std::collections::BTreeSet;

use ebla_model::Result;
use ebla_tablet::{Stored, TableId};

use super::Server;

impl Server {
    /// Keeps the files of a backup in a folder.
    pub(crate) fn hold_files(&self, backup: TableId, tablets: &[Stored]) {
        let hold = self.engine.hold_files(tablets.iter().flat_map(Stored::files));
        self.held_files.lock().insert(backup, hold);
    }

    pub(crate) fn let_go_of_files(&self, backup: TableId) {
        self.held_files.lock().remove(&backup);
        self.damage.lock().remove(&backup);
        self.engine.announce_work();
    }

    /// The tables whose files something that is damaged may need.
    pub(crate) fn kept_for_damage(&self) -> BTreeSet<TableId> {
        let (tables, damage) = (self.catalog.known(), self.damage.lock());
        damage.keys().flat_map(|&id| tables.lenders(id).chain([id])).collect()
    }

    pub(super) async fn collect_files(&self) -> Result<()> {
        let store = &self.engine.store;
        let (mut released, kept) = (self.engine.take_released_files(), self.kept_for_damage());
        released.retain(|file| !kept.contains(&file.tablet.table));
        self.released_files.lock().extend(released);
        if store.is_shared() || self.released_files.lock().is_empty() {
            return Ok(());
        }
        store.check_certain()?;
        // In this order: a later draft cannot see these files, and an earlier one that has been
        // finished has taken its handles.
        let mut garbage = std::mem::take(&mut *self.released_files.lock());
        let tables = self.catalog.known();
        let lent: BTreeSet<_> =
            tables.listing.drafts.keys().flat_map(|&draft| tables.lenders(draft)).collect();
        let undecided = garbage.extract_if(.., |file| lent.contains(&file.tablet.table));
        self.released_files.lock().extend(undecided);
        garbage.retain(|file| !self.engine.holds_file(file));

        let outcome =
            store.objects.delete(garbage.iter().map(|file| file.object()).collect()).await;
        outcome.inspect_err(|_| self.released_files.lock().extend(garbage))
    }
}
