//! Real processes: what a cluster does when its nodes, its etcd or its store fail.
//!
//! Times are printed, and held only to bounds that a busy machine meets too.

#![expect(clippy::unwrap_used, reason = "the helpers of a test fail by panicking too")]

mod backups;
mod bucket;
mod coordinator;
mod failover;
mod garbage;
mod harness;
mod ledger;
mod names;
mod operations;
mod refusals;
mod security;
mod stores;
