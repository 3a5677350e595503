//! Calls that would take much memory or time wait, give way or end, and their answers stay right.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use ebla_grpc::Config;
use ebla_grpc::limits::CALLS_MAX;
use ebla_model::limits::LARGE_CELL_BYTES;
use ebla_model::{Context, Service};
use ebla_remote::Connection;
use ebla_wire::transport::Method;
use futures_util::future::{join_all, select_all};
use prost::Message;
use tokio::time::timeout;

use crate::harness::*;
use crate::messages::*;
use crate::raw::{Raw, framed, outcome};
use crate::scripted::scripted;
use crate::transport::TIGHT;

const PATIENCE: Duration = Duration::from_secs(30);

#[tokio::test]
async fn a_read_that_waits_for_a_large_cell_gives_every_row_once() {
    let (server, large) = (Server::start().await, vec![b'x'; LARGE_CELL_BYTES + 1]);
    let small = || set("f:a", 0, "v");
    server.write("a", [small()]).await.unwrap();
    server.write("b", [set("f:b", 0, &large), set("g:b", 0, &large)]).await.unwrap();
    server.write("c", [small(), set("f:b", 0, &large)]).await.unwrap();
    server.write("d", [small()]).await.unwrap();
    for _in_memory_and_then_in_files in 0..2 {
        assert_eq!(merge(server.replies(read_all()).await.unwrap()).len(), 6);
        let reversed = data::ReadRowsRequest { reversed: true, ..read_all() };
        assert_eq!(server.keys(reversed).await.unwrap(), "d c b a");
        assert_eq!(server.keys(read_rows(&["b", "c"], &[])).await.unwrap(), "b c");
        let search = |pattern| {
            chain([Filter::ValueRegexFilter(bytes(pattern)), Filter::StripValueTransformer(true)])
        };
        assert_eq!(
            server.filtered(search("x+")).await.unwrap(),
            ["b f:b@0=", "b g:b@0=", "c f:b@0="]
        );
        assert_eq!(server.filtered(search("x*v")).await.unwrap().len(), 3);
        for (pattern, matches) in [("x+", true), ("x+y", false)] {
            let branches = [vec![delete_family("g")], vec![delete_family("g")]];
            let matched = server.check_and_mutate("c", Some(search(pattern)), branches).await;
            assert_eq!(matched.unwrap(), matches);
        }
        server.node.compact(&Context::default(), &TABLE.parse().unwrap()).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_regex_that_would_take_minutes_ends_at_its_deadline() {
    let (server, mut random) = (Server::start().await, fastrand::Rng::with_seed(1));
    let value: Vec<_> = (0..3 << 20).map(|_| b"ab"[random.usize(..2)]).collect();
    server.write("r", [set("f:q", 0, value)]).await.unwrap();
    let pattern = Filter::ValueRegexFilter(bytes(".*a".to_owned() + &".{1000}".repeat(8)));
    let read = data::ReadRowsRequest { filter: Some(filter(pattern)), ..read_all() };
    let raw = Raw::connect(server.door.address).await;
    let response = raw.send(Method::ReadRows, Some("1S"), framed(read.encode_to_vec()));
    assert_eq!(code(timeout(PATIENCE, outcome(response)).await.unwrap()), Code::DeadlineExceeded);
}

#[tokio::test]
async fn forwarded_scans_take_turns_with_one_window_and_lose_no_row() {
    let keys: Vec<_> = (10..50).map(|row| row.to_string()).collect();
    let server = Server::start().await;
    for key in &keys {
        server.write(key, [set("f:q", 0, vec![0; 50 << 10])]).await.unwrap();
    }
    let owner = Arc::new(Connection::connect(&server.door.address.to_string()).await.unwrap());
    let config = Config { request_bytes: 6 << 20, is_in_cluster: true };
    let door = Listening::start(owner as Arc<dyn Service>, config).await;
    let raw = Raw::connect(door.address).await;
    let _unread = raw.send(Method::ReadRows, None, framed(read_all().encode_to_vec())).await;
    let scan = async || {
        let replies: Vec<data::ReadRowsResponse> =
            raw.call(Method::ReadRows, read_all().encode_to_vec()).await.unwrap();
        let chunks = replies.into_iter().flat_map(|reply| reply.chunks);
        chunks.map(|chunk| chunk.row_key).collect::<Vec<Bytes>>()
    };
    for read in timeout(PATIENCE, join_all((0..4).map(|_| scan()))).await.unwrap() {
        assert_eq!(read, keys);
    }
}

#[tokio::test]
async fn calls_that_never_send_a_request_are_turned_away_once_they_are_many() {
    let door = Listening::start(scripted(|_| async { Ok(()) }), TIGHT).await;
    let raws = join_all((0..3).map(|_| Raw::connect(door.address))).await;
    let open =
        |raw: &Raw| Vec::from_iter((0..CALLS_MAX).map(|_| raw.open(Method::MutateRow, None)));
    let (responses, _bodies): (Vec<_>, Vec<_>) = raws.iter().flat_map(open).unzip();
    let first = select_all(responses.into_iter().map(|response| Box::pin(outcome(response))));
    assert_eq!(code(timeout(PATIENCE, first).await.unwrap().0), Code::Unavailable);
}

#[tokio::test]
async fn small_replies_that_nobody_takes_are_cut_off_once_they_are_many() {
    let door = Listening::start(scripted(|_| async { Ok(()) }), TIGHT).await;
    let stream = tokio::net::TcpStream::connect(door.address).await.unwrap();
    let handshake = h2::client::Builder::new().initial_window_size(0).handshake(stream);
    let (sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let call = |_| {
        let head = http::Request::post(format!("http://localhost{}", Method::PingAndWarm.path()));
        let (response, mut body) =
            sender.clone().send_request(head.body(()).unwrap(), false).unwrap();
        body.send_data(framed(Vec::new()), true).unwrap();
        Box::pin(outcome(response))
    };
    let cut_off = timeout(PATIENCE, select_all((0..200).map(call))).await.unwrap().0;
    assert!(cut_off.is_err());
    Raw::connect(door.address).await.call::<()>(Method::PingAndWarm, Vec::new()).await.unwrap();
}
