//! The name and the lifetime of an SSTable.
//!
//! Invariant: whatever in this process can reach a file holds its [`SsTable`]: a tablet's committed
//! state, a reader, or the job that is writing it. Dropping the last handle only notes the name. In
//! a folder the file is then garbage; in a shared store, the master finds out whether it is.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use ebla_store::Directory;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::ids::{Epoch, FileId, TableId, TabletId, TabletKey};

/// Names an SSTable, and says who may refer to it and who may still be writing it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "[u64; 4]", into = "[u64; 4]")]
pub struct FileName {
    /// The tablet that it was written for. Within its table, only that and its descendants ever
    /// refer to it.
    pub tablet: TabletKey,
    /// The tablet's epoch under the server that wrote it.
    pub epoch: Epoch,
    pub(crate) id: FileId,
}

impl From<[u64; 4]> for FileName {
    fn from([table, tablet, epoch, id]: [u64; 4]) -> Self {
        let tablet = TabletKey { table: TableId(table), id: TabletId(tablet) };
        Self { tablet, epoch: Epoch(epoch), id: FileId(id) }
    }
}

impl From<FileName> for [u64; 4] {
    fn from(name: FileName) -> Self {
        [name.tablet.table.0, name.tablet.id.0, name.epoch.0, name.id.0]
    }
}

impl FileName {
    /// What tells it from all other files. A copy in another store has the same.
    pub fn number(self) -> u64 {
        self.id.0
    }

    /// The name of the object.
    pub fn object(self) -> String {
        Directory::SsTables.object(&<[u64; 4]>::from(self))
    }
}

/// A file that nothing in this process refers to any more.
pub(crate) struct Released {
    pub(crate) name: FileName,
    pub(crate) was_cached: bool,
}

/// The files that this process has a handle of, and those that it has let go.
#[derive(Default)]
pub(crate) struct Files {
    held: Mutex<BTreeMap<FileName, Weak<SsTable>>>,
    pub(crate) released: Mutex<Vec<Released>>,
}

impl Files {
    pub(crate) fn handle(self: &Arc<Self>, name: FileName) -> Arc<SsTable> {
        let mut held = self.held.lock();
        held.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (object, files) = (name.object(), self.clone());
            let handle = Arc::new(SsTable { name, object, was_cached: false.into(), files });
            held.insert(name, Arc::downgrade(&handle));
            handle
        })
    }

    pub(crate) fn is_held(&self, name: &FileName) -> bool {
        self.held.lock().contains_key(name)
    }
}

/// Keeps some files from being let go.
pub struct FileHold {
    pub(crate) _handles: Vec<Arc<SsTable>>,
}

/// The one handle of a file in this process.
pub(crate) struct SsTable {
    name: FileName,
    object: String,
    was_cached: AtomicBool,
    files: Arc<Files>,
}

impl SsTable {
    #[inline]
    pub(crate) fn id(&self) -> FileId {
        self.name.id
    }

    pub(crate) fn file_name(&self) -> FileName {
        self.name
    }

    /// The name of the object.
    pub(crate) fn name(&self) -> &str {
        &self.object
    }

    /// Notes that a block of the file is in a cache, and must be evicted when the file goes.
    pub(crate) fn mark_cached(&self) {
        self.was_cached.store(true, Ordering::Relaxed);
    }
}

impl Drop for SsTable {
    fn drop(&mut self) {
        let mut held = self.files.held.lock();
        // A tablet that has just arrived may have made a new handle.
        if held.get(&self.name).is_some_and(|handle| handle.strong_count() == 0) {
            held.remove(&self.name);
            let released = Released { name: self.name, was_cached: *self.was_cached.get_mut() };
            self.files.released.lock().push(released);
        }
    }
}
