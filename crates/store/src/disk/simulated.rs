//! A disk in memory that loses what a real one may lose.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{Disk, File, FolderLock};
use crate::{ALIGNMENT, Access};

const SECTOR_BYTES: usize = 512;

/// A [`Disk`] for tests, which can lose power, fail a sync or fill up.
#[derive(Clone, Default)]
pub struct SimulatedDisk {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    /// Each path, with its index in `files`, or `None` for a directory.
    names: BTreeMap<String, Option<usize>>,
    durable_names: BTreeMap<String, Option<usize>>,
    lock: std::sync::Weak<()>,
    is_full: bool,
    /// How many more changes succeed before the power fails.
    changes_left: Option<u64>,
    /// The seed that decides what the next sync of a file loses as it fails.
    failing_sync: Option<u64>,
}

#[derive(Clone, Default)]
struct Contents {
    current: Vec<u8>,
    durable: Vec<u8>,
}

impl Contents {
    /// Each unsynced sector holds its old bytes or its new ones, and the size is old or new.
    fn after_power_cut(&self, random: &mut fastrand::Rng) -> Self {
        let mut bytes = self.durable.clone();
        if random.bool() {
            bytes.resize(self.current.len(), 0);
        }
        let survival = random.f32();
        for (old, new) in bytes.chunks_mut(SECTOR_BYTES).zip(self.current.chunks(SECTOR_BYTES)) {
            if random.f32() < survival {
                let length = old.len().min(new.len());
                old[..length].copy_from_slice(&new[..length]);
            }
        }
        Self { current: bytes.clone(), durable: bytes }
    }
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

impl SimulatedDisk {
    /// Makes every call fail once `changes` more writes, syncs and renames have succeeded.
    pub fn fail_after(&self, changes: u64) {
        self.state.lock().changes_left = Some(changes);
    }

    /// Makes the next sync of a file fail, and drop a part of what it should have stored.
    pub fn fail_next_sync(&self, seed: u64) {
        self.state.lock().failing_sync = Some(seed);
    }

    /// Makes writes that would grow a file fail, or succeed again.
    pub fn set_full(&self, is_full: bool) {
        self.state.lock().is_full = is_full;
    }

    /// Cuts the power, and returns the disk as the next boot finds it: all that was synced, and a
    /// part of the rest that `seed` picks. Every later call on this disk fails.
    pub fn cut_power(&self, seed: u64) -> Self {
        let mut state = self.state.lock();
        state.changes_left = Some(0);
        let mut random = fastrand::Rng::with_seed(seed);
        let mut next = State::default();
        let mut paths: Vec<_> = state.names.keys().chain(state.durable_names.keys()).collect();
        paths.sort();
        paths.dedup();
        for path in paths {
            let names = if random.bool() { &state.names } else { &state.durable_names };
            let Some(entry) = names.get(path) else { continue };
            if !parent(path).is_empty() && !next.names.contains_key(parent(path)) {
                continue;
            }
            let entry = entry.map(|index| {
                next.files.push(state.files[index].after_power_cut(&mut random));
                next.files.len() - 1
            });
            next.names.insert(path.clone(), entry);
        }
        next.durable_names = next.names.clone();
        Self { state: Arc::new(Mutex::new(next)) }
    }

    fn powered(&self) -> io::Result<MutexGuard<'_, State>> {
        let state = self.state.lock();
        if state.changes_left == Some(0) {
            return Err(io::Error::other("the simulated disk has no power"));
        }
        Ok(state)
    }

    fn changing(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.powered()?;
        state.changes_left = state.changes_left.map(|left| left - 1);
        Ok(state)
    }

    fn handle(&self, index: usize, access: Access) -> Arc<dyn File> {
        Arc::new(Handle { disk: self.clone(), index, access })
    }
}

impl Disk for SimulatedDisk {
    fn describe(&self) -> String {
        "the simulated disk".into()
    }

    fn lock(&self) -> io::Result<Option<FolderLock>> {
        let mut state = self.powered()?;
        if state.lock.strong_count() > 0 {
            return Ok(None);
        }
        let lock = Arc::new(());
        state.lock = Arc::downgrade(&lock);
        Ok(Some(Box::new(lock)))
    }

    fn open(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let index = self.powered()?.names.get(path).copied().flatten();
        Ok(self.handle(index.ok_or(io::ErrorKind::NotFound)?, access))
    }

    fn create(&self, path: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.changing()?;
        let index = state.files.len();
        state.files.push(Contents::default());
        state.names.insert(path.into(), Some(index));
        Ok(self.handle(index, access))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.changing()?;
        let entry = state.names.remove(from).ok_or(io::ErrorKind::NotFound)?;
        state.names.insert(to.into(), entry);
        Ok(())
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.changing()?.names.remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn create_directory(&self, path: &str) -> io::Result<()> {
        self.changing()?.names.insert(path.into(), None);
        Ok(())
    }

    fn list(&self, directory: &str) -> io::Result<Vec<String>> {
        Ok(self.powered()?.names.keys().filter(|path| parent(path) == directory).cloned().collect())
    }

    fn sync_directory(&self, directory: &str) -> io::Result<()> {
        let state = &mut *self.changing()?;
        state.durable_names.retain(|path, _| parent(path) != directory);
        let entries = state.names.iter().filter(|(path, _)| parent(path) == directory);
        state.durable_names.extend(entries.map(|(path, entry)| (path.clone(), *entry)));
        Ok(())
    }
}

struct Handle {
    disk: SimulatedDisk,
    index: usize,
    access: Access,
}

impl Handle {
    fn contents<'a>(&self, state: MutexGuard<'a, State>) -> MappedMutexGuard<'a, Contents> {
        MutexGuard::map(state, |state| &mut state.files[self.index])
    }

    /// Holds callers to the rules of direct I/O, and returns the offset as an index.
    fn position(&self, buffer: &[u8], offset: u64) -> usize {
        let offset = usize::try_from(offset).expect("a simulated file fits in memory");
        if self.access == Access::Streaming {
            assert_eq!((buffer.as_ptr().addr() | buffer.len() | offset) % ALIGNMENT, 0);
        }
        offset
    }
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents(self.disk.powered()?).current.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let contents = self.contents(self.disk.powered()?);
        let mut rest = contents.current.get(self.position(buffer, offset)..).unwrap_or_default();
        io::Read::read(&mut rest, buffer)
    }

    fn read_without_blocking(&self, _: &mut [u8], _: u64) -> bool {
        false
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let state = self.disk.changing()?;
        let is_full = state.is_full;
        let contents = &mut self.contents(state).current;
        let start = self.position(bytes, offset);
        let end = start + bytes.len();
        if end > contents.len() {
            if is_full {
                return Err(io::ErrorKind::StorageFull.into());
            }
            contents.extend_from_slice(&vec![0; end - contents.len()]);
        }
        contents[start..end].copy_from_slice(bytes);
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        let size = usize::try_from(size).map_err(io::Error::other)?;
        self.contents(self.disk.changing()?).current.truncate(size);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.changing()?;
        let failure = state.failing_sync.take();
        let contents = &mut *self.contents(state);
        if let Some(seed) = failure {
            *contents = contents.after_power_cut(&mut fastrand::Rng::with_seed(seed));
            return Err(io::Error::other("the simulated disk has failed a sync"));
        }
        contents.durable.clone_from(&contents.current);
        Ok(())
    }
}
