//! Gets one reader's blocks of one section: from the cache, alone, or many at a time.
//!
//! A reader that keeps going is a long scan. Its blocks are read ahead in large pieces, and stay out
//! of the cache unless scans keep coming back and there is room, so they never evict the hot set.

use bytes::Bytes;
use ebla_model::Result;
use ebla_store::Access;
use tokio::sync::OwnedSemaphorePermit;

use super::codec::{BlockHandle, Unpacked, unpack};
use super::index::Index;
use super::section::Section;
use crate::engine::Engine;
use crate::read::rows::Sweep;

/// A sweep that has read this much of a section is a long scan.
const LONG_SCAN_BYTES: u64 = 128 << 10;
const WINDOW_BYTES_MAX: u64 = 1 << 20;
/// What the windows of one reader come to, however many sections it reads.
const READER_BYTES_MAX: u64 = 4 << 20;

/// On whose behalf blocks are read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Request {
        in_memory: bool,
    },
    /// Reads every block once, and is about to replace them.
    Compaction,
}

/// Stored bytes that were read ahead.
struct Window {
    offset: u64,
    bytes: Bytes,
    _share: Option<OwnedSemaphorePermit>,
}

impl Window {
    fn get(&self, block: BlockHandle) -> Option<Bytes> {
        let start = usize::try_from(block.offset.checked_sub(self.offset)?).ok()?;
        let end = start + block.bytes as usize;
        (end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }
}

pub(crate) struct Fetcher {
    purpose: Purpose,
    swept_bytes: u64,
    last: BlockHandle,
    window: Option<Box<Window>>,
}

impl Fetcher {
    pub(crate) fn new(purpose: Purpose) -> Self {
        Self { purpose, swept_bytes: 0, last: BlockHandle::default(), window: None }
    }

    /// A new sweep begins.
    #[inline]
    pub(crate) fn restart(&mut self) {
        self.swept_bytes = 0;
    }

    #[inline]
    pub(crate) async fn block(
        &mut self,
        engine: &Engine,
        section: &Section,
        index: &Index,
        block: BlockHandle,
        sweep: &Sweep,
    ) -> Result<Bytes> {
        let cached = match self.purpose {
            Purpose::Request { in_memory } => engine.caches.block(section, block, in_memory),
            Purpose::Compaction => None,
        };
        let bytes = match cached {
            Some(bytes) => bytes,
            None => Box::pin(self.read(engine, section, index, block, sweep)).await?,
        };
        self.swept_bytes += u64::from(block.bytes);
        self.last = block;
        Ok(bytes)
    }

    async fn read(
        &mut self,
        engine: &Engine,
        section: &Section,
        index: &Index,
        block: BlockHandle,
        sweep: &Sweep,
    ) -> Result<Bytes> {
        let is_long = self.purpose == Purpose::Compaction || self.swept_bytes >= LONG_SCAN_BYTES;
        let mut ahead = self.window.as_ref().and_then(|window| window.get(block));
        if ahead.is_none() && is_long {
            self.read_ahead(engine, section, block, sweep).await?;
            ahead = self.window.as_ref().and_then(|window| window.get(block));
        }
        let is_shared = ahead.is_some();
        let stored = match ahead {
            Some(stored) => stored,
            None => {
                let span = block.offset..block.end();
                engine.objects.read_span(section.table.name(), span, Access::Random).await?
            }
        };
        let unpacked = unpack(stored, &section.table, block.offset, index.dictionary.as_ref())?;

        let Purpose::Request { in_memory } = self.purpose else { return Ok(unpacked.into_bytes()) };
        let is_worth_keeping = in_memory
            || !is_long
            || sweep.only_key.is_some()
            || (section.note_scanned(block) && engine.caches.has_room());
        let bytes = match unpacked {
            Unpacked::InPlace(bytes) if is_worth_keeping && is_shared => {
                Bytes::copy_from_slice(&bytes)
            }
            unpacked => unpacked.into_bytes(),
        };
        if is_worth_keeping {
            engine.caches.keep_block(section, block, in_memory, bytes.clone());
        }
        Ok(bytes)
    }

    /// Reads a window around `block`, if the memory can be spared. The window grows with the
    /// sweep, so one that ends early wastes little.
    async fn read_ahead(
        &mut self,
        engine: &Engine,
        section: &Section,
        block: BlockHandle,
        sweep: &Sweep,
    ) -> Result<()> {
        self.window = None;
        let size_max = (READER_BYTES_MAX / sweep.breadth.max(1) as u64).min(WINDOW_BYTES_MAX);
        let size = match self.purpose {
            Purpose::Request { .. } => self.swept_bytes.min(size_max),
            Purpose::Compaction => size_max,
        };
        if u64::from(block.bytes) > size {
            return Ok(());
        }
        let share = match self.purpose {
            Purpose::Compaction => None,
            Purpose::Request { .. } => {
                match engine.read_ahead.clone().try_acquire_many_owned(size as u32) {
                    Ok(share) => Some(share),
                    Err(_) => return Ok(()),
                }
            }
        };
        // A row's chunks lie before its block, so they are wanted after it and read forwards.
        let follows = |earlier: BlockHandle, later: BlockHandle| {
            earlier.end() <= later.offset && later.end() - earlier.end() <= size
        };
        let start = match sweep.reversed {
            false if follows(self.last, block) => self.last.end(),
            true if follows(block, self.last) => self.last.offset.saturating_sub(size),
            _ => block.offset,
        };
        let start = start.max(section.start).min(block.offset);
        let end = (start + size).min(section.index.offset).max(block.end());
        let bytes =
            engine.objects.read_span(section.table.name(), start..end, Access::Streaming).await?;
        self.window = Some(Box::new(Window { offset: start, bytes, _share: share }));
        Ok(())
    }
}
