//! The seam where the paper has Chubby.

use std::sync::Arc;

use ebla_model::Reply;
use tokio::sync::Mutex;

/// Makes its holder the only master until it is dropped.
pub type MasterLock = Box<dyn Send>;

/// Decides who may change tables and schemas.
pub trait Coordinator: Send + Sync {
    /// Waits until the caller is the only master.
    fn lock_master(&self) -> Reply<'_, MasterLock>;
}

/// The coordinator of one machine. The folder's lock keeps other processes out, so only this
/// one's own calls need to take turns.
#[derive(Default)]
pub struct InProcess(Arc<Mutex<()>>);

impl Coordinator for InProcess {
    fn lock_master(&self) -> Reply<'_, MasterLock> {
        Box::pin(async { Ok(Box::new(self.0.clone().lock_owned().await) as MasterLock) })
    }
}
