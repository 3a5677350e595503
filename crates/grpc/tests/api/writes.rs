//! Mutations, timestamps, batches, conditions and read-modify-write.

use std::time::{SystemTime, UNIX_EPOCH};

use data::read_modify_write_rule::Rule as Modify;
use ebla_wire::transport::Method;
use prost::Message;

use crate::harness::*;
use crate::messages::*;
use crate::raw::Raw;

pub(crate) async fn modify(
    server: &Server,
    rules: impl IntoIterator<Item = (&str, Option<Modify>)>,
) -> Result<data::Row, Status> {
    let rule = |(name, rule)| {
        let (family_name, column_qualifier) = column(name);
        data::ReadModifyWriteRule { family_name, column_qualifier, rule }
    };
    let request = data::ReadModifyWriteRowRequest {
        table_name: TABLE.into(),
        row_key: bytes("r"),
        rules: rules.into_iter().map(rule).collect(),
        ..default()
    };
    Ok(server.data().read_modify_write_row(request).await?.into_inner().row.unwrap())
}

#[tokio::test]
async fn mutations_apply_in_order() {
    let server = Server::start().await;
    let mutations = [
        set("g:q", 9000, "gone"),
        delete_family("g"),
        set("g:", 0, ""),
        set("f:q", 1000, "kept"),
        set("f:q", 2000, "gone"),
        set("f:q", 3000, "gone"),
        delete_versions("f:q", 2000, 0),
        set("f:q", 2000, "first"),
        set("f:q", 2000, "second"),
    ];
    server.write("r", mutations).await.unwrap();
    assert_eq!(server.cells().await, ["r f:q@2000=second", "r f:q@1000=kept", "r g:@0="]);
}

#[tokio::test]
async fn one_bad_mutation_voids_the_whole_write() {
    use Code::*;
    let server = Server::start().await;
    for (bad, code, words) in [
        (set("typo:q", 0, ""), NotFound, "Requested column family not found"),
        (delete_family("typo"), NotFound, "Requested column family not found"),
        (set("f:q", 1, ""), InvalidArgument, "Timestamp granularity mismatch"),
        (delete_versions("f:q", 0, 1), InvalidArgument, "Timestamp granularity mismatch"),
        (set("f:q", -1000, ""), InvalidArgument, "negative"),
        (set(format!("f:{}", "q".repeat(16_385)), 0, ""), InvalidArgument, "qualifier"),
        (data::Mutation::default(), InvalidArgument, "empty"),
    ] {
        let status = server.write("r", [set("f:good", 0, ""), bad]).await.unwrap_err();
        assert!(status.code() == code && status.message().contains(words), "{status}");
    }
    assert!(server.cells().await.is_empty());
}

#[tokio::test]
async fn keys_and_counts_are_held_to_their_limits() {
    let server = Server::start().await;
    let cells = |count| vec![set("f:q", 0, ""); count];
    server.write(&"k".repeat(64 << 10), cells(1)).await.unwrap();
    server.write("k", cells(100_000)).await.unwrap();
    for (key_bytes, count) in [(0, 1), ((64 << 10) + 1, 1), (1, 0), (1, 100_001)] {
        let refused = server.write(&"x".repeat(key_bytes), cells(count)).await;
        assert_eq!(code(refused), Code::InvalidArgument);
    }
    let batch = [("x", cells(50_000)), ("y", cells(50_001))];
    assert_eq!(code(server.write_batch(batch).await), Code::InvalidArgument);
    assert_eq!(server.cells().await.len(), 2);
}

#[tokio::test]
async fn server_time_is_read_once_and_rounded_down() {
    let server = Server::start().await;
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as i64;
    let before = now() / 1000 * 1000;
    server.write("r", [set("f:a", -1, ""), set("g:b", -1, "")]).await.unwrap();
    let chunks = server.replies(read_all()).await.unwrap().remove(0).chunks;
    let time = chunks[0].timestamp_micros;
    assert!(time % 1000 == 0 && (before..=now()).contains(&time));
    assert_eq!(chunks[1].timestamp_micros, time);
}

#[tokio::test]
async fn a_table_of_microseconds_takes_any_timestamp() {
    let server = Server::with(admin::Table { granularity: 2, ..plain_table() }).await;
    server.write("r", [set("f:q", 20_060_815, "v")]).await.unwrap();
    assert_eq!(server.cells().await, ["r f:q@20060815=v"]);
    assert_eq!(server.table(default()).await.unwrap().granularity, 2);
}

