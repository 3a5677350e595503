//! Short ways to write the common filters. A name given here is never read as a pattern.

use std::ops::{Bound, RangeBounds};

use super::Filter;
use super::pattern::quote;
use crate::{TimeRange, Timestamp};

impl Filter {
    /// Keeps the family `name`. A read fails if the table has no such family.
    ///
    /// ```
    /// # use ebla_model::Filter;
    /// assert_eq!(Filter::family("v1.0"), Filter::FamilyRegex(r"v1\.0".into()));
    /// ```
    pub fn family(name: impl AsRef<str>) -> Self {
        // Quoting only puts one ASCII character before another, so nothing is lost.
        Self::FamilyRegex(String::from_utf8_lossy(&quote(name.as_ref().as_bytes())).into_owned())
    }

    /// Keeps the columns with exactly this qualifier, in every family.
    ///
    /// ```
    /// # use ebla_model::Filter;
    /// assert_eq!(Filter::qualifier("cnn.com"), Filter::QualifierRegex(r"cnn\.com".into()));
    /// ```
    pub fn qualifier(qualifier: impl AsRef<[u8]>) -> Self {
        Self::QualifierRegex(quote(qualifier.as_ref()).into())
    }

    /// Keeps one column.
    ///
    /// ```
    /// # use ebla_model::{Filter, Query};
    /// let query = Query::prefix("com.cnn.").filter(Filter::column("contents", "html"));
    /// assert_eq!(query.filter, Filter::family("contents").and(Filter::qualifier("html")));
    /// ```
    pub fn column(family: impl AsRef<str>, qualifier: impl AsRef<[u8]>) -> Self {
        Self::Chain(vec![Self::family(family), Self::qualifier(qualifier)])
    }

    /// Keeps the newest `versions` cells of each column.
    ///
    /// ```
    /// # use ebla_model::Filter;
    /// assert_eq!(Filter::latest(3), Filter::CellsPerColumnLimit(3));
    /// ```
    pub fn latest(versions: u32) -> Self {
        Self::CellsPerColumnLimit(versions)
    }

    /// Keeps the cells whose timestamps lie in `range`.
    ///
    /// ```
    /// # use ebla_model::Filter;
    /// assert_eq!(Filter::time_range(..=20060815), Filter::time_range(0..20060816));
    /// ```
    pub fn time_range(range: impl RangeBounds<Timestamp>) -> Self {
        let start = match range.start_bound() {
            Bound::Included(&start) => Some(start.max(0)),
            Bound::Excluded(&start) => start.max(-1).checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.checked_add(1),
            Bound::Excluded(&end) => Some(end),
            Bound::Unbounded => None,
        };
        let range = start.map(|start| TimeRange { start, end });
        range.filter(|range| !range.is_empty()).map_or(Self::BlockAll, Self::TimeRange)
    }

    /// Feeds this filter's output to `other`. Order matters where either counts cells.
    ///
    /// ```
    /// # use ebla_model::Filter;
    /// let (anchors, old, newest) =
    ///     (Filter::family("anchor"), Filter::time_range(..1000), Filter::latest(1));
    /// assert_eq!(
    ///     Filter::PassAll.and(anchors.clone()).and(old.clone()).and(newest.clone()),
    ///     Filter::Chain(vec![anchors, old, newest]),
    /// );
    /// ```
    pub fn and(self, other: Self) -> Self {
        let members = |filter| match filter {
            Self::PassAll => Vec::new(),
            Self::Chain(members) => members,
            filter => vec![filter],
        };
        Self::join(members(self), members(other), Self::Chain).unwrap_or(Self::PassAll)
    }

    /// Merges the outputs of both filters. A cell that both yield comes twice.
    ///
    /// ```
    /// # use ebla_model::Filter;
    /// let families = ["anchor", "contents", "language"].map(Filter::family);
    /// let any = families.clone().into_iter().fold(Filter::BlockAll, Filter::or);
    /// assert_eq!(any, Filter::Interleave(families.into()));
    /// ```
    pub fn or(self, other: Self) -> Self {
        let members = |filter| match filter {
            Self::BlockAll => Vec::new(),
            Self::Interleave(members) => members,
            filter => vec![filter],
        };
        Self::join(members(self), members(other), Self::Interleave).unwrap_or(Self::BlockAll)
    }

    fn join(mut members: Vec<Self>, more: Vec<Self>, group: fn(Vec<Self>) -> Self) -> Option<Self> {
        members.extend(more);
        if members.len() < 2 { members.pop() } else { Some(group(members)) }
    }
}
