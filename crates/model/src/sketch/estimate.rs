//! From what a sketch keeps to a number of distinct values.

use std::f64::consts::LN_2;

use super::rank_max;

/// Linear counting: how many values it takes to fill `entries` of `2^precision` slots.
pub(super) fn of_sparse(entries: usize, precision: u32) -> f64 {
    let slots = f64::from(1_u32 << precision);
    -slots * (-(entries as f64) / slots).ln_1p()
}

/// Otmar Ertl's improved estimator (2017), which is unbiased at every size without HLL++'s tables.
pub(super) fn of_dense(registers: &[u8], precision: u32) -> f64 {
    let size = registers.len() as f64;
    let mut shares = vec![0.0; usize::from(rank_max(precision)) + 1];
    registers.iter().for_each(|&rank| shares[usize::from(rank)] += 1.0 / size);
    // Its term for full registers is left out: they take about 2^64 values to matter.
    let ranked = shares[1..].iter().rev().fold(0.0, |sum, share| (sum + share) / 2.0);
    size / (2.0 * LN_2) / (sigma(shares[0]) + ranked)
}

/// What the empty registers weigh, if they are the `share` of all: `x + sum of x^(2^k) * 2^(k-1)`.
fn sigma(share: f64) -> f64 {
    let (mut sum, mut power, mut weight) = (share, share, 1.0);
    for _ in 0..64 {
        power *= power;
        sum += power * weight;
        weight *= 2.0;
    }
    sum
}
