//! `mutate_rows` across nodes.

use ebla_model::{Error, ErrorKind, Family, Granularity, Result, RowMutation, Schema};
use ebla_routing::Router;
use tokio::time::Instant;

use crate::fake::{ANYONE, Cluster, Health, LATENCY, TABLE, address, key, put};

/// The kind of each entry's error.
async fn apply(router: &Router, batch: &[RowMutation]) -> Result<Vec<Option<ErrorKind>>> {
    let outcomes = router.mutate_rows(&ANYONE, &TABLE, batch.to_vec()).await?;
    Ok(outcomes.iter().map(|outcome| outcome.as_ref().err().map(Error::kind)).collect())
}

fn change_schema(cluster: &Cluster, change: impl FnOnce(&mut Schema)) {
    change(cluster.state().schema.as_mut().unwrap());
}

#[tokio::test(start_paused = true)]
async fn each_node_gets_one_request_and_all_at_once() {
    let cluster = Cluster::new([0, 1, 2, 0, 1, 2]);
    let router = cluster.warm_router().await;
    let batch: Vec<_> = (0..60).rev().map(|row| put(row, "v")).collect();
    apply(&router, &batch).await.unwrap();
    let started = Instant::now();
    assert_eq!(apply(&router, &batch).await.unwrap(), [None; 60]);
    assert_eq!(started.elapsed(), LATENCY);
    assert_eq!((cluster.called("mutate_rows").len(), cluster.called("schema").len()), (6, 1));
}

#[tokio::test(start_paused = true)]
async fn a_batch_fails_as_a_whole_just_as_on_one_node() {
    let good = vec![put(1, "v"), put(11, "v")];
    let malformed = vec![put(11, "v"), put(1, "v"), RowMutation::new(key(12))];
    let too_many =
        vec![put(11, "v"); 60_000].into_iter().chain(vec![put(1, "v"); 60_000]).collect();
    let disabled = Some(Schema { disabled: true, ..Schema::default() });
    let enabled = Cluster::new([0]).state().schema.clone();
    for (schema, batch) in [
        (&enabled, &malformed),
        (&enabled, &Vec::new()),
        (&enabled, &too_many),
        (&disabled, &good),
        (&disabled, &malformed),
        (&None, &good),
        (&None, &Vec::new()),
    ] {
        let cluster = Cluster::new([0, 1]);
        let router = cluster.warm_router().await;
        cluster.state().schema.clone_from(schema);
        let direct = ebla_model::Context { is_direct: true, ..ANYONE.clone() };
        let expected = cluster.node(0).mutate_rows(&direct, &TABLE, batch.clone()).await;
        assert_eq!(apply(&router, batch).await.unwrap_err(), expected.unwrap_err());
        assert!(cluster.state().rows.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_cached_schema_has_no_last_word() {
    let cluster = Cluster::new([0, 1]);
    let router = cluster.router();
    let batch = [put(1, "v"), RowMutation::new(key(11)).set("g", "", "v")];
    assert_eq!(apply(&router, &batch).await.unwrap(), [None, Some(ErrorKind::NotFound)]);
    change_schema(&cluster, |it| *it = it.clone().with_family("g", Family::default()));
    assert_eq!(apply(&router, &batch).await.unwrap(), [None, None]);

    let exact = |row| RowMutation::new(key(row)).set_at("f", "", 1, "v");
    let batch = [put(11, "v"), exact(1), exact(12)];
    change_schema(&cluster, |schema| schema.granularity = Granularity::Millis);
    let error = apply(&router, &batch).await.unwrap_err();
    assert!(error.message().starts_with("entry 1: "), "{error}");
    change_schema(&cluster, |schema| schema.granularity = Schema::default().granularity);
    assert_eq!(apply(&router, &batch).await.unwrap(), [None; 3]);

    change_schema(&cluster, |schema| schema.disabled = true);
    assert_eq!(apply(&router, &batch).await.unwrap_err().kind(), ErrorKind::FailedPrecondition);
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_a_new_schema_refuses_takes_no_other_with_it() {
    let cluster = Cluster::new([0, 1]);
    let router = cluster.router();
    apply(&router, &[put(1, "v"), put(11, "v")]).await.unwrap();
    change_schema(&cluster, |schema| schema.granularity = Granularity::Millis);
    let batch = [put(2, "v"), put(12, "v"), RowMutation::new(key(13)).set_at("f", "", 1, "v")];
    let outcomes = apply(&router, &batch).await.unwrap();
    assert_eq!(outcomes, [None, None, Some(ErrorKind::InvalidArgument)]);
    assert_eq!(cluster.values(12), ["v"]);
}

#[tokio::test(start_paused = true)]
async fn only_refused_entries_are_sent_again_and_in_order() {
    let cluster = Cluster::new([0, 1]);
    let router = cluster.warm_router().await;
    cluster.state().assign(5, Some(2));
    let batch = [put(6, "a"), put(1, "b"), put(11, "c"), put(6, "d"), put(1, "e")];
    assert_eq!(apply(&router, &batch).await.unwrap(), [None; 5]);
    assert_eq!(cluster.called("mutate_rows"), [0, 1, 2].map(address));
    assert_eq!(cluster.values(6), ["a", "d"]);
    assert_eq!(cluster.values(1), ["b", "e"]);
}

#[tokio::test(start_paused = true)]
async fn a_lost_node_or_tablet_fails_only_its_own_entries() {
    let cluster = Cluster::new([0, 1, 2, 0]);
    let router = cluster.router();
    cluster.state().assign(20, None);
    cluster.set_health(1, Health::Paused);
    cluster.after(1_000, |state| state.expel(1, 0));
    let batch: Vec<_> = (0..40).map(|row| put(row, "v")).collect();
    let expected = [None, Some(ErrorKind::Unknown), Some(ErrorKind::Unavailable), None];
    assert_eq!(apply(&router, &batch).await.unwrap(), expected.map(|it| [it; 10]).concat());
    assert_eq!(cluster.called("mutate_rows").len(), 2);
    assert!(cluster.called("locate").len() < 150);
    let error = apply(&router, &batch[20..30]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
}
