//! A link to a server that can be made to fail. It runs on the caller's worker threads.

use std::net::SocketAddr;

use anyhow::Result;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

/// What a [`Proxy`] does with its connections.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Link {
    /// Passes everything on.
    Whole,
    /// Closes every connection.
    Broken,
    /// Keeps connections open, and never again passes anything on them.
    Silent,
    /// Holds everything back until the link is whole, even what a client has given up on by then.
    Stalled,
    /// Passes requests on, and holds replies back.
    OneWay,
    /// Hides `If-None-Match` from the server, and the signature that covers it.
    Unconditional,
}

/// Listens on a free port, until its runtime ends.
pub struct Proxy {
    /// Where clients reach it.
    pub address: SocketAddr,
    link: watch::Sender<Link>,
}

impl Proxy {
    /// Starts one whose link is whole.
    pub fn before(server: SocketAddr) -> Result<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        let (address, (link, links)) = (listener.local_addr()?, watch::channel(Link::Whole));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, links.clone()));
            }
        });
        Ok(Self { address, link })
    }

    /// Its address, for a client of HTTP.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Changes what becomes of its connections, present and new.
    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

async fn relay(
    mut client: TcpStream,
    server: SocketAddr,
    mut links: watch::Receiver<Link>,
) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((requests, to_client), (replies, to_server)) = (client.split(), server.split());
    let requests = pass(requests, to_server, links.clone(), &[Link::Stalled]);
    let replies = pass(replies, to_client, links.clone(), &[Link::Stalled, Link::OneWay]);
    let is_silent = tokio::select! {
        biased;
        fault = links.wait_for(|link| matches!(link, Link::Broken | Link::Silent)) => {
            fault.is_ok_and(|link| *link == Link::Silent)
        }
        end = requests => return end,
        end = replies => return end,
    };
    if is_silent {
        io::copy(&mut client, &mut io::sink()).await?;
    }
    Ok(())
}

/// Copies one direction of a connection, and waits while the link is one of `holding`.
async fn pass(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut links: watch::Receiver<Link>,
    holding: &[Link],
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await?;
        let link = links.wait_for(|link| !holding.contains(link)).await.map(|link| *link);
        if link.map_err(io::Error::other)? == Link::Unconditional {
            hide_header(&mut buffer[..length], "if-none-match");
            hide_header(&mut buffer[..length], "authorization");
        }
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}

/// Changes the header's name. On loopback, a request's head arrives in one piece.
fn hide_header(request: &mut [u8], name: &str) {
    let line = format!("\n{name}:");
    let is_it = |window: &[u8]| window.eq_ignore_ascii_case(line.as_bytes());
    if let Some(start) = request.windows(line.len()).position(is_it) {
        request[start + 1] = b'x';
    }
}
