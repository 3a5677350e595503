//! A Bloom filter of row keys in which each key touches one cache line.

use ebla_store::checksum;

/// About one false positive in a hundred.
const BITS_PER_KEY: usize = 10;
const LINE_BYTES: usize = 64;
const PROBES: usize = 6;

/// What the filter knows of a key.
#[derive(Clone, Copy)]
pub(crate) struct KeyHash(u64);

impl KeyHash {
    #[inline]
    pub(crate) fn of(key: &[u8]) -> Self {
        Self(checksum(0, key))
    }

    /// The byte and the bit of each probe, in a filter of `lines` lines.
    #[inline]
    fn probes(self, lines: usize) -> impl Iterator<Item = (usize, u8)> {
        let line = (((self.0 >> 32) * lines as u64) >> 32) as usize;
        let mixed = self.0.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (0..PROBES).map(move |probe| {
            let bit = (mixed >> (10 + 9 * probe)) as usize % (LINE_BYTES * 8);
            (line * LINE_BYTES + bit / 8, 1 << (bit % 8))
        })
    }
}

pub(crate) fn build(keys: &[KeyHash]) -> Vec<u8> {
    let lines = (keys.len() * BITS_PER_KEY).div_ceil(LINE_BYTES * 8);
    let mut filter = vec![0; lines * LINE_BYTES];
    for (byte, bit) in keys.iter().flat_map(|key| key.probes(lines)) {
        filter[byte] |= bit;
    }
    filter
}

/// An empty filter rules nothing out.
#[inline]
pub(crate) fn may_contain(filter: &[u8], key: KeyHash) -> bool {
    let lines = filter.len() / LINE_BYTES;
    lines == 0 || key.probes(lines).all(|(byte, bit)| filter[byte] & bit != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_found_and_few_others() {
        let hash = |number: u32| KeyHash::of(format!("row{number}").as_bytes());
        let filter = build(&(0..20_000).map(hash).collect::<Vec<_>>());
        let found = |keys: std::ops::Range<u32>| {
            keys.filter(|&key| may_contain(&filter, hash(key))).count()
        };
        assert_eq!(found(0..20_000), 20_000);
        assert!(found(20_000..40_000) < 260);
    }
}
