//! A file system, reduced to the calls whose order decides what survives a power cut.

mod local;
mod read_only;
mod simulated;

use std::io;
use std::sync::Arc;

use ebla_model::{Error, ErrorKind};

use crate::Access;
pub use local::LocalDisk;
pub use read_only::ReadOnlyDisk;
pub use simulated::SimulatedDisk;

/// Keeps every other process out of a folder until it is dropped.
pub type FolderLock = Box<dyn Send + Sync>;

/// One folder of a file system. Paths are relative to it, and `""` is the folder itself.
///
/// Every call may block. A new, renamed or removed name is durable only after
/// [`Disk::sync_directory`].
pub trait Disk: Send + Sync {
    /// The folder, as an error message should name it.
    fn describe(&self) -> String;
    /// Creates the folder if need be, and locks it. `None` if another process holds the lock.
    fn lock(&self) -> io::Result<Option<FolderLock>>;
    /// Opens a file for reading and writing.
    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>>;
    /// Creates an empty file, over any of that name.
    fn create(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>>;
    /// Renames a file, over any of the new name.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Creates a directory, unless it exists.
    fn create_directory(&self, path: &str) -> io::Result<()>;
    /// The paths of a directory's entries.
    fn list(&self, directory: &str) -> io::Result<Vec<String>>;
    /// Makes a directory's entries durable.
    fn sync_directory(&self, directory: &str) -> io::Result<()>;
}

/// An open file. Its contents and size are durable only after [`File::sync`].
pub trait File: Send + Sync {
    /// The size in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer` from `offset`, or up to the file's end, and returns how much it read.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Fills `buffer` from `offset` if that takes no waiting, and says whether it did.
    fn read_without_blocking(&self, buffer: &mut [u8], offset: u64) -> bool;
    /// Writes all of `bytes` at `offset`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Cuts the file to `size`.
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Makes the contents durable.
    fn sync(&self) -> io::Result<()>;
}

/// Names what failed, and on which file.
#[cold]
pub fn io_error(disk: &dyn Disk, action: &str, path: &str, cause: &io::Error) -> Error {
    let kind = match cause.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::ResourceExhausted,
        _ => ErrorKind::Unavailable,
    };
    let separator = if path.is_empty() { "" } else { "/" };
    Error::new(kind, format!("cannot {action} {}{separator}{path}: {cause}", disk.describe()))
}
