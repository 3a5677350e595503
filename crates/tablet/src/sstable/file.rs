//! The lifetime of an SSTable.
//!
//! Invariant: whatever can reach a file holds its [`SsTable`]: a tablet's committed state, a
//! reader, or the job that is writing it. So a file whose handle is gone is garbage, provided that
//! the server still holds all its tablets. Dropping a handle therefore only notes the id, and the
//! server, while it runs, does the deleting.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ebla_store::Directory;
use parking_lot::Mutex;

use crate::ids::FileId;

/// A file that nothing refers to any more.
pub(crate) struct Released {
    pub(crate) id: FileId,
    pub(crate) was_cached: bool,
}

pub(crate) type ReleasedFiles = Arc<Mutex<Vec<Released>>>;

/// The one handle of a file in this process.
pub(crate) struct SsTable {
    id: FileId,
    name: String,
    was_cached: AtomicBool,
    released: ReleasedFiles,
}

impl SsTable {
    pub(crate) fn new(id: FileId, released: &ReleasedFiles) -> Arc<Self> {
        let name = Directory::SsTables.object([id.0]);
        Arc::new(Self { id, name, was_cached: AtomicBool::new(false), released: released.clone() })
    }

    #[inline]
    pub(crate) fn id(&self) -> FileId {
        self.id
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Notes that a block of the file is in a cache, and must be evicted when the file goes.
    pub(crate) fn mark_cached(&self) {
        self.was_cached.store(true, Ordering::Relaxed);
    }
}

impl Drop for SsTable {
    fn drop(&mut self) {
        self.released.lock().push(Released { id: self.id, was_cached: *self.was_cached.get_mut() });
    }
}
