//! When a stack of layers is worth merging. Memtable rows and tablets follow the same rule.

/// The fewest layers that merge.
pub(crate) const FAN_IN: usize = 4;

/// Each index from which on the layers may merge, given their sizes from oldest to newest.
///
/// A layer is rewritten only with at least its own size in newer ones. So each byte is rewritten
/// a logarithmic number of times, and as many layers stand at most.
#[inline]
pub(crate) fn merge_starts(
    sizes: impl ExactSizeIterator<Item = u64> + Clone,
) -> impl Iterator<Item = usize> {
    let candidates = (sizes.len() + 1).saturating_sub(FAN_IN);
    let mut newer: u64 = if candidates == 0 { 0 } else { sizes.clone().sum() };
    sizes.take(candidates).enumerate().filter_map(move |(index, size)| {
        newer -= size;
        (size <= newer).then_some(index)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layers_and_rewrites_stay_logarithmic() {
        for shrink in [0, 1] {
            let (mut layers, mut written, mut rewritten) = (Vec::new(), 0, 0);
            for count in 0..10_000 {
                layers.push(20_000 - shrink * count);
                written += 20_000 - shrink * count;
                let start = merge_starts(layers.iter().copied()).next();
                if let Some(start) = start {
                    let merged: u64 = layers.drain(start..).sum();
                    rewritten += merged;
                    layers.push(merged);
                }
                assert!(layers.len() <= 16, "{layers:?}");
            }
            assert!(rewritten <= 10 * written);
        }
    }
}
