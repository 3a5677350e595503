//! A cluster on etcd and MinIO. Each figure is a ratio to a baseline from the same run: one
//! machine for reads, and the bare store for writes.

mod load;
mod proxy;
mod raw;
mod reads;
mod writes;

use std::time::Duration;

use anyhow::{Result, ensure};
use ebla::Client;
use ebla_bench::{BenchTable, Dataset};
use ebla_testbed::{Cluster, Process, Serve};
use nix::unistd::Pid;
use tokio::runtime::{Builder, Runtime};

use crate::Args;
use crate::process::cpu_of;
use crate::workshop::Workshop;

const NODES: usize = 3;
/// Two for each node.
const TABLETS: u64 = 6;

pub(crate) fn run(args: &Args, workshop: &Workshop) -> Result<()> {
    let served = ebla_testbed::program("ebla");
    ensure!(workshop.ebla()? == served, "this suite serves only with {}", served.display());
    println!("\n## A cluster");
    let runtime = Builder::new_current_thread().enable_all().build()?;
    reads::run(args, workshop, &runtime)?;
    workshop.use_all_cores()?;
    writes::run(args, &runtime)?;
    load::run(args, &runtime)
}

fn with_memory(serve: Serve) -> Serve {
    serve.option("--memory", "2GiB")
}

fn connect(runtime: &Runtime, cluster: &Cluster) -> Result<Client> {
    Ok(runtime.block_on(Client::connect(&cluster.nodes[0].address.to_string()))?)
}

/// A table that is spread over all the nodes.
fn spread_table(runtime: &Runtime, cluster: &Cluster, dataset: Dataset) -> Result<BenchTable> {
    runtime.block_on(BenchTable::create(&connect(runtime, cluster)?, dataset, TABLETS))
}

/// The user and system time of these processes together.
fn cpu<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<Duration> {
    processes.into_iter().map(|process| cpu_of(Pid::from_raw(process.id().cast_signed()))).sum()
}

fn nodes(cluster: &Cluster) -> Vec<&Process> {
    cluster.nodes.iter().map(|node| &node.process).collect()
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
