//! The cache's one file: slots of sectors, each a checksum and then its data.
//!
//! Invariant: a checksum is seeded with its sector's number and its page's stamp. Damage, a write
//! that has not landed and a slot that was reused meanwhile all fail it, so reads take no lock.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use ebla_store::{ALIGNMENT, Access, AlignedBuffer, Disk, File, checksum};

use super::index::Place;

const SECTOR_BYTES: usize = ALIGNMENT;
const DATA_BYTES: usize = SECTOR_BYTES - size_of::<u64>();
/// 256 KiB. A store takes hardly longer to send that than one block, and charges the same.
const SLOT_SECTORS_MIN: u64 = 64;
/// Bounds the index, at about 90 bytes a slot. A cache that would have more gets larger ones.
const SLOTS_MAX: u64 = 1 << 19;

pub(super) struct CacheFile {
    /// Through the page cache, for small reads.
    pub(super) buffered: Arc<dyn File>,
    /// Direct I/O, which spares the processor.
    direct: Arc<dyn File>,
    slot_sectors: u64,
    slots: u64,
}

impl CacheFile {
    /// The file has no name. So no other process can meet it, and it goes when this one does.
    pub(super) fn create(disk: &dyn Disk, bytes_max: u64) -> io::Result<Self> {
        let name = format!("ebla-cache-{:016x}", fastrand::u64(..));
        let direct = disk.create(&name, Access::Streaming)?;
        let buffered = disk.open(&name, Access::Random);
        disk.remove(&name)?;
        let sectors = bytes_max / SECTOR_BYTES as u64;
        let slot_sectors = sectors.div_ceil(SLOTS_MAX).max(SLOT_SECTORS_MIN);
        Ok(Self { buffered: buffered?, direct, slot_sectors, slots: sectors / slot_sectors })
    }

    pub(super) fn slots(&self) -> usize {
        self.slots as usize
    }

    /// How much of an object a slot holds.
    pub(super) fn page_bytes(&self) -> usize {
        self.slot_sectors as usize * DATA_BYTES
    }

    /// Writes pages whose slots follow each other, in one call. Only the last may be short.
    pub(super) fn write(&self, pages: &[(Place, Bytes)]) -> io::Result<()> {
        let sectors: usize = pages.iter().map(|(_, page)| page.len().div_ceil(DATA_BYTES)).sum();
        let mut stored = AlignedBuffer::with_capacity(sectors * SECTOR_BYTES);
        for (place, page) in pages {
            for (sector, data) in page.chunks(DATA_BYTES).enumerate() {
                _ = stored.fill(&sum(*place, sector, data));
                _ = stored.fill(data);
            }
        }
        stored.pad_to(0);
        self.direct.write_at(&stored, self.offset(pages[0].0, 0))
    }

    /// Appends a span of a page to `out`, and says whether all of it was intact.
    pub(super) fn read(
        &self,
        place: Place,
        span: Range<usize>,
        access: Access,
        out: &mut Vec<u8>,
    ) -> bool {
        let file = if access == Access::Random { &self.buffered } else { &self.direct };
        self.read_with(place, span, out, |stored, offset| {
            file.read_at(stored, offset).is_ok_and(|read| read == stored.len())
        })
    }

    /// As [`Self::read`], but fails if the span is not in memory.
    pub(super) fn read_at_once(&self, place: Place, span: Range<usize>, out: &mut Vec<u8>) -> bool {
        self.read_with(place, span, out, |stored, offset| {
            self.buffered.read_without_blocking(stored, offset)
        })
    }

    fn read_with(
        &self,
        place: Place,
        span: Range<usize>,
        out: &mut Vec<u8>,
        read: impl FnOnce(&mut [u8], u64) -> bool,
    ) -> bool {
        let sectors = span.start / DATA_BYTES..span.end.div_ceil(DATA_BYTES);
        let mut stored = AlignedBuffer::zeroed(sectors.len() * SECTOR_BYTES);
        if !read(&mut stored, self.offset(place, sectors.start)) {
            return false;
        }
        for (sector, stored) in sectors.zip(stored.chunks(SECTOR_BYTES)) {
            let (found, data) = stored.split_at(SECTOR_BYTES - DATA_BYTES);
            let start = sector * DATA_BYTES;
            let data = &data[..DATA_BYTES.min(place.bytes as usize - start)];
            if found != sum(place, sector, data) {
                return false;
            }
            let wanted = span.start.saturating_sub(start)..data.len().min(span.end - start);
            out.extend_from_slice(&data[wanted]);
        }
        true
    }

    fn offset(&self, place: Place, sector: usize) -> u64 {
        (u64::from(place.slot) * self.slot_sectors + sector as u64) * SECTOR_BYTES as u64
    }
}

fn sum(place: Place, sector: usize, data: &[u8]) -> [u8; 8] {
    checksum(place.stamp.rotate_left(20) ^ sector as u64, data).to_le_bytes()
}
