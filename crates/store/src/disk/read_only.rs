//! A folder of this machine that is only looked at, so it may be in use or on a read-only disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::{Disk, File, FolderLock, LocalDisk};
use crate::Access;

/// A folder that refuses every change.
pub struct ReadOnlyDisk {
    root: PathBuf,
    local: LocalDisk,
}

impl ReadOnlyDisk {
    /// The folder at `root`, which must exist.
    pub fn new(root: &Path) -> io::Result<Self> {
        fs::read_dir(root)?;
        Ok(Self { root: std::path::absolute(root)?, local: LocalDisk::new(root)? })
    }
}

fn refuse<T>() -> io::Result<T> {
    Err(io::ErrorKind::ReadOnlyFilesystem.into())
}

impl Disk for ReadOnlyDisk {
    fn describe(&self) -> String {
        self.local.describe()
    }

    fn lock(&self) -> io::Result<Option<FolderLock>> {
        refuse()
    }

    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let file = fs::File::open(self.root.join(path))?;
        super::local::tune(&file, access);
        Ok(Arc::new(file))
    }

    fn create(&self, _: &str, _: Access) -> io::Result<Arc<dyn File>> {
        refuse()
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        refuse()
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        refuse()
    }

    fn create_directory(&self, _: &str) -> io::Result<()> {
        refuse()
    }

    /// A copy of a bucket has no directory that would be empty.
    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        match self.local.list(directory) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    fn sync_directory(&self, _: &str) -> io::Result<()> {
        refuse()
    }
}
