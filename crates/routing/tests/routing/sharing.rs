//! Point reads that share a request.

use std::sync::{Arc, Weak};

use bytes::Bytes;
use ebla_model::{Context, ErrorKind, FamilyAccess, Filter, Proof, Query, Result, Service};
use ebla_routing::{Router, RouterConfig};
use futures_util::future::{join, join_all};
use tokio::time::Instant;

use crate::fake::{
    ANYONE, Cluster, Health, LATENCY, TABLE, address, drain, key, keys_of, pass, read,
};

/// Node 0 has a hundred rows, and the router is that of a node with none.
async fn forwarding() -> (Cluster, Router) {
    let cluster = Cluster::filled([0; 10]);
    cluster.state().fill_cells = 1_000;
    let itself: Weak<dyn Service> = Arc::downgrade(&cluster.node(2));
    let router =
        Router::new(RouterConfig { local: Some((address(2), itself)), ..cluster.config() });
    read(&router, Query::all()).await.unwrap();
    cluster.state().calls.clear();
    (cluster, router)
}

fn point(row: usize) -> Query {
    Query::keys([key(row)])
}

async fn burst(
    router: &Router,
    queries: impl IntoIterator<Item = Query>,
) -> Vec<Result<Vec<usize>>> {
    join_all(queries.into_iter().map(|query| read(router, query))).await
}

fn found(rows: impl IntoIterator<Item = usize>) -> Vec<Result<Vec<usize>>> {
    rows.into_iter().map(|row| Ok(vec![row])).collect()
}

/// How many requests there have been since the last count.
fn requests(cluster: &Cluster) -> usize {
    let count = cluster.called("read").len();
    cluster.state().calls.clear();
    count
}

#[tokio::test(start_paused = true)]
async fn a_burst_shares_requests_and_takes_no_longer_than_one_read() {
    let (cluster, router) = forwarding().await;
    for (reads, expected_requests) in [(1, 1), (2, 2), (20, 2), (33, 2), (100, 5)] {
        let (began, rows) = (Instant::now(), (0..reads).rev());
        assert_eq!(burst(&router, rows.clone().map(point)).await, found(rows));
        assert_eq!((requests(&cluster), began.elapsed()), (expected_requests, 2 * LATENCY));
    }
    assert_eq!(cluster.state().open_streams, 0);
}

#[tokio::test(start_paused = true)]
async fn each_read_gets_its_own_row_or_none() {
    let (cluster, router) = forwarding().await;
    cluster.state().rows.remove(&key(4));
    let queries = [point(0), point(7), point(4), point(7).limit(1), point(2).reversed(), point(4)];
    let expected = [&[0][..], &[7], &[], &[7], &[2], &[]].map(|rows| Ok(rows.to_vec()));
    assert_eq!(burst(&router, queries).await, expected);
    assert_eq!(requests(&cluster), 2);
}

#[tokio::test(start_paused = true)]
async fn only_reads_that_differ_in_nothing_but_their_keys_share() {
    let (cluster, router) = forwarding().await;
    let anyone = || ANYONE.clone();
    let nothing = FamilyAccess::Only(Arc::default());
    for (context, query, expected) in [
        (Context { principal: Some("ada".into()), ..anyone() }, point(3), &[3][..]),
        (Context { proof: Proof::Node, ..anyone() }, point(3), &[3]),
        (Context { readable: nothing, ..anyone() }, point(3), &[3]),
        (anyone(), point(3).filter(Filter::RowKeyRegex("9".into())), &[]),
        (anyone(), point(3).limit(0), &[]),
        (anyone(), Query { wants_stats: true, ..point(3) }, &[3]),
    ] {
        let odd = async { drain(&mut *router.read(&context, &TABLE, query).await?).await };
        let (alike, odd) = join(burst(&router, (0..3).map(point)), odd).await;
        assert_eq!((alike, &keys_of(&odd.unwrap())[..]), (found(0..3), expected));
        assert_eq!(requests(&cluster), 3, "{context:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_never_joins_a_request_that_has_been_sent() {
    let (cluster, router) = forwarding().await;
    // The earlier request has passed row 1 by then, and has more to read.
    cluster.state().fill_cells = 1;
    let late = async {
        pass(3).await;
        cluster.state().rows.remove(&key(1));
        burst(&router, [0, 1, 2].map(point)).await
    };
    let (early, late) = join(burst(&router, (0..6).map(point)), late).await;
    assert_eq!(early, found(0..6));
    assert_eq!(late, [Ok(vec![0]), Ok(vec![]), Ok(vec![2])]);
}

#[tokio::test(start_paused = true)]
async fn one_bad_read_fails_alone() {
    let (_cluster, router) = forwarding().await;
    let mut outcomes = burst(&router, (0..3).map(point).chain([Query::keys([""])])).await;
    assert_eq!(outcomes.pop().unwrap().unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert_eq!(outcomes, found(0..3));
}

#[tokio::test(start_paused = true)]
async fn reads_go_alone_for_a_while_after_a_move_a_delay_or_a_long_row() {
    let troubles: [fn(&Cluster); 3] = [
        |cluster| cluster.state().assign(4, Some(1)),
        |cluster| {
            cluster.set_health(0, Health::Paused);
            cluster.after(15, |state| state.health.clear());
        },
        |cluster| _ = cluster.state().rows.insert(key(4), vec![Bytes::from(vec![0; 9 << 10])]),
    ];
    for trouble in troubles {
        let (cluster, router) = forwarding().await;
        trouble(&cluster);
        assert_eq!(burst(&router, (0..6).map(point)).await, found(0..6));
        read(&router, Query::all()).await.unwrap();
        requests(&cluster);
        for expected_requests in [6, 2] {
            assert_eq!(burst(&router, (20..26).map(point)).await, found(20..26));
            assert_eq!(requests(&cluster), expected_requests);
            pass(1_000).await;
        }
        assert_eq!(cluster.state().open_streams, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_is_dropped_holds_up_no_other() {
    let (cluster, router) = forwarding().await;
    let impatient = tokio::time::timeout(LATENCY, read(&router, point(1)));
    let (first, impatient, rest) =
        tokio::join!(biased; read(&router, point(0)), impatient, burst(&router, [2, 3].map(point)));
    assert!(first == Ok(vec![0]) && impatient.is_err());
    assert_eq!((rest, requests(&cluster)), (found([2, 3]), 2));
}
