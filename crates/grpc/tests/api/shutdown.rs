//! A door that closes loses no call: each is answered, or told truly whether to come again.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ebla_model::*;
use ebla_wire::transport::Method;
use futures_util::future::join_all;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::between_nodes::node;
use crate::harness::{Code, Listening, ROOMY, code};
use crate::messages::{TABLE, data, default, read_all, set, write_request};
use crate::raw::{Raw, framed, outcome};
use crate::scripted::{direct, scripted, table};
use crate::stuck::Stuck;

fn write_at(time: i64) -> bytes::Bytes {
    framed(write_request("r", [set("f:q", time, "v")]).encode_to_vec())
}

#[tokio::test]
async fn a_call_may_still_arrive_and_wait_for_its_tablet() {
    let service = scripted(|_| async {
        sleep(Duration::from_secs(2)).await;
        Ok(())
    });
    let door = Listening::start(service, ROOMY).await;
    let _silent = TcpStream::connect(door.address).await.unwrap();
    let raw = Raw::connect(door.address).await;
    let (response, mut body) = raw.open(Method::MutateRow, None);
    raw.call::<()>(Method::PingAndWarm, Vec::new()).await.unwrap();
    let (address, stopped) = (door.address, tokio::spawn(door.stop()));
    while TcpStream::connect(address).await.is_ok() {}
    body.send_data(write_at(-1), true).unwrap();
    outcome(response).await.unwrap();
    stopped.await.unwrap();
}

#[tokio::test]
async fn a_call_on_a_connection_that_was_still_queued_is_answered() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let raw = Raw::connect(listener.local_addr().unwrap()).await;
    let answer = outcome(raw.send(Method::MutateRow, None, write_at(-1)));
    let served = ebla_grpc::serve(listener, scripted(|_| async { Ok(()) }), ROOMY, async {});
    let (answer, served) = tokio::join!(answer, served);
    assert!(answer.is_ok() && served.is_ok(), "{answer:?}");
}

#[tokio::test]
async fn a_call_that_crosses_the_goaway_on_a_slow_link_is_answered() {
    let door = Listening::start(scripted(|_| async { Ok(()) }), ROOMY).await;
    let link = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let raw = Raw::connect(link.local_addr().unwrap()).await;
    let (mut from_client, mut to_client) = link.accept().await.unwrap().0.into_split();
    let (mut replies, mut requests) = TcpStream::connect(door.address).await.unwrap().into_split();
    tokio::spawn(async move { tokio::io::copy(&mut replies, &mut to_client).await });
    tokio::spawn(async move {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = from_client.read(&mut buffer).await {
            sleep(Duration::from_millis(100)).await;
            _ = requests.write_all(&buffer[..length]).await;
        }
    });
    raw.call::<()>(Method::PingAndWarm, Vec::new()).await.unwrap();
    let answer = outcome(raw.send(Method::MutateRow, None, write_at(-1)));
    tokio::join!(answer, door.stop()).0.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn under_load_each_write_is_acknowledged_or_known_not_to_have_applied() {
    let applied = Arc::new(AtomicUsize::new(0));
    let counted = applied.clone();
    let service = scripted(move |_| {
        counted.fetch_add(1, SeqCst);
        async {
            tokio::task::yield_now().await;
            Ok(())
        }
    });
    let door = Listening::start(service, ROOMY).await;
    let nodes = [(); 4].map(|()| node(door.address));
    let write_until_refused = async |index: usize| {
        let (node, mut acknowledged) = (&nodes[index % nodes.len()], 0);
        loop {
            match node.mutate_row(&direct(), &table(), RowMutation::new("r")).await {
                Ok(()) => acknowledged += 1,
                Err(error) if error.kind() == ErrorKind::Unavailable => return acknowledged,
                Err(error) => panic!("{error}"),
            }
        }
    };
    let stop = async {
        while applied.load(SeqCst) < 500 {
            sleep(Duration::from_millis(1)).await;
        }
        door.stop().await;
    };
    let (acknowledged, ()) = tokio::join!(join_all((0..64).map(write_until_refused)), stop);
    assert_eq!(acknowledged.iter().sum::<usize>(), applied.load(SeqCst));
}

#[tokio::test]
async fn a_call_that_outlasts_the_grace_is_told_whether_to_come_again() {
    let service = Arc::new(Stuck::default());
    let door = Listening::start(service.clone(), ROOMY).await;
    let raw = Raw::connect(door.address).await;
    let entry =
        data::mutate_rows_request::Entry { mutations: vec![set("f:q", -1, "")], ..default() };
    let batch =
        data::MutateRowsRequest { table_name: TABLE.into(), entries: vec![entry], ..default() };
    let calls = [
        (Method::ReadRows, framed(read_all().encode_to_vec()), Code::Unavailable),
        (Method::MutateRow, write_at(1000), Code::Unavailable),
        (Method::MutateRow, write_at(-1), Code::Unknown),
        (Method::MutateRows, framed(batch.encode_to_vec()), Code::Unknown),
    ]
    .map(|(method, body, expected)| (raw.send(method, None, body), expected));
    service.until(|calls| calls.started == 4).await;
    door.stop().await;
    for (response, expected) in calls {
        assert_eq!(code(outcome(response).await), expected);
    }
    service.until(|calls| calls.dropped == 4).await;
}

struct Endless(u64);

impl RowStream for Endless {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        Box::pin(async {
            sleep(Duration::from_millis(5)).await;
            self.0 += 1;
            sink.start_row(&self.0.to_be_bytes());
            let value = &[0; 50_000];
            sink.cell(Cell { family: "f", qualifier: b"", timestamp: 0, value, label: None });
            sink.end_row();
            Ok(Progress::More)
        })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        None
    }

    fn stats(&self) -> ReadStats {
        ReadStats::default()
    }
}

#[tokio::test]
async fn long_scans_end_with_a_status_that_clients_resume_from() {
    let door = Listening::start(Arc::new(Stuck::reading(|| Box::new(Endless(0)))), ROOMY).await;
    let raw = Raw::connect(door.address).await;
    let scan = || raw.send(Method::ReadRows, None, framed(read_all().encode_to_vec()));
    let (read, mut unread) = (scan(), scan().await.unwrap().into_body());
    assert_eq!(code(tokio::join!(outcome(read), door.stop()).0), Code::Unavailable);
    let cut_off = loop {
        if let Err(error) = unread.data().await.unwrap() {
            break error;
        }
    };
    assert_eq!(cut_off.reason(), Some(h2::Reason::REFUSED_STREAM));
}
