//! What access control adds to a point read. One server is measured without it and with it in turn,
//! since the difference is smaller than that between two processes, or two minutes.

use anyhow::Result;
use ebla_bench::Dataset;
use ebla_bench::Shape::Narrow;
use ebla_bench::Workload::CachedRead;

use crate::Args;
use crate::api::{Program, Server};
use crate::compare::{figure, print_heading, print_row, verdict};
use crate::measure::Subject;
use crate::workshop::Workshop;

const ADDED_PERCENT_MAX: f64 = 5.0;
const ROUNDS: usize = 7;

pub(crate) fn run(args: &Args, workshop: &Workshop) -> Result<()> {
    let ebla = Program::Ebla { binary: workshop.ebla()?, memory: None, open_files_max: None };
    let mut ebla = Subject::new(Server::new(workshop, ebla)?);
    let dataset = Dataset { shape: Narrow, rows: args.rows.unwrap_or(200_000) };
    let (mut open, mut protected) = ([0.0; ROUNDS], [0.0; ROUNDS]);
    for (open, protected) in open.iter_mut().zip(&mut protected) {
        *open = ebla.measure(CachedRead, dataset, &args.settings())?.cpu_micros;
        let admin = ebla.store.protect()?;
        *protected = ebla.measure(CachedRead, dataset, &args.settings())?.cpu_micros;
        ebla.store.unprotect(&admin)?;
    }
    let [open, protected] = [open, protected].map(|mut rounds| {
        rounds.sort_by(f64::total_cmp);
        rounds[ROUNDS / 2]
    });
    let added_percent = (protected / open - 1.0) * 100.0;
    println!("\n## Access control");
    print_heading(&["", "No token", "Token and grant", "Added", "Target", "Holds"]);
    print_row(&[
        "Server CPU µs for a cached point read".into(),
        figure(open),
        figure(protected),
        format!("{added_percent:.1}%"),
        format!("under {ADDED_PERCENT_MAX}%"),
        verdict(added_percent < ADDED_PERCENT_MAX),
    ]);
    Ok(())
}
