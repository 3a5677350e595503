//! Every object in the bucket has a reason to be there.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use ebla::{Family, GcRule, RowMutation, Schema};
use ebla_testbed::Cluster;
use object_store::{ObjectStore, ObjectStoreExt};
use serde_json::Value;

use crate::bucket;
use crate::harness::{PATIENCE, connect, eventually, with_short_lease, within};
use crate::ledger::busy;

const ROUNDS: usize = 6;
const BATCHES_PER_ROUND: usize = 10;

#[tokio::test(flavor = "multi_thread")]
async fn a_soak_leaves_no_orphans_and_a_dropped_table_leaves_no_data() {
    let small_tablets = |serve, _: &_| with_short_lease(serve).option("--tablet-size", "128KiB");
    let mut cluster = Cluster::start(3, small_tablets).unwrap();
    let (ledger, traffic) = busy(&cluster.nodes).await;
    let client = connect(&cluster.nodes[0]).await;
    let schema = Schema::default().with_family("f", Family::new(GcRule::MaxVersions(1)));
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
            if round % 3 == 1 && batch_number == BATCHES_PER_ROUND / 2 {
                cluster.restart_node(round / 3).unwrap();
                starts += 1;
            }
        }
        eventually("the table is compacted", async || soak.compact().await).await;
    }
    traffic.finish(&cluster.nodes).await;
    let tablets = client.service().tablets(&within(PATIENCE), soak.name()).await.unwrap();
    assert!(tablets.len() > 10, "only {} tablets", tablets.len());

    let store = bucket::under(&cluster.minio, Cluster::PREFIX);
    let tidy = async |most_bytes: u64| {
        let sizes = account(&store, starts).await?;
        let bytes: u64 = sizes.values().sum();
        ensure!(bytes < most_bytes, "{bytes} bytes in {sizes:#?}");
        println!("{} objects hold {bytes} bytes", sizes.len());
        Ok(sizes)
    };
    let before = eventually("no orphan is left", async || tidy(u64::MAX).await).await;
    soak.delete().await.unwrap();
    ledger.table.delete().await.unwrap();
    eventually("only the system's tables have manifests", async || {
        let sizes = tidy(before.values().sum::<u64>() / 10).await?;
        let manifests = sizes.keys().filter_map(|name| name.strip_prefix("manifests/"));
        let tables: BTreeSet<_> = manifests.map(|name| name.split('-').next()).collect();
        ensure!(tables.len() <= 2, "{sizes:#?}");
        Ok(())
    })
    .await;
}

/// Holds the store to docs/formats.md, and returns the size of each object. `starts` is how many
/// processes have served it.
async fn account(store: &impl ObjectStore, starts: usize) -> Result<BTreeMap<String, u64>> {
    let sizes = bucket::list(store).await;
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for name in sizes.keys().filter(|name| *name != "EBLA") {
        by_folder.entry(name.split('/').next().unwrap()).or_default().push(name.as_str());
    }
    let mut named = BTreeSet::new();
    for &name in by_folder.get("manifests").context("no manifests")? {
        let text = store.get(&name.into()).await?.bytes().await?;
        let (_header, json) = str::from_utf8(&text)?.split_once('\n').context("no header")?;
        files_named(&serde_json::from_str(json)?, &mut named);
    }
    for (folder, names) in by_folder {
        let series: BTreeSet<_> =
            names.iter().map(|name| name.rsplit_once('-').map(|it| it.0)).collect();
        match folder {
            "sstables" => {
                let found: BTreeSet<_> = names.into_iter().map(String::from).collect();
                let odd: Vec<_> = found.symmetric_difference(&named).collect();
                ensure!(odd.is_empty(), "orphaned or missing: {odd:?}");
            }
            "manifests" | "schemas" | "catalog" => {
                ensure!(series.len() == names.len(), "old versions among {names:#?}");
            }
            "servers" => ensure!(names.len() <= 2 * starts, "{names:#?}"),
            "commits" => ensure!(names.len() <= starts, "{names:#?}"),
            _ => bail!("unknown objects: {names:?}"),
        }
    }
    Ok(sizes)
}

fn files_named(manifest: &Value, files: &mut BTreeSet<String>) {
    files.extend(manifest["file"].as_u64().map(|id| format!("sstables/{id:016x}.sst")));
    let fields = manifest.as_object().into_iter().flat_map(|object| object.values());
    for part in fields.chain(manifest.as_array().into_iter().flatten()) {
        files_named(part, files);
    }
}
