//! Access control. A [`Guard`] is a [`Service`](ebla_model::Service) round a node, and every front
//! door serves the guard, so no two can differ.
//!
//! Tokens, grants and views are records in the node's registry. So whether access control is on is
//! a fact about the database, which no node's settings can undo.
//!
//! A forwarded call names its principal and its view, and the guard of the node that serves it
//! works out the rest again.

mod audit;
mod backups;
mod data;
mod grants;
mod guard;
mod policy;
mod rights;
mod scan;
mod secret;
mod service;
mod views;

pub use audit::AUDIT_TARGET;
pub use guard::{Guard, GuardConfig};
pub use secret::{digest, new_token, random_bytes};
