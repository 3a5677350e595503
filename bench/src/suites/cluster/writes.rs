//! A write's latency against a bare PUT's, and the rate of PUTs, as clients grow.

use std::time::Duration;

use anyhow::Result;
use ebla_bench::Workload::Update;
use ebla_bench::{Dataset, Plan, Shape};
use ebla_testbed::Cluster;
use tokio::runtime::Runtime;

use super::proxy::Proxy;
use super::raw::RawStore;
use super::{NODES, spread_table, with_memory};
use crate::Args;
use crate::compare::{print_heading, print_row, verdict};

const DATASET: Dataset = Dataset { shape: Shape::Narrow, rows: 100_000 };
const CLIENTS: [u64; 4] = [1, 10, 100, 1000];
const PUTS_PER_WRITE_MAX: f64 = 1.5;
/// The log's limit for a node, in the time that one takes.
const PUTS_AT_A_TIME_MAX: f64 = 2.0;

pub(super) fn run(args: &Args, runtime: &Runtime) -> Result<()> {
    let latency = format!("At most {PUTS_PER_WRITE_MAX}x");
    let rate = format!("At most {PUTS_AT_A_TIME_MAX} a node in a PUT's time");
    print_heading(&[
        "Store",
        "Clients",
        "Writes a second",
        "p50: write",
        "Bare PUT",
        "Ratio",
        &latency,
        "PUTs a second",
        &rate,
    ]);
    // Only a proxy can count PUTs, but it also adds to both sides of the ratio.
    measure(args, runtime, "MinIO", None)?;
    measure(args, runtime, "By proxy", Some(Duration::ZERO))?;
    measure(args, runtime, "With 30 ms more", Some(Duration::from_millis(30)))
}

fn measure(args: &Args, runtime: &Runtime, name: &str, delay: Option<Duration>) -> Result<()> {
    let mut cluster = Cluster::start(0, |serve, _| with_memory(serve))?;
    let proxy = delay.map(|delay| Proxy::start(cluster.minio.address, delay)).transpose()?;
    let endpoint = proxy.as_ref().map_or(cluster.minio.address, |proxy| proxy.address);
    cluster.serve = cluster.serve.variable("AWS_ENDPOINT_URL", format!("http://{endpoint}"));
    (0..NODES).try_for_each(|_| cluster.add_node())?;
    let store = RawStore::new(&cluster.minio, endpoint)?;
    let table = spread_table(runtime, &cluster, DATASET)?;

    for in_flight in CLIENTS {
        let plan = Plan { in_flight, ..Update.plan(DATASET, &args.settings()) };
        let put = runtime.block_on(store.median_put(plan.duration / 2))?;
        runtime.block_on(table.execute(Plan { duration: plan.duration / 4, ..plan }))?;
        let puts = || proxy.as_ref().map(Proxy::puts);
        let (before, report, after) = (puts(), runtime.block_on(table.execute(plan))?, puts());

        let ratio = report.p50.div_duration_f64(put);
        let latency = [
            name.into(),
            in_flight.to_string(),
            format!("{:.0}", report.throughput()),
            format!("{:.1?}", report.p50),
            format!("{put:.1?}"),
            format!("{ratio:.2}x"),
            verdict(ratio <= PUTS_PER_WRITE_MAX),
        ];
        let rate = before.zip(after).map(|(before, after)| {
            let rate = (after - before) as f64 / report.elapsed.as_secs_f64();
            [
                format!("{rate:.0}"),
                verdict(rate * put.as_secs_f64() <= PUTS_AT_A_TIME_MAX * NODES as f64),
            ]
        });
        print_row(&[&latency[..], &rate.unwrap_or_default()].concat());
    }
    Ok(())
}
