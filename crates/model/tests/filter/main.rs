//! Filters, through the interface that the engine uses.

mod cases;
mod harness;
mod patterns;
mod random;
mod reference;
mod refusals;
mod skipping;
mod study;
