//! A `Connection` when things go wrong.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ebla_model::{Context, ErrorKind, Query, RowMutation, Service, TableName};
use ebla_remote::Connection;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, copy};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use crate::harness::{Listening, ROOMY, Server};
use crate::messages::{TABLE, set};
use crate::parity::rows;
use crate::stuck::Stuck;

fn table() -> TableName {
    TABLE.parse().unwrap()
}

async fn connect(address: SocketAddr) -> Connection {
    Connection::connect(&address.to_string()).await.unwrap()
}

/// Relays each connection to `server` until `reply_bytes` have come back, then drops it. After
/// `freeze`, it keeps the connection open in silence.
async fn faulty_link(server: SocketAddr, reply_bytes: u64, freeze: Arc<Notify>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let relay = move |mut near: TcpStream, freeze: Arc<Notify>| async move {
        let mut far = TcpStream::connect(server).await.unwrap();
        let ((mut requests, mut to_client), (replies, mut to_server)) = (near.split(), far.split());
        let mut replies = replies.take(reply_bytes);
        tokio::select! {
            _ = copy(&mut requests, &mut to_server) => {}
            _ = copy(&mut replies, &mut to_client) => {}
            () = freeze.notified() => std::future::pending().await,
        }
    };
    tokio::spawn(async move {
        loop {
            tokio::spawn(relay(listener.accept().await.unwrap().0, freeze.clone()));
        }
    });
    address
}

#[tokio::test]
async fn a_scan_resumes_with_each_row_once() {
    let server = Server::start().await;
    for row in 0..60 {
        let cells = [0, 1, 2].map(|column| set(format!("f:{column}"), 0, vec![row; 20_000]));
        server.write(&format!("{row:02}"), cells).await.unwrap();
    }
    let remote = connect(faulty_link(server.door.address, 500_000, Arc::default()).await).await;
    let keys = (0..60).step_by(2).map(|row| format!("{row:02}"));
    for query in [Query::all(), Query::range("05".."55").reversed().limit(40), Query::keys(keys)] {
        let expected = rows(&*server.node, &table(), query.clone()).await.unwrap();
        assert!(rows(&remote, &table(), query).await.unwrap() == expected && expected.len() >= 30);
    }
}

#[tokio::test]
async fn a_write_that_loses_its_server_is_unknown_and_not_sent_again() {
    let service = Arc::new(Stuck::default());
    let door = Listening::start(service.clone(), ROOMY).await;
    let freeze = Arc::new(Notify::new());
    let link = faulty_link(door.address, u64::MAX, freeze.clone()).await;
    let (remote, context, table) = (connect(link).await, Context::default(), table());
    let write = remote.mutate_row(&context, &table, RowMutation::new("r").set("f", "q", "v"));
    let freeze = async {
        service.until(|calls| calls.started == 1).await;
        freeze.notify_one();
    };
    let error = tokio::join!(write, freeze).0.unwrap_err();
    assert!(error.kind() == ErrorKind::Unknown && error.message().contains(&link.to_string()));
    assert_eq!(service.until(|_| true).await.started, 1);
}

#[tokio::test]
async fn a_server_that_is_gone_is_named() {
    let door = Listening::start(Arc::new(Stuck::default()), ROOMY).await;
    let (address, remote) = (door.address.to_string(), connect(door.address).await);
    door.stop().await;
    let read = rows(&remote, &table(), Query::all()).await.unwrap_err();
    let write = RowMutation::new("r").delete_row();
    let write = remote.mutate_row(&Context::default(), &table(), write).await.unwrap_err();
    for error in [read, write, Connection::connect(&address).await.unwrap_err()] {
        assert!(error.kind() == ErrorKind::Unavailable && error.message().contains(&address));
    }
}

#[tokio::test]
async fn connecting_to_something_else_fails() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let error = Connection::connect(&silent.local_addr().unwrap().to_string()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    for address in ["", "localhost", ":1", "http://localhost:1", "a b:1", "user@localhost:1"] {
        let error = Connection::connect(address).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidArgument, "{address}");
    }
}

#[tokio::test]
async fn a_deadline_reaches_the_service_and_ends_the_wait() {
    let service = Arc::new(Stuck::default());
    let door = Listening::start(service.clone(), ROOMY).await;
    let remote = connect(door.address).await;
    let deadline = Some(Instant::now() + Duration::from_millis(300));
    let (context, write) = (Context { deadline, ..Context::default() }, RowMutation::new("r"));
    let error = remote.mutate_row(&context, &table(), write.set("f", "q", "v")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DeadlineExceeded);
    assert_eq!(service.until(|calls| calls.dropped == 1).await.with_deadline, 1);
}

#[tokio::test]
async fn writes_that_overflow_the_queue_all_get_their_turn() {
    let server = crate::transport::tight().await;
    let (remote, context, table) =
        (connect(server.door.address).await, Context::default(), table());
    let write = |row: u8| RowMutation::new([row]).set("f", "q", vec![row; 400 << 10]);
    let outcomes = join_all((0..24).map(|row| remote.mutate_row(&context, &table, write(row))));
    assert_eq!(outcomes.await, vec![Ok(()); 24]);
    assert_eq!(rows(&remote, &table, Query::all()).await.unwrap().len(), 24);
}

#[tokio::test]
async fn more_calls_than_a_connection_carries_at_once_all_succeed() {
    let server = Server::with_rows(&["r"]).await;
    let (remote, table) = (connect(server.door.address).await, table());
    let reads = join_all((0..3000).map(|_| rows(&remote, &table, Query::keys(["r"])))).await;
    assert!(reads.into_iter().all(|rows| rows.unwrap().len() == 1));
}
