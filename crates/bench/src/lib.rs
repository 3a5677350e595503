//! The load generator behind `ebla bench`. It drives any server of the API, and checks every read.
//!
//! A [`Dataset`] says what each row holds, as a function of its number, so that nothing is
//! remembered and a table of any size takes the same memory. A [`Workload`] turns into a [`Plan`],
//! which a [`BenchTable`] executes, giving a [`Report`]. [`run`] does that for a command line.

mod check;
mod command;
mod dataset;
mod pick;
mod report;
mod table;
mod worker;
mod workload;

pub use command::{Args, parse_seconds, run, run_printing_to};
pub use dataset::{Dataset, Layout, Shape};
pub use pick::Pick;
pub use report::Report;
pub use table::BenchTable;
pub use workload::{Keys, Operation, Order, Plan, Settings, Workload};

/// What a choice is called on the command line.
pub fn name_of(choice: &impl clap::ValueEnum) -> String {
    choice.to_possible_value().expect("no choice is hidden").get_name().to_owned()
}
