//! The form of a sketch that has seen few values: a sorted list of the hashes' first bits.
//!
//! An entry is the first `sparse` bits of a hash. If those past the register's index are all zero,
//! they do not tell its rank, and the entry is instead `flag | index << 6 | rank of the rest`.

use super::{hash_with, rank_after, rank_max};

const RANK_BITS: u32 = 6;
const RANK_MASK: u32 = (1 << RANK_BITS) - 1;

/// How many of a hash's first bits pick a register, and how many a sparse entry keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Precision {
    pub(super) dense: u32,
    /// At least `dense`, or zero in a sketch that was never sparse.
    pub(super) sparse: u32,
}

impl Precision {
    pub(super) fn min(self, other: Self) -> Self {
        Self { dense: self.dense.min(other.dense), sparse: self.sparse.min(other.sparse) }
    }

    /// The size past which a list gives way to registers.
    pub(super) fn sparse_bytes_max(self) -> usize {
        3 << (self.dense - 2)
    }

    fn flag(self) -> u32 {
        1 << self.sparse.max(self.dense + RANK_BITS)
    }

    fn tells_rank(self, prefix: u32) -> bool {
        prefix.trailing_zeros() < self.sparse - self.dense
    }

    pub(super) fn entry(self, hash: u64) -> u32 {
        let prefix = (hash >> (64 - self.sparse)) as u32;
        if self.tells_rank(prefix) {
            return prefix;
        }
        let index = prefix >> (self.sparse - self.dense);
        self.flag() | index << RANK_BITS | u32::from(rank_after(self.sparse, hash))
    }

    /// A hash that stands for all those of `entry`, at this precision and any lower one.
    pub(super) fn hash(self, entry: u32) -> u64 {
        let Some(flagged) = entry.checked_sub(self.flag()) else {
            return u64::from(entry) << (64 - self.sparse);
        };
        let prefix = flagged >> RANK_BITS << (self.sparse - self.dense);
        hash_with(self.sparse, prefix.into(), (flagged & RANK_MASK) as u8)
    }

    /// Whether some hash has this entry.
    pub(super) fn is_entry(self, entry: u32) -> bool {
        let Some(flagged) = entry.checked_sub(self.flag()) else {
            return entry >> self.sparse == 0 && self.tells_rank(entry);
        };
        flagged >> RANK_BITS >> self.dense == 0
            && (1..=rank_max(self.sparse)).contains(&((flagged & RANK_MASK) as u8))
    }

    /// Equal for entries that differ only in rank. A list keeps the greatest of them.
    pub(super) fn slot(self, entry: u32) -> u32 {
        if entry < self.flag() { entry } else { entry & !RANK_MASK }
    }

    /// Adds `hashes` to a list, and returns whether that changed it. Each old entry moves only once.
    pub(super) fn insert(self, list: &mut Vec<u32>, hashes: impl Iterator<Item = u64>) -> bool {
        let (mut missing, mut has_risen) = (Vec::new(), false);
        for entry in hashes.map(|hash| self.entry(hash)) {
            match list.binary_search_by_key(&self.slot(entry), |&kept| self.slot(kept)) {
                Ok(at) if list[at] < entry => (list[at], has_risen) = (entry, true),
                Ok(_) => {}
                Err(_) => missing.push(entry),
            }
        }
        missing.sort_unstable_by(|a, b| b.cmp(a));
        missing.dedup_by_key(|entry| self.slot(*entry));

        let mut end = list.len();
        list.resize(end + missing.len(), 0);
        for (&entry, smaller) in missing.iter().zip((0..missing.len()).rev()) {
            let start = list[..end].partition_point(|&kept| kept < entry);
            list.copy_within(start..end, start + smaller + 1);
            list[start + smaller] = entry;
            end = start;
        }
        has_risen || !missing.is_empty()
    }
}
