//! The Webtable of the Bigtable paper: a row for each URL, with the page's last three versions in
//! `contents:` and the text of each link to it in `anchor:<referrer>`.

mod key;
mod links;
mod load;
mod show;
mod source;

use std::io::{self, ErrorKind::BrokenPipe};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use ebla::{Client, DEFAULT_INSTANCE, DEFAULT_PROJECT, Timestamp};
use url::Url;

use crate::source::Source;

const TABLE: &str = "webtable";
const CONTENTS: &str = "contents";
const ANCHOR: &str = "anchor";

/// Load a folder of HTML as the Bigtable paper's Webtable, and look into it
#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The server to use
    #[arg(long, global = true, value_name = "HOST:PORT")]
    #[arg(env = "BIGTABLE_EMULATOR_HOST", default_value = "127.0.0.1:8086")]
    server: String,
    /// Use no server, and run the database in this process, on this folder
    #[arg(long, global = true, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The table's project
    #[arg(long, global = true, env = "EBLA_PROJECT", default_value = DEFAULT_PROJECT)]
    project: String,
    /// The table's instance
    #[arg(long, global = true, env = "EBLA_INSTANCE", default_value = DEFAULT_INSTANCE)]
    instance: String,
}

#[derive(Subcommand)]
enum Command {
    /// Store a version of every page in a folder, and its links
    Load {
        /// The pages [default: the Rust toolchain's docs, or else Debian's python3-doc]
        folder: Option<PathBuf>,
        /// The URL of the folder [default: that of the docs, or else http://localhost/]
        #[arg(long, value_parser = key::parse_url)]
        url: Option<Url>,
        /// The version to write [default: microseconds since 1970]
        #[arg(long)]
        timestamp: Option<Timestamp>,
    },
    /// Show the stored versions of a page
    History(Address),
    /// Show the pages that link to a page
    Links(Address),
    /// Show the pages of a site, or those under one of its paths
    Site(Address),
}

#[derive(clap::Args)]
struct Address {
    /// Such as doc.rust-lang.org/std/index.html
    #[arg(value_parser = key::parse_url)]
    url: Url,
}

impl Cli {
    async fn run(self) -> Result<()> {
        let database = match &self.data {
            Some(folder) => Client::open(folder).await?,
            None => Client::connect(&self.server).await?,
        };
        let outcome = self.command.run(&database.instance(&self.project, &self.instance)?).await;
        database.close().await?;
        outcome
    }
}

impl Command {
    async fn run(self, client: &Client) -> Result<()> {
        let table = client.table(TABLE)?;
        match self {
            Self::Load { folder, url, timestamp } => {
                load::load(client, &Source::find(folder, url)?, timestamp).await
            }
            Self::History(Address { url }) => show::history(&table, &url).await,
            Self::Links(Address { url }) => show::links(&table, &url).await,
            Self::Site(Address { url }) => show::site(&table, &url).await,
        }
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = Cli::parse().run().await else { return ExitCode::SUCCESS };
    if error.downcast_ref().map(io::Error::kind) == Some(BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}
