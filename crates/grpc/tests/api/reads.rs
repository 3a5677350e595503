//! `ReadRows` and `SampleRowKeys`.

use ebla_wire::transport::Method;
use prost::Message;
use tonic::Request;

use crate::harness::*;
use crate::messages::*;
use crate::raw::Raw;

#[tokio::test]
async fn a_row_set_is_the_union_of_its_parts_and_an_empty_one_is_everything() {
    let server = Server::with_rows(&["a", "b", "c", "d", "e"]).await;
    for (request, expected) in [
        (read_all(), "a b c d e"),
        (read_rows(&[], &[]), "a b c d e"),
        (read_rows(&[], &["(,)"]), "a b c d e"),
        (read_rows(&["e", "a", "e", "absent"], &["(b,d)", "[c,d]"]), "a c d e"),
        (read_rows(&[], &["[b,b]"]), "b"),
        (data::ReadRowsRequest { rows_limit: 2, ..read_all() }, "a b"),
        (data::ReadRowsRequest { reversed: true, ..read_rows(&["a"], &["(b,e)"]) }, "d c a"),
        (data::ReadRowsRequest { reversed: true, rows_limit: 2, ..read_all() }, "e d"),
    ] {
        assert_eq!(server.keys(request.clone()).await.unwrap(), expected, "{request:?}");
    }
}

#[tokio::test]
async fn a_bad_read_names_its_fault() {
    use Code::*;
    let server = Server::start().await;
    let named = |table: &str, view: &str| data::ReadRowsRequest {
        table_name: table.into(),
        authorized_view_name: view.into(),
        ..default()
    };
    for (request, code, words) in [
        (read_rows(&[""], &[]), InvalidArgument, "Row keys must be non-empty"),
        (read_rows(&[], &["[k,k)"]), InvalidArgument, "start_key must be less than end_key"),
        (data::ReadRowsRequest { rows_limit: -1, ..read_all() }, InvalidArgument, "rows_limit"),
        (named("", ""), InvalidArgument, "table name"),
        (named(TABLE, "view"), InvalidArgument, "not both"),
        (named("", "view"), InvalidArgument, "a view's name"),
        (named(&format!("{TABLE}2"), ""), NotFound, "t2"),
        (read_rows(&vec!["k"; 250_001], &[]), InvalidArgument, "past the limit"),
    ] {
        let status = server.read(request).await.unwrap_err();
        assert!(status.code() == code && status.message().contains(words), "{status}");
    }
}

#[tokio::test]
async fn each_filter_means_what_googles_api_says() {
    use data::column_range::{EndQualifier, StartQualifier};
    use data::value_range::{EndValue, StartValue};
    let server = Server::start().await;
    let cells = [set("f:", 2000, "1"), set("f:", 1000, "2"), set("f:b", 0, "3"), set("g:", 0, "4")];
    server.write("r", cells).await.unwrap();
    let condition = |predicate, then: Option<Filter>| {
        let [predicate_filter, true_filter] =
            [predicate, then].map(|it| it.map(filter).map(Box::new));
        let parts = data::row_filter::Condition { predicate_filter, true_filter, ..default() };
        Filter::Condition(parts.into())
    };
    let columns = data::ColumnRange {
        family_name: "f".into(),
        start_qualifier: Some(StartQualifier::StartQualifierOpen(bytes(""))),
        end_qualifier: Some(EndQualifier::EndQualifierClosed(bytes("b"))),
    };
    let values = data::ValueRange {
        start_value: Some(StartValue::StartValueClosed(bytes("2"))),
        end_value: Some(EndValue::EndValueOpen(bytes("4"))),
    };
    let first = || Filter::CellsPerRowLimitFilter(1);
    for (filter, expected) in [
        (Filter::RowKeyRegexFilter(bytes("x")), ""),
        (Filter::FamilyNameRegexFilter("g|h".into()), "4"),
        (Filter::ColumnRangeFilter(columns), "3"),
        (Filter::TimestampRangeFilter(times(1, 1001)), "2"),
        (Filter::TimestampRangeFilter(times(1000, 0)), "1,2"),
        (Filter::ValueRegexFilter(bytes("[14]")), "1,4"),
        (Filter::ValueRangeFilter(values), "2,3"),
        (Filter::CellsPerRowOffsetFilter(3), "4"),
        (Filter::CellsPerColumnLimitFilter(1), "1,3,4"),
        (Filter::StripValueTransformer(true), ",,,"),
        (interleave([first(), first()]), "1,1"),
        (chain([first(), Filter::ApplyLabelTransformer("x".into())]), "1 [x]"),
        (chain([first(), Filter::Sink(true), Filter::BlockAllFilter(true)]), "1"),
        (condition(None, Some(first())), "1"),
        (condition(None, None), ""),
        (condition(Some(Filter::BlockAllFilter(true)), Some(first())), ""),
    ] {
        let cells = server.filtered(filter.clone()).await.unwrap();
        let values: Vec<_> = cells.iter().map(|cell| cell.split_once('=').unwrap().1).collect();
        assert_eq!(values.join(","), expected, "{filter:?}");
    }
}

