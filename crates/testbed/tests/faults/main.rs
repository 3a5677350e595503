//! Real processes under random faults. Porcupine judges what their clients were told.
//!
//! The seed decides the faults and the calls. It cannot decide their timing, so a failure leaves
//! its history and the nodes' logs behind.

#![expect(clippy::unwrap_used, reason = "the helpers of a test fail by panicking too")]

mod clients;
mod history;
mod rig;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ebla_testbed::Link;
use fastrand::Rng;
use tokio::time::sleep;

use crate::history::{Action, Call, Cells, illegal_rows};
use crate::rig::{Fault, NODES};
use crate::run::Run;

/// Every kind of fault, in random order, so that even a short run meets them all.
fn deck(random: &mut Rng) -> Vec<Fault> {
    use Fault::*;
    let links = [Link::Broken, Link::Silent, Link::Stalled, Link::OneWay];
    let mut deck = vec![KillAll, KillEtcd, PauseEtcd, WipeEtcd, PauseStore];
    for fault in [Kill, Kill, Pause, Pause, Terminate, Drain] {
        deck.push(fault(random.usize(..NODES)));
    }
    for fault in [CutFromNodes, CutFromEtcd, CutFromStore, CutFromAll] {
        deck.push(fault(random.usize(..NODES), random.choice(links).unwrap()));
    }
    random.shuffle(&mut deck);
    deck
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

/// A new folder, which only a test that passes removes.
fn evidence_folder() -> PathBuf {
    let folder = tempfile::Builder::new().prefix("faults-").tempdir_in(env!("CARGO_TARGET_TMPDIR"));
    folder.unwrap().keep()
}

#[tokio::test(flavor = "multi_thread")]
async fn histories_under_faults_are_linearizable() {
    let duration = Duration::from_secs(60 * setting("FAULT_MINUTES").unwrap_or(1));
    let seed = setting("FAULT_SEED").unwrap_or_else(|| fastrand::u64(..1_000_000));
    let (mut random, folder) = (Rng::with_seed(seed), evidence_folder());
    println!("seed {seed}; a failure leaves its history and logs in {}", folder.display());
    let mut run = Run::start(&folder, &mut random).await;
    run.recovery().await;

    let (began, mut faults, mut slowest) = (Instant::now(), Vec::new(), Duration::ZERO);
    let mut counts = BTreeMap::<String, u64>::new();
    while began.elapsed() < duration {
        // A later fault of a round tends to strike while the cluster deals with an earlier one.
        for _ in 0..random.usize(1..=3) {
            if faults.is_empty() {
                faults = deck(&mut random);
            }
            let fault = faults.pop().unwrap();
            if run.rig.inflict(fault, &run.client).await {
                let name = format!("{fault:?}");
                println!("{:7.1} s  {name}", began.elapsed().as_secs_f64());
                *counts.entry(name.split('(').next().unwrap().into()).or_default() += 1;
            }
            sleep(Duration::from_millis(random.u64(..3_000))).await;
        }
        sleep(Duration::from_millis(random.u64(..4_000))).await;
        run.rig.heal();
        println!("{:7.1} s  healed", began.elapsed().as_secs_f64());
        if random.u8(..4) > 0 {
            slowest = slowest.max(run.recovery().await);
            sleep(Duration::from_millis(random.u64(..2_000))).await;
        }
    }
    // What is read from here on comes from the store.
    run.rig.inflict(Fault::KillAll, &run.client).await;
    run.rig.heal();
    let (notes, chores, _rig) = run.finish().await;

    let history = &notes.history;
    let rows: BTreeSet<_> = history.iter().map(|call| &call.key).collect();
    let reads = history.iter().filter(|call| matches!(call.action, Action::Read { .. })).count();
    let unknown = history.iter().filter(|call| call.end.is_none()).count();
    println!("{} faults: {counts:?}", counts.values().sum::<u64>());
    println!(
        "{} splits, {} compactions, {} moves",
        chores.splits, chores.compactions, chores.moves
    );
    println!("the slowest recovery after healing took {slowest:.1?}");
    println!("{} rows, read {reads} times; {} reads failed", rows.len(), notes.failed_reads);
    let (acknowledged, refused) = (history.len() - reads - unknown, notes.refusals);
    println!(
        "changes: {acknowledged} acknowledged, {refused} refused, {unknown} of unknown outcome"
    );
    assert_eq!(illegal_rows(history, &folder), [""; 0], "these rows are not linearizable");
    println!("Porcupine finds every row linearizable");
    assert_eq!(notes.surprises, [], "no fault should cause these errors");
    std::fs::remove_dir_all(folder).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_doctored_history_is_not_linearizable() {
    let folder = evidence_folder();
    let mut run = Run::start(&folder, &mut Rng::with_seed(1)).await;
    for _ in 0..3 {
        run.recovery().await;
    }
    let history = run.finish().await.0.history;
    assert_eq!(illegal_rows(&history, &folder), [""; 0]);

    let is_add = |call: &Call| matches!(call.action, Action::Add { .. }) && call.end.is_some();
    let add = history.iter().rposition(is_add).unwrap();
    let Call { key, action: Action::Add { amount, .. }, .. } = &history[add] else {
        unreachable!()
    };
    let last_read = history.iter().rposition(|call| call.key == *key).unwrap();
    let Action::Read { seen } = history[last_read].action else { unreachable!() };
    let reading = |seen| {
        let mut history = history.clone();
        history[last_read].action = Action::Read { seen };
        history
    };
    let without_add = [&history[..add], &history[add + 1..]].concat();
    let mut early_read = history.clone();
    (early_read[last_read].start, early_read[last_read].end) = (0, Some(0));
    for (flaw, doctored) in [
        ("a lost increment", reading(Cells { count: seen.count - amount, ..seen })),
        ("an increment applied twice", reading(Cells { count: seen.count + amount, ..seen })),
        ("a row torn between its families", reading(Cells { b: seen.b + 1, ..seen })),
        ("a stale read", reading(Cells::default())),
        ("a read of the future", early_read),
        ("a refused increment that was applied", without_add),
    ] {
        assert_eq!(illegal_rows(&doctored, &folder), [key.as_str()], "{flaw} went unnoticed");
    }

    // Had its outcome been unknown, the same increment would have been free to apply.
    let mut in_doubt = history.clone();
    in_doubt[add].end = None;
    assert_eq!(illegal_rows(&in_doubt, &folder), [""; 0]);
    std::fs::remove_dir_all(folder).unwrap();
}
