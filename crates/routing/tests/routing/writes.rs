//! Calls that go to one node: lookups, retries and the watchdog.

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{ConditionalMutation, Context, ErrorKind, Filter, Query, Result, RowMutation};
use ebla_routing::{Router, RouterConfig};
use futures_util::future::join_all;
use tokio::time::Instant;

use crate::fake::{
    ANYONE, Cluster, Health, LATENCY, PATIENCE, PREFETCH, TABLE, TABLET_ROWS, address, key, pass,
    put, read,
};

async fn write(router: &Router, row: usize) -> Result<()> {
    router.mutate_row(&ANYONE, &TABLE, put(row, "v")).await
}

#[tokio::test(start_paused = true)]
async fn concurrent_misses_share_one_lookup_and_keep_all_it_brings() {
    let cluster = Cluster::new((0..PREFETCH).map(|tablet| tablet % 3));
    let router = cluster.router();
    let outcomes = join_all((0..PREFETCH * TABLET_ROWS).map(|row| write(&router, row))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(cluster.called("locate").len(), 1);
    assert_eq!(cluster.called("dial").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_is_dropped_holds_up_nobody() {
    let (cluster, started) = (Cluster::new([0]), Instant::now());
    let router = cluster.router();
    let dropped = tokio::time::timeout(Duration::ZERO, write(&router, 1));
    let (dropped, kept) = tokio::join!(biased; dropped, write(&router, 2));
    assert!(dropped.is_err() && kept.is_ok());
    assert!(started.elapsed() <= LATENCY * 3);
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_call_follows_a_move_at_once() {
    let cluster = Cluster::new([0]);
    let router = cluster.warm_router().await;
    let started = Instant::now();
    cluster.state().assign(0, Some(1));
    write(&router, 1).await.unwrap();
    assert_eq!(started.elapsed(), LATENCY * 3);
    cluster.state().assign(0, Some(2));
    let request = ConditionalMutation {
        key: key(1),
        predicate: Filter::PassAll,
        if_matched: put(1, "matched").mutations,
        otherwise: Vec::new(),
    };
    assert!(router.check_and_mutate(&ANYONE, &TABLE, request).await.unwrap());
    assert_eq!(cluster.values(1), ["v", "matched"]);
    cluster.state().assign(0, Some(0));
    let row = router.read_modify_write(&ANYONE, &TABLE, key(1), Vec::new()).await.unwrap();
    assert_eq!(row.key(), key(1));
    cluster.state().assign(0, Some(1));
    let reply = router.peer_call_at(&ANYONE, &TABLE, &key(1), key(1), false).await.unwrap();
    assert_eq!(reply, *address(1));
}

#[tokio::test(start_paused = true)]
async fn many_calls_wait_out_a_failover_with_few_lookups_and_resume_promptly() {
    let cluster = Cluster::new([0]);
    let (router, started) = (cluster.warm_router().await, Instant::now());
    cluster.state().assign(0, None);
    cluster.after(2_000, |state| state.assign(0, Some(1)));
    let outcomes = join_all((0..500).map(|row| write(&router, row))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert!(started.elapsed() < Duration::from_millis(2_110));
    assert!(cluster.called("locate").len() < 2_600, "{}", cluster.called("locate").len());
}

#[tokio::test(start_paused = true)]
async fn a_call_gives_up_within_its_patience_or_its_deadline_and_names_the_cause() {
    let cluster = Cluster::new([0]);
    cluster.set_health(0, Health::Dead);
    for (deadline, limit) in
        [(None, PATIENCE), (Some(Duration::from_secs(1)), Duration::from_secs(1))]
    {
        let started = Instant::now();
        let deadline = deadline.map(|after| (started + after).into_std());
        let context = Context { deadline, ..Context::default() };
        let error = cluster.router().mutate_row(&context, &TABLE, put(1, "v")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable);
        assert_eq!(error.message(), "node0:1 refuses the call");
        assert!((limit - Duration::from_millis(120)..limit).contains(&started.elapsed()));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_repeatable_call_is_sent_again_after_a_lost_reply() {
    let cluster = Cluster::new([0]);
    let router = cluster.router();
    cluster.state().faults.lost_reply = 1.0;
    cluster.after(100, |state| state.faults.lost_reply = 0.0);
    assert_eq!(write(&router, 1).await.unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(cluster.values(1), ["v"]);
    let row = key(1);
    let call = |is_repeatable| router.peer_call_at(&ANYONE, &TABLE, &row, key(1), is_repeatable);
    assert_eq!(call(false).await.unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(call(true).await.unwrap(), *address(0));
}

#[tokio::test(start_paused = true)]
async fn other_errors_are_final() {
    let cluster = Cluster::new([0]);
    let error = cluster.router().mutate_row(&ANYONE, &TABLE, RowMutation::new("")).await;
    assert_eq!(error.unwrap_err().kind(), ErrorKind::InvalidArgument);
    cluster.state().schema = None;
    assert_eq!(write(&cluster.router(), 1).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!((cluster.called("locate").len(), cluster.called("mutate_row").len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn calls_to_a_paused_node_are_given_up_once_it_is_no_member() {
    let cluster = Cluster::filled([0]);
    let (router, started) = (cluster.warm_router().await, Instant::now());
    cluster.set_health(0, Health::Paused);
    cluster.after(2_000, |state| state.expel(0, 1));
    let node = address(0);
    let (written, rows, reply) = tokio::join!(
        write(&router, 1),
        read(&router, Query::keys([key(2)])),
        router.peer_call(&ANYONE, &node, key(1)),
    );
    assert_eq!(written.unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(reply.unwrap_err().kind(), ErrorKind::Unknown);
    assert_eq!(rows.unwrap(), [2]);
    assert!((2_000..2_270).contains(&started.elapsed().as_millis()));
    assert_eq!(cluster.called("mutate_row"), [address(0)]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_given_up_is_sent_nothing_until_it_is_a_member_again() {
    let cluster = Cluster::new([0]);
    let router = cluster.warm_router().await;
    cluster.set_health(0, Health::Paused);
    cluster.state().members.remove(0);
    assert_eq!(write(&router, 1).await.unwrap_err().kind(), ErrorKind::Unknown);
    cluster.after(3_000, |state| {
        state.health.clear();
        state.members.push(address(0));
    });
    write(&router, 2).await.unwrap();
    assert_eq!(cluster.called("mutate_row").len(), 2);
    assert_eq!(cluster.called("dial"), [address(0)]);
}

#[tokio::test(start_paused = true)]
async fn calls_that_each_wait_only_briefly_still_leave_a_paused_node() {
    let cluster = Cluster::new([0]);
    let router = cluster.warm_router().await;
    cluster.set_health(0, Health::Paused);
    cluster.state().expel(0, 1);
    let started = Instant::now();
    while tokio::time::timeout(Duration::from_millis(30), write(&router, 1)).await.is_err() {
        assert!(started.elapsed() < Duration::from_secs(1));
        pass(70).await;
    }
    assert_eq!(cluster.called("mutate_row").last(), Some(&address(1)));
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_is_left_alone_if_its_node_is_or_may_be_a_member() {
    for members in [vec![address(0)], Vec::new()] {
        let cluster = Cluster::new([0]);
        cluster.state().members = members;
        cluster.set_health(0, Health::Paused);
        cluster.after(60_000, |state| state.health.clear());
        write(&cluster.router(), 1).await.unwrap();
        assert_eq!(cluster.values(1), ["v"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_watchdog_asks_nothing_of_a_busy_node_and_ends_when_idle() {
    let cluster = Cluster::new([0]);
    let router = cluster.router();
    for _ in 0..2_000 {
        write(&router, 1).await.unwrap();
    }
    pass(600).await;
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    assert_eq!(cluster.called("members"), []);
    write(&router, 1).await.unwrap();
    drop(router);
    pass(1).await;
    assert_eq!(cluster.handles(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_local_node_is_neither_dialled_nor_watched() {
    let cluster = Cluster::new([0]);
    let local = cluster.node(0);
    cluster.state().calls.clear();
    let config = cluster.config();
    let router =
        Router::new(RouterConfig { local: Some((address(0), Arc::downgrade(&local))), ..config });
    write(&router, 1).await.unwrap();
    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    assert_eq!(cluster.called("dial"), []);
    drop(local);
    assert_eq!(write(&router, 1).await.unwrap_err().kind(), ErrorKind::Unavailable);
}
