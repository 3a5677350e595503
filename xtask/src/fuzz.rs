//! Runs the targets of `crates/fuzz` under libFuzzer, on stable Rust.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use xtask::{cargo, output, run};

use crate::tools::Tools;

/// Makes the compiler count what libFuzzer steers by.
const COVERAGE_FLAGS: &str = "-Cpasses=sancov-module \
    -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters \
    -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

/// `args` are the seconds for each target, and the name of the only one to run.
pub(crate) fn all(args: &[OsString]) -> Result<()> {
    let seconds = args.first().map_or(Some(30), |it| it.to_str()?.parse::<u32>().ok());
    let seconds = seconds.filter(|&it| it > 0).context("SECONDS must be a positive number")?;
    let host = output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let target = Tools::find()?.target;
    // Naming the target keeps the flags from build scripts, which have no fuzzer to link with.
    run(cargo()
        .env("CARGO_TARGET_DIR", &target)
        .env("RUSTFLAGS", COVERAGE_FLAGS)
        .args(["build", "--manifest-path", "fuzz/Cargo.toml", "--profile", "fuzz", "--target"])
        .arg(&host))?;

    let built = target.join(host).join("fuzz");
    let (fuzzer, work) = (built.join("ebla-libfuzzer"), built.join("corpus"));
    let names = output(Command::new(&fuzzer).env("EBLA_FUZZ_SEEDS", &work))?;
    let chosen: Vec<_> = names.lines().filter(|it| args.get(1).is_none_or(|n| n == it)).collect();
    ensure!(!chosen.is_empty(), "the targets are {}", names.replace('\n', ", "));
    for name in chosen {
        eprintln!("fuzzing {name} for {seconds} s");
        run(Command::new(&fuzzer)
            .env("EBLA_FUZZ_TARGET", name)
            .arg(format!("-max_total_time={seconds}"))
            .arg(format!("-artifact_prefix={}/{name}-", work.display()))
            .args(["-timeout=10", "-rss_limit_mb=1024", "-verbosity=0", "-print_final_stats=1"])
            .arg(work.join(name)))?;
    }
    Ok(())
}
