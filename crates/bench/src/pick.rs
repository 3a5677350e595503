//! Which row comes next. No choice needs memory that grows with the number of rows.

use rand::RngExt;
use rand::rngs::SmallRng;
use rand_distr::Zipf;

/// How rows are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// Each row once, in order of key.
    Sequential,
    /// Each row once, in a fixed order that looks random.
    Scattered,
    /// Any row, all equally often.
    Uniform,
    /// Any row, a few very often. The popular ones lie all over the table.
    Zipfian,
}

/// Chooses among the rows `0..rows`.
pub(crate) struct Picker {
    pick: Pick,
    rows: u64,
    ranks: Zipf<f64>,
}

impl Picker {
    /// YCSB's skew.
    const ZIPF_EXPONENT: f64 = 0.99;

    pub(crate) fn new(pick: Pick, rows: u64) -> Self {
        let ranks = Zipf::new(rows as f64, Self::ZIPF_EXPONENT).expect("there is a row");
        Self { pick, rows, ranks }
    }

    /// The row for `position`, which is below the number of rows.
    pub(crate) fn row(&self, position: u64, random: &mut SmallRng) -> u64 {
        match self.pick {
            Pick::Sequential => position,
            Pick::Scattered => self.permute(position),
            Pick::Uniform => random.random_range(0..self.rows),
            Pick::Zipfian => self.permute(self.rank(random)),
        }
    }

    /// A rank by popularity, from 0.
    pub(crate) fn rank(&self, random: &mut SmallRng) -> u64 {
        (random.sample(self.ranks) as u64).clamp(1, self.rows) - 1
    }

    /// Shuffles the numbers below the next power of two, again until the result is a row.
    fn permute(&self, mut number: u64) -> u64 {
        let mask = self.rows.next_power_of_two() - 1;
        let shift = mask.count_ones() / 2 + 1;
        loop {
            for _ in 0..3 {
                number = (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) & mask;
                number ^= number >> shift;
            }
            if number < self.rows {
                return number;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    fn draw(pick: Pick, rows: u64, count: u64) -> Vec<u64> {
        let (picker, mut random) = (Picker::new(pick, rows), SmallRng::seed_from_u64(1));
        (0..count).map(|position| picker.row(position % rows, &mut random)).collect()
    }

    #[test]
    fn a_scattered_pass_meets_each_row_once() {
        for rows in [1, 2, 3, 64, 65, 10_000] {
            let mut drawn = draw(Pick::Scattered, rows, rows);
            drawn.sort_unstable();
            assert!(drawn.into_iter().eq(0..rows), "{rows} rows");
        }
    }

    #[test]
    fn scattered_rows_lie_far_apart() {
        let drawn = draw(Pick::Scattered, 25_000_000, 1_000);
        let distance: u64 = drawn.windows(2).map(|pair| pair[0].abs_diff(pair[1])).sum();
        // Two random points of a line lie a third of it apart.
        assert!((7_500_000..9_200_000).contains(&(distance / 1_000)), "{distance}");
    }

    #[test]
    fn only_zipfian_keys_have_a_favourite() {
        let most_visits = |pick| {
            let mut visits = [0; 1_000];
            draw(pick, 1_000, 10_000).into_iter().for_each(|row| visits[row as usize] += 1);
            visits.into_iter().max().unwrap()
        };
        assert!((1_100..1_500).contains(&most_visits(Pick::Zipfian)));
        assert!(most_visits(Pick::Uniform) < 30);
    }
}
