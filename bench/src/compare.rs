//! Runs the same cases on Ebla and on a peer, turn by turn, and judges each against its target.

use anyhow::{Context, Result};
use ebla_bench::{Dataset, Keys, Settings, Shape, Workload, name_of};

use crate::Args;
use crate::measure::{Measurement, Store, Subject};

/// One line of a table.
#[derive(Clone, Copy)]
pub(crate) struct Case {
    pub(crate) shape: Shape,
    pub(crate) keys: Keys,
    pub(crate) workload: Workload,
    /// The least ratio of the peer's CPU to Ebla's.
    target: Option<f64>,
}

/// Cases on one shape, from workloads and their targets.
pub(crate) fn cases(shape: Shape, keys: Keys, targets: &[(Workload, f64)]) -> Vec<Case> {
    let case = |&(workload, target)| Case { shape, keys, workload, target: Some(target) };
    targets.iter().map(case).collect()
}

/// The `listed` cases that the command line leaves, then those that it adds.
pub(crate) fn select(args: &Args, listed: &[Vec<Case>]) -> Vec<Case> {
    fn allows<T: PartialEq>(chosen: &[T], value: T) -> bool {
        chosen.is_empty() || chosen.contains(&value)
    }
    let mut cases = listed.concat();
    cases.retain(|case| {
        allows(&args.shapes, case.shape)
            && allows(&args.workloads, case.workload)
            && allows(args.keys.as_slice(), case.keys)
    });
    for &workload in &args.workloads {
        let unlisted = |shape| Case {
            shape,
            keys: args.keys.unwrap_or(Keys::Uniform),
            workload,
            target: None,
        };
        let shapes: Vec<_> =
            cases.iter().filter(|case| case.workload == workload).map(|case| case.shape).collect();
        if args.shapes.is_empty() && shapes.is_empty() {
            cases.push(unlisted(Shape::Narrow));
        }
        cases.extend(args.shapes.iter().copied().filter(|s| !shapes.contains(s)).map(unlisted));
    }
    cases
}

/// What a comparison holds fixed.
pub(crate) struct Comparison {
    pub(crate) peer: &'static str,
    /// The size of each table, in narrow rows.
    pub(crate) rows: u64,
    /// The most rows of 100,000 columns that the peer can load in reasonable time.
    pub(crate) huge_rows_max: u64,
    pub(crate) settings: Settings,
}

impl Comparison {
    /// Prints a line as each case ends, and returns Ebla's measurements.
    pub(crate) fn run(
        &self,
        cases: &[Case],
        ebla: &mut Subject<impl Store>,
        peer: &mut Subject<impl Store>,
    ) -> Result<Vec<(Case, Measurement)>> {
        let name = self.peer;
        print_heading(&[
            "Shape",
            "Workload",
            "CPU µs: Ebla",
            name,
            "Ratio",
            "Target",
            "Per second: Ebla",
            name,
            "p99: Ebla",
            name,
            "Holds",
        ]);
        let mut measured = Vec::new();
        for &case in cases {
            let Case { shape, keys, workload, .. } = case;
            let rows_max = if shape == Shape::Columns { self.huge_rows_max } else { u64::MAX };
            let dataset = Dataset { shape, rows: shape.rows_like(self.rows).min(rows_max) };
            let settings = Settings { keys, ..self.settings };
            let on =
                |store| format!("{} of {} rows on {store}", name_of(&workload), name_of(&shape));
            let ours = ebla.measure(workload, dataset, &settings).with_context(|| on("Ebla"))?;
            let theirs = peer.measure(workload, dataset, &settings).with_context(|| on(name))?;
            print_case(case, ours, theirs);
            measured.push((case, ours));
        }
        Ok(measured)
    }
}

fn print_case(case: Case, ours: Measurement, theirs: Measurement) {
    let skew = if case.keys == Keys::Zipfian { ", zipfian" } else { "" };
    print_row(&[
        name_of(&case.shape) + skew,
        name_of(&case.workload),
        figure(ours.cpu_micros),
        figure(theirs.cpu_micros),
        format!("{:.2}x", theirs.cpu_micros / ours.cpu_micros),
        case.target.map_or_else(String::new, |target| format!("{target}x")),
        figure(ours.report.throughput()),
        figure(theirs.report.throughput()),
        format!("{:.1?}", ours.report.p99),
        format!("{:.1?}", theirs.report.p99),
        case.target.map_or_else(String::new, |target| judge(target, ours, theirs)),
    ]);
}

/// A target holds if the ratio is met, and neither throughput nor p99 is worse than the peer's.
fn judge(target: f64, ours: Measurement, theirs: Measurement) -> String {
    let tests = [
        ("CPU", theirs.cpu_micros >= target * ours.cpu_micros),
        ("throughput", ours.report.throughput() >= theirs.report.throughput()),
        ("p99", ours.report.p99 <= theirs.report.p99),
    ];
    let missed: Vec<_> = tests.iter().filter(|(_, met)| !met).map(|(name, _)| *name).collect();
    if missed.is_empty() { "yes".into() } else { format!("no: {}", missed.join(", ")) }
}

pub(crate) fn verdict(holds: bool) -> String {
    if holds { "yes" } else { "no" }.into()
}

/// A number with at least three significant digits, if it is 1 or more.
pub(crate) fn figure(number: f64) -> String {
    let decimals = usize::from(number < 100.0) + usize::from(number < 10.0);
    format!("{number:.decimals$}")
}

pub(crate) fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", figure(bytes as f64 / f64::from(1 << 20)))
}

pub(crate) fn print_heading(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub(crate) fn print_row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use clap::Parser;
    use ebla_bench::Report;

    use super::*;

    #[test]
    fn a_target_needs_cpu_throughput_and_latency() {
        let measured = |cpu_micros, operations, p99| {
            let (elapsed, p99) = (Duration::from_secs(1), Duration::from_millis(p99));
            let report = Report { operations, elapsed, p50: p99, p99, p999: p99 };
            Measurement { report, cpu_micros }
        };
        let theirs = measured(10.0, 100, 5);
        assert_eq!(judge(2.0, measured(5.0, 100, 5), theirs), "yes");
        assert_eq!(judge(2.0, measured(5.1, 100, 5), theirs), "no: CPU");
        assert_eq!(judge(2.0, measured(1.0, 99, 6), theirs), "no: throughput, p99");
    }

    #[test]
    fn the_command_line_narrows_and_extends_a_suite() {
        let listed = [Shape::Narrow, Shape::Wide].map(|shape| {
            cases(shape, Keys::Uniform, &[(Workload::Load, 2.0), (Workload::Scan, 4.0)])
        });
        let selected = |line: &str| -> Vec<_> {
            let cases = select(&Args::parse_from(line.split(' ')), &listed);
            cases.iter().map(|case| (case.shape, case.workload, case.target)).collect()
        };
        assert_eq!(selected("bench").len(), 4);
        assert_eq!(
            selected("bench -s wide -w queue,scan"),
            [(Shape::Wide, Workload::Scan, Some(4.0)), (Shape::Wide, Workload::Queue, None)]
        );
        assert_eq!(selected("bench -w queue"), [(Shape::Narrow, Workload::Queue, None)]);
    }
}
