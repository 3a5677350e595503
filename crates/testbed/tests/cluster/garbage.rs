//! Every object in the bucket has a reason to be there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use ebla::{Family, GcRule, LocalityGroup, RowMutation, Schema};
use ebla_testbed::Cluster;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value;

use crate::bucket;
use crate::harness::{PATIENCE, connect, eventually, with_short_lease, within};
use crate::ledger::busy;

const ROUNDS: usize = 4;
const BATCHES_PER_ROUND: usize = 10;

#[tokio::test(flavor = "multi_thread")]
async fn a_soak_leaves_no_orphans_and_a_dropped_table_leaves_no_data() {
    let small_tablets = |serve, _: &_| with_short_lease(serve).option("--tablet-size", "128KiB");
    let mut cluster = Cluster::start(3, small_tablets).unwrap();
    let (ledger, traffic) = busy(&cluster.nodes).await;
    let client = connect(&cluster.nodes[0]).await;
    let schema = Schema::default().with_family("f", Family::new(GcRule::MaxVersions(1)));
    // Blocks shrink with the tablets, whose sizes are known only to within a block of each file.
    let group = LocalityGroup { block_bytes: 1 << 10, ..LocalityGroup::default() };
    let schema = schema.with_group("f", group);
    let soak = client.create_table("soak", schema).await.unwrap();
    let (mut random, mut starts) = (fastrand::Rng::with_seed(1), cluster.nodes.len());
    for round in 0..ROUNDS {
        for batch_number in 0..BATCHES_PER_ROUND {
            let row = |_| {
                let value: Vec<_> = (0..1000).map(|_| random.u8(..)).collect();
                RowMutation::new(format!("{:04}", random.u32(..3000))).set("f", "", value)
            };
            let batch: Vec<_> = (0..100).map(row).collect();
            eventually("a batch is written", async || {
                soak.apply_batch(batch.clone()).await?.into_iter().collect::<ebla::Result<()>>()
            })
            .await;
            // A node that dies amid flushes and compactions leaves files that nothing names.
            if round % 2 == 1 && batch_number == BATCHES_PER_ROUND / 2 {
                cluster.restart_node(round / 2).unwrap();
                starts += 1;
            }
        }
        eventually("the table is compacted", async || soak.compact().await).await;
    }
    traffic.finish(&cluster.nodes).await;
    let tablets = client.service().tablets(&within(PATIENCE), soak.name()).await.unwrap();
    assert!(tablets.len() > 10, "only {} tablets", tablets.len());

    let store = bucket::under(&cluster.minio, Cluster::PREFIX);
    let running = cluster.nodes.len();
    eventually("no orphan is left", async || account(&store, starts, running).await).await;

    soak.delete().await.unwrap();
    ledger.table.delete().await.unwrap();
    for table in [&soak, &ledger.table] {
        client.purge(table.id()).await.unwrap();
    }
    // Before any election, whose sweep would hide a deletion that freed nothing.
    eventually("the tables' files are freed", async || {
        let sizes = account(&store, starts, running).await?;
        let names = sizes.keys().filter_map(|name| name.strip_prefix("manifests/"));
        let tables: BTreeSet<_> = names.map(|name| name.split('-').next()).collect();
        ensure!(tables.len() <= 2, "{sizes:?}");
        Ok(())
    })
    .await;
    // A running node keeps its log until it has been idle for a while, or stops.
    for mut node in cluster.nodes.drain(..) {
        node.process.stop().unwrap();
    }
    cluster.add_node().unwrap();
    eventually("only the system's two tables are left", async || {
        let sizes = account(&store, starts + 1, 1).await?;
        let names = sizes.keys().filter_map(|name| name.strip_prefix("manifests/"));
        let tables: BTreeSet<_> = names.map(|name| name.split('-').next()).collect();
        let bytes: u64 = sizes.values().sum();
        ensure!(tables.len() <= 2 && bytes < 100_000, "{sizes:?}");
        println!("{} objects of {bytes} bytes are left", sizes.len());
        Ok(())
    })
    .await;
}

/// Holds the store to docs/formats.md, and returns the size of each object. `starts` is how many
/// processes have served it, of which `running` still do.
async fn account(
    store: &impl ObjectStore,
    starts: usize,
    running: usize,
) -> Result<BTreeMap<String, u64>> {
    let sizes = bucket::list(store).await;
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for name in sizes.keys().filter(|name| !["EBLA", "NODE_KEY"].contains(&name.as_str())) {
        by_folder.entry(name.split('/').next().unwrap()).or_default().push(name.as_str());
    }
    let mut named = BTreeSet::new();
    for &name in by_folder.get("manifests").context("no manifests")? {
        let text = store.get(&name.into()).await?.bytes().await?;
        let (_header, json) = str::from_utf8(&text)?.split_once('\n').context("no header")?;
        files_named(&serde_json::from_str(json)?, &mut named);
    }
    for (folder, names) in by_folder {
        match folder {
            "sstables" => {
                let found: BTreeSet<_> = names.into_iter().map(String::from).collect();
                let odd: Vec<_> = found.symmetric_difference(&named).collect();
                ensure!(odd.is_empty(), "orphaned or missing: {odd:?}");
            }
            "manifests" | "schemas" | "catalog" => {
                let old: Vec<_> =
                    names.windows(2).filter(|pair| series(pair[0]) == series(pair[1])).collect();
                ensure!(old.is_empty(), "old versions: {old:?}");
            }
            "servers" => ensure!(names.len() <= 2 * starts, "{names:?}"),
            // Of a log that has ended, only the seal stays.
            "commits" => {
                let lengths: Vec<_> = names
                    .chunk_by(|a, b| a.split('-').next() == b.split('-').next())
                    .map(<[_]>::len)
                    .collect();
                let unfinished = lengths.iter().filter(|&&length| length > 1).count();
                ensure!(lengths.len() <= starts && unfinished <= running, "logs of {lengths:?}");
            }
            _ => bail!("unknown objects: {names:?}"),
        }
    }
    Ok(sizes)
}

/// The name of a numbered object, less its number.
fn series(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(series, _)| series)
}

fn files_named(manifest: &Value, files: &mut BTreeSet<String>) {
    if let Some(numbers) = manifest["file"].as_array() {
        let hex: Vec<_> =
            numbers.iter().map(|it| format!("{:016x}", it.as_u64().unwrap())).collect();
        files.insert(format!("sstables/{}.sst", hex.join("-")));
    }
    let fields = manifest.as_object().into_iter().flat_map(|object| object.values());
    for part in fields.chain(manifest.as_array().into_iter().flatten()) {
        files_named(part, files);
    }
}
