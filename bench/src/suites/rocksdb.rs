//! Embedded Ebla against RocksDB: one client thread, the same memory and the same syncs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use ebla_bench::Keys::Uniform;
use ebla_bench::Settings;
use ebla_bench::Shape::{Columns, Large, Narrow, Tiny, Versions, Wide};
use ebla_bench::Workload::{CachedRead, CachedScan, Load, Scan};

use crate::Args;
use crate::api::Embedded;
use crate::compare::{Comparison, cases, select};
use crate::driver::Driver;
use crate::measure::Subject;
use crate::process::Process;
use crate::workshop::{Workshop, complete, install_once};

const PACKAGES: [&str; 2] = ["rocksdb=11.8.1", "jemalloc=5"];
/// Half of the default table, so that a scan reads files and its first tenth fits the cache.
const MEMORY_BYTES: u64 = 512 << 20;

pub(crate) fn run(args: &Args, workshop: &Workshop) -> Result<()> {
    let folder = workshop.scratch()?;
    let mut command = Command::new(build_driver(workshop)?);
    let client = Process::spawn(command.arg(folder.path()).arg(MEMORY_BYTES.to_string()))?;
    let mut rocksdb = Subject::new(Driver { client, server: None });
    let mut ebla = Subject::new(Embedded::new(workshop, MEMORY_BYTES)?);
    println!("\n## Embedded, against RocksDB");

    let targets = [(Load, 2.0), (CachedRead, 2.0), (Scan, 2.0), (CachedScan, 2.0)];
    let listed = [Narrow, Wide, Tiny, Large, Columns, Versions]
        .map(|shape| cases(shape, Uniform, if shape == Wide { &targets } else { &targets[..3] }));
    let settings = Settings { in_flight: 1, batch_rows: 1_000, ..args.settings() };
    let comparison = Comparison {
        peer: "RocksDB",
        rows: args.rows.unwrap_or(1_000_000),
        huge_rows_max: u64::MAX,
        settings,
    };
    comparison.run(&select(args, &listed), &mut ebla, &mut rocksdb)?;
    ebla.store.close().map(drop)
}

fn build_driver(workshop: &Workshop) -> Result<PathBuf> {
    let home = workshop.home("rocksdb");
    install_once(&home, &PACKAGES.join(" "), || {
        let mut create = Command::new("micromamba");
        create.args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"]);
        complete(create.arg(&home).args(PACKAGES))
    })?;
    let (folder, libraries) = (workshop.home("rocksdb-driver"), home.join("lib"));
    let (source, binary) = (workshop.source("rocksdb/driver.cc"), folder.join("driver"));
    install_once(&folder, &(PACKAGES.join(" ") + &fs::read_to_string(&source)?), || {
        fs::create_dir_all(&folder)?;
        let mut compile = Command::new("c++");
        compile.args(["-std=c++20", "-O3", "-DNDEBUG", "-Wall", "-Wextra", "-Wshadow", "-Werror"]);
        compile.arg("-isystem").arg(home.join("include")).arg(&source).arg("-o").arg(&binary);
        compile.arg("-L").arg(&libraries).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries);
        // Linked first, the allocator that RocksDB recommends serves the whole process.
        complete(compile.args(["-Wl,--no-as-needed", "-ljemalloc", "-lrocksdb"]))
    })?;
    Ok(binary)
}
