//! Cases that users of Bigtable, its emulator and HBase have reported.

use crate::harness::*;
use crate::messages::*;

async fn keeping_versions(count: i32) -> Server {
    let server = Server::with(table_of([("f", family(Some(Rule::MaxNumVersions(count))))])).await;
    for time in [1000, 2000, 3000] {
        server.write("r", [set("f:q", time, "v")]).await.unwrap();
    }
    server
}

#[tokio::test]
async fn a_pattern_matches_the_raw_bytes_of_utf8() {
    let server = Server::start().await;
    server.write("r", [set("f:größe", 0, "1"), set("f:grosse", 0, "2")]).await.unwrap();
    let cells = server.filtered(Filter::ColumnQualifierRegexFilter(bytes("größe"))).await;
    assert_eq!(cells.unwrap(), [r"r f:gr\xc3\xb6\xc3\x9fe@0=1"]);
}

#[tokio::test]
async fn any_byte_matches_a_newline_and_a_dot_does_not() {
    let server = Server::start().await;
    let names = [&b"f:a\n"[..], b"f:a\xff", b"f:abc"];
    server.write("r", names.map(|name| set(name, 0, ""))).await.unwrap();
    let matching = |pattern| server.filtered(Filter::ColumnQualifierRegexFilter(bytes(pattern)));
    assert_eq!(matching(r"a\C").await.unwrap(), [r"r f:a\n@0=", r"r f:a\xff@0="]);
    assert_eq!(matching("a.").await.unwrap(), [r"r f:a\xff@0="]);
}

#[tokio::test]
async fn a_block_all_predicate_runs_the_false_mutations() {
    let server = Server::with_rows(&["r"]).await;
    let lists = [vec![set("g:true", 0, "")], vec![set("g:false", 0, "")]];
    assert!(
        !server.check_and_mutate("r", Some(Filter::BlockAllFilter(true)), lists).await.unwrap()
    );
    assert_eq!(server.cells().await, ["r f:q@1000=v", "r g:false@0="]);
}

#[tokio::test]
async fn a_list_of_one_filter_and_a_false_flag_are_invalid() {
    let server = Server::start().await;
    for filter in [
        chain([Filter::PassAllFilter(true)]),
        interleave([Filter::PassAllFilter(true)]),
        Filter::PassAllFilter(false),
        Filter::BlockAllFilter(false),
    ] {
        assert_eq!(code(server.filtered(filter).await), Code::InvalidArgument);
    }
}

#[tokio::test]
async fn a_negative_cell_limit_is_invalid() {
    let server = Server::start().await;
    for filter in [Filter::CellsPerRowLimitFilter(-1), Filter::CellsPerColumnLimitFilter(-1)] {
        assert_eq!(code(server.filtered(filter).await), Code::InvalidArgument);
    }
}

#[tokio::test]
async fn reading_a_misspelt_family_is_not_found() {
    let server = Server::with_rows(&["r"]).await;
    let read = server.filtered(Filter::FamilyNameRegexFilter("typo".into())).await;
    assert_eq!(code(read), Code::NotFound);
}

#[tokio::test]
async fn a_batch_entry_for_a_misspelt_family_is_not_found() {
    let server = Server::start().await;
    let batch = [("a", vec![set("typo:q", 0, "")]), ("b", vec![set("f:q", 0, "")])];
    assert_eq!(server.write_batch(batch).await.unwrap(), [Code::NotFound, Code::Ok]);
    assert_eq!(server.cells().await, ["b f:q@0="]);
}

#[tokio::test]
async fn an_inverted_row_range_is_invalid() {
    let server = Server::start().await;
    assert_eq!(code(server.read(read_rows(&[], &["[z,a)"])).await), Code::InvalidArgument);
}

#[tokio::test]
async fn an_empty_end_key_is_no_bound() {
    let server = Server::with_rows(&["a", "b", "c"]).await;
    for range in ["[b,)", "[b,]"] {
        assert_eq!(server.keys(read_rows(&[], &[range])).await.unwrap(), "b c");
    }
}

