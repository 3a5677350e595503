//! Every limit on a filter. Together they bound what one request costs to compile, and what it
//! costs for each cell that it reads.

/// The largest filter. Ebla measures no more than the filter takes serialized in Google's API.
pub const BYTES_MAX: usize = 20_480;
/// The deepest nesting of chains, interleaves and conditions.
pub const DEPTH_MAX: usize = 20;
/// The longest label.
pub const LABEL_BYTES_MAX: usize = 15;
/// The most copies of one cell that interleaves could make, if each of their members kept it.
/// No single interleave within [`BYTES_MAX`] reaches this.
pub const COPIES_MAX: u64 = 1 << 14;
/// The most that the copies of one cell may add to a read. It is checked as they are made.
pub const COPIED_BYTES_MAX: usize = 32 << 20;
/// The most steps that one cell could take, over all its copies and all passes over its row.
pub const STEPS_MAX: u64 = 1 << 20;
/// The largest count of a repetition in a pattern, and the largest product of nested counts.
pub const PATTERN_REPEAT_MAX: u32 = 1_000;
/// The deepest nesting of groups in a pattern, whose compiler recurses.
pub const PATTERN_DEPTH_MAX: usize = 50;
/// The largest automaton that one pattern may compile to.
pub const AUTOMATON_BYTES_MAX: usize = 2 << 20;
/// The most memory that all the patterns of a filter may take once compiled.
pub const PATTERNS_BYTES_MAX: usize = 32 << 20;
