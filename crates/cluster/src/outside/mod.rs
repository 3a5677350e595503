//! Locations outside the database, where backups outlive it.
//!
//! A caller names the location, and this process opens it with its own rights. So it writes only to
//! one that is empty or holds nothing but backups.

mod archive;

use std::path::PathBuf;
use std::sync::Arc;

use ebla_model::{Error, ErrorKind, Reply, Result};
use ebla_runtime::Runtime;
use ebla_store::{Directory, Disk, Folder, LocalDisk, MARKER, MemoryObjects, ReadOnlyDisk, Store};

pub(crate) use archive::Archive;

/// What a location is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// Only to be read. It may be read-only, or in use.
    Read,
    /// To be changed. It must exist.
    Change,
    /// To be added to. It is created if need be.
    Create,
}

/// The seam through which a node reaches other stores than its own.
pub trait Outside: Send + Sync {
    /// The store at `location`, which is as a caller has given it.
    fn open<'a>(
        &'a self,
        runtime: &'a Arc<dyn Runtime>,
        location: &'a str,
        intent: Intent,
    ) -> Reply<'a, Arc<Store>>;
}

/// The folders of this machine, by their absolute paths. One that is written to is locked.
pub struct Folders;

impl Outside for Folders {
    fn open<'a>(
        &'a self,
        runtime: &'a Arc<dyn Runtime>,
        location: &'a str,
        intent: Intent,
    ) -> Reply<'a, Arc<Store>> {
        Box::pin(async move {
            let path = PathBuf::from(location);
            let disk = runtime.blocking(move || disk(path, intent)).await??;
            Ok(match intent {
                Intent::Read => Store::shared(
                    runtime.clone(),
                    Arc::new(Folder::unlocked(runtime.clone(), disk)),
                ),
                _ => Store::exclusive(runtime.clone(), Folder::open(runtime.clone(), disk).await?),
            })
        })
    }
}

fn disk(path: PathBuf, intent: Intent) -> Result<Arc<dyn Disk>> {
    if !path.is_absolute() {
        // It is not repeated: a URL may hold a secret.
        return Err(Error::invalid("the location must be an absolute path on the server"));
    }
    let unusable = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::FailedPrecondition, format!("cannot use {path:?}: {cause}"))
    };
    if intent != Intent::Create {
        let marker = path.join(MARKER).metadata();
        marker.map_err(|cause| unusable(&format!("it holds no backups: {cause}")))?;
    }
    if intent == Intent::Read {
        return Ok(Arc::new(ReadOnlyDisk::new(&path).map_err(|cause| unusable(&cause))?));
    }
    let is_store = |folder: PathBuf| {
        folder.join(MARKER).is_file() && folder.join(Directory::Catalog.name()).is_dir()
    };
    let real = path.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok());
    if real.is_some_and(|real| real.ancestors().map(PathBuf::from).any(is_store)) {
        return Err(unusable(&"it is inside an Ebla database; choose a place that outlives that"));
    }
    Ok(Arc::new(LocalDisk::new(&path).map_err(|cause| unusable(&cause))?))
}

/// For tests: every location is this one bucket.
impl Outside for MemoryObjects {
    fn open<'a>(
        &'a self,
        runtime: &'a Arc<dyn Runtime>,
        _: &'a str,
        _: Intent,
    ) -> Reply<'a, Arc<Store>> {
        Box::pin(std::future::ready(Ok(Store::shared(runtime.clone(), Arc::new(self.clone())))))
    }
}
