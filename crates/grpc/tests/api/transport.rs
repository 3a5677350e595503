//! Deadlines, admission, stalled peers and malformed streams.

use std::sync::Arc;

use bytes::Bytes;
use ebla_grpc::Config;
use ebla_wire::transport::Method;
use futures_util::future::join_all;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::harness::*;
use crate::messages::*;
use crate::raw::{Raw, framed, outcome, prefix};
use crate::stuck::Stuck;

/// Admits 768 KiB of requests, queues 128 KiB and holds 128 KiB of replies.
pub(crate) const TIGHT: Config = Config { request_bytes: 1 << 20, is_in_cluster: false };

fn write_of(kibibytes: usize, time: i64) -> Bytes {
    framed(write_request("r", [set("f:q", time, vec![0; kibibytes << 10])]).encode_to_vec())
}

async fn stuck(config: Config) -> (Arc<Stuck>, Listening, Raw) {
    let service = Arc::new(Stuck::default());
    let door = Listening::start(service.clone(), config).await;
    let raw = Raw::connect(door.address).await;
    (service, door, raw)
}

pub(crate) async fn tight() -> Server {
    let server = Server::empty(TIGHT).await;
    server.create("t", plain_table(), &[]).await.unwrap();
    server
}

#[tokio::test]
async fn a_late_write_is_unknown_unless_it_is_safe_to_repeat() {
    let (service, _door, raw) = stuck(ROOMY).await;
    let increment = data::ReadModifyWriteRowRequest { table_name: TABLE.into(), ..default() };
    for (method, body, expected) in [
        (Method::ReadRows, framed(read_all().encode_to_vec()), Code::DeadlineExceeded),
        (Method::MutateRow, write_of(0, 1000), Code::DeadlineExceeded),
        (Method::MutateRow, write_of(0, -1), Code::Unknown),
        (Method::ReadModifyWriteRow, framed(increment.encode_to_vec()), Code::Unknown),
    ] {
        assert_eq!(code(outcome(raw.send(method, Some("100m"), body)).await), expected);
    }
    assert_eq!(service.until(|calls| calls.dropped == 4).await.with_deadline, 4);
}

#[tokio::test]
async fn a_cancelled_call_stops_and_gives_back_its_memory() {
    let (service, _door, raw) = stuck(TIGHT).await;
    for round in 1..=3 {
        let response = raw.send(Method::MutateRow, None, write_of(500, 0));
        service.until(|calls| calls.started == round).await;
        drop(response);
        service.until(|calls| calls.dropped == round).await;
    }
    assert_eq!(service.until(|_| true).await.started, 3);
}

#[tokio::test]
async fn a_request_that_can_never_fit_is_refused_before_it_is_sent() {
    let (_, _door, raw) = stuck(TIGHT).await;
    for (length, expected, words) in [
        (1 << 20, Code::ResourceExhausted, "--memory"),
        ((256 << 20) + 1, Code::InvalidArgument, "past the limit"),
    ] {
        let (response, mut body) = raw.open(Method::MutateRows, None);
        body.send_data(prefix(length).into(), false).unwrap();
        let status = outcome(response).await.unwrap_err();
        assert!(status.code() == expected && status.message().contains(words), "{status}");
    }
}

#[tokio::test]
async fn a_request_waits_for_memory_until_its_deadline_unless_the_queue_is_full() {
    let (service, _door, raw) = stuck(TIGHT).await;
    let _admitted = raw.send(Method::MutateRow, None, write_of(500, -1));
    service.until(|calls| calls.started == 1).await;
    let waiting =
        (0..3).map(|_| outcome(raw.send(Method::MutateRow, Some("1S"), write_of(500, -1))));
    let mut codes: Vec<_> = join_all(waiting).await.into_iter().map(code).collect();
    codes.sort_by_key(|&code| code as i32);
    assert_eq!(codes, [Code::DeadlineExceeded, Code::DeadlineExceeded, Code::Unavailable]);
    assert_eq!(service.until(|_| true).await.started, 1);
}

#[tokio::test]
async fn a_stalled_sender_gives_way() {
    let server = tight().await;
    let raw = Raw::connect(server.door.address).await;
    let (stalled, mut body) = raw.open(Method::MutateRow, None);
    body.send_data(prefix(700 << 10).into(), false).unwrap();
    raw.call::<()>(Method::PingAndWarm, Vec::new()).await.unwrap();
    outcome(raw.send(Method::MutateRow, None, write_of(500, 0))).await.unwrap();
    assert_eq!(code(outcome(stalled).await), Code::Unavailable);
}

