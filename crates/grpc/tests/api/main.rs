//! The API as its users meet it: Google's messages, over loopback, to a node on a temporary folder.

#![expect(clippy::unwrap_used, reason = "the helpers of a test fail by panicking too")]

mod aggregates;
mod backups;
mod between_nodes;
mod compatibility;
mod harness;
mod instances;
mod limits;
mod long_rows;
mod memory;
mod messages;
mod parity;
mod raw;
mod reads;
mod remote;
mod scripted;
mod shutdown;
mod stuck;
mod tables;
mod transport;
mod user_cases;
mod writes;