#[tokio::test]
async fn a_bitmask_filters_and_an_unknown_filter_is_refused() {
    let server = Server::start().await;
    server.write("r", [set("f:a", 0, [0b11]), set("f:b", 0, [0b01])]).await.unwrap();
    let raw = Raw::connect(server.door.address).await;
    let read = |tag| {
        let filter = append(Vec::new(), tag, append(Vec::new(), 1, vec![0b10]));
        raw.call(Method::ReadRows, append(read_all().encode_to_vec(), 3, filter))
    };
    let values: Vec<_> = merge(read(20).await.unwrap()).into_iter().map(|it| it.value).collect();
    assert_eq!(values, [[0b11]]);
    assert_eq!(code(read(99).await), Code::Unimplemented);
}

#[tokio::test]
async fn a_filter_may_be_twenty_deep_and_twenty_kibibytes() {
    let server = Server::with_rows(&["r"]).await;
    let pass = || Filter::PassAllFilter(true);
    let nested = |depth| (0..depth).fold(pass(), |inner, _| chain([inner, pass()]));
    let long = |length| Filter::ValueRegexFilter(bytes("v".repeat(length)));
    assert_eq!(server.filtered(nested(20)).await.unwrap().len(), 1);
    assert!(server.filtered(long(20_000)).await.unwrap().is_empty());
    for filter in [nested(21), nested(100), long(20_480), Filter::Sink(false)] {
        assert_eq!(code(server.filtered(filter).await), Code::InvalidArgument);
    }
}

#[tokio::test]
async fn statistics_come_last_and_only_when_asked_for() {
    let server = Server::with_rows(&["a", "b"]).await;
    server.write("a", [set("f:r", 0, "other")]).await.unwrap();
    let replies = server.replies(read_all()).await.unwrap();
    assert!(replies.iter().all(|reply| reply.request_stats.is_none()));
    for (pattern, returned) in [("oth.*", 1), ("none.*", 0)] {
        let filter = Some(filter(Filter::ValueRegexFilter(bytes(pattern))));
        let request = data::ReadRowsRequest { request_stats_view: 2, filter, ..read_all() };
        let stats = server.replies(request).await.unwrap().pop().unwrap().request_stats.unwrap();
        let data::request_stats::StatsView::FullReadStatsView(view) = stats.stats_view.unwrap();
        let expected = data::ReadIterationStats {
            rows_seen_count: 2,
            rows_returned_count: returned,
            cells_seen_count: 3,
            cells_returned_count: returned,
        };
        assert_eq!(view.read_iteration_stats, Some(expected));
        assert!(view.request_latency_stats.unwrap().frontend_server_latency.is_some());
    }
}

