//! A bare HTTP/2 client, for what generated clients cannot send.

use std::net::SocketAddr;

use bytes::Bytes;
use ebla_wire::transport::Method;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::Request;
use tokio::net::TcpStream;

use crate::harness::{Code, Status};

#[derive(Clone)]
pub(crate) struct Raw(SendRequest<Bytes>);

/// The prefix that announces a message of `length` bytes.
pub(crate) fn prefix(length: usize) -> Vec<u8> {
    [&[0][..], &u32::try_from(length).unwrap().to_be_bytes()].concat()
}

pub(crate) fn framed(message: Vec<u8>) -> Bytes {
    [prefix(message.len()), message].concat().into()
}

impl Raw {
    pub(crate) async fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut builder = h2::client::Builder::new();
        let handshake = builder.initial_connection_window_size(1 << 30).handshake(stream);
        let (sender, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// Sends the headers of a call.
    pub(crate) fn open(
        &self,
        method: Method,
        timeout: Option<&str>,
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let mut head = Request::post(format!("http://localhost{}", method.path()));
        if let Some(timeout) = timeout {
            head = head.header("grpc-timeout", timeout);
        }
        self.0.clone().send_request(head.body(()).unwrap(), false).unwrap()
    }

    /// Sends a call with its whole `body`.
    pub(crate) fn send(
        &self,
        method: Method,
        timeout: Option<&str>,
        body: Bytes,
    ) -> ResponseFuture {
        let (response, mut stream) = self.open(method, timeout);
        stream.send_data(body, true).unwrap();
        response
    }

    pub(crate) async fn call<R: prost::Message + Default>(
        &self,
        method: Method,
        message: Vec<u8>,
    ) -> Result<Vec<R>, Status> {
        let mut body = outcome(self.send(method, None, framed(message))).await?;
        let mut replies = Vec::new();
        while let Some(length) = body.get(1..5) {
            let length = u32::from_be_bytes(length.try_into().unwrap()) as usize;
            replies.push(R::decode(body.split_to(5 + length).slice(5..)).unwrap());
        }
        Ok(replies)
    }
}

/// The body of a reply, or its status.
pub(crate) async fn outcome(response: ResponseFuture) -> Result<Bytes, Status> {
    let reset = |error: h2::Error| Status::internal(error.to_string());
    let (head, mut stream) = response.await.map_err(reset)?.into_parts();
    let mut body = Vec::new();
    while let Some(frame) = stream.data().await.transpose().map_err(reset)? {
        stream.flow_control().release_capacity(frame.len()).unwrap();
        body.extend_from_slice(&frame);
    }
    let trailers = stream.trailers().await.map_err(reset)?.unwrap_or(head.headers);
    let status = Status::from_header_map(&trailers).unwrap();
    if status.code() == Code::Ok { Ok(body.into()) } else { Err(status) }
}
