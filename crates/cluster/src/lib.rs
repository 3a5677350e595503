//! Turns tablets into a database: the master, the tablet server, and the routing between them.
//!
//! A [`Node`] is all three in one process, on one folder, and is an [`ebla_model::Service`]. The
//! master changes tables and schemas and sees no data. The tablet server serves reads and writes,
//! and decides when to flush, compact and split.

#![warn(clippy::disallowed_methods)]

mod catalog;
mod coordinator;
mod maintenance;
mod master;
mod node;
mod options;
mod read;
mod recovery;
mod server;
mod table;
mod write;

pub use coordinator::{Coordinator, InProcess, MasterLock};
pub use node::{Node, Surroundings};
pub use options::{DailyWindow, Options};
