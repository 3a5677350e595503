//! A node is killed or paused under traffic.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ebla::{Context, Family, NodeSummary, Query, RowMutation, Schema, Service, Table, TableName};
use ebla_remote::Connection;
use ebla_testbed::{Cluster, Node};
use futures_util::future::{join, join_all};
use tokio::task::JoinSet;

use crate::harness::{LEASE, PATIENCE, connect, eventually, index_of, spread, three_nodes, within};
use crate::ledger::{LANES, busy, lane_start, read};

type Role = fn(&NodeSummary) -> bool;

const ROLES: [(&str, Role); 3] = [
    ("a plain node", |node| !node.is_master && !node.serves_root),
    ("the master", |node| node.is_master),
    ("the root's server", |node| node.serves_root),
];

/// The target is the lease plus 2 s. This is what a debug build on a busy machine must meet.
const FAILOVER_TIME_MAX: Duration = LEASE.saturating_add(Duration::from_secs(13));

/// A row in each tablet of a table, and two ways to it that do not begin at the victim.
struct Probes {
    table: TableName,
    keys: Vec<Vec<u8>>,
    rust_client: Arc<dyn Service>,
    survivor: Connection,
}

impl Probes {
    async fn new(nodes: &[Node], victim: usize, table: &Table) -> Self {
        let survivor = &nodes[(victim + 1) % nodes.len()];
        let rust_client = connect(survivor).await.service();
        let tablets = rust_client.tablets(&within(PATIENCE), table.name()).await.unwrap();
        let keys = tablets.iter().map(|tablet| [&tablet.range.start[..], b"\0"].concat()).collect();
        let survivor = Connection::connect(&survivor.address.to_string()).await.unwrap();
        let probes = Self { table: table.name().clone(), keys, rust_client, survivor };
        probes.write_all("before").await;
        probes
    }

    /// Writes to every tablet in both ways, and returns how long that took.
    async fn write_all(&self, value: &'static str) -> Duration {
        let began = Instant::now();
        let doors: [&dyn Service; 2] = [&*self.rust_client, &self.survivor];
        let writes = doors.into_iter().flat_map(|door| {
            self.keys.iter().map(move |key| {
                let mutation = RowMutation::new(key.clone()).set_at("f", "probe", 0, value);
                eventually("a tablet takes writes", async move || {
                    door.mutate_row(&within(PATIENCE), &self.table, mutation.clone()).await
                })
            })
        });
        join_all(writes).await;
        began.elapsed()
    }

    async fn time_failover(&self, event: &str) {
        let time = self.write_all("after").await;
        println!("{event}: all {} tablets took writes after {time:.2?}", self.keys.len());
        assert!(time < FAILOVER_TIME_MAX);
    }
}

/// The node that has `role` once the cluster has settled, and all that it is.
async fn cast(nodes: &[Node], table: &Table, (name, role): (&str, Role)) -> (usize, String) {
    let status = spread(nodes, table).await;
    let victim = status.nodes.iter().find(|node| role(node)).unwrap();
    let is_both = victim.is_master && victim.serves_root;
    (index_of(nodes, victim), format!("{name}{}", if is_both { " (master and root)" } else { "" }))
}

