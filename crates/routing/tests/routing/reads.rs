//! Reads across nodes.

use bytes::Bytes;
use ebla_model::{Context, ErrorKind, Filter, Progress, Query, ReadStats, RowCollector, RowSet};
use tokio::time::Instant;

use crate::fake::{
    ANYONE, Cluster, Health, LATENCY, PATIENCE, TABLE, TABLET_ROWS, address, drain, key, keys_of,
    pass, read,
};

fn rows(rows: impl Iterator<Item = usize>) -> Vec<usize> {
    rows.collect()
}

fn round_robin(tablets: usize) -> Cluster {
    Cluster::filled((0..tablets).map(|tablet| tablet % 3))
}

#[tokio::test(start_paused = true)]
async fn consecutive_tablets_on_a_node_are_one_request_in_either_direction() {
    let cluster = Cluster::filled([0, 0, 0, 1, 1, 0]);
    let router = cluster.warm_router().await;
    assert_eq!(read(&router, Query::all()).await.unwrap(), rows(0..60));
    assert_eq!(read(&router, Query::all().reversed()).await.unwrap(), rows((0..60).rev()));
    assert_eq!(cluster.called("read").len(), 6);
    assert_eq!(cluster.called("locate"), []);
    let below_a_boundary = Query::range(key(5)..key(30)).reversed();
    assert_eq!(read(&cluster.router(), below_a_boundary).await.unwrap(), rows((5..30).rev()));
}

#[tokio::test(start_paused = true)]
async fn errors_at_the_start_are_those_of_one_node() {
    let bad_filter = Filter::CellsPerRowLimit(0);
    let queries = [
        Query::new(RowSet::default()),
        Query::new(RowSet::default()).filter(bad_filter.clone()),
        Query::all().filter(bad_filter.clone()).limit(0),
        Query::range("z".."a").filter(bad_filter.clone()),
        Query::keys([key(11)]).filter(bad_filter),
        Query::keys([""]),
        Query::keys([key(11), vec![b'k'; 70_000].into()]),
        Query::range(..[0]),
    ];
    let enabled = Cluster::new([0]).state().schema.clone();
    let disabled = enabled.clone().map(|schema| ebla_model::Schema { disabled: true, ..schema });
    let direct = Context { is_direct: true, ..Context::default() };
    for schema in [enabled, disabled, None] {
        for query in &queries {
            let cluster = Cluster::filled([0, 1]);
            let routers = [cluster.router(), cluster.warm_router().await];
            cluster.state().schema.clone_from(&schema);
            let expected = cluster.node(0).read(&direct, &TABLE, query.clone()).await.err();
            for router in routers {
                match router.read(&ANYONE, &TABLE, query.clone()).await {
                    Ok(mut stream) => {
                        assert_eq!((drain(&mut *stream).await, &expected), (Ok(vec![]), &None));
                    }
                    Err(error) => assert_eq!(Some(error), expected),
                }
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_of_many_keys_asks_nodes_at_once() {
    let cluster = round_robin(12);
    let router = cluster.warm_router().await;
    let query = Query::keys((0..120).step_by(TABLET_ROWS).map(key)).limit(12);
    let started = Instant::now();
    let mut stream = router.read(&ANYONE, &TABLE, query).await.unwrap();
    assert_eq!((cluster.called("read").len(), started.elapsed()), (12, LATENCY));
    assert_eq!(keys_of(&drain(&mut *stream).await.unwrap()), rows((0..120).step_by(TABLET_ROWS)));
}

#[tokio::test(start_paused = true)]
async fn what_is_opened_ahead_is_bounded_and_ends_with_the_read() {
    let cluster = round_robin(100);
    let router = cluster.warm_router().await;
    let all_keys = Query::keys((0..1_000).map(key));
    for (query, streams) in [
        (Query::all(), 3),
        (Query::all().limit(20), 1),
        (all_keys.clone(), 17),
        (all_keys.limit(20), 1),
    ] {
        let stream = router.read(&ANYONE, &TABLE, query).await.unwrap();
        pass(100).await;
        assert_eq!(cluster.state().open_streams, streams);
        drop(stream);
        assert_eq!(cluster.state().open_streams, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_stalls_closes_what_it_opened_ahead() {
    let cluster = round_robin(3);
    let mut stream = cluster.router().read(&ANYONE, &TABLE, Query::all()).await.unwrap();
    cluster.set_health(0, Health::Paused);
    let watch = async {
        pass(1_500).await;
        cluster.set_health(0, Health::Up);
        cluster.state().open_streams
    };
    let (found, open_streams) = tokio::join!(drain(&mut *stream), watch);
    assert_eq!((keys_of(&found.unwrap()), open_streams), (rows(0..30), 1));
}

#[tokio::test(start_paused = true)]
async fn a_limit_holds_for_streams_that_were_opened_before_it_was_near() {
    let cluster = Cluster::filled([[0; 80], [1; 80], [2; 80]].concat());
    let router = cluster.warm_router().await;
    let mut stream = router.read(&ANYONE, &TABLE, Query::all().limit(1_001)).await.unwrap();
    assert_eq!(keys_of(&drain(&mut *stream).await.unwrap()), rows(0..1_001));
    let stats = stream.stats();
    assert_eq!((stats.rows_returned, stats.cells_returned), (1_001, 1_001));
    assert_eq!(stream.last_skipped_key(), None);
}

#[tokio::test(start_paused = true)]
async fn stats_and_skipped_keys_carry_across_nodes_and_moves() {
    let cluster = round_robin(3);
    let router = cluster.warm_router().await;
    cluster.state().assign(17, Some(0));
    let query = Query { wants_stats: true, ..Query::all().filter(Filter::RowKeyRegex("3".into())) };
    let mut stream = router.read(&ANYONE, &TABLE, query).await.unwrap();
    assert_eq!(keys_of(&drain(&mut *stream).await.unwrap()), [3, 13, 23]);
    let stats = ReadStats { rows_seen: 30, rows_returned: 3, cells_seen: 30, cells_returned: 3 };
    assert_eq!((stream.stats(), stream.last_skipped_key()), (stats, Some(&key(29)[..])));
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_passed_on_if_the_sink_has_void_rows_or_half_of_one() {
    let cluster = Cluster::filled([0]);
    cluster.state().faults.void_fill = 1.0;
    let error = read(&cluster.router(), Query::all()).await.unwrap_err();
    assert_eq!(error.message(), "node0:1 voids its rows");

    cluster.state().faults.void_fill = 0.0;
    cluster.state().rows.insert(key(0), vec![Bytes::new(); 10]);
    let mut stream = cluster.router().read(&ANYONE, &TABLE, Query::all()).await.unwrap();
    let mut sink = RowCollector::default();
    assert_eq!(stream.fill(&mut sink).await.unwrap(), Progress::More);
    cluster.set_health(0, Health::Paused);
    cluster.state().expel(0, 1);
    assert_eq!(stream.fill(&mut sink).await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(cluster.called("read"), [0, 0].map(address));
}

#[tokio::test(start_paused = true)]
async fn patience_restarts_with_progress() {
    let cluster = Cluster::filled([0, 0, 0, 0]);
    let outage = PATIENCE.as_millis() as usize * 3 / 4;
    for tablet in 1..4 {
        cluster.state().assign(tablet * TABLET_ROWS, None);
        cluster.after((outage * tablet) as u64, move |it| it.assign(tablet * TABLET_ROWS, Some(1)));
    }
    assert_eq!(read(&cluster.router(), Query::all()).await.unwrap(), rows(0..40));
}
