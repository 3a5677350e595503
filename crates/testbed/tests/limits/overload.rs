//! Far more clients and calls than a server can serve. It must live, stay within twice its
//! `--memory`, and serve as before once they have gone.
//!
//! The driver shares the server's cores, so most of the load is in calls that are cheap to send and
//! dear to answer. First a few callers find the sustainable rate, each waiting for its answer. Then
//! the same mix is sent at ten times that rate, by the clock, whether or not answers come.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ebla::{Filter, Query, RowMutation, Table};
use ebla_testbed::{Cluster, Node, Serve};
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;
use tokio::time::sleep_until;

use crate::caller::{Caller, Request, outcome};
use crate::{connect, create_table, noise, peak_mebibytes};

const MEMORY: &str = "256MiB";
const PEAK_MEBIBYTES_MAX: u64 = 512;
const CONNECTIONS: usize = 2000;
/// Of those, so many ask for much and never take it, and so many send what can never fit.
const STALLED: usize = 200;
const OVERSIZED: usize = 20;
const OVERLOAD: f64 = 10.0;
/// Enough to keep the server busy, and too few to make it refuse any.
const PATIENT_CALLERS: usize = 16;
const DEADLINE: Duration = Duration::from_secs(5);
const ROWS: u64 = 16_000;
const ROW_BYTES: usize = 1 << 10;
const LARGE_CELLS: u64 = 4;
const LARGE_CELL_BYTES: usize = 6 << 20;

fn key(row: u64) -> String {
    format!("row{row:05}")
}

async fn load(table: &Table) {
    let row = |row| RowMutation::new(key(row)).set("f", "", noise(row, ROW_BYTES));
    for first in (0..ROWS).step_by(1000) {
        let outcomes = table.apply_batch((first..first + 1000).map(row)).await.unwrap();
        outcomes.into_iter().for_each(Result::unwrap);
    }
    for cell in 0..LARGE_CELLS {
        let large = RowMutation::new(format!("large{cell}"));
        table.apply(large.set("f", "", noise(cell, LARGE_CELL_BYTES))).await.unwrap();
    }
}

/// Of every five calls, two read a row, one writes 32 KiB, and two search 8 MB with a pattern.
fn mix(table: &Table) -> Vec<Request> {
    let (name, mut random) = (table.name(), fastrand::Rng::with_seed(1));
    let pattern = Filter::ValueRegex(r"\C*needle\C*".into());
    let request = |index: u64| match index % 5 {
        0 | 2 => Request::read(name, &Query::keys([key(random.u64(..ROWS))])),
        1 | 3 => {
            let start = random.u64(..ROWS / 2);
            let rows = Query::range(key(start)..key(start + ROWS / 2));
            Request::read(name, &rows.filter(pattern.clone()))
        }
        _ => {
            let write = RowMutation::new(format!("written{index}"));
            Request::write(name, &write.set_at("f", "", 0, noise(index, 32 << 10)))
        }
    };
    (0..10_000).map(request).collect()
}

/// The calls a second that are answered while every one is.
async fn sustainable_rate(entry: &Node, mix: &[Request], time: Duration) -> f64 {
    let began = Instant::now();
    let call_in_turn = async |first: usize| {
        let (caller, mut calls) = (Caller::connect(entry.address).await, 0);
        for request in mix.iter().cycle().skip(first * 601) {
            assert_eq!(outcome(caller.send(request, None)).await, "Ok");
            calls += 1;
            if began.elapsed() >= time {
                break;
            }
        }
        calls
    };
    let calls: u32 = join_all((0..PATIENT_CALLERS).map(call_in_turn)).await.into_iter().sum();
    f64::from(calls) / began.elapsed().as_secs_f64()
}

