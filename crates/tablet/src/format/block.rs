//! A sorted block: keys in order, each with a body. It holds either rows or an index of blocks.

use std::cmp::Ordering;
use std::hint::black_box;
use std::ops::Range;

use bytes::Bytes;
use ebla_model::order::compare;
use smallvec::SmallVec;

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
        self.bytes.len() + size_of_val(&self.offsets[..])
    }

    pub(crate) fn mean_entry_bytes(&self) -> usize {
        self.size() / self.offsets.len().max(1)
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
    guide: Option<Guide>,
}

/// Lets a search find its entry without visiting others. In a large cache each of those visits
/// is a trip to main memory, and together they would be most of a read.
struct Guide {
    /// What all keys begin with.
    prefix: SmallVec<[u8; 24]>,
    /// For each entry, the next four bytes of its key, and its offset.
    slots: SmallVec<[(u32, u32); 20]>,
}

/// Sorts as the keys do, except that different keys may tie.
#[inline]
fn head(rest: &[u8]) -> u32 {
    let byte = |index: usize| rest.get(index).copied().unwrap_or(0);
    u32::from_be_bytes([byte(0), byte(1), byte(2), byte(3)])
}

pub(crate) fn shared_prefix_len(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Block {
    #[inline]
    pub(crate) fn new(bytes: Bytes) -> Decoded<Self> {
        let offsets = OffsetTable::find(&bytes)?;
        if offsets.len == 0 { Err(Malformed) } else { Ok(Self { bytes, offsets, guide: None }) }
    }

    /// The same block, made ready for many searches.
    pub(crate) fn guided(self) -> Decoded<Self> {
        let first = self.key(0)?;
        let prefix = &first[..shared_prefix_len(first, self.key(self.len() - 1)?)];
        let mut slots = SmallVec::with_capacity(self.len());
        for index in 0..self.len() {
            let rest = self.key(index)?.get(prefix.len()..).ok_or(Malformed)?;
            slots.push((head(rest), to_u32(self.offset(index)?)));
        }
        Ok(Self { guide: Some(Guide { prefix: prefix.into(), slots }), ..self })
    }

    /// The memory that the block takes beyond its bytes.
    pub(crate) fn overhead_bytes(&self) -> usize {
        let guide = self
            .guide
            .as_ref()
            .map_or(0, |guide| guide.prefix.len() + size_of_val(&guide.slots[..]));
        size_of::<Self>() + guide
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.offsets.len
    }

    #[inline]
    fn offset(&self, index: usize) -> Decoded<usize> {
        match &self.guide {
            _ if index >= self.len() => Ok(self.offsets.start),
            Some(guide) => Ok(guide.slots[index].1 as usize),
            None => self.offsets.get(&self.bytes, index),
        }
    }

    #[inline]
    pub(crate) fn entry(&self, index: usize) -> Decoded<Entry> {
        let end = self.offset(index + 1)?;
        let key =
            Decoder::new(self.bytes.get(..end).ok_or(Malformed)?, self.offset(index)?).bytes()?;
        Ok(Entry { body: key.end..end, key })
    }

    #[inline]
    pub(crate) fn key(&self, index: usize) -> Decoded<&[u8]> {
        Ok(&self.bytes[self.entry(index)?.key])
    }

    /// The entries that may equal `key`. All before them sort below it, and all after them above.
    #[inline]
    fn candidates(&self, key: &[u8]) -> Range<usize> {
        let Some(Guide { prefix, slots }) = &self.guide else { return 0..self.len() };
        let (front, rest) = key.split_at(prefix.len().min(key.len()));
        match compare(front, prefix) {
            Ordering::Less => return 0..0,
            Ordering::Greater => return self.len()..self.len(),
            Ordering::Equal => {}
        }
        let head = head(rest);
        let start = slots.partition_point(|slot| slot.0 < head);
        let is_tie = |slot: &(u32, u32)| slot.0 == head;
        let few = slots[start..].iter().take(2).take_while(|slot| is_tie(slot)).count();
        start..start + if few < 2 { few } else { slots[start..].partition_point(is_tie) }
    }

    /// The index of the entry `key`, or else the index that it would have.
    #[inline]
    pub(crate) fn search(&self, key: &[u8]) -> Decoded<Result<usize, usize>> {
        let Range { mut start, mut end } = self.candidates(key);
        if end - start == 1 {
            self.warm(start)?;
        }
        while start < end {
            let middle = start.midpoint(end);
            match compare(self.key(middle)?, key) {
                Ordering::Less => start = middle + 1,
                Ordering::Equal => return Ok(Ok(middle)),
                Ordering::Greater => end = middle,
            }
        }
        Ok(Err(start))
    }

    /// How many keys sort below `key`.
    #[inline]
    pub(crate) fn count_below(&self, key: &[u8]) -> Decoded<usize> {
        Ok(self.search(key)?.unwrap_or_else(|index| index))
    }

    /// Touches the cache lines at an entry's start all at once. Decoding would wait for each in
    /// turn.
    #[inline]
    pub(crate) fn warm(&self, index: usize) -> Decoded<()> {
        let entry =
            self.bytes.get(self.offset(index)?..self.offset(index + 1)?).ok_or(Malformed)?;
        black_box(entry.iter().step_by(64).take(24).fold(0, |sum, byte| sum ^ byte));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_guide_changes_no_search() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let shared = vec![1; random.usize(..3)];
            let mut key = |prefix: &[u8]| {
                let length = random.usize(..8);
                [prefix, &(0..length).map(|_| random.u8(..3)).collect::<Vec<_>>()].concat()
            };
            let keys = Vec::from_iter((0..30).map(|_| key(&shared)).collect::<BTreeSet<_>>());
            let mut builder = BlockBuilder::default();
            keys.iter().for_each(|key| builder.start_entry(key));
            let bytes = builder.finish(Bytes::copy_from_slice);
            let (plain, guided) =
                (Block::new(bytes.clone()).unwrap(), Block::new(bytes).unwrap().guided().unwrap());
            for probe in keys.iter().cloned().chain((0..60).map(|_| key(&[]))) {
                assert_eq!(plain.search(&probe), Ok(keys.binary_search(&probe)));
                assert_eq!(guided.search(&probe), Ok(keys.binary_search(&probe)));
            }
        }
    }
}
