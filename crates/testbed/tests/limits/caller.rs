//! A bare client that never retries, and that can behave badly.

use std::net::SocketAddr;
use std::time::Duration;

use ebla::{Bytes, ModifyRule, Query, RowMutation, TableName};
use ebla_wire::data::{mutate_row, read_modify_write, read_rows};
use ebla_wire::transport::{Method, frame, headers, status};
use h2::client::{Builder, ResponseFuture, SendRequest};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;

/// An encoded request.
#[derive(Clone)]
pub(crate) struct Request(Method, Bytes);

impl Request {
    fn new(method: Method, encode: impl FnOnce(&mut Vec<u8>)) -> Self {
        let mut body = Vec::new();
        frame::write(&mut body, encode);
        Self(method, body.into())
    }

    pub(crate) fn read(table: &TableName, query: &Query) -> Self {
        Self::new(Method::ReadRows, |out| read_rows::encode_request(out, table, query).unwrap())
    }

    pub(crate) fn write(table: &TableName, write: &RowMutation) -> Self {
        Self::new(Method::MutateRow, |out| mutate_row::encode_request(out, table, write).unwrap())
    }

    pub(crate) fn append(table: &TableName, key: &str) -> Self {
        let rules = [ModifyRule::append("f", "", "+")];
        let encode =
            |out: &mut _| read_modify_write::encode_request(out, table, key.as_bytes(), &rules);
        Self::new(Method::ReadModifyWriteRow, encode)
    }
}

/// One connection, until this is dropped.
pub(crate) struct Caller {
    sender: SendRequest<Bytes>,
    task: AbortHandle,
}

impl Caller {
    pub(crate) async fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut builder = Builder::new();
        builder.initial_connection_window_size(1 << 30).max_frame_size(64 << 10);
        let (sender, connection) = builder.handshake(stream).await.unwrap();
        Self { sender, task: tokio::spawn(connection).abort_handle() }
    }

    /// Sends a request. If nobody takes the reply, the server can send only its first 64 KiB.
    pub(crate) fn send(&self, request: &Request, timeout: Option<Duration>) -> ResponseFuture {
        let mut head = http::Request::post(format!("http://localhost{}", request.0.path()));
        if let Some(timeout) = timeout {
            head = head.header(headers::TIMEOUT, headers::encode_timeout(timeout));
        }
        let sent = self.sender.clone().send_request(head.body(()).unwrap(), false);
        let (response, mut body) = sent.expect("the server keeps the connection");
        body.send_data(request.1.clone(), true).unwrap();
        response
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Takes a whole reply, and names how it ended: `Ok`, a kind of error, or `Reset`.
pub(crate) async fn outcome(response: ResponseFuture) -> String {
    let trailers = async {
        let (head, mut body) = response.await?.into_parts();
        while let Some(frame) = body.data().await.transpose()? {
            body.flow_control().release_capacity(frame.len())?;
        }
        Ok::<_, h2::Error>(body.trailers().await?.unwrap_or(head.headers))
    };
    match trailers.await.map(|trailers| status::read(&trailers).unwrap()) {
        Ok(Ok(())) => "Ok".into(),
        Ok(Err(error)) => format!("{:?}", error.kind()),
        Err(error) if error.is_reset() => "Reset".into(),
        Err(error) => panic!("a connection failed: {error}"),
    }
}
