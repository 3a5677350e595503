//! Direct calls and calls between nodes: one attempt, a true outcome, and memory of their own.

use std::net::SocketAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use ebla_model::*;
use ebla_remote::Connection;
use ebla_wire::transport::Method;
use futures_util::future::join_all;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::Barrier;
use tokio::time::timeout;

use crate::harness::{Code, Listening, ROOMY, code};
use crate::messages::{TABLE, data, default, set, write_request};
use crate::raw::Raw;
use crate::scripted::{direct, location, scripted, table};
use crate::stuck::Stuck;
use crate::transport::TIGHT;

pub(crate) fn node(address: SocketAddr) -> Connection {
    Connection::to_node(&address.to_string(), Default::default()).unwrap()
}

fn write(bytes: usize) -> RowMutation {
    RowMutation::new("r").set_at("f", "q", 0, vec![0; bytes])
}

/// Reads every row into `rows`, until the read ends or fails.
async fn read(service: &dyn Service, context: &Context, rows: &mut RowCollector) -> Result<()> {
    let mut stream = service.read(context, &table(), Query::all()).await?;
    while stream.fill(rows).await? == Progress::More {}
    Ok(())
}

#[tokio::test]
async fn keys_and_opaque_messages_arrive_as_they_were_sent() {
    let config = ebla_grpc::Config { is_in_cluster: true, ..TIGHT };
    let door = Listening::start(scripted(|_| async { Ok(()) }), config).await;
    let (remote, context) = (node(door.address), &Context::default());
    for key in [None, Some(Bytes::new()), Some(Bytes::from_static(b"\xff\0"))] {
        assert_eq!(remote.locate(context, &table(), key.clone()).await.unwrap(), [location(key)]);
    }
    assert_eq!(remote.members(context).await.unwrap(), ["node:1".into()]);
    for bytes in [0, 1, 6 << 20] {
        let message: Bytes = (0..bytes).map(|index| (index % 251) as u8).collect();
        assert!(remote.peer_call(context, message.clone()).await.unwrap() == message);
    }
}

#[tokio::test]
async fn a_direct_call_gets_one_attempt() {
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = attempts.clone();
    let service = scripted(move |context| {
        counted.fetch_add(1, SeqCst);
        let elsewhere = Error::new(ErrorKind::Unavailable, "elsewhere");
        async move { if context.is_direct { Err(elsewhere) } else { Ok(()) } }
    });
    let door = Listening::start(service, ROOMY).await;
    let remote = node(door.address);
    for outcome in [
        read(&remote, &direct(), &mut default()).await,
        remote.mutate_row(&direct(), &table(), write(1)).await,
        remote.members(&direct()).await.map(drop),
    ] {
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unavailable);
    }
    assert_eq!(attempts.load(SeqCst), 3);
    read(&remote, &Context::default(), &mut default()).await.unwrap();
}

/// What a bare HTTP/2 server does once it has, or has not, taken up a call.
#[derive(Clone, Copy)]
enum Fate {
    NeverGreeted,
    BeyondGoAway,
    Refused,
    HungUp,
}

async fn meet(listener: &TcpListener, fate: Fate) {
    const HEADERS: u8 = 1;
    const PING: u8 = 6;
    let mut stream = listener.accept().await.unwrap().0;
    stream.read_exact(&mut [0; 24]).await.unwrap();
    if let Fate::NeverGreeted = fate {
        return;
    }
    stream.write_all(b"\0\0\0\x04\0\0\0\0\0").await.unwrap();
    loop {
        let mut head = [0; 9];
        stream.read_exact(&mut head).await.unwrap();
        let mut payload = vec![0; u16::from_be_bytes([head[1], head[2]]).into()];
        stream.read_exact(&mut payload).await.unwrap();
        match head[3] {
            PING => stream.write_all(&[b"\0\0\x08\x06\x01\0\0\0\0", &payload[..]].concat()).await,
            HEADERS => break,
            _ => Ok(()),
        }
        .unwrap();
    }
    let last_frame: &[u8] = match fate {
        Fate::BeyondGoAway => b"\0\0\x08\x07\0\0\0\0\0\0\0\0\0\0\0\0\0",
        Fate::Refused => b"\0\0\x04\x03\0\0\0\0\x01\0\0\0\x07",
        // This GOAWAY counts the call among those that may have been acted on.
        _ => b"\0\0\x08\x07\0\0\0\0\0\0\0\0\x01\0\0\0\0",
    };
    stream.write_all(last_frame).await.unwrap();
    stream.shutdown().await.unwrap();
    _ = stream.read_to_end(&mut Vec::new()).await;
}

