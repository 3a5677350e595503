//! Far more data than memory: memory must stay flat, and the cost of a row nearly so.

use anyhow::{Result, ensure};
use ebla::LocalityGroup;
use ebla_bench::Workload::{Load, RandomRead, Scan};
use ebla_bench::{Dataset, Shape};

use crate::Args;
use crate::api::{Program, Server};
use crate::compare::{figure, mebibytes, print_heading, print_row, verdict};
use crate::measure::{Measurement, Store, Subject};
use crate::workshop::Workshop;

const MEMORY: &str = "256MiB";
const RESIDENT_BYTES_MAX: u64 = 320 << 20;
const BLOCK_READS_MAX: f64 = 1.5;
const GROWTH_MAX: f64 = 2.0;
const ROWS_PER_GIGABYTE: f64 = 1e6;

pub(crate) fn run(args: &Args, workshop: &Workshop) -> Result<()> {
    let binary = workshop.ebla()?;
    let program = Program::Ebla { binary, memory: Some(MEMORY), open_files_max: None };
    let mut ebla = Subject::new(Server::new(workshop, program)?);
    let settings = args.settings();
    println!("\n## With `--memory {MEMORY}`");
    print_heading(&["Data", "Measure", "Figure", "Target", "Holds"]);

    let mut first = None;
    for &gigabytes in &args.gigabytes {
        let rows = (gigabytes * ROWS_PER_GIGABYTE) as u64;
        ensure!((1..=1_000_000_000).contains(&rows), "cannot make a table of {gigabytes} GB");
        let dataset = Dataset { shape: Shape::Narrow, rows };
        let print = |measure: &str, figure: String, target: Option<(String, bool)>| {
            let (target, holds) =
                target.map(|(text, met)| (text, verdict(met))).unwrap_or_default();
            print_row(&[format!("{gigabytes} GB"), measure.into(), figure, target, holds]);
        };
        let mut measure = |name, workload| -> Result<f64> {
            let Measurement { report, cpu_micros } = ebla.measure(workload, dataset, &settings)?;
            let (cpu, throughput, p99) = (figure(cpu_micros), report.throughput(), report.p99);
            print(name, format!("{cpu} µs of CPU, {throughput:.0} a second, p99 {p99:.1?}"), None);
            Ok(cpu_micros)
        };
        let costs = [measure("Load, per row", Load)?, measure("Scan, per row", Scan)?];
        measure("Random read", RandomRead)?;

        let before = ebla.store.process()?.read_bytes()?;
        let reads = ebla.store.execute(RandomRead.plan(dataset, &settings))?.operations;
        let bytes = ebla.store.process()?.read_bytes()? - before;
        let blocks = bytes as f64 / LocalityGroup::default().block_bytes as f64 / reads as f64;
        let target = (format!("under {BLOCK_READS_MAX}"), blocks < BLOCK_READS_MAX);
        print("Block reads per random read", figure(blocks), Some(target));

        let peak = ebla.store.usage()?.peak_resident_bytes;
        let target =
            (format!("under {}", mebibytes(RESIDENT_BYTES_MAX)), peak < RESIDENT_BYTES_MAX);
        print("Peak resident memory", mebibytes(peak), Some(target));

        let (smallest, base) = *first.get_or_insert((gigabytes, costs));
        if smallest != gigabytes {
            for (name, growth) in [("Load", costs[0] / base[0]), ("Scan", costs[1] / base[1])] {
                let target = (format!("under {GROWTH_MAX}x"), growth < GROWTH_MAX);
                let name = format!("{name} cost over that at {smallest} GB");
                print(&name, format!("{growth:.2}x"), Some(target));
            }
        }
    }
    Ok(())
}
