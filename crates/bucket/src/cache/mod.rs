//! Pages of SSTables, on a local disk.
//!
//! Invariant: the cache changes no answer. Whatever goes wrong with it is a miss, and it starts
//! empty, so it never holds pages of another database or of an earlier life of this one.

mod copy;
mod file;
mod index;

use std::fs::DirBuilder;
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use bytes::Bytes;
use ebla_model::{Error, ErrorKind, Result};
use ebla_store::{Access, LocalDisk, checksum};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::client::Client;
use crate::cloud::Environment;
use crate::threads;
pub(crate) use copy::Copy;
use file::CacheFile;
use index::{Index, PageId, Place};

const DEFAULT_BYTES_MAX: u64 = 32 << 30;
/// The most memory in pages that are on their way to the disk.
const FILLING_BYTES_MAX: usize = 8 << 20;

/// systemd's cache directory for the unit, or else the user's.
pub(crate) fn default_directory(environment: &Environment) -> PathBuf {
    let under = |variable, path| environment.get(variable).map(|base| Path::new(base).join(path));
    under("CACHE_DIRECTORY", "")
        .or_else(|| under("XDG_CACHE_HOME", "ebla"))
        .or_else(|| under("HOME", ".cache/ebla"))
        .unwrap_or_else(|| "/var/tmp".into())
}

pub(crate) struct Cache {
    file: CacheFile,
    index: Mutex<Index>,
    /// A permit for each page that is on its way to the disk.
    room: Arc<Semaphore>,
    warned: Once,
}

impl Cache {
    /// `None` if not one page would fit.
    pub(crate) fn open(directory: &Path, bytes_max: Option<u64>) -> Result<Option<Arc<Self>>> {
        let create = || {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            let space = rustix::fs::statvfs(directory)?;
            let (free, whole) = (space.f_bavail * space.f_frsize, space.f_blocks * space.f_frsize);
            let bytes_max = bytes_max.unwrap_or(DEFAULT_BYTES_MAX.min(free / 4)).min(whole);
            CacheFile::create(&LocalDisk::new(directory)?, bytes_max)
        };
        let file = create().map_err(|cause| {
            let message = format!(
                "cannot keep a cache in {directory:?}: {cause}; choose another --cache-dir"
            );
            Error::new(ErrorKind::FailedPrecondition, message)
        })?;
        let room = Arc::new(Semaphore::new(FILLING_BYTES_MAX.div_ceil(file.page_bytes())));
        let index = Mutex::new(Index::new(file.slots()));
        Ok((file.slots() > 0).then(|| Arc::new(Self { file, index, room, warned: Once::new() })))
    }

    pub(crate) fn copy(self: &Arc<Self>, name: &str) -> Copy {
        Copy::new(self.clone(), object_id(name))
    }

    pub(crate) fn forget(&self, name: &str) {
        self.index.lock().forget(object_id(name));
    }

    /// A span that the operating system has in memory, which costs less than a change of thread.
    pub(crate) fn read_at_once(
        &self,
        name: &str,
        span: &Range<u64>,
        access: Access,
    ) -> Option<Bytes> {
        if access == Access::Streaming {
            return None;
        }
        let mut out = Vec::with_capacity((span.end - span.start) as usize);
        for (page, part) in self.pages(object_id(name), span) {
            let place = self.find(page, &part, access)?;
            self.file.read_at_once(place, part, &mut out).then_some(())?;
        }
        Some(out.into())
    }

    /// A span, from the cache as far as it reaches, and from there on in one request to the store.
    pub(crate) async fn read_through(
        self: Arc<Self>,
        client: &Client,
        name: &str,
        span: Range<u64>,
        access: Access,
    ) -> Result<Bytes> {
        let object = object_id(name);
        let mut out = self.read_start(object, &span, access).await;
        let rest = span.start + out.len() as u64..span.end;
        if rest.is_empty() {
            return Ok(out.into());
        }
        let page_bytes = self.file.page_bytes() as u64;
        let pages = rest.start / page_bytes..rest.end.div_ceil(page_bytes);
        let Some(room) = self.room_for(object, &pages) else {
            out.extend_from_slice(&client.read_span(name, rest, span.end).await?);
            return Ok(out.into());
        };
        let whole = pages.start * page_bytes..pages.end * page_bytes;
        let fetched = client.read_span(name, whole.clone(), span.end).await?;
        let wanted = (rest.start - whole.start) as usize..(rest.end - whole.start) as usize;
        out.extend_from_slice(&fetched[wanted]);
        self.store(PageId { object, number: pages.start }, &fetched, access, room);
        Ok(out.into())
    }

