//! Taking possession of a folder, without touching one that belongs to something else.

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{Error, ErrorKind, Result};
use ebla_runtime::Runtime;

use super::{UNFINISHED, read_whole, write_whole};
use crate::{Directory, Disk, FolderLock, io_error, marker};

/// Locks the folder. A holder that is just going away gets a moment to do so.
pub(super) async fn lock(runtime: &dyn Runtime, disk: &Arc<dyn Disk>) -> Result<FolderLock> {
    for _ in 0..25 {
        let attempt = disk.clone();
        match runtime.blocking(move || attempt.lock()).await? {
            Ok(Some(lock)) => return Ok(lock),
            Ok(None) => runtime.sleep(Duration::from_millis(20)).await,
            Err(cause) => return Err(io_error(&**disk, "open the folder", "", &cause)),
        }
    }
    let message = format!(
        "{} is in use by another Ebla; stop that one, or choose another folder",
        disk.describe()
    );
    Err(Error::new(ErrorKind::FailedPrecondition, message))
}

/// Checks or writes the marker, and leaves the directories as a finished process would have.
pub(super) fn prepare(disk: &dyn Disk, new_id: u64) -> Result<()> {
    if let Some(found) = read_whole(disk, marker::NAME)? {
        marker::decode(&disk.describe(), &found)?;
    } else {
        let entries = disk.list("").map_err(|cause| io_error(disk, "list", "", &cause))?;
        marker::check_empty(&disk.describe(), &entries)?;
        write_whole(disk, marker::NAME, &marker::encode(new_id))?;
    }
    for directory in Directory::ALL.map(Directory::name) {
        tidy(disk, directory).map_err(|cause| io_error(disk, "prepare", directory, &cause))?;
    }
    disk.sync_directory("").map_err(|cause| io_error(disk, "sync", "", &cause))
}

/// A killed process may have left names that are visible but not yet durable. They are about to
/// be acted on, so they must not vanish in a later power cut.
fn tidy(disk: &dyn Disk, directory: &str) -> std::io::Result<()> {
    disk.create_directory(directory)?;
    let entries = disk.list(directory)?;
    for unfinished in entries.iter().filter(|entry| entry.ends_with(UNFINISHED)) {
        disk.remove(unfinished)?;
    }
    if entries.is_empty() { Ok(()) } else { disk.sync_directory(directory) }
}
