//! A node with many tablets, all holding data, must start quickly and need few open files.

use std::time::{Duration, Instant};

use anyhow::Result;
use ebla_bench::{Dataset, Plan, Shape, Workload};

use crate::Args;
use crate::api::{Program, Server};
use crate::compare::{print_heading, print_row, verdict};
use crate::measure::Store;
use crate::workshop::Workshop;

const TABLETS: u64 = 10_000;
const OPEN_FILES_MAX: u32 = 1_024;
const START_MAX: Duration = Duration::from_secs(2);

pub(crate) fn run(args: &Args, workshop: &Workshop) -> Result<()> {
    let (binary, open_files_max) = (workshop.ebla()?, Some(OPEN_FILES_MAX));
    let mut ebla = Server::new(workshop, Program::Ebla { binary, memory: None, open_files_max })?;
    let dataset = Dataset { shape: Shape::Narrow, rows: 10 * TABLETS };
    let plan = |workload: Workload| Plan {
        duration: Duration::ZERO,
        ..workload.plan(dataset, &args.settings())
    };
    println!("\n## {TABLETS} tablets, under a limit of {OPEN_FILES_MAX} open files");
    print_heading(&[
        "After",
        "From start to the first read",
        "Target",
        "Holds",
        "Then a full scan",
    ]);

    ebla.create(dataset, TABLETS)?;
    ebla.execute(plan(Workload::Load))?;
    for (ending, clean) in [("SIGKILL at the end of the load", false), ("A clean stop", true)] {
        let ended = ebla.restart(|process| {
            match clean {
                true => process.stop().map(drop)?,
                false => drop(process),
            }
            Ok(Instant::now())
        })?;
        ebla.execute(plan(Workload::RandomRead))?;
        let start = ended.elapsed();
        let scan = ebla.execute(plan(Workload::Scan))?.elapsed;
        print_row(&[
            ending.into(),
            format!("{start:.1?}"),
            format!("under {START_MAX:?}"),
            verdict(start < START_MAX),
            format!("{scan:.1?}"),
        ]);
    }
    Ok(())
}