#[tokio::test]
async fn progress_is_reported_only_to_clients_that_take_it() {
    let server = Server::start().await;
    let keys: Vec<_> = (0..50_000).map(|row| format!("{row:05}")).collect();
    let cell = |key: &str| set("f:q", 0, if key == "25000" { vec![1] } else { vec![0; 200] });
    server.write_batch(keys.iter().map(|key| (&key[..], vec![cell(key)]))).await.unwrap();
    let filter = Some(filter(Filter::ValueRegexFilter(bytes(r"\x01+"))));
    for (features, takes_progress) in [("CAEgAQ==", true), ("CAE=", false), ("broken!", false)] {
        let mut request =
            Request::new(data::ReadRowsRequest { filter: filter.clone(), ..read_all() });
        request.metadata_mut().insert("bigtable-features", features.parse().unwrap());
        let replies = server.replies(request).await.unwrap();
        let key = |reply: &data::ReadRowsResponse| {
            assert_ne!(reply.chunks.is_empty(), reply.last_scanned_row_key.is_empty());
            reply.chunks.first().map_or(&reply.last_scanned_row_key, |it| &it.row_key).clone()
        };
        assert!(replies.iter().map(key).is_sorted_by(|a, b| a < b));
        assert_eq!(replies.len() > 1, takes_progress);
    }
}

#[tokio::test]
async fn a_wide_row_spans_messages_and_is_committed_once() {
    let server = Server::start().await;
    let cells: Vec<_> = (0..30_000).map(|at| set(format!("f:{at:05}"), 1000, [7; 200])).collect();
    server.write("wide", cells).await.unwrap();
    let replies = server.replies(read_all()).await.unwrap();
    assert!(replies.len() > 2 && replies.iter().all(|reply| reply.encoded_len() <= 4 << 20));
    assert_eq!(merge(replies).len(), 30_000);
}

#[tokio::test]
async fn a_row_that_fits_a_message_is_not_cut_where_the_engine_pauses() {
    let server = Server::with_rows(&["a", "z"]).await;
    for (key, columns, bytes) in [("b", 3500, 1000), ("c", 50_000, 0), ("d", 1, 4_000_000)] {
        let cells = (0..columns).map(|at| set(format!("f:{at:05}"), 0, vec![7; bytes]));
        server.write(key, cells.collect::<Vec<_>>()).await.unwrap();
    }
    let replies = server.replies(read_all()).await.unwrap();
    assert!(replies.iter().all(|reply| reply.chunks.last().unwrap().row_status.is_some()));
    assert_eq!(merge(replies).len(), 53_503);
}

#[tokio::test]
async fn samples_end_with_the_total_or_with_the_end_of_the_range() {
    let server = Server::empty(ROOMY).await;
    server.create("t", plain_table(), &["apple", "food", "fool", "good"]).await.unwrap();
    server.write("row", [set("f:q", 0, "v")]).await.unwrap();
    let total = server.samples().await.pop().unwrap();
    assert!(total.row_key.is_empty() && total.offset_bytes > 0);

    let raw = Raw::connect(server.door.address).await;
    let sample = async |rows| {
        let request = data::SampleRowKeysRequest { table_name: TABLE.into(), ..default() };
        let request = append(request.encode_to_vec(), 6, range(rows).encode_to_vec());
        let samples: Vec<data::SampleRowKeysResponse> =
            raw.call(Method::SampleRowKeys, request).await?;
        Ok(samples.into_iter().map(|sample| sample.row_key).collect::<Vec<_>>())
    };
    assert_eq!(sample("[foo,fop)").await.unwrap(), ["food", "fool", "fop"]);
    assert_eq!(sample("[food,good]").await.unwrap(), ["fool", "good"]);
    assert_eq!(sample("[fool,)").await.unwrap(), ["good", ""]);
    assert_eq!(code(sample("[z,a)").await), Code::InvalidArgument);
}
