//! The commit log, shared by every tablet of a server.
//!
//! Invariant: a record counts as durable only once it and all earlier ones are. Replay therefore
//! yields a prefix of the log, and that prefix holds every acknowledged write.
//!
//! Appending only queues a record. A committer takes all that is queued as one frame, so writes
//! that arrive together share a sync or a PUT. On a [`folder`] frames go into segment files; on a
//! [`shared`] store each is an object.

pub(crate) mod check;
pub(crate) mod dead;
pub(crate) mod folder;
mod frame;
mod queue;
pub(crate) mod record;
pub(crate) mod shared;

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::Result;

use crate::ids::Lsn;
use folder::FolderLog;
pub(crate) use queue::Queue;
use shared::SharedLog;

pub(crate) struct Log {
    pub(crate) queue: Arc<Queue>,
    pub(crate) medium: Medium,
}

pub(crate) enum Medium {
    Folder(Arc<FolderLog>),
    Shared(Arc<SharedLog>),
}

impl Log {
    /// Queues a record. On an error it is certain not to be logged.
    #[inline]
    pub(crate) fn append(&self, record: Bytes) -> Result<Lsn> {
        let pushed = self.queue.push(record)?;
        match &self.medium {
            Medium::Folder(log) if pushed.needs_committer => log.start_committer(),
            Medium::Folder(_) => {}
            Medium::Shared(log) => log.note_queued(&pushed),
        }
        Ok(pushed.lsn)
    }

    /// Whether writers must wait, or else a recovery would take too long.
    #[inline]
    pub(crate) fn is_too_long(&self) -> bool {
        matches!(&self.medium, Medium::Shared(log) if log.is_too_long())
    }

    /// Lets the log forget the records up to `lsn`.
    pub(crate) fn release_through(&self, lsn: Lsn) {
        self.queue.release_through(lsn);
        if let Medium::Shared(log) = &self.medium {
            log.review();
        }
    }

    /// Gives all the space of released records back.
    pub(crate) async fn shrink(&self) -> Result<()> {
        match &self.medium {
            Medium::Folder(log) => log.shrink().await,
            Medium::Shared(log) => log.truncate().await,
        }
    }
}
