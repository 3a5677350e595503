//! Rows stay atomic, and scans whole, while tablets flush, compact and split under them.

use ebla_cluster::Node;
use ebla_model::{
    ConditionalMutation, Context, Family, Filter, GcRule, ModifyRule, Progress, Query,
    RowCollector, RowMutation, SchemaChange, Service,
};
use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use tokio::runtime::Builder;

use crate::harness::{Db, key, options, schema};

#[tokio::test(start_paused = true)]
async fn counters_are_exact_and_rows_whole_through_splits_and_a_power_cut() {
    let mut db = Db::with(1, options(8 << 10), schema(GcRule::MaxVersions(1))).await;
    db.load("g", 0..40).await;
    let count = async |_| {
        for row in 0..200 {
            let rules =
                vec![ModifyRule::increment("f", "n", 1), ModifyRule::increment("g", "n", 1)];
            db.node
                .read_modify_write(&db.context, &db.table, key(row % 40).into(), rules)
                .await
                .unwrap();
        }
    };
    let watch = async {
        for round in 0..30 {
            let rows = db.read(Query::all()).await;
            assert!(
                rows.iter()
                    .map(|row| row.key().to_vec())
                    .eq((0..40).map(|row| key(row).into_bytes()))
            );
            assert!(rows.iter().all(|row| row.value("f", "n") == row.value("g", "n")));
            db.node.split(&db.context, &db.table, key(round).into()).await.unwrap();
            db.compact().await;
        }
    };
    join(join_all((0..16).map(count)), watch).await;
    db.crash().await;
    let rows = db.read(Query::all()).await;
    assert!(rows.iter().all(|row| row.value("f", "n") == Some(&80_i64.to_be_bytes()[..])));
}

#[tokio::test(start_paused = true)]
async fn one_of_many_conditional_writes_wins() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..1).await;
    db.restart().await;
    let claim = |owner: u32| {
        let otherwise = RowMutation::new("").set("f", "owner", key(owner)).mutations;
        let request = ConditionalMutation {
            key: key(0).into(),
            predicate: Filter::column("f", "owner"),
            if_matched: Vec::new(),
            otherwise,
        };
        db.node.check_and_mutate(&db.context, &db.table, request)
    };
    let taken = join_all((0..20).map(claim)).await;
    assert_eq!(taken.into_iter().filter(|taken| *taken == Ok(false)).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn writes_that_arrive_together_share_a_sync() {
    let db = Db::new(GcRule::KeepAll).await;
    let before = db.disk_calls();
    let increment = |_| {
        db.node.read_modify_write(
            &db.context,
            &db.table,
            "r".into(),
            vec![ModifyRule::increment("f", "n", 1)],
        )
    };
    join_all((0..25).map(increment)).await.into_iter().for_each(|row| drop(row.unwrap()));
    assert_eq!(db.disk_calls() - before, 1);
}

#[tokio::test(start_paused = true)]
async fn a_read_reveals_no_write_that_a_power_cut_then_takes() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.disk.fail_after(3);
    let write = db.try_apply(RowMutation::new("r").set("f", "q", "v"));
    let (written, read) = join(write, db.try_read(Query::all())).await;
    assert!(written.is_err() && read.is_err(), "{written:?}, {read:?}");
    db.crash().await;
}

#[tokio::test(start_paused = true)]
async fn a_paused_scan_goes_on_through_splits_and_compactions() {
    for query in [Query::all(), Query::all().reversed()] {
        let db = Db::new(GcRule::KeepAll).await;
        db.load("f", 0..1500).await;
        let expected = db.read(query.clone()).await;
        let mut stream = db.node.read(&db.context, &db.table, query).await.unwrap();
        let (mut collector, mut rows, mut pauses) = (RowCollector::default(), Vec::new(), 0);
        while stream.fill(&mut collector).await.unwrap() == Progress::More {
            rows.extend(std::iter::from_fn(|| collector.pop()));
            pauses += 1;
            match pauses % 4 {
                1 => db
                    .node
                    .split(&db.context, &db.table, key(pauses * 317 % 1500).into())
                    .await
                    .unwrap(),
                2 => db.compact().await,
                3 => db.wait(3).await,
                _ => {}
            }
        }
        rows.extend(std::iter::from_fn(|| collector.pop()));
        assert!(pauses > 8 && rows == expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_creation_that_races_the_close_replaces_no_table() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..10).await;
    let other = "projects/p/instances/i/tables/other".parse().unwrap();
    let create =
        |name| db.node.create_table(&db.context, name, schema(GcRule::KeepAll), Vec::new());
    let (_, again, closed) = tokio::join!(create(&other), create(&db.table), db.node.close());
    assert!(again.is_err() && closed.is_ok());
    db.crash().await;
    assert_eq!(db.cells().await.len(), 10);
}

#[tokio::test(start_paused = true)]
async fn a_scan_never_shows_half_of_a_write_to_a_new_family() {
    let db = Db::new(GcRule::KeepAll).await;
    let huge = (0..40_000).fold(RowMutation::new("a"), |row, column| row.set("g", key(column), ""));
    db.apply(huge).await;
    db.load("g", 0..20).await;
    let mut stream = db.node.read(&db.context, &db.table, Query::all()).await.unwrap();
    let mut collector = RowCollector::default();
    assert_eq!(stream.fill(&mut collector).await, Ok(Progress::More));
    assert!(collector.pop().is_none(), "the scan has paused within the first row");

    db.alter([SchemaChange::CreateFamily("h".into(), Family::default())]).await;
    db.apply(RowMutation::new("z").set("g", "q", "v").set("h", "q", "v")).await;
    let mut rows = Vec::new();
    let mut progress = Progress::More;
    while progress == Progress::More {
        progress = stream.fill(&mut collector).await.unwrap();
        rows.extend(std::iter::from_fn(|| collector.pop()));
    }
    assert_eq!(rows.last().map(|row| (row.key(), row.cells().len())), Some((&b"z"[..], 2)));
}

#[test]
fn a_write_needs_no_runtime_but_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = || Builder::new_current_thread().build().unwrap();
    let (context, table) = (Context::default(), "projects/p/instances/i/tables/t".parse().unwrap());
    let node = runtime().block_on(Node::open(folder.path(), options(1 << 20))).unwrap();
    runtime()
        .block_on(node.create_table(&context, &table, schema(GcRule::KeepAll), Vec::new()))
        .unwrap();
    let rules = || vec![ModifyRule::increment("f", "n", 1)];
    let increment = || node.read_modify_write(&context, &table, "r".into(), rules());

    // These writes are queued, and then their runtime idles or stops with the commit to come.
    let idle = runtime();
    idle.block_on(async { increment().now_or_never() });
    runtime().block_on(increment()).unwrap();
    Builder::new_multi_thread().build().unwrap().block_on(async { increment().now_or_never() });
    let sum = runtime().block_on(increment()).unwrap();
    assert_eq!(sum.value("f", "n"), Some(&4_i64.to_be_bytes()[..]));
    runtime().block_on(node.close()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn readers_of_one_cold_block_share_its_read_even_with_one_that_has_stalled() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..10).await;
    db.restart().await;
    let before = db.disk_calls();
    let mut stalled = Box::pin(db.read(Query::keys([key(0)])));
    assert!((&mut stalled).now_or_never().is_none());
    let rows = join_all((0..10).map(|row| db.read(Query::keys([key(row)])))).await;
    assert_eq!(rows.concat().len(), 10);
    assert_eq!(db.disk_calls() - before, 2, "the index and the block");
}