#[tokio::test]
async fn a_timestamp_from_the_clients_clock_is_rounded_down() {
    let server = Server::start().await;
    let raw = Raw::connect(server.door.address).await;
    let write = |mutation| {
        raw.call::<()>(
            Method::MutateRow,
            append(write_request("r", []).encode_to_vec(), 3, mutation),
        )
    };
    let with_origin =
        |origin| [set("f:q", 1999, "v").encode_to_vec(), vec![7 << 3, origin]].concat();
    assert_eq!(code(write(with_origin(1)).await), Code::InvalidArgument);
    assert_eq!(code(write(append(Vec::new(), 99, Vec::new())).await), Code::Unimplemented);
    write(with_origin(2)).await.unwrap();
    assert_eq!(server.cells().await, ["r f:q@1000=v"]);
}

#[tokio::test]
async fn a_malformed_entry_fails_its_whole_batch() {
    let server = Server::start().await;
    let good = || ("a", vec![set("f:q", 0, "")]);
    for bad in [("b", vec![set("f:q", 1, "")]), ("b", vec![]), ("", good().1)] {
        assert_eq!(code(server.write_batch([good(), bad]).await), Code::InvalidArgument);
    }
    assert_eq!(code(server.write_batch([]).await), Code::InvalidArgument);
    assert!(server.cells().await.is_empty());
}

#[tokio::test]
async fn entries_for_one_row_apply_in_order() {
    let server = Server::start().await;
    let batch = [set("f:a", 0, "1"), delete_row(), set("f:b", 0, "2")].map(|it| ("r", vec![it]));
    assert_eq!(server.write_batch(batch).await.unwrap(), [Code::Ok; 3]);
    assert_eq!(server.cells().await, ["r f:b@0=2"]);
}

#[tokio::test]
async fn the_errors_of_the_largest_batch_reach_a_client_that_takes_four_mebibytes() {
    let server = Server::start().await;
    let codes = server.write_batch(vec![("r", vec![set("typo:q", 0, "")]); 100_000]).await;
    assert!(codes.unwrap() == [Code::NotFound; 100_000]);
}

#[tokio::test]
async fn no_predicate_asks_whether_the_row_exists() {
    let server = Server::start().await;
    let insert = || [vec![], vec![set("f:q", 0, "v")]];
    assert!(!server.check_and_mutate("r", None, insert()).await.unwrap());
    assert!(server.check_and_mutate("r", None, insert()).await.unwrap());
    let status = server.check_and_mutate("r", None, default()).await.unwrap_err();
    assert_eq!((status.code(), status.message()), (Code::InvalidArgument, "No mutations provided"));
    let bad_branch_not_taken = [vec![], vec![set("typo:q", 0, "")]];
    assert_eq!(
        code(server.check_and_mutate("r", None, bad_branch_not_taken).await),
        Code::NotFound
    );
}

#[tokio::test]
async fn rules_see_each_other_and_the_reply_has_one_cell_a_column() {
    let server = Server::start().await;
    let future = 1 << 60;
    server.write("r", [set("f:n", future / 1000 * 1000, i64::MAX.to_be_bytes())]).await.unwrap();
    let append = |suffix| Some(Modify::AppendValue(bytes(suffix)));
    let rules = [
        ("g:s", append("a")),
        ("f:n", Some(Modify::IncrementAmount(1))),
        ("g:s", append("b")),
        ("f:a", append("")),
    ];
    let row = modify(&server, rules).await.unwrap();
    let mut cells = Vec::new();
    for family in &row.families {
        for data::Column { qualifier, cells: versions } in &family.columns {
            let [version] = &versions[..] else { panic!("{versions:?}") };
            let name = format!("{}:{}", family.name, qualifier.escape_ascii());
            cells.push((name, version.value.to_vec(), version.timestamp_micros > future / 2));
        }
    }
    let wrapped = i64::MIN.to_be_bytes();
    let expected = [("f:a", &b""[..], false), ("f:n", &wrapped, true), ("g:s", b"ab", false)];
    assert_eq!(cells, expected.map(|(name, value, late)| (name.into(), value.into(), late)));
    assert_eq!(row.key, "r");
}

#[tokio::test]
async fn a_bad_rule_changes_nothing() {
    let server = Server::with_rows(&["r"]).await;
    let add = || Some(Modify::IncrementAmount(1));
    for (bad, expected) in [
        (("f:q", add()), Code::FailedPrecondition),
        (("typo:q", add()), Code::NotFound),
        (("f:n", None), Code::InvalidArgument),
    ] {
        assert_eq!(code(modify(&server, [("f:n", add()), bad]).await), expected);
    }
    assert_eq!(code(modify(&server, []).await), Code::InvalidArgument);
    assert_eq!(server.cells().await, ["r f:q@1000=v"]);
}