#[tokio::test]
async fn initial_splits_are_sampled_at_once() {
    let server = Server::empty(ROOMY).await;
    server.create("t", plain_table(), &["p", "h", "p"]).await.unwrap();
    let keys: Vec<_> = server.samples().await.into_iter().map(|sample| sample.row_key).collect();
    assert_eq!(keys, ["h", "p", ""]);
}

#[tokio::test]
async fn a_row_of_ten_mebibytes_reaches_a_client_that_takes_four() {
    let server = Server::start().await;
    let value = |size: usize| (0..size << 20).map(|at| (at % 251) as u8).collect::<Vec<_>>();
    let values = [5, 1, 1, 1, 1, 1].map(value);
    let cells = values.iter().enumerate().map(|(at, value)| set(format!("f:{at}"), 1000, value));
    server.write("r", cells.collect::<Vec<_>>()).await.unwrap();
    let cells = merge(server.replies(read_all()).await.unwrap());
    assert!(cells.into_iter().map(|cell| cell.value).eq(values));
}

#[tokio::test]
async fn an_inverted_time_range_deletes_nothing() {
    let server = Server::with_rows(&["r"]).await;
    let delete = server.write("r", [delete_versions("f:q", 3000, 1000)]).await;
    assert_eq!(code(delete), Code::InvalidArgument);
    assert_eq!(server.cells().await, ["r f:q@1000=v"]);
}

#[tokio::test]
async fn a_delete_never_hides_a_later_write() {
    let server = Server::start().await;
    for mutation in
        [set("f:q", 5000, "old"), delete_row(), set("f:q", 5000, "same"), set("f:q", 1000, "older")]
    {
        server.write("r", [mutation]).await.unwrap();
    }
    assert_eq!(server.cells().await, ["r f:q@5000=same", "r f:q@1000=older"]);
}

#[tokio::test]
async fn a_version_limit_holds_at_once() {
    assert_eq!(keeping_versions(1).await.cells().await, ["r f:q@3000=v"]);
}

#[tokio::test]
async fn a_collected_version_does_not_come_back() {
    let server = keeping_versions(2).await;
    server.write("r", [delete_versions("f:q", 3000, 4000)]).await.unwrap();
    assert_eq!(server.cells().await, ["r f:q@2000=v"]);
}

#[tokio::test]
async fn a_family_that_is_created_again_is_empty() {
    let server = Server::with_rows(&["r"]).await;
    server.write("r", [set("g:q", 0, "")]).await.unwrap();
    server.modify([step("g", Mod::Drop(true))]).await.unwrap();
    server.modify([step("g", Mod::Create(family(None)))]).await.unwrap();
    assert_eq!(server.cells().await, ["r f:q@1000=v"]);
}

#[tokio::test]
async fn deletion_protection_guards_the_table_and_its_families() {
    let server = Server::start().await;
    let protect = |deletion_protection| {
        server.update(&["deletion_protection"], admin::Table { deletion_protection, ..default() })
    };
    protect(true).await.unwrap();
    assert_eq!(code(server.delete_table().await), Code::FailedPrecondition);
    assert_eq!(code(server.modify([step("g", Mod::Drop(true))]).await), Code::FailedPrecondition);
    protect(false).await.unwrap();
    server.delete_table().await.unwrap();
}

#[tokio::test]
async fn an_unsupported_call_is_answered_and_the_server_goes_on() {
    let server = Server::with_rows(&["r"]).await;
    let snapshots = server.admin().list_snapshots(admin::ListSnapshotsRequest::default()).await;
    assert_eq!(code(snapshots), Code::Unimplemented);
    let bundles =
        server.admin().list_schema_bundles(admin::ListSchemaBundlesRequest::default()).await;
    assert!(bundles.unwrap_err().message().contains("ListSchemaBundles"));
    assert_eq!(server.cells().await, ["r f:q@1000=v"]);
}