async fn kill_and_restart(cluster: &mut Cluster, table: &Table, role: (&str, Role)) {
    let (victim, name) = cast(&cluster.nodes, table, role).await;
    let probes = Probes::new(&cluster.nodes, victim, table).await;
    cluster.nodes[victim].process.kill();
    probes.time_failover(&format!("SIGKILL of {name}")).await;
    cluster.restart_node(victim).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn any_node_may_be_killed() {
    let mut cluster = three_nodes();
    let (ledger, mut traffic) = busy(&cluster.nodes).await;
    for role in ROLES {
        kill_and_restart(&mut cluster, &ledger.table, role).await;
        traffic.flows().await;
    }
    traffic.finish(&cluster.nodes).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_may_be_back_before_its_lease_has_run_out() {
    let mut cluster = three_nodes();
    let (ledger, mut traffic) = busy(&cluster.nodes).await;
    let (master, _) = cast(&cluster.nodes, &ledger.table, ROLES[1]).await;
    cluster.restart_node(master).unwrap();
    traffic.flows().await;
    spread(&cluster.nodes, &ledger.table).await;
    traffic.finish(&cluster.nodes).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn any_node_may_be_paused_and_then_misleads_nobody() {
    let mut cluster = three_nodes();
    let (ledger, mut traffic) = busy(&cluster.nodes).await;
    for (round, role) in ROLES.into_iter().enumerate() {
        let (victim, name) = cast(&cluster.nodes, &ledger.table, role).await;
        let probes = Probes::new(&cluster.nodes, victim, &ledger.table).await;
        let sleeper = &mut cluster.nodes[victim];
        let old_owner = Connection::connect(&sleeper.address.to_string()).await.unwrap();
        sleeper.process.pause().unwrap();
        probes.time_failover(&format!("SIGSTOP of {name}")).await;

        // These wait in its socket, and so are the first thing that it sees on waking.
        let calls = (0..LANES).flat_map(|lane| [true, false].map(|is_direct| (lane, is_direct)));
        let calls = calls.map(|(lane, is_direct)| {
            let key = format!("{}/woken/{round}/{is_direct}", lane_start(lane));
            let context = Context { is_direct, ..within(PATIENCE) };
            ask_on_waking(&old_owner, context, &ledger.table, probes.keys[lane].clone(), key)
        });
        join(join_all(calls), async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            sleeper.process.resume().unwrap();
        })
        .await;
        traffic.flows().await;
    }
    spread(&cluster.nodes, &ledger.table).await;
    traffic.finish(&cluster.nodes).await;
}

/// A woken node may refuse. If it answers, it must have heard from the tablet's present owner.
async fn ask_on_waking(
    node: &Connection,
    context: Context,
    table: &Table,
    probe: Vec<u8>,
    key: String,
) {
    let read = read(node, &context, table.name(), Query::keys([probe]));
    let write =
        node.mutate_row(&context, table.name(), RowMutation::new(key.clone()).set("f", "", ""));
    let (rows, written) = join(read, write).await;
    if let Ok(rows) = rows {
        assert_eq!(rows[0].value("f", "probe").unwrap(), b"after", "a stale read");
    }
    if written.is_ok() {
        let row = eventually("the row is read", async || table.get(key.clone()).await).await;
        assert!(row.is_some(), "{key} was acknowledged, and is lost");
    }
}

/// `cargo xtask failover` runs this for minutes, on a release build.
#[tokio::test(flavor = "multi_thread")]
async fn a_node_may_be_killed_amid_heavy_writing() {
    const WRITERS: u64 = 4;
    const ROWS_PER_BATCH: usize = 200;
    const VALUE_BYTES: usize = 1000;
    /// Rows are written over, so that the disk holds ten minutes of them.
    const ROWS_PER_LANE: u32 = 100_000;
    let seconds = std::env::var("HEAVY_WRITING_SECONDS").map_or(3, |it| it.parse().unwrap());

    let mut cluster = three_nodes();
    let (_, traffic) = busy(&cluster.nodes).await;
    let schema = Schema::default().with_family("f", Family::default());
    let client = connect(&cluster.nodes[0]).await;
    let splits = (1..LANES).map(lane_start);
    let table = client.create_table_with_splits("heavy", schema, splits).await.unwrap();
    let (mut writers, written) = (JoinSet::new(), Arc::new(parking_lot::Mutex::new(0)));
    for mut random in (0..WRITERS).map(fastrand::Rng::with_seed) {
        let (table, written) = (table.clone(), written.clone());
        writers.spawn(async move {
            loop {
                let batch = (0..ROWS_PER_BATCH).map(|_| {
                    let mut value = vec![0; VALUE_BYTES];
                    random.fill(&mut value);
                    let (lane, row) = (random.usize(..LANES), random.u32(..ROWS_PER_LANE));
                    RowMutation::new(format!("{}/{row}", lane_start(lane)))
                        .set_at("f", "", 0, value)
                });
                let outcomes = table.apply_batch(batch).await.unwrap_or_default();
                *written.lock() += outcomes.iter().flatten().count() * VALUE_BYTES;
            }
        });
    }
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    println!("wrote {} MB in {seconds} s", *written.lock() / 1_000_000);
    assert!(*written.lock() > 0);
    kill_and_restart(&mut cluster, &table, ROLES[1]).await;
    drop(writers);
    traffic.finish(&cluster.nodes).await;
}
