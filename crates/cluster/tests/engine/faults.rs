//! Damage is reported, never served, and a failing disk loses nothing that was acknowledged.

use ebla_model::{ErrorKind, GcRule, Query, Registry, Result, Row, RowMutation, Service};
use ebla_store::{ALIGNMENT, Access, Directory, Disk};

use crate::harness::{Db, key, schema};

async fn start_and_read(db: &mut Db) -> Result<Vec<Row>> {
    db.start().await?;
    db.try_read(Query::all()).await
}

#[tokio::test(start_paused = true)]
async fn a_flipped_bit_in_any_file_gives_the_right_answer_or_data_loss() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.apply_all(0..3, |row| row.set("f", "q", "v".repeat(100)).set("g", "q", "w")).await;
    let expected = db.read(Query::all()).await;
    db.restart().await;
    for directory in
        [Directory::Catalog, Directory::Schemas, Directory::Manifests, Directory::SsTables]
    {
        let [name] = &db.files(directory)[..] else { panic!("{:?}", db.files(directory)) };
        let (size, mut reported) = (db.bytes_in(directory), 0);
        for offset in 0..size {
            db.cut_power();
            db.damage(name, offset);
            match start_and_read(&mut db).await {
                Ok(rows) => assert_eq!(rows, expected),
                Err(error) if error.message().contains(name) => reported += 1,
                Err(error) => panic!("{name} is not named in {error:?}"),
            }
            db.damage(name, offset);
        }
        // Only an SSTable's opening block is never read.
        assert!(size - reported <= 21, "{name}: {reported} of {size}");
    }
}

