//! A bulk load against the bare store's bandwidth.

use std::time::Duration;

use anyhow::Result;
use ebla_bench::Workload::Load;
use ebla_bench::{Dataset, Shape};
use ebla_testbed::Cluster;
use nix::unistd::Pid;
use tokio::runtime::Runtime;

use super::raw::RawStore;
use super::{NODES, cpu, nodes, spread_table, with_memory};
use crate::Args;
use crate::compare::{figure, print_heading, print_row, verdict};
use crate::process::cpu_of;

/// More than the nodes' memtables hold, so that flushes are part of the load.
const ROWS: u64 = 2_000_000;
const SHARE_MIN: f64 = 0.5;
/// The bare store is measured with each, and its best counts.
const PUTS_IN_FLIGHT: [usize; 3] = [2, 4, 8];

/// Bytes a second, and the CPU seconds for a gigabyte of the store, the nodes and the client.
struct Transfer {
    bandwidth: f64,
    cpu: [f64; 3],
}

pub(super) fn run(args: &Args, runtime: &Runtime) -> Result<()> {
    let dataset = Dataset { shape: Shape::Narrow, rows: args.rows.unwrap_or(ROWS) };
    let bytes = dataset.rows * dataset.shape.layout().value_bytes as u64;
    let cluster = Cluster::start(NODES, |serve, _| with_memory(serve))?;
    let store = RawStore::new(&cluster.minio, cluster.minio.address)?;
    let mut bare = Transfer { bandwidth: 0.0, cpu: [0.0; 3] };
    for in_flight in PUTS_IN_FLIGHT {
        let run = transfer(&cluster, || runtime.block_on(store.fill(bytes / 4, in_flight)))?;
        bare = if run.bandwidth > bare.bandwidth { run } else { bare };
    }
    let table = spread_table(runtime, &cluster, dataset)?;
    let plan = Load.plan(dataset, &args.settings());
    let load = transfer(&cluster, || Ok((bytes, runtime.block_on(table.execute(plan))?.elapsed)))?;

    print_heading(&[
        "",
        "MB a second",
        "CPU seconds a GB: MinIO",
        "Nodes",
        "Client",
        "Ratio",
        "Target",
        "Holds",
    ]);
    let share = load.bandwidth / bare.bandwidth;
    let judged =
        [format!("{share:.2}x"), format!("at least {SHARE_MIN}x"), verdict(share >= SHARE_MIN)];
    for (name, run, judged) in [("Bare PUTs", bare, Default::default()), ("A load", load, judged)] {
        let bandwidth = [name.into(), figure(run.bandwidth / 1e6)];
        print_row(&[&bandwidth[..], &run.cpu.map(figure), &judged].concat());
    }
    Ok(())
}

/// Measures `send`, which returns how many bytes it sent and how long that took.
fn transfer(cluster: &Cluster, send: impl FnOnce() -> Result<(u64, Duration)>) -> Result<Transfer> {
    let used =
        || anyhow::Ok([cpu([&cluster.minio.process])?, cpu(nodes(cluster))?, cpu_of(Pid::this())?]);
    let (before, (bytes, elapsed), after) = (used()?, send()?, used()?);
    let cpu = std::array::from_fn(|at| (after[at] - before[at]).as_secs_f64() * 1e9 / bytes as f64);
    Ok(Transfer { bandwidth: bytes as f64 / elapsed.as_secs_f64(), cpu })
}
