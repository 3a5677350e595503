//! Takes each call on a cluster to the node that serves its rows.
//!
//! A [`Router`] asks a [`Directory`] where tablets are, remembers the answers, and reaches nodes
//! through a [`Network`]. The client library has one, made by [`connect`], and so has every node,
//! for the calls that it forwards.
//!
//! Locations are only hints. Safety rests on the nodes: one that does not serve a row answers
//! `Unavailable` and has then applied nothing, so the call can go elsewhere. A write whose outcome
//! is unknown is never sent again.

#![warn(clippy::disallowed_methods)]

mod batch;
mod client;
mod locations;
mod locator;
mod peers;
mod pool;
mod retry;
mod router;
mod scan;
mod schemas;
mod task;

use std::sync::Arc;

use bytes::Bytes;
use ebla_model::{Address, Context, Location, Reply, Result, Schema, Service, TableName};

pub use client::connect;
pub use router::{Router, RouterConfig};

/// How nodes are reached.
pub trait Network: Send + Sync {
    /// A new connection to a node, which is dialled at its first call.
    fn peer(&self, address: &Address) -> Result<Arc<dyn Service>>;
}

/// What a [`Router`] must know of its cluster. It may itself use that router, for other tables.
pub trait Directory: Send + Sync {
    /// As [`Service::locate`]. The answer may be stale, have gaps or leave out `key`, but
    /// `NotFound` means that the table does not exist.
    fn locate<'a>(
        &'a self,
        context: &'a Context,
        table: &'a TableName,
        key: Option<Bytes>,
    ) -> Reply<'a, Vec<Location>>;

    /// The nodes of the cluster. Empty if they are not known.
    fn members<'a>(&'a self) -> Reply<'a, Vec<Address>>;

    /// A table's current schema.
    fn schema<'a>(&'a self, context: &'a Context, table: &'a TableName) -> Reply<'a, Arc<Schema>>;
}
