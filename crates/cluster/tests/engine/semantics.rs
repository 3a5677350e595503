//! Particular promises, each in the smallest history that could break it.

use std::sync::Arc;
use std::time::Duration;

use ebla_model::{
    DeleteEnd, DeleteSpan, ErrorKind, FamilyAccess, Filter, GcRule, Mutation, Query, RowMutation,
    SchemaChange, Service,
};

use crate::harness::{Db, SECOND, key};

fn row() -> RowMutation {
    RowMutation::new("r")
}

#[tokio::test(start_paused = true)]
async fn an_expired_cell_stays_gone_when_the_clock_is_set_back_across_a_crash() {
    let mut db = Db::new(GcRule::MaxAge(Duration::from_secs(5))).await;
    let written = db.time();
    db.apply(row().set("f", "q", "v")).await;
    db.set_time(written + 6 * SECOND);
    assert!(db.cells().await.is_empty());
    db.set_time(written);
    db.crash().await;
    assert!(db.cells().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_loosened_rule_brings_nothing_back() {
    let mut db = Db::new(GcRule::MaxVersions(1)).await;
    db.apply(row().set_at("f", "q", 1, "collected")).await;
    db.flush().await;
    db.apply(row().set_at("f", "q", 3, "kept")).await;
    db.alter([SchemaChange::SetGcRule("f".into(), GcRule::KeepAll)]).await;
    db.apply(row().set_at("f", "q", 2, "later")).await;
    for _ in 0..2 {
        db.crash().await;
        assert_eq!(db.cells().await, ["r f:q@3=kept", "r f:q@2=later"]);
        db.compact().await;
    }
}

#[tokio::test(start_paused = true)]
async fn deleting_the_newest_version_uncovers_none() {
    let db = Db::new(GcRule::MaxVersions(2)).await;
    for timestamp in 1..=3 {
        db.apply(row().set_at("f", "q", timestamp, "v")).await;
        db.flush().await;
    }
    db.apply(row().delete_versions("f", "q", DeleteSpan { start: 3, end: DeleteEnd::Unbounded }))
        .await;
    assert_eq!(db.cells().await, ["r f:q@2=v"]);
}

#[tokio::test(start_paused = true)]
async fn a_token_outlasts_a_split_and_a_restart_but_not_its_window() {
    let mut db = Db::new(GcRule::KeepAll).await;
    let request = row().set_at("f", "q", 1, "v").idempotent("12345678");
    db.apply(request.clone()).await;
    db.apply(row().delete_row()).await;
    db.node.split(&db.context, &db.table, "m".into()).await.unwrap();
    db.restart().await;
    db.apply(request.clone()).await;
    assert!(db.cells().await.is_empty());
    db.wait(16 * 60).await;
    db.apply(request).await;
    assert_eq!(db.cells().await, ["r f:q@1=v"]);
}

#[tokio::test(start_paused = true)]
async fn a_table_that_is_created_again_is_empty() {
    let mut db = Db::new(GcRule::KeepAll).await;
    db.apply(row().set("f", "flushed", "v")).await;
    db.flush().await;
    db.apply(row().set("f", "logged", "v")).await;
    let schema = (*db.node.schema(&db.context, &db.table).await.unwrap()).clone();
    db.node.delete_table(&db.context, &db.table).await.unwrap();
    db.node.create_table(&db.context, &db.table, schema, Vec::new()).await.unwrap();
    db.crash().await;
    assert!(db.cells().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_call_touches_only_the_families_of_its_context() {
    let db = Db::new(GcRule::KeepAll).await;
    db.apply(row().set_at("f", "q", 1, "secret").set_at("g", "q", 1, "open")).await;
    let mut guest = db.clone();
    guest.context.readable = FamilyAccess::Only(Arc::new(["g".into()].into()));
    guest.context.writable = guest.context.readable.clone();
    assert_eq!(guest.cells().await, ["r g:q@1=open"]);
    let refusal = guest.try_apply(row().set("f", "q", "v")).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::PermissionDenied);
    guest.apply(row().delete_row()).await;
    assert_eq!(db.cells().await, ["r f:q@1=secret"]);
}

#[tokio::test(start_paused = true)]
async fn a_disabled_table_refuses_reads_and_writes() {
    let db = Db::new(GcRule::KeepAll).await;
    db.alter([SchemaChange::SetDisabled(true)]).await;
    assert_eq!(db.try_read(Query::all()).await.unwrap_err().kind(), ErrorKind::FailedPrecondition);
    assert_eq!(
        db.try_apply(row().delete_row()).await.unwrap_err().kind(),
        ErrorKind::FailedPrecondition
    );
}

#[tokio::test(start_paused = true)]
async fn one_column_of_a_huge_row_costs_a_few_blocks() {
    let mut db = Db::new(GcRule::KeepAll).await;
    let columns =
        (0..50_000).fold(row(), |row, column| row.set_at("f", key(column), 1, key(column)));
    db.apply(columns).await;
    db.restart().await;
    let before = db.disk_calls();
    let rows = db.read(Query::keys(["r"]).filter(Filter::column("f", key(31_337)))).await;
    assert_eq!(format!("{rows:?}"), "[r [f:row031337@1=row031337]]");
    assert_eq!(db.disk_calls() - before, 3, "the index, the row's block and one chunk");
    assert_eq!(db.read(Query::all()).await[0].cells().len(), 50_000);
}

#[tokio::test(start_paused = true)]
async fn deleted_rows_at_either_end_are_stepped_over_once() {
    for query in [Query::all().limit(1), Query::all().reversed().limit(1)] {
        let mut db = Db::new(GcRule::KeepAll).await;
        db.load("f", 0..2_001).await;
        db.flush().await;
        db.apply_all(0..1_000, RowMutation::delete_row).await;
        db.apply_all(1_001..2_001, RowMutation::delete_row).await;
        db.restart().await;
        db.read(query.clone()).await;
        let before = db.disk_calls();
        assert_eq!(db.read(query).await[0].key(), key(1_000).as_bytes());
        assert!(db.disk_calls() - before <= 2, "{}", db.disk_calls() - before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_among_deleted_rows_is_seen() {
    let db = Db::new(GcRule::KeepAll).await;
    db.load("f", 0..200).await;
    db.apply_all(0..199, RowMutation::delete_row).await;
    let first = async |query: Query| db.read(query.limit(1)).await[0].key().to_vec();
    for revived in [199, 150, 20, 0] {
        db.apply(RowMutation::new(key(revived)).set("g", "q", "v")).await;
        for _ in 0..2 {
            assert_eq!(first(Query::all()).await, key(revived).as_bytes());
            assert_eq!(
                first(Query::range(..key(revived + 19)).reversed()).await,
                key(revived).as_bytes()
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn deletes_times_columns_have_a_limit() {
    let db = Db::new(GcRule::MaxVersions(1)).await;
    let sets = (0..2_000).fold(row(), |row, column| row.set_at("f", key(column), 1, "v"));
    let deletes =
        |span| (0..2_000).fold(sets.clone(), |row, _| row.with(Mutation::DeleteRow { span }));
    db.apply(deletes(DeleteSpan { start: 1, end: DeleteEnd::Unbounded })).await;
    let futile = db.try_apply(deletes(DeleteSpan { start: 2, end: DeleteEnd::Unbounded })).await;
    assert_eq!(futile.unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert!(db.cells().await.is_empty());
}
