//! Random calls while tablets move and split, hints lie, replies are lost and nodes pause.

use std::collections::BTreeMap;
use std::ops::Bound;

use bytes::Bytes;
use ebla_model::{Address, ByteRange, ErrorKind, Filter, Query, Result, RowSet};
use ebla_routing::Router;
use fastrand::Rng;
use futures_util::future::join_all;

use crate::fake::{ANYONE, Cluster, Faults, Health, TABLE, address, drain, key, pass, put};

const ROWS: usize = 80;
const WORKERS: usize = 4;

/// Upsets the cluster for as long as it runs, but never for longer than a call's patience.
async fn upset(cluster: Cluster, mut rng: Rng) {
    loop {
        pass(rng.u64(1..30)).await;
        let (row, node) = (rng.usize(..ROWS), rng.usize(..3));
        match rng.u8(..20) {
            0 => {
                cluster.set_health(node, if rng.bool() { Health::Paused } else { Health::Dead });
                pass(rng.u64(..300)).await;
                cluster.state().expel(node, (node + 1) % 3);
                pass(rng.u64(..900)).await;
                cluster.set_health(node, Health::Up);
                cluster.state().members.push(address(node));
            }
            1..4 => {
                cluster.state().assign(row, None);
                pass(rng.u64(..50)).await;
                cluster.state().assign(row, Some(node));
            }
            4..8 => cluster.state().freeze_hints(),
            8..13 => cluster.state().stale_hints = None,
            13..16 => cluster.state().assign(row, Some(node)),
            _ => {
                let tablets = &mut cluster.state().tablets;
                *tablets.range_mut(..=key(row)).next_back().unwrap().1 = Some(address(node));
            }
        }
    }
}

fn random_query(rng: &mut Rng) -> Query {
    let mut rows = RowSet::default();
    rows.keys.extend((0..*rng.choice(&[0, 0, 1, 30]).unwrap()).map(|_| key(rng.usize(..ROWS))));
    for _ in 0..rng.usize(..3) {
        let low = rng.usize(..ROWS);
        let [start, end] = [low, low + rng.usize(1..30)].map(|row| match rng.u8(..7) {
            0 => Bound::Unbounded,
            1..4 => Bound::Included(key(row)),
            _ => Bound::Excluded(key(row)),
        });
        rows.ranges.push(ByteRange { start, end });
    }
    let filter = if rng.u8(..4) == 0 { Filter::RowKeyRegex("7".into()) } else { Filter::PassAll };
    let limit = rng.bool().then(|| rng.u64(..25));
    Query { filter, limit, reversed: rng.bool(), ..Query::new(rows) }
}

/// Checks a read, and returns whether it ran to its end. Two rows in three exist, and only grow.
async fn check_read(cluster: &Cluster, router: &Router, query: Query) -> bool {
    let ranges = query.rows.to_ranges().unwrap();
    let mut expected: Vec<_> = cluster.state().rows.clone().into_iter().collect();
    expected.retain(|(key, _)| ranges.iter().any(|range| range.contains(key)));
    expected.retain(|(key, _)| query.filter == Filter::PassAll || key.ends_with(b"7"));
    if query.reversed {
        expected.reverse();
    }
    expected.truncate(query.limit.map_or(ROWS, |limit| limit as usize));
    let mut stream = router.read(&ANYONE, &TABLE, query.clone()).await.unwrap();
    let rows = match drain(&mut *stream).await {
        Ok(rows) => rows,
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Unavailable, "{error}");
            return false;
        }
    };
    let keys: Vec<_> = rows.iter().map(|row| row.key()).collect();
    assert_eq!(keys, expected.iter().map(|(key, _)| key).collect::<Vec<_>>(), "{query:?}");
    for (row, (key, before)) in rows.iter().zip(expected) {
        let cells: Vec<_> = row.cells().map(|cell| Bytes::copy_from_slice(cell.value)).collect();
        assert!(cells.starts_with(&before) && cluster.state().rows[&key].starts_with(&cells));
    }
    let cells = rows.iter().map(|row| row.cells().len() as u64).sum();
    let stats = stream.stats();
    assert_eq!((stats.rows_returned, stats.cells_returned), (rows.len() as u64, cells));
    true
}

/// Checks that writes were applied as their outcomes say: at most once, and in order.
fn check_writes(cluster: &Cluster, writes: &[(usize, String)], outcomes: &[Result<()>]) {
    let mut last_places = BTreeMap::new();
    for ((row, value), outcome) in writes.iter().zip(outcomes) {
        let values = cluster.values(*row);
        let places: Vec<_> = (0..values.len()).filter(|&place| values[place] == *value).collect();
        match outcome.as_ref().map_err(|error| error.kind()) {
            Ok(()) => assert_eq!(places.len(), 1),
            Err(ErrorKind::Unknown) => assert!(places.len() <= 1),
            Err(kind) => assert_eq!((kind, places.len()), (ErrorKind::Unavailable, 0)),
        }
        if let Some(&place) = places.first() {
            assert!(last_places.insert(row, place) < Some(place));
        }
    }
}

/// Returns how many calls succeeded.
async fn work(cluster: &Cluster, router: &Router, mut rng: Rng, calls: usize) -> usize {
    let mut succeeded = 0;
    for _ in 0..calls {
        let count = *rng.choice(&[0, 0, 1, 8]).unwrap();
        let writes: Vec<_> = (0..count)
            .map(|_| (rng.usize(..ROWS / 3) * 3 + rng.usize(..2), rng.u64(..).to_string()))
            .collect();
        let batch: Vec<_> = writes.iter().map(|(row, value)| put(*row, value)).collect();
        let outcomes = match &batch[..] {
            [] => {
                succeeded += usize::from(check_read(cluster, router, random_query(&mut rng)).await);
                continue;
            }
            [entry] => vec![router.mutate_row(&ANYONE, &TABLE, entry.clone()).await],
            _ => {
                let outcomes = router.mutate_rows(&ANYONE, &TABLE, batch).await;
                outcomes.unwrap_or_else(|error| vec![Err(error); count])
            }
        };
        check_writes(cluster, &writes, &outcomes);
        succeeded += usize::from(outcomes.iter().all(Result::is_ok));
    }
    succeeded
}

/// Returns every call that was made.
fn run(seed: u64) -> Vec<(&'static str, Address)> {
    println!("seed {seed}");
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder.enable_time().start_paused(true).build().unwrap().block_on(async {
        let (cluster, mut rng) = (Cluster::filled([0, 1, 1, 2, 0, 0, 2, 1]), Rng::with_seed(seed));
        {
            let state = &mut *cluster.state();
            (2..ROWS).step_by(3).for_each(|row| _ = state.rows.remove(&key(row)));
            state.faults = Faults { refusal: 0.02, lost_reply: 0.02, gap: 0.1, void_fill: 0.002 };
            (state.rng, state.fill_cells) = (rng.fork(), rng.usize(2..40));
        }
        tokio::spawn(upset(cluster.clone(), rng.fork()));
        let (router, calls) = (cluster.router(), 50);
        let workers = (0..WORKERS).map(|_| work(&cluster, &router, rng.fork(), calls));
        let succeeded: usize = join_all(workers).await.into_iter().sum();
        assert!(succeeded > WORKERS * calls * 2 / 3, "only {succeeded} calls succeeded");
        std::mem::take(&mut cluster.state().calls)
    })
}

#[test]
fn reads_and_writes_agree_with_the_model() {
    (0..40).for_each(|seed| _ = run(seed));
}

#[test]
fn a_seed_replays_the_same_calls() {
    assert_eq!(run(1), run(1));
}
