//! The chores that run a cluster.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use xtask::{cargo, run};

use crate::tools::Tools;

pub(crate) fn serve() -> Result<()> {
    let tools = Tools::find()?;
    let programs = tools.testbed("release")?;
    run(cargo().args(["build", "--release", "--package", "ebla-cli"]))?;
    run(cargo().args(["build", "--package", "ebla-testbed"]))?;
    // It takes this process's place, so that a signal reaches the one who can stop the servers.
    Err(Command::new(tools.built("debug", "ebla-testbed")).envs(programs).exec().into())
}
