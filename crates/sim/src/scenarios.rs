//! Histories that chance would not find, told on a calm cluster.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebla_coordinator::InProcess;
use ebla_model::{
    Context, ErrorKind, Family, Placement, Query, Result, RowMutation, Schema, Service, TableName,
};
use ebla_routing::Network;
use ebla_store::{Directory, MemoryObjects};
use futures_util::future::join_all;

use crate::workload::{read, table_name};
use crate::world::{Deployment, LEASE, Link, Party, Scheduler, World};

/// Three nodes, and a table with a row at the start of each tablet but the first.
struct Stage {
    world: Arc<World>,
    objects: MemoryObjects,
    table: TableName,
}

fn play(splits: &[Bytes], scenario: impl AsyncFnOnce(&Stage)) {
    play_seed(0, splits, scenario);
}

fn play_seed(seed: u64, splits: &[Bytes], scenario: impl AsyncFnOnce(&Stage)) {
    let scheduler = Scheduler::new(seed);
    let (world, objects) = (World::new(&scheduler), MemoryObjects::default());
    let _teardown = world.teardown();
    *world.deployment.lock() = Deployment::Cluster(objects.clone());
    let stage = Stage { world: world.clone(), objects, table: table_name("t") };
    scheduler.run(async {
        stage.boot().await;
        let schema = Schema::default().with_family("f", Family::default());
        let node = stage.node(0);
        node.create_table(&Context::default(), &stage.table, schema, splits.into()).await.unwrap();
        for key in splits {
            stage.write(&*node, key).await.unwrap();
        }
        scenario(&stage).await;
    });
}

fn letters() -> Vec<Bytes> {
    ["b", "d", "f", "h", "j"].map(Bytes::from).into()
}

impl Stage {
    async fn boot(&self) {
        self.world.boot_all();
        self.world.sleep(Duration::from_secs(8)).await;
    }

    fn link(&self) -> Arc<Link> {
        Arc::new(Link { world: self.world.clone(), party: Party::Clients })
    }

    fn node(&self, host: usize) -> Arc<dyn Service> {
        self.link().peer(&self.world.hosts[host].address).unwrap()
    }

    async fn write(&self, service: &dyn Service, key: &Bytes) -> Result<()> {
        let row = RowMutation::new(key.clone()).set("f", "", "v");
        service.mutate_row(&Context::default(), &self.table, row).await
    }

    async fn has(&self, service: &dyn Service, key: &Bytes) -> Result<bool> {
        let (rows, outcome) =
            read(service, &Context::default(), &self.table, Query::keys([key.clone()])).await;
        outcome.map(|()| rows.len() == 1)
    }

    /// How many of `keys` are there, and how many are reported lost, in a message that has `name`.
    async fn census(&self, keys: &[Bytes], name: &str) -> (usize, usize) {
        let (mut present, mut lost) = (0, 0);
        for key in keys {
            match self.has(&*self.node(1), key).await {
                Ok(is_there) => present += usize::from(is_there),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::DataLoss, "{error}");
                    assert!(error.message().contains(name), "{error}");
                    lost += 1;
                }
            }
        }
        (present, lost)
    }

    /// The objects of a directory that hold `text`.
    fn holding(&self, directory: Directory, text: &str) -> Vec<String> {
        let contents = self.objects.contents();
        let found = contents.iter().filter(|(name, body)| {
            name.starts_with(directory.name())
                && body.windows(text.len()).any(|it| it == text.as_bytes())
        });
        found.map(|(name, _)| name.clone()).collect()
    }

    fn flip_last_byte(&self, name: &str) {
        let mut contents = self.objects.contents();
        let mut body = contents[name].to_vec();
        *body.last_mut().unwrap() ^= 1;
        contents.insert(name.into(), body.into());
    }
}

