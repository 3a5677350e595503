//! Kills the server again and again under load. No acknowledged write may be lost, no row torn
//! across families, no counter or sum inexact, and nothing that a reader saw may vanish.
//!
//! A kill comes after a seeded number of writes and not after a time, so a slow machine does the
//! same work as a fast one.

mod ledger;
mod load;

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ebla::{Client, Table};
use fastrand::Rng;
use rustix::process::Signal;
use tokio::task::JoinSet;
use tokio::time::sleep;

use self::ledger::{FAMILIES, Kind, Ledger, ROWS};
use self::load::{Load, Role};
use crate::harness::{Outcome, Server, serve};

const KILLS: usize = 10;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kills_lose_nothing() {
    survive_kills(1, "").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn kills_lose_nothing_amid_flushes_and_splits() {
    let tablets = survive_kills(2, "--memory 64MiB --tablet-size 1MB").await;
    assert!(tablets >= 4, "the table split into only {tablets} tablets");
}

/// Returns the number of tablets at the end.
async fn survive_kills(seed: u64, options: &str) -> usize {
    let mut random = Rng::with_seed(seed);
    let folder = tempfile::tempdir().unwrap();
    let command = &mut serve(folder.path(), options);
    let ledger = Arc::new(Ledger::new(&mut random));

    Server::start(command).ebla(&format!("create t {FAMILIES}")).succeeds();
    for round in 0..KILLS {
        let server = Server::start(command);
        let load = Arc::new(Load::new(audit(&server, &ledger).await, ledger.clone()));
        let mut clients = JoinSet::new();
        for role in Role::usual().into_iter().chain((round % 4 == 2).then_some(Role::Compactor)) {
            clients.spawn(load.clone().play(role, random.fork()));
        }

        let rows = random.usize(100..3000);
        while load.rows_written.load(SeqCst) < rows {
            assert!(clients.try_join_next().is_none(), "a client failed in round {round}");
            sleep(Duration::from_millis(1)).await;
        }
        std::thread::sleep(Duration::from_micros(random.u64(..5000)));
        load.doomed.store(true, SeqCst);
        assert_eq!(server.stop(Signal::KILL).signal(), Some(Signal::KILL.as_raw()));
        // Answers that were on their way still count. Readers would go on retrying for seconds.
        sleep(Duration::from_millis(50)).await;
        clients.abort_all();
        while let Some(ended) = clients.join_next().await {
            assert!(!ended.is_err_and(|why| why.is_panic()), "a client failed in round {round}");
        }

        if random.bool() {
            let _killed_in_recovery = Server::spawn(command);
            sleep(Duration::from_millis(random.u64(..100))).await;
        }
    }

    let server = Server::start(command);
    let table = audit(&server, &ledger).await;
    for row in [Kind::Counter.rows(), Kind::Sum.rows()].concat() {
        assert!(ledger.known(row) > 0, "row {row} was never exercised");
    }
    table.sample_keys().await.unwrap().len()
}

/// Checks every row of a server that has just started.
async fn audit(server: &Server, ledger: &Ledger) -> Table {
    let client = Client::connect(&server.address).await.unwrap();
    let table = client.with_timeout(Duration::from_secs(120)).table("t").unwrap();
    ledger.check(&table, 0, ROWS - 1).await.unwrap();
    ledger.forget_unapplied();
    table
}
