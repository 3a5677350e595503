//! `ebla serve`, with its defaults and fsync, against Google's emulator, which only has memory.

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ebla_bench::Keys::{Uniform, Zipfian};
use ebla_bench::Shape::{Columns, Large, Narrow, Tiny, Versions, Wide};
use ebla_bench::Workload::{
    CachedRead, ColumnRead, ColumnScan, Increment, Load, Queue, RandomWrite, Range, Scan, Update,
};
use ebla_bench::{Dataset, name_of};

use crate::Args;
use crate::api::{Program, Server};
use crate::compare::{Case, Comparison, cases, figure, print_heading, print_row, select, verdict};
use crate::measure::{Measurement, Subject};
use crate::workshop::Workshop;

const START_MAX: Duration = Duration::from_millis(100);
/// The most that a 50-row range may cost, over one point read and 50 scanned rows.
const RANGE_OVERHEAD_MAX: f64 = 1.5;

fn listed() -> [Vec<Case>; 8] {
    let one_cell = [(RandomWrite, 2.0), (Load, 2.0), (CachedRead, 2.0), (Scan, 4.0)];
    let wide = [(RandomWrite, 3.0), (Load, 3.0), (CachedRead, 3.0), (Scan, 5.0)];
    let huge = [(Load, 2.0), (CachedRead, 2.0), (ColumnRead, 2.0), (Scan, 4.0), (Update, 2.0)];
    [
        cases(Narrow, Uniform, &[&one_cell[..], &[(Range, 1.0), (Increment, 2.0)]].concat()),
        cases(Narrow, Zipfian, &[(CachedRead, 2.0), (Update, 2.0), (Increment, 2.0)]),
        cases(Narrow, Uniform, &[(Queue, 2.0)]),
        cases(Wide, Uniform, &[&wide[..], &[(Range, 1.0), (ColumnScan, 20.0)]].concat()),
        cases(Tiny, Uniform, &one_cell),
        cases(Large, Uniform, &one_cell),
        cases(Columns, Uniform, &huge),
        cases(Versions, Uniform, &huge),
    ]
}

pub(crate) fn run(args: &Args, workshop: &Workshop) -> Result<()> {
    let ebla = Program::Ebla { binary: workshop.ebla()?, memory: None, open_files_max: None };
    let mut ebla = Subject::new(Server::new(workshop, ebla)?);
    let emulator = env::var_os("BENCH_EMULATOR")
        .context("no emulator: `cargo xtask bench` installs one and names it in BENCH_EMULATOR")?;
    let mut emulator = Subject::new(Server::new(workshop, Program::Emulator(emulator.into()))?);
    println!("\n## Against Google's emulator");

    if args.workloads.is_empty() {
        let [ours, theirs] = [start_time(&mut ebla.store)?, start_time(&mut emulator.store)?];
        print_heading(&["", "Ebla", "Emulator", "Target", "Holds"]);
        print_row(&[
            "From start to the first table".into(),
            format!("{ours:.1?}"),
            format!("{theirs:.1?}"),
            format!("under {START_MAX:?}"),
            verdict(ours < START_MAX),
        ]);
    }
    let rows = args.rows.unwrap_or(200_000);
    // The emulator's time to load a row grows with the square of its columns.
    let comparison =
        Comparison { peer: "Emulator", rows, huge_rows_max: 1, settings: args.settings() };
    print_range_rule(&comparison.run(&select(args, &listed()), &mut ebla, &mut emulator)?);
    Ok(())
}

/// The median of five starts on an empty folder.
fn start_time(server: &mut Server<'_>) -> Result<Duration> {
    let mut times = [Duration::ZERO; 5];
    for time in &mut times {
        let start = Instant::now();
        server.create(Dataset { shape: Narrow, rows: 1 }, 1)?;
        *time = start.elapsed();
        server.clear();
    }
    times.sort_unstable();
    Ok(times[2])
}

fn print_range_rule(measured: &[(Case, Measurement)]) {
    let row = |shape| {
        let cost = |workload| {
            let wanted =
                |case: &Case| (case.shape, case.keys, case.workload) == (shape, Uniform, workload);
            measured.iter().find(|(case, _)| wanted(case)).map(|(_, ours)| ours.cpu_micros)
        };
        let (range, parts) = (cost(Range)?, cost(CachedRead)? + 50.0 * cost(Scan)?);
        Some([
            name_of(&shape),
            figure(range),
            figure(parts),
            format!("{:.2}x", range / parts),
            format!("at most {RANGE_OVERHEAD_MAX}x"),
            verdict(range <= RANGE_OVERHEAD_MAX * parts),
        ])
    };
    let rows: Vec<_> = [Narrow, Wide].into_iter().filter_map(row).collect();
    if !rows.is_empty() {
        let parts = "A read and 50 scanned rows";
        print_heading(&["Shape", "CPU µs: 50-row range", parts, "Ratio", "Target", "Holds"]);
        rows.iter().for_each(|row| print_row(row));
    }
}
