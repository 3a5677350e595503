//! The versions that some deletes cover together.

use std::collections::BTreeMap;

use ebla_model::{TimeRange, Timestamp};

/// A set of timestamps, as ranges that do not touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeRanges {
    /// Whether the set is every timestamp, which is the usual case and needs no allocation.
    is_all: bool,
    ends_by_start: BTreeMap<Timestamp, Option<Timestamp>>,
}

impl TimeRanges {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.is_all && self.ends_by_start.is_empty()
    }

    #[inline]
    pub(crate) fn is_all(&self) -> bool {
        self.is_all
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        if !self.is_empty() {
            *self = Self::default();
        }
    }

    #[inline]
    pub(crate) fn contains(&self, timestamp: Timestamp) -> bool {
        let covers = |(&start, &end)| TimeRange { start, end }.contains(timestamp);
        !self.is_empty()
            && (self.is_all
                || self.ends_by_start.range(..=timestamp).next_back().is_some_and(covers))
    }

    pub(crate) fn insert(&mut self, mut range: TimeRange) {
        if self.is_all || range.is_empty() {
            return;
        }
        while let Some((&start, &end)) =
            self.ends_by_start.range(..=range.end.unwrap_or(Timestamp::MAX)).next_back()
            && end.is_none_or(|end| end >= range.start)
        {
            self.ends_by_start.remove(&start);
            range.start = range.start.min(start);
            range.end = range.end.zip(end).map(|(a, b)| a.max(b));
        }
        if range == TimeRange::ALL {
            self.is_all = true;
        } else {
            self.ends_by_start.insert(range.start, range.end);
        }
    }

    /// The ranges, oldest first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = TimeRange> {
        let parts = self.ends_by_start.iter().map(|(&start, &end)| TimeRange { start, end });
        self.is_all.then_some(TimeRange::ALL).into_iter().chain(parts)
    }
}

impl<'a> FromIterator<&'a Self> for TimeRanges {
    fn from_iter<I: IntoIterator<Item = &'a Self>>(sets: I) -> Self {
        let mut union = Self::default();
        for set in sets.into_iter().filter(|set| !set.is_empty()) {
            set.iter().for_each(|range| union.insert(range));
        }
        union
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_holds_what_any_of_its_ranges_held() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let (mut set, mut ranges) = (TimeRanges::default(), Vec::new());
            for _ in 0..6 {
                let end = Some(random.i64(0..20)).filter(|&end| end > 1);
                ranges.push(TimeRange { start: random.i64(0..20), end });
                set.insert(ranges[ranges.len() - 1]);
                for timestamp in 0..22 {
                    let held = ranges.iter().any(|range| range.contains(timestamp));
                    assert_eq!(set.contains(timestamp), held, "{ranges:?} at {timestamp}");
                    assert_eq!(set.iter().any(|range| range.contains(timestamp)), held);
                }
            }
        }
    }
}
