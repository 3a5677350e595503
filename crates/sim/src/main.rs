//! Runs many seeds, or one with its story.

use std::ops::Range;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Simulate Ebla under faults. A failure prints the seed that replays it.
#[derive(Parser)]
struct Args {
    /// One seed, which is told step by step, or a range such as 0..100000
    #[arg(value_parser = seeds)]
    seeds: Range<u64>,
    /// How many seeds to run at once
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Stop after this many failures
    #[arg(long, default_value_t = 1)]
    failures: u64,
}

fn seeds(text: &str) -> Result<Range<u64>, std::num::ParseIntError> {
    match text.split_once("..") {
        Some((start, end)) => Ok(start.parse()?..end.parse()?),
        None => text.parse().map(|seed: u64| seed..seed.saturating_add(1)),
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.seeds.clone().count() == 1 {
        let story = tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE);
        story.without_time().with_target(false).init();
    }
    let (next, passed, failed) =
        (AtomicU64::new(args.seeds.start), AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        while failed.load(Ordering::Relaxed) < args.failures {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if !args.seeds.contains(&seed) {
                break;
            }
            if std::panic::catch_unwind(|| ebla_sim::run(seed)).is_ok() {
                passed.fetch_add(1, Ordering::Relaxed);
            } else {
                failed.fetch_add(1, Ordering::Relaxed);
            }
        }
    };
    std::thread::scope(|scope| (0..args.threads).for_each(|_| drop(scope.spawn(work))));
    let (passed, failed) = (passed.into_inner(), failed.into_inner());
    println!("{passed} seeds passed, and {failed} failed");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
