//! Compaction: minor (a flush), merging (bounds the layers that a read meets) and major (drops all
//! that is deleted or collected). What to compact is decided by pure functions of a tablet's state.
//!
//! Invariant: only layers that are adjacent in time merge, under the rule and the clock of the
//! newest. A version that they collect among themselves was then collected in the whole tablet.

mod dictionary;
pub(crate) mod policy;
pub(crate) mod rewrite;
pub(crate) mod tiers;