async fn overload(entry: &Node, table: &Table, mix: &[Request], rate: f64, time: Duration) {
    let mut callers = Vec::new();
    for _ in 0..CONNECTIONS {
        callers.push(Caller::connect(entry.address).await);
    }
    let (stalled, callers) = callers.split_at(STALLED);
    let (oversized, callers) = callers.split_at(OVERSIZED);
    let name = table.name();
    let too_large = Request::write(name, &RowMutation::new("r").set("f", "", vec![0; 64 << 20]));
    let much = |index: usize| match index as u64 % (4 * LARGE_CELLS) {
        0 => Request::append(name, "large0"),
        cell @ ..LARGE_CELLS => Request::read(name, &Query::keys([format!("large{cell}")])),
        _ => Request::read(name, &Query::prefix("row")),
    };

    let (began, count) = (Instant::now(), (rate * time.as_secs_f64()) as usize);
    let (mut calls, mut refusals, mut unread) = (JoinSet::new(), JoinSet::new(), Vec::new());
    for (index, request) in mix.iter().cycle().take(count).enumerate() {
        sleep_until((began + Duration::from_secs_f64(index as f64 / rate)).into()).await;
        calls.spawn(outcome(callers[index % callers.len()].send(request, Some(DEADLINE))));
        // The bad callers come at an even pace too.
        while unread.len() * count < STALLED * (index + 1) {
            let turn = unread.len();
            unread.push(stalled[turn].send(&much(turn), None));
            refusals.spawn(outcome(oversized[turn % OVERSIZED].send(&too_large, None)));
        }
    }
    let offered = count as f64 / began.elapsed().as_secs_f64();
    let mut outcomes = BTreeMap::<_, usize>::new();
    calls.join_all().await.into_iter().for_each(|it| *outcomes.entry(it).or_default() += 1);
    println!("offered {offered:.0} calls/s on {CONNECTIONS} connections: {outcomes:?}");
    let expected = ["Ok", "DeadlineExceeded", "Unavailable", "Reset"];
    assert!(outcomes.keys().all(|outcome| expected.contains(&&**outcome)), "{outcomes:?}");
    assert_eq!(refusals.join_all().await, ["ResourceExhausted"; STALLED]);
}

/// Overloads the first of `nodes`.
async fn survives(nodes: &mut [Node]) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let seconds = std::env::var("OVERLOAD_SECONDS").map_or(8, |text| text.parse().unwrap());
    let time = Duration::from_secs(seconds);

    let table = create_table(&nodes[0]).await;
    load(&table).await;
    let mix = mix(&table);
    let rate = sustainable_rate(&nodes[0], &mix, time / 4).await;
    println!("sustained {rate:.0} calls/s");
    overload(&nodes[0], &table, &mix, OVERLOAD * rate, time).await;
    println!("then sustained {:.0} calls/s", sustainable_rate(&nodes[0], &mix, time / 4).await);

    let mut rows = table.scan(Query::prefix("row")).await.unwrap();
    for row in 0..ROWS {
        let read = rows.next().await.unwrap().unwrap();
        assert_eq!(read.value("f", ""), Some(&noise(row, ROW_BYTES)[..]));
    }
    for node in nodes {
        node.process.check_running().unwrap();
        let peak = peak_mebibytes(node);
        println!("peak resident memory: {peak} MiB");
        assert!(peak <= PEAK_MEBIBYTES_MAX);
    }
}

#[tokio::test]
async fn one_machine_survives() {
    let folder = tempfile::tempdir().unwrap();
    survives(&mut [Serve::on(folder.path()).option("--memory", MEMORY).start().unwrap()]).await;
}

/// The first node is drained, so it forwards every call and the second answers them all.
#[tokio::test]
async fn a_cluster_survives() {
    let mut cluster = Cluster::start(2, |serve, _| serve.option("--memory", MEMORY)).unwrap();
    let entry = &cluster.nodes[0];
    connect(entry).await.drain(&entry.address.to_string()).await.unwrap();
    survives(&mut cluster.nodes).await;
}
