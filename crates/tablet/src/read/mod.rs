//! The read path: layers merge into rows, rows into cells, and cells pass a filter into a sink.
//!
//! A read takes no snapshot of sequence numbers. It sees every write that is ordered, notes the
//! latest that it touched, and answers once that one is durable.

pub(crate) mod cells;
pub(crate) mod gaps;
pub(crate) mod parking;
pub(crate) mod reader;
mod row;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod selection;
