//! Real processes at the end of what they have: memory, descriptors and disk.
//!
//! Rates are printed, never asserted. These tests need Linux, for `/proc` and for mounts.

#![expect(clippy::unwrap_used, reason = "the helpers of a test fail by panicking too")]

mod caller;
mod full_disk;
mod overload;
mod release;

use std::time::{Duration, Instant};

use ebla::{Client, Family, GcRule, Schema, Table};
use ebla_testbed::Node;

/// How long anything may take that the product promises within seconds.
const PATIENCE: Duration = Duration::from_secs(60);

async fn connect(node: &Node) -> Client {
    Client::connect(&node.address.to_string()).await.unwrap().with_timeout(PATIENCE)
}

/// The table `t`, whose family `f` keeps one version.
async fn create_table(node: &Node) -> Table {
    let schema = Schema::default().with_family("f", Family::new(GcRule::MaxVersions(1)));
    connect(node).await.create_table("t", schema).await.unwrap()
}

/// Bytes that do not compress, and are the same for the same `seed`.
fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// The most memory that a node has had resident.
fn peak_mebibytes(node: &Node) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", node.process.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim().trim_end_matches(" kB").parse::<u64>().unwrap() >> 10
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !holds().await {
        assert!(began.elapsed() < PATIENCE, "waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