#[tokio::test]
async fn only_a_change_that_may_have_reached_the_server_is_unknown() {
    for (fate, expected) in [
        (Fate::NeverGreeted, ErrorKind::Unavailable),
        (Fate::BeyondGoAway, ErrorKind::Unavailable),
        (Fate::Refused, ErrorKind::Unavailable),
        (Fate::HungUp, ErrorKind::Unknown),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (remote, context, table) = (node(listener.local_addr().unwrap()), direct(), table());
        let sent = remote.mutate_row(&context, &table, write(1));
        assert_eq!(tokio::join!(sent, meet(&listener, fate)).0.unwrap_err().kind(), expected);
        let sent = remote.peer_call(&context, Bytes::new());
        assert_eq!(tokio::join!(sent, meet(&listener, fate)).0.unwrap_err().kind(), expected);
    }
}

/// Gives a row, skips one, and fails far into a third that spans messages.
struct BreaksOff(usize);

impl RowStream for BreaksOff {
    fn fill<'a>(&'a mut self, sink: &'a mut dyn RowSink) -> Reply<'a, Progress> {
        let (qualifier, value) = (&self.0.to_be_bytes(), &[0; 400 << 10]);
        let cell = Cell { family: "f", qualifier, timestamp: 0, value, label: None };
        self.0 += 1;
        match self.0 {
            1 => {
                sink.start_row(b"a");
                sink.cell(cell);
                sink.end_row();
            }
            2 => {}
            3 => {
                sink.start_row(b"c");
                sink.cell(cell);
            }
            4..20 => sink.cell(cell),
            _ => return Box::pin(async { Err(Error::new(ErrorKind::Unavailable, "moved")) }),
        }
        Box::pin(async { Ok(Progress::More) })
    }

    fn last_skipped_key(&self) -> Option<&[u8]> {
        (self.0 == 2).then_some(b"b")
    }

    fn stats(&self) -> ReadStats {
        ReadStats::default()
    }
}

#[tokio::test]
async fn a_direct_read_that_breaks_off_has_given_whole_rows_and_says_where_it_was() {
    let door = Listening::start(Arc::new(Stuck::reading(|| Box::new(BreaksOff(0)))), ROOMY).await;
    let mut stream = node(door.address).read(&direct(), &table(), Query::all()).await.unwrap();
    let mut sink = ebla_wire::data::ChunkEncoder::default();
    let error = loop {
        match stream.fill(&mut sink).await {
            Ok(progress) => assert_eq!(progress, Progress::More),
            Err(error) => break error,
        }
    };
    assert_eq!((error.message(), sink.is_within_row()), ("moved", false));
    assert_eq!((stream.stats().rows_returned, stream.last_skipped_key()), (1, Some(&b"b"[..])));
}

#[tokio::test]
async fn clients_are_invited_to_retry_an_unknown_write_only_if_it_is_safe_to_repeat() {
    let lost = || Error::new(ErrorKind::Unknown, "lost");
    let door = Listening::start(scripted(move |_| async move { Err(lost()) }), ROOMY).await;
    let raw = Raw::connect(door.address).await;
    let (timed, untimed) = (set("f:q", 1000, "v"), set("f:q", -1, "v"));
    for (mutation, expected) in [(&timed, Code::Unavailable), (&untimed, Code::Unknown)] {
        let request = write_request("r", [mutation.clone()]).encode_to_vec();
        assert_eq!(code(raw.call::<()>(Method::MutateRow, request).await), expected);
    }
    let conditional = data::CheckAndMutateRowRequest { table_name: TABLE.into(), ..default() };
    let reply = raw.call::<()>(Method::CheckAndMutateRow, conditional.encode_to_vec()).await;
    assert_eq!(code(reply), Code::Unknown);

    let entry = |it| data::mutate_rows_request::Entry { mutations: vec![it], ..default() };
    let entries = [timed, untimed].map(entry).into();
    let batch = data::MutateRowsRequest { table_name: TABLE.into(), entries, ..default() };
    let reply = raw.call::<data::MutateRowsResponse>(Method::MutateRows, batch.encode_to_vec());
    let entries = reply.await.unwrap().remove(0).entries;
    let codes: Vec<_> = entries.into_iter().map(|it| Code::from(it.status.unwrap().code)).collect();
    assert_eq!(codes, [Code::Unavailable, Code::Unknown]);

    let (remote, context) = (node(door.address), &Context::default());
    assert_eq!(remote.mutate_row(context, &table(), write(1)).await, Err(lost()));
    assert_eq!(remote.mutate_rows(context, &table(), vec![write(1)]).await, Ok(vec![Err(lost())]));
}

