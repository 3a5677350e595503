//! What a cached read costs the servers: on one machine, sent to its row's node, and forwarded.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ebla::{Client, Placement};
use ebla_bench::Workload::{CachedRead, Load};
use ebla_bench::{BenchTable, Dataset, Shape};
use ebla_remote::Connection;
use ebla_testbed::{Cluster, Serve};
use tokio::runtime::Runtime;

use super::{NODES, connect, cpu, median, nodes, with_memory};
use crate::Args;
use crate::compare::{figure, print_heading, print_row, verdict};
use crate::workshop::Workshop;

/// Too small to be split for its load, so that one node serves it all and any other must forward.
const DATASET: Dataset = Dataset { shape: Shape::Narrow, rows: 40_000 };
const DIRECT_MAX: f64 = 1.2;
const FORWARDED_MAX: f64 = 2.2;
const ROUNDS: usize = 5;

pub(super) fn run(args: &Args, workshop: &Workshop, runtime: &Runtime) -> Result<()> {
    let (folder, settings) = (workshop.scratch()?, args.settings());
    let (machine, cluster) = workshop.start_servers(|| {
        let machine = with_memory(Serve::on(folder.path())).start()?;
        Ok((machine, Cluster::start(NODES, |serve, _| with_memory(serve))?))
    })?;
    let fill = |client: &Client| {
        runtime.block_on(async {
            let table = BenchTable::create(client, DATASET, 1).await?;
            table.execute(Load.plan(DATASET, &settings)).await?;
            client.table(table.id())?.compact().await?;
            table.execute(CachedRead.warm_up(DATASET, &settings).context("no warm-up")?).await?;
            anyhow::Ok(table)
        })
    };
    let alone = fill(&runtime.block_on(Client::connect(&machine.address.to_string()))?)?;
    let client = connect(runtime, &cluster)?;
    let direct = fill(&client)?;

    let placements = || -> Result<Vec<Placement>> {
        let tablets = runtime.block_on(client.table(direct.id())?.tablets())?;
        Ok(tablets.into_iter().map(|tablet| tablet.placement).collect())
    };
    let owners = placements()?;
    let mut addresses = cluster.nodes.iter().map(|node| node.address.to_string());
    let other = addresses.find(|address| !owners.contains(&Placement::Node(address[..].into())));
    let other = other.context("every node serves a part of the table")?;
    let forwarded = direct.read_through(Arc::new(runtime.block_on(Connection::connect(&other))?));

    let ways = [
        ("One machine", &alone, vec![&machine.process], None),
        ("From the Rust client", &direct, nodes(&cluster), Some(DIRECT_MAX)),
        ("Forwarded by another node", &forwarded, nodes(&cluster), Some(FORWARDED_MAX)),
    ];
    // The ways take turns, so that a slow spell of the machine does not fall on just one.
    let mut rounds = [(); 3].map(|()| (Vec::new(), Vec::new()));
    for _ in 0..ROUNDS {
        for ((_, table, servers, _), (micros, rates)) in ways.iter().zip(&mut rounds) {
            let before = cpu(servers.clone())?;
            let report = runtime.block_on(table.execute(CachedRead.plan(DATASET, &settings)))?;
            let used = cpu(servers.clone())? - before;
            micros.push(used.as_secs_f64() * 1e6 / report.operations as f64);
            rates.push(report.throughput());
        }
    }
    ensure!(placements()? == owners, "the table moved while it was being read");

    print_heading(&["A cached read", "CPU µs", "Per second", "Ratio", "Target", "Holds"]);
    let medians = rounds.map(|(micros, rates)| (median(micros), median(rates)));
    for ((name, _, _, target), (micros, rate)) in ways.iter().zip(medians) {
        let ratio = micros / medians[0].0;
        let judge =
            |max| [format!("{ratio:.2}x"), format!("at most {max}x"), verdict(ratio <= max)];
        let measured = [(*name).into(), figure(micros), format!("{rate:.0}")];
        print_row(&[measured, target.map(judge).unwrap_or_default()].concat());
    }
    Ok(())
}
