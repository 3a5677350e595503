//! What a call has taken comes back, however the call ends.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ebla::{Client, Family, Query, RowMutation, Schema};
use ebla_testbed::{Process, Serve, free_address, program};
use futures_util::future::join_all;
use tokio::net::TcpStream;

use crate::caller::{Caller, Request, outcome};
use crate::{create_table, noise, peak_mebibytes, until};

fn files(folder: &Path) -> BTreeSet<PathBuf> {
    std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn readers_that_stall_vanish_or_run_out_of_time_keep_no_files() {
    let folder = tempfile::tempdir().unwrap();
    let node = Serve::on(folder.path()).start().unwrap();
    let table = create_table(&node).await;
    // Only a read that is within a row holds on to its files.
    let cell = |row: RowMutation, cell: u8| row.set("f", [cell], noise(cell.into(), 100 << 10));
    table.apply((0..120).fold(RowMutation::new("wide"), cell)).await.unwrap();
    table.apply((0..120).fold(RowMutation::new("wider"), cell)).await.unwrap();
    let (sstables, read) =
        (folder.path().join("sstables"), Request::read(table.name(), &Query::all()));

    for ending in ["is cancelled", "loses its connection", "runs out of time"] {
        table.compact().await.unwrap();
        let (before, mut caller) = (files(&sstables), Some(Caller::connect(node.address).await));
        let timeout = (ending == "runs out of time").then_some(Duration::from_secs(3));
        let mut reply = Some(caller.as_ref().unwrap().send(&read, timeout).await.unwrap());
        table.apply(RowMutation::new("wide").set("f", "new", "")).await.unwrap();
        table.compact().await.unwrap();
        match ending {
            "is cancelled" => drop(reply.take()),
            "loses its connection" => drop(caller.take()),
            _ => {}
        }
        until(&format!("a read that {ending} lets go"), async || {
            files(&sstables).is_disjoint(&before)
        })
        .await;
    }
}

#[tokio::test]
async fn many_reads_and_appends_of_large_cells_take_turns() {
    const CELLS: u64 = 12;
    let folder = tempfile::tempdir().unwrap();
    // The allocator would otherwise keep freed memory for a moment, and hide what the server holds.
    let serve = Serve::on(folder.path()).variable("MIMALLOC_PURGE_DELAY", "0");
    let node = serve.option("--memory", "64MiB").start().unwrap();
    let table = create_table(&node).await;
    for cell in 0..CELLS {
        let write = RowMutation::new(cell.to_string()).set("f", "", noise(cell, 4 << 20));
        table.apply(write).await.unwrap();
    }
    let call = async |index: u64| {
        let (caller, key) = (Caller::connect(node.address).await, (index % CELLS).to_string());
        let request = match index / CELLS % 2 {
            0 => Request::read(table.name(), &Query::keys([key])),
            _ => Request::append(table.name(), &key),
        };
        outcome(caller.send(&request, None)).await
    };
    assert_eq!(join_all((0..8 * CELLS).map(call)).await, ["Ok"; 8 * CELLS as usize]);
    let row = table.get("0").await.unwrap().unwrap();
    assert!(row.value("f", "").unwrap() == [noise(0, 4 << 20), b"++++".into()].concat());
    let peak = peak_mebibytes(&node);
    println!("peak resident memory: {peak} MiB");
    // All at once they would take 384 MiB, and twice that with their copies.
    assert!(peak <= 192);
}

#[tokio::test]
async fn silent_connections_leave_descriptors_for_files_and_are_closed_in_the_end() {
    let (folder, address) = (tempfile::tempdir().unwrap(), free_address().unwrap().to_string());
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -n 200 && exec \"$@\"", "sh"]).arg(program("ebla"));
    command.args(["serve", "--listen", &address, "--data"]).arg(folder.path());
    let mut server = Process::start("the server", &mut command).unwrap();
    server.wait_until_ready(|it| it.output().contains("BIGTABLE_EMULATOR_HOST=")).unwrap();
    let client = Client::connect(&address).await.unwrap();

    let mut silent = Vec::new();
    for _ in 0..250 {
        silent.push(TcpStream::connect(&address).await.unwrap());
    }
    let is_refusing = async || server.output().contains("takes 100 connections");
    until("connections are refused", is_refusing).await;
    let schema = Schema::default().with_family("f", Family::default());
    let table = client.create_table("t", schema).await.unwrap();
    table.apply(RowMutation::new("r").set("f", "", "v")).await.unwrap();
    table.compact().await.unwrap();
    until("the silent ones are closed", async || Client::connect(&address).await.is_ok()).await;
}
