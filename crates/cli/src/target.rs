//! Which server and instance a client command addresses. An option beats the environment, the
//! environment beats the default, and an empty variable counts as unset.

use anyhow::Result;
use ebla::{Client, DEFAULT_INSTANCE, DEFAULT_PROJECT, Table};

/// Where a server listens, and a client looks for it, unless told otherwise.
pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:8086";

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every client command")]
pub(crate) struct Target {
    /// The server [default: $EBLA_SERVER, or $BIGTABLE_EMULATOR_HOST, or 127.0.0.1:8086]
    #[arg(long, global = true, value_name = "HOST:PORT")]
    server: Option<String>,
    /// The project [default: $EBLA_PROJECT, or local]
    #[arg(long, global = true)]
    project: Option<String>,
    /// The instance [default: $EBLA_INSTANCE, or default]
    #[arg(long, global = true)]
    instance: Option<String>,
}

impl Target {
    /// Whether the command line has `--server`.
    pub(crate) fn names_server(&self) -> bool {
        self.server.is_some()
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        let server =
            choose(&self.server, &["EBLA_SERVER", "BIGTABLE_EMULATOR_HOST"], DEFAULT_ADDRESS);
        let project = choose(&self.project, &["EBLA_PROJECT"], DEFAULT_PROJECT);
        let instance = choose(&self.instance, &["EBLA_INSTANCE"], DEFAULT_INSTANCE);
        Ok(Client::connect(&server).await?.instance(&project, &instance)?)
    }

    pub(crate) async fn table(&self, id: &str) -> Result<Table> {
        Ok(self.client().await?.table(id)?)
    }
}

fn choose(option: &Option<String>, variables: &[&str], default: &str) -> String {
    let set = variables.iter().filter_map(std::env::var_os).find(|value| !value.is_empty());
    let set = set.map(|value| value.to_string_lossy().into_owned());
    option.clone().or(set).unwrap_or_else(|| default.into())
}
