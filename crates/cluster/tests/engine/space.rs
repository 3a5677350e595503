//! What is read from the disk, and what stays on it.

use std::ops::Range;
use std::time::Duration;

use ebla_cluster::Options;
use ebla_model::limits::{QUALIFIER_BYTES_MAX, ROW_KEY_BYTES_MAX};
use ebla_model::{
    Aggregate, Family, Filter, GcRule, LocalityGroup, Query, RowMutation, Schema, SchemaChange,
    Service, Sketch,
};
use ebla_store::{Access, Directory, Disk};

use crate::harness::{Db, key, options, schema};

#[tokio::test(start_paused = true)]
async fn scanning_one_family_reads_no_byte_of_another() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..100).await;
    db.apply_all(0..100, |row| row.set("g", "q", "v")).await;
    db.restart().await;
    // The section of `f` comes first. With a bit flipped in each of its sectors, none can be read.
    for offset in (100..100_000).step_by(512) {
        db.damage(&db.files(Directory::SsTables)[0], offset);
    }
    assert_eq!(db.read(Query::all().filter(Filter::family("g"))).await.len(), 100);
    assert!(db.try_read(Query::all().filter(Filter::family("f"))).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn long_scans_evict_neither_the_hot_set_nor_an_in_memory_group() {
    let in_memory = LocalityGroup { in_memory: true, ..LocalityGroup::default() };
    let mut db =
        Db::with(0, options(1 << 30), schema(GcRule::KeepAll).with_group("g", in_memory)).await;
    db.load("f", 0..20_000).await;
    db.load("g", 0..1_000).await;
    db.compact().await;
    db.restart().await;
    let read_hot_set = async || {
        let before = db.disk_calls();
        db.read(Query::keys((0..50).map(|row| key(row * 400)))).await;
        db.read(Query::all().filter(Filter::family("g"))).await;
        db.disk_calls() - before
    };
    assert!(read_hot_set().await > 20);
    for _ in 0..3 {
        db.read(Query::all().filter(Filter::StripValue)).await;
    }
    assert_eq!(read_hot_set().await, 0);
}

#[tokio::test(start_paused = true)]
async fn increasing_keys_leave_full_tablets_and_rewrite_nothing() {
    const TABLET_BYTES: u64 = 4_000_000;
    let db = Db::with(0, options(TABLET_BYTES), schema(GcRule::KeepAll)).await;
    let mut files = Vec::new();
    for start in (0..20_000).step_by(500) {
        db.load("f", start..start + 500).await;
        db.wait(1).await;
        let now = db.files(Directory::SsTables);
        assert!(files.iter().all(|file| now.contains(file)));
        files = now;
    }
    let sizes = db.tablets().await.1;
    assert!(sizes.len() >= 5, "{sizes:?}");
    let is_full = |&size: &u64| size > TABLET_BYTES / 10 * 9 && size <= TABLET_BYTES;
    assert!(sizes[..sizes.len() - 1].iter().all(is_full), "{sizes:?}");
}

#[tokio::test(start_paused = true)]
async fn a_busy_tablet_splits_where_its_load_is() {
    let db = Db::with(0, options(4_000_000), schema(GcRule::KeepAll)).await;
    db.load("f", 0..2_000).await;
    db.flush().await;
    let (context, table) = (&db.context, &db.table);
    let mut sink = ebla_model::RowCollector::default();
    for row in 0..450_000 {
        let query = Query::keys([key(1_000 + row % 1_000)]).filter(Filter::family("g"));
        db.node.read(context, table, query).await.unwrap().fill(&mut sink).await.unwrap();
    }
    db.wait(22).await;
    let ends = db.tablets().await.0;
    assert!(matches!(&ends[..], [end] if *end > key(1_300) && *end < key(1_700)), "{ends:?}");
}

#[tokio::test(start_paused = true)]
async fn a_sketch_is_logged_once_a_write_and_only_if_it_has_changed() {
    let family = Family::aggregating(Aggregate::UniqueNumbers);
    let mut db = Db::with(0, options(1 << 30), Schema::default().with_family("u", family)).await;
    let add = |numbers: Range<i64>| {
        numbers.fold(RowMutation::new("r"), |row, number| row.aggregate("u", "", 0, number))
    };
    db.apply(add(0..30_000)).await;
    for number in 0..100 {
        db.apply(add(number..number + 1)).await;
    }
    let batch = (30_000..30_200).map(|number| add(number..number + 1)).collect();
    let outcomes = db.node.mutate_rows(&db.context, &db.table, batch).await.unwrap();
    assert!(outcomes.iter().all(Result::is_ok));
    db.crash().await;
    let written = db.bytes_in(Directory::Log) + db.bytes_in(Directory::SsTables);
    // The log grows by many sketches' worth at a time.
    assert!(written < 32 * Sketch::CELL_BYTES as u64, "{written}");
    let rows = db.read(Query::all()).await;
    let estimate = Aggregate::UniqueNumbers.result(rows[0].cells().next().unwrap().value).unwrap();
    assert!((29_700..30_700).contains(&estimate), "{estimate}");
}

async fn bytes_left_after(seconds: i64, db: &Db) -> u64 {
    db.wait(seconds).await;
    db.wait(60).await;
    db.bytes_in(Directory::SsTables) + db.bytes_in(Directory::Log)
}

#[tokio::test(start_paused = true)]
async fn deleted_expired_and_dropped_data_leaves_the_disk_unasked() {
    for way in 0..6 {
        let db = Db::new(GcRule::MaxAge(Duration::from_secs(3600))).await;
        db.load("f", 0..300).await;
        assert!(bytes_left_after(40, &db).await > 300_000);
        match way {
            0 => db.apply_all(0..300, RowMutation::delete_row).await,
            1 => db.wait(3600).await,
            2 => db.alter([SchemaChange::DropFamily("f".into())]).await,
            3 => {
                db.alter([SchemaChange::SetGcRule(
                    "f".into(),
                    GcRule::MaxAge(Duration::from_secs(1)),
                )])
                .await
            }
            4 => db.node.drop_rows(&db.context, &db.table, "row".into()).await.unwrap(),
            _ => db.node.delete_table(&db.context, &db.table).await.unwrap(),
        }
        assert_eq!(bytes_left_after(40, &db).await, 0, "way {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_little_garbage_goes_within_a_day_and_in_the_off_peak_window() {
    let off_peak = Some("02:00-03:00".parse().unwrap());
    let db = Db::with(0, Options { off_peak, ..options(1 << 30) }, schema(GcRule::KeepAll)).await;
    db.load("f", 0..100).await;
    let whole = bytes_left_after(40, &db).await;
    db.apply_all(0..10, RowMutation::delete_row).await;
    assert!(bytes_left_after(25 * 3600, &db).await > whole);
    assert!(bytes_left_after(3600, &db).await < whole - 10_000);
}

#[tokio::test(start_paused = true)]
async fn compaction_keeps_to_its_rate() {
    let options = Options { compaction_bytes_per_second: Some(1_000_000), ..options(1 << 30) };
    let db = Db::with(0, options, schema(GcRule::KeepAll)).await;
    db.load("f", 0..2_000).await;
    let start = tokio::time::Instant::now();
    db.compact().await;
    assert_eq!(start.elapsed().as_secs_f32().round(), 2.0, "of simulated time");
}

#[tokio::test(start_paused = true)]
async fn a_major_compaction_finds_what_blocks_share() {
    let db = Db::new(GcRule::KeepAll).await;
    let mut random = fastrand::Rng::with_seed(0);
    let template: Vec<u8> =
        std::iter::repeat_with(|| random.alphabetic() as u8).take(4_000).collect();
    db.apply_all(0..600, |row| {
        let page = [&template[..], &row.key].concat();
        row.set("f", "q", page)
    })
    .await;
    let expected = db.read(Query::all()).await;
    db.compact().await;
    assert!(
        db.bytes_in(Directory::SsTables) < 600 * 4_000 / 40,
        "{}",
        db.bytes_in(Directory::SsTables)
    );
    assert_eq!(db.read(Query::all()).await, expected);
}

#[tokio::test(start_paused = true)]
async fn the_longest_keys_and_qualifiers_swell_no_block() {
    let db = Db::new(GcRule::KeepAll).await;
    let long = |length: usize, number: u32| "k".repeat(length - 9) + &key(number);
    for number in 0..100 {
        db.apply(RowMutation::new(long(ROW_KEY_BYTES_MAX, number)).set("f", "q", "v")).await;
    }
    let wide = RowMutation::new("wide");
    db.apply(
        (0..600).fold(wide, |row, number| row.set("g", long(QUALIFIER_BYTES_MAX, number), "")),
    )
    .await;
    db.compact().await;
    assert_eq!(db.cells().await.len(), 700);
    let manifest = db.disk.open(&db.files(Directory::Manifests)[0], Access::Random).unwrap();
    let mut text = vec![0; manifest.size().unwrap() as usize];
    manifest.read_at(&mut text, 0).unwrap();
    let text = String::from_utf8(text).unwrap();
    let field = |name: &str| -> Vec<u64> {
        let number = |rest: &str| rest.split([',', '}']).next().unwrap().parse().unwrap();
        text.split(&format!("\"{name}\":")).skip(1).map(number).collect()
    };
    assert!(field("row_count").iter().all(|&rows| rows < 40), "each index stays small");
    assert!(field("raw_bytes").iter().all(|&bytes| bytes < 13 << 20), "and the list of chunks");
}

#[tokio::test(start_paused = true)]
async fn families_that_join_one_group_are_rewritten_together() {
    let db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..10).await;
    db.load("g", 0..10).await;
    db.compact().await;
    let before = db.files(Directory::SsTables);
    db.alter([SchemaChange::MoveFamily("g".into(), Some("f".into()))]).await;
    db.wait(40).await;
    assert_ne!(db.files(Directory::SsTables), before);
}

#[tokio::test(start_paused = true)]
async fn deletes_in_a_small_family_do_not_rewrite_a_large_one() {
    let db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..300).await;
    db.load("g", 0..10).await;
    db.compact().await;
    let large = db.files(Directory::SsTables).remove(0);
    db.apply_all(0..10, |row| row.delete_family("g")).await;
    bytes_left_after(40, &db).await;
    assert!(db.files(Directory::SsTables).contains(&large));
}

#[tokio::test(start_paused = true)]
async fn long_scans_read_in_large_pieces_whatever_the_rows() {
    for (columns, value_bytes, rows) in [(1, 1_000, 4_000), (1, 40_000, 100), (200, 10_000, 2)] {
        let mut db = Db::new(GcRule::KeepAll).await;
        let mut random = fastrand::Rng::with_seed(0);
        for row in 0..rows {
            let mut cell = |row: RowMutation, column| {
                let mut value = vec![0; value_bytes];
                random.fill(&mut value);
                row.set("f", key(column), value)
            };
            db.apply((0..columns).fold(RowMutation::new(key(row)), &mut cell)).await;
        }
        let mut expected = db.read(Query::all()).await;
        db.compact().await;
        for query in [Query::all(), Query::all().reversed()] {
            db.restart().await;
            let before = db.disk_calls();
            assert!(db.read(query).await == expected);
            assert!(db.disk_calls() - before < 25, "{} reads for 4 MB", db.disk_calls() - before);
            expected.reverse();
        }
    }
}