#[test]
fn a_damaged_manifest_schema_or_log_fails_its_own_rows_until_it_is_restored() {
    let cases = [
        (Directory::Manifests, r#""start":"64""#, 1..=1),
        (Directory::Schemas, r#""f":"#, 5..=5),
        (Directory::Commits, "\u{1}d", 1..=3),
    ];
    for (directory, text, expected) in cases {
        play(&letters(), async |stage| {
            stage.world.black_out();
            let name = stage.holding(directory, text).pop().unwrap();
            stage.flip_last_byte(&name);
            stage.boot().await;
            let (present, lost) = stage.census(&letters(), &name).await;
            assert!(expected.contains(&lost) && present + lost == 5, "{name}: {present}, {lost}");

            stage.flip_last_byte(&name);
            stage.world.sleep(Duration::from_secs(8)).await;
            assert_eq!(stage.census(&letters(), &name).await, (5, 0));
        });
    }
}

#[test]
fn a_damaged_file_of_metadata_costs_nothing() {
    play(&letters(), async |stage| {
        let metadata = "projects/ebla/instances/system/tables/metadata".parse().unwrap();
        stage.node(0).compact(&Context::default(), &metadata).await.unwrap();
        stage.world.black_out();
        let files = stage.holding(Directory::SsTables, "EBST");
        assert!(!files.is_empty());
        files.iter().for_each(|file| stage.flip_last_byte(file));
        stage.boot().await;
        assert_eq!(stage.census(&letters(), "").await, (5, 0));
    });
}

#[test]
fn the_tables_of_locations_are_built_again_when_deleted() {
    play(&letters(), async |stage| {
        for id in ["metadata", "root"] {
            let name = format!("projects/ebla/instances/system/tables/{id}").parse().unwrap();
            let (context, write) = (Context::default(), RowMutation::new("r").delete_row());
            let refusal = stage.node(1).mutate_row(&context, &name, write).await.unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
            stage.node(1).delete_table(&context, &name).await.unwrap();
        }
        // A new node has nothing cached.
        stage.world.hosts[3].boot(&stage.world);
        stage.world.sleep(Duration::from_secs(1)).await;
        for key in letters() {
            assert!(stage.has(&*stage.node(3), &key).await.unwrap());
        }
    });
}

#[test]
fn tablets_are_found_however_long_their_bounds_and_however_metadata_is_split() {
    let key = |number: u8| Bytes::from([&vec![b'k'; 5000][..], &[number]].concat());
    let keys: Vec<_> = (0..66).map(key).chain([vec![b'z'; 64 << 10].into()]).collect();
    play(&keys, async |stage| {
        let (context, node) = (Context::default(), stage.node(2));
        let metadata = "projects/ebla/instances/system/tables/metadata".parse().unwrap();
        let rows = read(&*node, &context, &metadata, Query::all()).await.0;
        assert_eq!(rows.len(), keys.len() + 1);
        for row in rows.iter().step_by(20) {
            node.split(&context, &metadata, Bytes::copy_from_slice(row.key())).await.unwrap();
        }
        stage.world.sleep(Duration::from_secs(2)).await;
        assert!(node.tablets(&context, &metadata).await.unwrap().len() >= 5);

        for query in [Query::all(), Query::all().reversed()] {
            let client =
                ebla_routing::connect(stage.world.outside.clone(), stage.link(), stage.node(1));
            let (rows, outcome) =
                read(&*client.await.unwrap(), &context, &stage.table, query).await;
            assert_eq!((rows.len(), outcome), (keys.len(), Ok(())));
        }
    });
}

#[test]
fn reads_and_writes_need_no_master() {
    play(&letters(), async |stage| {
        let (world, context) = (&stage.world, Context::default());
        let master = world.host_at(&world.etcd.notables()[0].clone().unwrap());
        let other = stage.node((master.index + 1) % 3);
        other.drain(&context, master.address.clone()).await.unwrap();
        let tablets = other.tablets(&context, &stage.table).await.unwrap();
        assert!(tablets.iter().all(|it| it.placement != Placement::Node(master.address.clone())));
        // A new node has nothing cached, so all three levels are needed.
        world.hosts[3].boot(world);
        world.sleep(Duration::from_secs(5)).await;
        let other = stage.node(3);

        // With etcd stopped too, no other node can become master.
        world.etcd.stop_until(Duration::from_secs(600));
        world.scheduler.set_paused(master.process().unwrap().group, true);
        let began = world.now();
        let client = ebla_routing::connect(world.outside.clone(), stage.link(), other.clone());
        for service in [client.await.unwrap(), other] {
            for key in letters() {
                stage.write(&*service, &key).await.unwrap();
                assert!(stage.has(&*service, &key).await.unwrap());
            }
        }
        assert!(world.now() - began < Duration::from_secs(1), "some call waited for the master");
    });
}

#[test]

fn every_tablet_takes_writes_within_two_seconds_of_the_lease() {
    for seed in 0..48 {
        play_seed(seed, &letters(), async |stage| {
            let (world, victim) = (&stage.world, seed as usize % 3);
            let survivor = stage.node((victim + 1) % 3);
            let client =
                ebla_routing::connect(world.outside.clone(), stage.link(), survivor.clone());
            let client = client.await.unwrap();
            if seed % 2 == 0 {
                world.hosts[victim].kill(world);
            } else {
                world.scheduler.set_paused(world.hosts[victim].process().unwrap().group, true);
            }
            let (began, keys) = (world.now(), letters());
            let calls = [&client, &survivor].into_iter().flat_map(|service| {
                keys.iter()
                    .map(|key| async { while stage.write(&**service, key).await.is_err() {} })
            });
            join_all(calls).await;
            let took = world.now() - began;
            assert!(took < LEASE + Duration::from_secs(2), "seed {seed}: {took:?}");
        });
    }
}

/// A key for each of 600 tablets.
fn many() -> Vec<Bytes> {
    (0..600).map(|number| format!("{number:03}").into()).collect()
}

#[test]
fn hundreds_of_tablets_neither_stall_a_load_nor_slow_a_failover() {
    // This seed's bucket takes up to 64 ms over a request.
    let is_slow = |&seed: &u64| World::new(&Scheduler::new(seed)).bucket_latency.as_millis() == 32;
    play_seed((0..).find(is_slow).unwrap(), &[], async |stage| {
        let (world, node, context) = (&stage.world, stage.node(0), Context::default());
        let (table, schema) =
            (table_name("many"), Schema::default().with_family("f", Family::default()));
        node.create_table(&context, &table, schema, many()).await.unwrap();
        let write_all = async |bytes| {
            let began = world.now();
            let batch = many()
                .into_iter()
                .map(|key| RowMutation::new(key).set_at("f", "", 0, vec![0; bytes]));
            let outcomes = node.mutate_rows(&context, &table, batch.collect()).await.unwrap();
            outcomes.into_iter().for_each(Result::unwrap);
            world.now() - began
        };
        // Enough to pass each node's budget for memtables.
        for _ in 0..4 {
            let took = write_all(20_000).await;
            assert!(took < Duration::from_secs(2), "a write waited {took:?}");
        }
        world.hosts[1].kill(world);
        let took = write_all(1).await;
        assert!(took < LEASE + Duration::from_secs(2), "the failover took {took:?}");
    });
}

#[test]
fn a_node_with_another_etcd_is_refused_and_disturbs_nobody() {
    play(&letters(), async |stage| {
        let world = &stage.world;
        let before = stage.holding(Directory::Servers, "ebla").len();
        let other_etcd = Some(Arc::new(InProcess::default()) as _);
        let refusal = world.hosts[3]
            .join(world, &world.outside, &stage.objects, other_etcd)
            .await
            .err()
            .unwrap();
        assert!(refusal.message().contains("is not in this etcd"), "{refusal}");
        world.sleep(Duration::from_secs(5)).await;
        assert_eq!(stage.holding(Directory::Servers, "ebla").len(), before);
    });
}
