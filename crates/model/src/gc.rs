//! Garbage-collection rules: which versions of a column a family keeps.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::limits::{GC_RULE_DEPTH_MAX, GC_RULE_PARTS_MAX};
use crate::{Result, Timestamp};

/// Says which versions of each column are collected.
///
/// Every rule is monotone: if it collects a version, it collects each older one, and still does
/// at any later time. The engine leans on this to stop reading a column early.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GcRule {
    /// Collects nothing.
    #[default]
    KeepAll,
    /// Collects all but this many of the newest versions.
    MaxVersions(u32),
    /// Collects versions whose timestamp is further in the past than this.
    MaxAge(Duration),
    /// Collects what any member does.
    Union(Vec<GcRule>),
    /// Collects what all members do, and nothing if there are none.
    Intersection(Vec<GcRule>),
}

impl GcRule {
    /// Whether, at time `now`, the rule collects the version `timestamp` of a column that has
    /// `newer` newer versions.
    #[inline]
    pub fn collects(&self, newer: u64, timestamp: Timestamp, now: Timestamp) -> bool {
        match self {
            Self::KeepAll => false,
            Self::MaxVersions(versions) => newer >= u64::from(*versions),
            Self::MaxAge(age) => u128::try_from(now.saturating_sub(timestamp))
                .is_ok_and(|elapsed| elapsed > age.as_micros()),
            Self::Union(rules) => rules.iter().any(|rule| rule.collects(newer, timestamp, now)),
            Self::Intersection(rules) => {
                !rules.is_empty() && rules.iter().all(|rule| rule.collects(newer, timestamp, now))
            }
        }
    }

    /// Whether the rule counts versions, so that deleting one could uncover another.
    pub fn counts_versions(&self) -> bool {
        matches!(self, Self::MaxVersions(_)) || self.members().iter().any(Self::counts_versions)
    }

    /// Whether the rule can collect a version merely because time passes.
    pub fn has_age(&self) -> bool {
        matches!(self, Self::MaxAge(_)) || self.members().iter().any(Self::has_age)
    }

    /// The first time after `now` at which the version `timestamp` passes an age of the rule.
    pub fn next_expiry(&self, timestamp: Timestamp, now: Timestamp) -> Option<Timestamp> {
        if let Self::MaxAge(age) = self {
            let age = Timestamp::try_from(age.as_micros() + 1).ok()?;
            return timestamp.checked_add(age).filter(|&expiry| expiry > now);
        }
        self.members().iter().filter_map(|rule| rule.next_expiry(timestamp, now)).min()
    }

    fn members(&self) -> &[Self] {
        match self {
            Self::Union(rules) | Self::Intersection(rules) => rules,
            Self::KeepAll | Self::MaxVersions(_) | Self::MaxAge(_) => &[],
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let mut unchecked = vec![(self, 1)];
        for _ in 0..GC_RULE_PARTS_MAX {
            let Some((rule, depth)) = unchecked.pop() else { break };
            require!(depth <= GC_RULE_DEPTH_MAX, "a GC rule nests over {GC_RULE_DEPTH_MAX} deep");
            require!(*rule != Self::MaxVersions(0), "a GC rule must keep at least 1 version");
            if let Self::MaxAge(age) = rule {
                require!(age.as_millis() >= 1, "a GC rule's age must be at least 1 ms");
            }
            unchecked.extend(rule.members().iter().map(|member| (member, depth + 1)));
        }
        require!(unchecked.is_empty(), "a GC rule has over {GC_RULE_PARTS_MAX} parts");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::GcRule::*;
    use super::*;

    const SECOND: GcRule = MaxAge(Duration::from_secs(1));

    #[test]
    fn a_version_lives_for_exactly_its_age() {
        assert!(!SECOND.collects(0, 5, 1_000_005));
        assert!(SECOND.collects(0, 5, 1_000_006));
        assert!(!SECOND.collects(0, Timestamp::MAX, 0));
    }

    #[test]
    fn a_union_needs_one_member_and_an_intersection_all() {
        let members = vec![MaxVersions(1), SECOND];
        let (union, intersection) = (Union(members.clone()), Intersection(members));
        for (newer, now, by_union, by_intersection) in [
            (0, 0, false, false),
            (1, 0, true, false),
            (0, 2_000_000, true, false),
            (1, 2_000_000, true, true),
        ] {
            assert_eq!(union.collects(newer, 0, now), by_union);
            assert_eq!(intersection.collects(newer, 0, now), by_intersection);
        }
        assert!(!Union(vec![]).collects(9, 0, 9) && !Intersection(vec![]).collects(9, 0, 9));
    }

    #[test]
    fn rules_that_would_keep_nothing_or_never_end_are_refused() {
        let deep = (0..GC_RULE_DEPTH_MAX).fold(KeepAll, |rule, _| Union(vec![rule]));
        let wide = Union(vec![KeepAll; GC_RULE_PARTS_MAX]);
        for rule in [MaxVersions(0), Union(vec![MaxAge(Duration::ZERO)]), deep, wide] {
            assert!(rule.check().is_err());
        }
    }
}
