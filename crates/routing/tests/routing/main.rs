//! The router and the client against a cluster in memory, on a clock that only sleeping moves.

#![expect(clippy::unwrap_used, reason = "a test fails by panicking")]

mod batches;
mod chaos;
mod client;
mod fake;
mod reads;
mod sharing;
mod writes;