    /// Room for pages that were missed, if they are worth keeping. A reader does not wait for it.
    fn room_for(&self, object: u64, pages: &Range<u64>) -> Option<OwnedSemaphorePermit> {
        // The last page decides, since a scan has just missed the first with its previous span.
        self.index.lock().admits(PageId { object, number: pages.end - 1 }).then_some(())?;
        self.room.clone().try_acquire_many_owned((pages.end - pages.start).try_into().ok()?).ok()
    }

    /// As much of the start of a span as is here and intact, in a buffer that all of it fits.
    async fn read_start(
        self: &Arc<Self>,
        object: u64,
        span: &Range<u64>,
        access: Access,
    ) -> Vec<u8> {
        let mut out = Vec::with_capacity((span.end - span.start) as usize);
        let found: Vec<_> = self
            .pages(object, span)
            .map_while(|(page, part)| Some((self.find(page, &part, access)?, part)))
            .collect();
        if found.is_empty() {
            return out;
        }
        let cache = self.clone();
        let read = move || {
            for (place, part) in found {
                if !cache.file.read(place, part, access, &mut out) {
                    cache.index.lock().discard(place);
                    break;
                }
            }
            out
        };
        threads::blocking(read).await
    }

    /// The pages of a span, each with the part of it that the span covers.
    fn pages(
        &self,
        object: u64,
        span: &Range<u64>,
    ) -> impl Iterator<Item = (PageId, Range<usize>)> {
        let page_bytes = self.file.page_bytes() as u64;
        (span.start / page_bytes..span.end.div_ceil(page_bytes)).map(move |number| {
            let within = |at: u64| at.saturating_sub(number * page_bytes).min(page_bytes) as usize;
            (PageId { object, number }, within(span.start)..within(span.end))
        })
    }

    fn find(&self, page: PageId, part: &Range<usize>, access: Access) -> Option<Place> {
        self.index.lock().find(page, access).filter(|place| part.end <= place.bytes as usize)
    }

    /// Writes the pages from `first` on in the background, and then gives back their `room`.
    fn store(
        self: &Arc<Self>,
        first: PageId,
        bytes: &Bytes,
        access: Access,
        room: OwnedSemaphorePermit,
    ) {
        let claim = |(number, page): (u64, &[u8])| {
            let place =
                self.index.lock().claim(PageId { number, ..first }, page.len() as u32, access);
            Some((place?, bytes.slice_ref(page)))
        };
        let pages = (first.number..).zip(bytes.chunks(self.file.page_bytes()));
        let (cache, claimed) = (self.clone(), pages.filter_map(claim).collect::<Vec<_>>());
        threads::handle().spawn_blocking(move || {
            claimed.chunk_by(|a, b| a.0.slot + 1 == b.0.slot).for_each(|run| cache.write(run));
            drop(room);
        });
    }

    fn write(&self, run: &[(Place, Bytes)]) {
        let outcome = self.file.write(run);
        let settle = if outcome.is_ok() { Index::mark_written } else { Index::discard };
        run.iter().for_each(|(place, _)| settle(&mut self.index.lock(), *place));
        if let Err(cause) = outcome {
            self.warned.call_once(|| {
                tracing::warn!("cannot write the disk cache, so reads may be slow: {cause}");
            });
        }
    }
}

#[cfg(test)]
impl Cache {
    /// The file, once no page is on its way there.
    pub(crate) async fn settled(&self) -> &dyn ebla_store::File {
        let pages = FILLING_BYTES_MAX.div_ceil(self.file.page_bytes());
        drop(self.room.acquire_many(pages as u32).await);
        &*self.file.buffered
    }
}

fn object_id(name: &str) -> u64 {
    checksum(0, name.as_bytes())
}