/// Two nodes with little memory. Once each holds `held` calls that are not direct, it answers them
/// with the help of the other, through `forward`.
async fn forwarding_pair<F>(held: usize, forward: fn(Arc<Connection>) -> F) -> [Listening; 2]
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let (all_held, peers) = (Arc::new(Barrier::new(2 * held)), Arc::new(OnceLock::new()));
    let start = |other: usize| {
        let (all_held, peers) = (all_held.clone(), peers.clone());
        let step = move |context: Context| {
            let (all_held, peers): (_, &[Arc<Connection>; 2]) =
                (all_held.clone(), peers.get().unwrap());
            let peer = peers[other].clone();
            async move {
                if context.is_direct {
                    return Ok(());
                }
                all_held.wait().await;
                forward(peer).await
            }
        };
        // Each of the first two lanes then has the room of `TIGHT`.
        let request_bytes = TIGHT.request_bytes / 6 * 16;
        Listening::start(scripted(step), ebla_grpc::Config { request_bytes, is_in_cluster: true })
    };
    let doors = [start(1).await, start(0).await];
    peers.set(doors.each_ref().map(|door| Arc::new(node(door.address)))).unwrap();
    doors
}

/// Makes `count` calls to each node at once, and fails if they are not all answered.
async fn all_succeed(
    doors: [Listening; 2],
    count: usize,
    call: impl AsyncFn(&Connection) -> Result<()>,
) {
    let nodes = doors.each_ref().map(|door| node(door.address));
    let calls = join_all(nodes.iter().cycle().take(2 * count).map(|node| call(node)));
    let outcomes = timeout(Duration::from_secs(30), calls).await.expect("no deadlock");
    assert_eq!(outcomes, vec![Ok(()); 2 * count]);
}

#[tokio::test]
async fn two_nodes_full_of_writes_for_each_other_go_on() {
    const BYTES: usize = 760 << 10;
    let doors = forwarding_pair(1, |peer| async move {
        peer.peer_call(&direct(), vec![0; BYTES].into()).await?;
        peer.mutate_row(&direct(), &table(), write(BYTES)).await
    });
    let call = async |node: &Connection| node.mutate_row(&default(), &table(), write(BYTES)).await;
    all_succeed(doors.await, 1, call).await;
}

#[tokio::test]
async fn two_nodes_full_of_reads_for_each_other_go_on() {
    let forward =
        |peer: Arc<Connection>| async move { read(&*peer, &direct(), &mut default()).await };
    let call = async |node: &Connection| read(node, &default(), &mut default()).await;
    all_succeed(forwarding_pair(3, forward).await, 3, call).await;
}

#[tokio::test]
async fn a_call_between_nodes_may_wait_for_another() {
    let message = || Bytes::from(vec![0; 2 << 20]);
    let doors = forwarding_pair(2, |peer| async move {
        peer.peer_call(&direct(), vec![0; 2 << 20].into()).await.map(drop)
    });
    let call = async |node: &Connection| node.peer_call(&default(), message()).await.map(drop);
    all_succeed(doors.await, 2, call).await;
}

#[tokio::test]
async fn a_connection_full_of_waiting_writes_holds_up_no_call_between_nodes() {
    let service = Arc::new(Stuck::default());
    let door = Listening::start(service.clone(), ROOMY).await;
    let (remote, context, table) = (node(door.address), direct(), table());
    let writes = join_all((0..1100).map(|_| remote.mutate_row(&context, &table, write(1))));
    let call = async {
        service.until(|calls| calls.started == 1024).await;
        remote.peer_call(&context, Bytes::new()).await
    };
    tokio::select! {
        _ = writes => panic!("the service answers no write"),
        answer = call => assert_eq!(answer.unwrap_err().kind(), ErrorKind::Unimplemented),
    }
}
