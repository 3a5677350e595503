//! The write path: a request is resolved into plain edits, which are encoded once, queued for the
//! log and put in the memtable, all under the tablet's lock. The caller then waits for the log.
//!
//! A write that must read first holds its row from the read to the queueing, but never through a
//! sync. A hot counter thus runs at the speed of group commit.

mod admission;
mod edits;
mod hold;
mod modify;
mod resolve;
pub(crate) mod writer;
