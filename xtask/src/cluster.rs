//! The chores that run a cluster.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use xtask::{cargo, run};

use crate::clients;
use crate::tools::Tools;

pub(crate) fn serve() -> Result<()> {
    let tools = Tools::find()?;
    let programs = tools.testbed("release")?;
    run(cargo().args(["build", "--release", "--package", "ebla-cli"]))?;
    run(cargo().args(["build", "--package", "ebla-testbed"]))?;
    // It takes this process's place, so that a signal reaches the one who can stop the servers.
    Err(Command::new(tools.built("debug", "ebla-testbed")).envs(programs).exec().into())
}

/// With arguments, runs only the tests of `crates/testbed` that they pick.
pub(crate) fn test(args: &[OsString]) -> Result<()> {
    let tools = Tools::find()?;
    let python = clients(&tools, "debug")?;
    let suite = |name| -> Result<Command> {
        let mut command = cargo();
        command
            .envs(tools.testbed("debug")?)
            .envs(python.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .env("TESTBED_PYTHON", python.get_program())
            .env("INTEROP_EMULATOR", tools.emulator()?)
            // The tests mostly wait, but each runs five servers.
            .env("RUST_TEST_THREADS", "3")
            // The whole workspace, so that what `cargo test` built serves again.
            .args(["test", "--workspace", "--test", name, "--"]);
        Ok(command)
    };
    run(cargo().args(["build", "--package", "ebla-cli"]))?;
    run(suite("cluster")?.arg("--show-output").args(args))?;
    // One at a time, since each takes all of the machine.
    run(suite("limits")?.args(["--show-output", "--test-threads=1"]).args(args))?;
    if args.is_empty() {
        run(suite("api")?.env("API_TESTS_ON_A_CLUSTER", "1"))?;
    }
    Ok(())
}

pub(crate) fn failover(minutes: &OsStr) -> Result<()> {
    let whole: Option<u16> = minutes.to_str().and_then(|text| text.parse().ok());
    let whole = whole.filter(|&minutes| minutes > 0);
    let minutes = whole.with_context(|| format!("{minutes:?} is not a number of minutes"))?;
    let programs = Tools::find()?.testbed("release")?;
    run(cargo().args(["build", "--release", "--package", "ebla-cli"]))?;
    run(cargo()
        .envs(programs)
        .env("HEAVY_WRITING_SECONDS", (u32::from(minutes) * 60).to_string())
        .args(["test", "--release", "--package", "ebla-testbed", "--test", "cluster", "--"])
        .args(["--no-capture", "amid_heavy_writing"]))
}

pub(crate) fn overload(seconds: Option<&OsString>) -> Result<()> {
    let seconds = seconds.map_or("60".into(), |text| text.to_string_lossy());
    let seconds: NonZeroU16 =
        seconds.parse().with_context(|| format!("{seconds:?} is not a number of seconds"))?;
    let programs = Tools::find()?.testbed("release")?;
    run(cargo().args(["build", "--release", "--package", "ebla-cli"]))?;
    run(cargo()
        .envs(programs)
        .env("OVERLOAD_SECONDS", seconds.to_string())
        .args(["test", "--package", "ebla-testbed", "--test", "limits", "--"])
        .args(["--no-capture", "--test-threads=1", "overload::"]))
}
