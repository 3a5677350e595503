//! A link to a server that can be made to fail. It runs on the test's worker threads.

use std::net::SocketAddr;

use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Link {
    Whole,
    /// Closes every connection.
    Broken,
    /// Keeps connections open, and never again passes anything on them.
    Silent,
    /// Hides `If-None-Match` from the server, and the signature that covers it.
    Unconditional,
}

pub(crate) struct Proxy {
    address: SocketAddr,
    link: watch::Sender<Link>,
}

impl Proxy {
    pub(crate) fn before(server: SocketAddr) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let listener = TcpListener::from_std(listener).unwrap();
        let (address, (link, links)) =
            (listener.local_addr().unwrap(), watch::channel(Link::Whole));
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server, links.clone()));
            }
        });
        Self { address, link }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub(crate) fn set(&self, link: Link) {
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
    let is_unconditional = *links.borrow() == Link::Unconditional;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) =
        (client.split(), server.split());
    let pass_requests = async {
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = requests.read(&mut buffer).await? {
            if is_unconditional {
                hide_header(&mut buffer[..length], "if-none-match");
                hide_header(&mut buffer[..length], "authorization");
            }
            to_server.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    let is_silent = tokio::select! {
        biased;
        fault = links.wait_for(|link| matches!(link, Link::Broken | Link::Silent)) => {
            fault.is_ok_and(|link| *link == Link::Silent)
        }
        end = pass_requests => return end,
        end = io::copy(&mut replies, &mut to_client) => return end.map(drop),
    };
    if is_silent {
        io::copy(&mut client, &mut io::sink()).await?;
    }
    Ok(())
}

/// Changes the header's name. On loopback, a request's head arrives in one piece.
fn hide_header(request: &mut [u8], name: &str) {
    let line = format!("\n{name}:");
    let is_it = |window: &[u8]| window.eq_ignore_ascii_case(line.as_bytes());
    if let Some(start) = request.windows(line.len()).position(is_it) {
        request[start + 1] = b'x';
    }
}