#[tokio::test]
async fn stalled_readers_give_way_with_a_status_that_clients_resume_from() {
    let server = tight().await;
    for row in 0..20 {
        server.write(&row.to_string(), [set("f:q", 0, vec![0; 100 << 10])]).await.unwrap();
    }
    let raw = Raw::connect(server.door.address).await;
    let mut stalled = Vec::new();
    for _ in 0..2 {
        let response = raw.send(Method::ReadRows, None, framed(read_all().encode_to_vec()));
        stalled.push(response.await.unwrap().into_body());
    }
    assert_eq!(merge(server.replies(read_all()).await.unwrap()).len(), 20);
    let ends = stalled.iter_mut().map(|body| {
        Box::pin(async {
            while body.data().await.transpose()?.is_some() {}
            Ok::<_, h2::Error>(())
        })
    });
    let cut_off = futures_util::future::select_all(ends).await.0.unwrap_err();
    assert_eq!(cut_off.reason(), Some(h2::Reason::REFUSED_STREAM));
}

#[tokio::test]
async fn a_malformed_stream_is_refused_and_changes_nothing() {
    use Code::*;
    let server = Server::start().await;
    let raw = Raw::connect(server.door.address).await;
    let good = write_of(1, 0);
    for (timeout, body, expected) in [
        (None, Bytes::new(), InvalidArgument),
        (None, good.slice(..3), InvalidArgument),
        (None, good.slice(..100), InvalidArgument),
        (None, [&good[..], &good].concat().into(), InvalidArgument),
        (None, framed(vec![0xFF; 40]), InvalidArgument),
        (None, [&[1], &good[1..]].concat().into(), Unimplemented),
        (Some("soon"), good.clone(), InvalidArgument),
    ] {
        assert_eq!(code(outcome(raw.send(Method::MutateRow, timeout, body)).await), expected);
    }
    let mut stranger = TcpStream::connect(server.door.address).await.unwrap();
    stranger.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
    _ = stranger.read_to_end(&mut Vec::new()).await;
    assert!(server.cells().await.is_empty());

    let (response, mut body) = raw.open(Method::MutateRow, Some("99999999H"));
    good.chunks(3).for_each(|frame| body.send_data(bytes(frame), false).unwrap());
    body.send_data(Bytes::new(), true).unwrap();
    outcome(response).await.unwrap();
    assert_eq!(server.cells().await.len(), 1);
}

#[tokio::test]
async fn a_compressed_request_is_told_what_to_send_instead() {
    let (_, _door, raw) = stuck(ROOMY).await;
    let reply = raw.send(Method::MutateRow, None, bytes([1, 0, 0, 0, 0])).await.unwrap();
    assert_eq!(reply.headers()["grpc-accept-encoding"], "identity");
}

#[tokio::test]
async fn a_call_whose_task_dies_is_unknown_rather_than_cancelled() {
    let door = Listening::start(Arc::new(Stuck::panicking()), ROOMY).await;
    let request = data::SampleRowKeysRequest { table_name: TABLE.into(), ..default() };
    let raw = Raw::connect(door.address).await;
    assert_eq!(
        code(raw.call::<()>(Method::SampleRowKeys, request.encode_to_vec()).await),
        Code::Unknown
    );
}

#[tokio::test]
async fn a_scan_that_nobody_reads_holds_up_no_other_call_on_its_connection() {
    let server = Server::start().await;
    for row in 0..20 {
        server.write(&row.to_string(), [set("f:q", 0, vec![0; 100 << 10])]).await.unwrap();
    }
    let raw = Raw::connect(server.door.address).await;
    let _unread =
        raw.send(Method::ReadRows, None, framed(read_all().encode_to_vec())).await.unwrap();
    outcome(raw.send(Method::MutateRow, None, write_of(1, 0))).await.unwrap();
    let replies = raw.call(Method::ReadRows, read_all().encode_to_vec()).await.unwrap();
    assert_eq!(merge(replies).len(), 21);
}

#[tokio::test]
async fn pings_are_never_punished() {
    let (_, door, _) = stuck(ROOMY).await;
    let stream = TcpStream::connect(door.address).await.unwrap();
    let (_sender, mut connection) = h2::client::handshake(stream).await.unwrap();
    let mut pings = connection.ping_pong().unwrap();
    let connection = tokio::spawn(connection);
    for _ in 0..200 {
        pings.ping(h2::Ping::opaque()).await.unwrap();
    }
    assert!(!connection.is_finished());
}
