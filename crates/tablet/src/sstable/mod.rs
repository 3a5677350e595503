//! SSTables: immutable files of sorted rows, with a section for each locality group.
//!
//! A row lies in exactly one block of a section. A run too long for a block goes to blocks of its
//! own, its *chunks*, and the row keeps only their list. So the index needs only row keys, and a
//! reader steps over a huge row, or seeks to one of its columns, without loading the rest.

pub(crate) mod cache;
pub(crate) mod check;
pub(crate) mod codec;
pub(crate) mod cursor;
pub(crate) mod fetch;
pub(crate) mod file;
pub(crate) mod index;
pub(crate) mod read_ahead;
pub(crate) mod section;
pub(crate) mod shared_reads;
pub(crate) mod writer;
