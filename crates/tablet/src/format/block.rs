//! A sorted block: keys in order, each with a body. It holds either rows or an index of blocks.

use std::ops::Range;

use bytes::Bytes;

use super::coding::{Decoder, OffsetTable, put_bytes, to_u32};
use super::{Decoded, Malformed};

#[derive(Default)]
pub(crate) struct BlockBuilder {
    bytes: Vec<u8>,
    offsets: Vec<u32>,
}

impl BlockBuilder {
    pub(crate) fn is_empty(&self) -> bool {
        self.offsets.is_empty()
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Starts an entry. Its body is whatever is appended to [`Self::body`] before the next.
    #[inline]
    pub(crate) fn start_entry(&mut self, key: &[u8]) {
        self.offsets.push(to_u32(self.bytes.len()));
        put_bytes(&mut self.bytes, key);
    }

    #[inline]
    pub(crate) fn body(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    /// Hands the finished block to `take`, and starts another in the same memory.
    pub(crate) fn finish<T>(&mut self, take: impl FnOnce(&[u8]) -> T) -> T {
        OffsetTable::put(&mut self.bytes, &self.offsets);
        let taken = take(&self.bytes);
        self.bytes.clear();
        self.offsets.clear();
        taken
    }
}

/// Where an entry's parts lie in its block.
pub(crate) struct Entry {
    pub(crate) key: Range<usize>,
    pub(crate) body: Range<usize>,
}

/// A block with at least one entry.
pub(crate) struct Block {
    pub(crate) bytes: Bytes,
    offsets: OffsetTable,
}

impl Block {
    #[inline]
    pub(crate) fn new(bytes: Bytes) -> Decoded<Self> {
        let offsets = OffsetTable::find(&bytes)?;
        if offsets.len == 0 { Err(Malformed) } else { Ok(Self { bytes, offsets }) }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.offsets.len
    }

    #[inline]
    pub(crate) fn entry(&self, index: usize) -> Decoded<Entry> {
        let end = if index + 1 < self.len() {
            self.offsets.get(&self.bytes, index + 1)?
        } else {
            self.offsets.start
        };
        let bytes = self.bytes.get(..end).ok_or(Malformed)?;
        let key = Decoder::new(bytes, self.offsets.get(&self.bytes, index)?).bytes()?;
        Ok(Entry { body: key.end..end, key })
    }

    #[inline]
    pub(crate) fn key(&self, index: usize) -> Decoded<&[u8]> {
        Ok(&self.bytes[self.entry(index)?.key])
    }

    /// How many keys, from the first, satisfy `holds`.
    #[inline]
    pub(crate) fn partition_point(&self, holds: impl Fn(&[u8]) -> bool) -> Decoded<usize> {
        let bytes = &self.bytes[..];
        self.offsets.partition_point(bytes, |offset| {
            Ok(holds(&bytes[Decoder::new(bytes, offset).bytes()?]))
        })
    }
}