#[tokio::test(start_paused = true)]
async fn damage_in_the_log_is_told_from_a_torn_tail() {
    for (frame, survivors) in [(0, None), (1, None), (2, Some(2))] {
        let mut db = Db::new(GcRule::KeepAll).await;
        for row in 0..3 {
            db.apply(RowMutation::new(key(row)).set("f", "q", "v")).await;
        }
        db.cut_power();
        db.damage(&db.files(Directory::Log)[0], frame * ALIGNMENT as u64 + 70);
        match db.start().await {
            Ok(()) => assert_eq!(Some(db.cells().await.len()), survivors),
            Err(error) => assert_eq!((error.kind(), survivors), (ErrorKind::DataLoss, None)),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_missing_document_is_reported_and_nothing_is_deleted() {
    for directory in [Directory::Manifests, Directory::Schemas, Directory::Catalog] {
        let mut db = Db::new(GcRule::KeepAll).await;
        db.load("f", 0..10).await;
        db.restart().await;
        db.cut_power();
        db.files(directory).iter().for_each(|name| db.disk.remove(name).unwrap());
        assert_eq!(start_and_read(&mut db).await.unwrap_err().kind(), ErrorKind::DataLoss);
        assert_eq!(db.files(Directory::SsTables).len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_tablet_fails_alone_and_is_whole_again_with_its_manifest() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..10).await;
    db.node.split(&db.context, &db.table, key(5).into()).await.unwrap();

    db.load("g", 0..10).await;
    let expected = db.read(Query::all()).await;
    db.cut_power();
    let manifests = Directory::Manifests.parse::<3>(&db.files(Directory::Manifests));
    let parent = manifests.iter().find(|name| name[2] == u64::MAX).unwrap()[1];
    let half =
        &Directory::Manifests.object(manifests.iter().rfind(|name| name[1] != parent).unwrap());
    db.damage(half, 50);
    db.start().await.unwrap();

    let mut lost = Vec::new();
    for row in [0, 9] {
        if let Err(error) = db.try_read(Query::keys([key(row)])).await {
            assert!(error.kind() == ErrorKind::DataLoss && error.message().contains(half));
            let write = db.try_apply(RowMutation::new(key(row)).delete_row()).await;
            assert_eq!(write, Err(error));
            lost.push(row);
        }
    }
    assert_eq!(lost.len(), 1);
    // The other half gives up the file that they share, and its part of the log.
    let other = if lost == [0] { 5..10 } else { 0..5 };
    db.node.drop_rows(&db.context, &db.table, key(other.start).into()).await.unwrap();
    db.apply_all(other.clone(), RowMutation::delete_row).await;
    db.wait(2 * 86_400).await;
    db.node.close().await.unwrap();

    db.damage(half, 50);
    db.crash().await;
    let kept = expected.into_iter().zip(0..).filter(|(_, row)| !other.contains(row));
    assert_eq!(db.read(Query::all()).await, kept.map(|(row, _)| row).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_full_disk_refuses_writes_serves_reads_and_recovers() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..10).await;
    db.disk.set_full(true);
    let large = RowMutation::new("z").set("f", "q", vec![0; 1 << 20]);
    assert_eq!(db.try_apply(large).await.unwrap_err().kind(), ErrorKind::Unknown);
    let small = RowMutation::new("y").set("f", "q", "v");
    assert_eq!(db.try_apply(small.clone()).await.unwrap_err().kind(), ErrorKind::ResourceExhausted);
    assert_eq!(db.read(Query::prefix("row")).await.len(), 10);
    assert!(db.node.flush(&db.table).await.is_err());

    db.disk.set_full(false);
    db.wait(1).await;
    db.apply(small).await;
    db.crash().await;
    assert_eq!(db.read(Query::all()).await.len(), 12);
}

#[tokio::test(start_paused = true)]
async fn a_power_cut_leaves_a_table_whole_or_gone() {
    for changes_left in 0..60 {
        let mut db =
            Db::with(changes_left, crate::harness::options(1 << 20), schema(GcRule::KeepAll)).await;
        db.load("f", 0..10).await;
        db.flush().await;
        db.disk.fail_after(changes_left);
        let (node, context, table) = (db.node.clone(), db.context.clone(), db.table.clone());
        let replace = async {
            node.delete_table(&context, &table).await?;
            node.create_table(&context, &table, schema(GcRule::KeepAll), vec!["m".into()]).await
        };
        let outcome = tokio::time::timeout(std::time::Duration::from_secs(2), replace).await;
        db.crash().await;
        let found = match db.try_read(Query::all()).await {
            Ok(rows) => {
                (rows.len(), db.tablets().await.1.len(), db.files(Directory::SsTables).len())
            }
            Err(_) => {
                (0, 0, db.files(Directory::SsTables).len() + db.files(Directory::Manifests).len())
            }
        };
        let possible: &[_] = if matches!(outcome, Ok(Ok(_))) {
            &[(0, 2, 0)]
        } else {
            &[(10, 1, 1), (0, 0, 0), (0, 2, 0)]
        };
        assert!(possible.contains(&found), "{found:?} after {changes_left} changes");
    }
}

#[tokio::test(start_paused = true)]
async fn recycled_segments_replay_only_their_new_frames() {
    let mut db = Db::new(GcRule::MaxVersions(1)).await;
    for round in 0..12 {
        db.apply_all(0..10, |row| row.set("f", "q", vec![round; 300_000])).await;
        db.flush().await;
        db.wait(1).await;
    }
    let segments = db.files(Directory::Log);
    assert!(segments.len() < 4, "{segments:?}");
    db.apply(RowMutation::new(key(0)).delete_row()).await;
    let newest = db.disk.open(db.files(Directory::Log).last().unwrap(), Access::Random).unwrap();
    assert!(newest.size().unwrap() > 2_000_000, "the last write went to a recycled segment");
    db.crash().await;
    let rows = db.read(Query::all()).await;
    assert_eq!(rows.iter().map(|row| row.value("f", "q").unwrap()[0]).collect::<Vec<_>>(), [11; 9]);
}

#[tokio::test(start_paused = true)]
async fn damage_to_the_only_frame_of_an_old_segment_is_reported() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..1).await;
    db.crash().await;
    db.load("f", 1..2).await;
    db.cut_power();
    db.damage(&db.files(Directory::Log)[0], 9);
    assert_eq!(db.start().await.unwrap_err().kind(), ErrorKind::DataLoss);
}

#[tokio::test(start_paused = true)]
async fn a_half_whose_manifest_is_lost_does_not_pass_for_a_fresh_one() {
    for lost in 0..3 {
        let mut db = Db::new(GcRule::KeepAll).await;
        db.node.split(&db.context, &db.table, key(5).into()).await.unwrap();
        db.load("f", 0..10).await;
        db.restart().await;
        db.node.close().await.unwrap();
        db.disk.remove(&db.files(Directory::Manifests)[lost]).unwrap();
        match start_and_read(&mut db).await {
            Ok(rows) => assert_eq!(rows.len(), 10),
            Err(error) => assert_eq!(error.kind(), ErrorKind::DataLoss),
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_registry_does_not_pass_for_an_empty_one() {
    let mut db = Db::new(GcRule::KeepAll).await;
    assert!(db.node.change_records(0, vec![("k".into(), Some("v".into()))]).await.unwrap());
    db.restart().await;
    assert_eq!(db.node.records().await.unwrap().values["k"], "v");
    db.cut_power();
    db.files(Directory::Registry).iter().for_each(|name| db.disk.remove(name).unwrap());
    let refusal = db.start().await.unwrap_err();
    assert!(refusal.kind() == ErrorKind::DataLoss && refusal.message().contains("registry"));
}
