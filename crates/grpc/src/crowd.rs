//! How many connections are served at once, and what the others are told.

use std::io;
use std::time::Duration;

use ebla_tls::Stream;
use h2::Reason;
use rustix::process::{Resource, getrlimit};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::closing::CLIENT_WAIT;
use crate::limits::{KEEPALIVE, REQUEST_BYTES_PER_CONNECTION, RESERVED_DESCRIPTORS};

/// While this many connections are being refused, the next ones wait in the listener's queue.
pub(crate) const REFUSALS_MAX: usize = 32;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Crowd {
    pub(crate) connections_max: usize,
    /// Why no more are taken.
    pub(crate) refusal: String,
}

impl Crowd {
    pub(crate) fn new(request_bytes: usize) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.and_then(|it| it.try_into().ok());
        let descriptors: usize = descriptors.unwrap_or(usize::MAX);
        let (connections_max, remedy) = Ord::min(
            ((request_bytes / REQUEST_BYTES_PER_CONNECTION).max(1), "--memory"),
            (descriptors - RESERVED_DESCRIPTORS.min(descriptors / 2), "its limit on open files"),
        );
        let refusal = format!(
            "the server takes {connections_max} connections; close some, or raise {remedy}"
        );
        Self { connections_max, refusal }
    }

    /// Greets the client and at once says why it must go. The GOAWAY names no call as taken, so all
    /// may be sent again. The HTTP/2 library would not give a reason.
    pub(crate) fn refuse<F: Future<Output = Option<Stream>>>(
        &self,
        stream: F,
    ) -> impl Future<Output = ()> + use<F> {
        const SETTINGS: u8 = 4;
        const GOAWAY: u8 = 7;
        let frame = |kind: u8, payload: &[u8]| {
            let length = (payload.len() as u32).to_be_bytes();
            [&length[1..], &[kind, 0, 0, 0, 0, 0], payload].concat()
        };
        let code = u32::from(Reason::ENHANCE_YOUR_CALM).to_be_bytes();
        let farewell = [&[0; 4], &code, self.refusal.as_bytes()].concat();
        let frames = [frame(SETTINGS, &[]), frame(GOAWAY, &farewell)].concat();
        let say = async move {
            let Some(mut stream) = stream.await else { return Ok(0) };
            stream.write_all(&frames).await?;
            stream.flush().await?;
            // Closing a socket that still receives resets it, and the client loses the reason.
            copy(&mut stream, &mut sink()).await
        };
        async { _ = timeout(CLIENT_WAIT, say).await }
    }
}

/// Has replies sent at once, and the connection ended if its peer vanishes without a word.
pub(crate) fn tune(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE_INTERVAL);
    SockRef::from(stream).set_tcp_keepalive(&keepalive)
}
