//! Turns tablets into a database: the master, the tablet server, and the way between them.
//!
//! A [`Node`] is an [`ebla_model::Service`]. It is always a tablet server (`server`), which serves
//! reads and writes and decides when to flush, compact and split. It may also be the master, which
//! changes tables and schemas (`master`) and sees no data.
//!
//! Alone on a folder, a node is both and has every tablet. On a shared store it is a member of a
//! cluster: it forwards what it does not serve (`location`), and as master it also looks after the
//! other servers (`fleet`).

#![warn(clippy::disallowed_methods)]

mod catalog;
pub mod check;
mod fleet;
mod location;
mod master;
mod node;
mod options;
mod outside;
mod peer;
mod server;
mod sweep;

pub use node::{ClusterSurroundings, Node, Surroundings};
pub use options::{DailyWindow, Options};
pub use outside::{Folders, Intent, Outside};
