//! An HTTP proxy on loopback, which holds each request back for a while and counts the PUTs.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

pub(super) struct Proxy {
    pub(super) address: SocketAddr,
    puts: Arc<AtomicU64>,
}

impl Proxy {
    /// It listens until this process ends.
    pub(super) fn start(server: SocketAddr, delay: Duration) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let proxy = Self { address: listener.local_addr()?, puts: Arc::default() };
        let puts = proxy.puts.clone();
        thread::spawn(move || {
            for client in listener.incoming().map_while(Result::ok) {
                let puts = puts.clone();
                thread::spawn(move || relay(&client, &TcpStream::connect(server)?, delay, &puts));
            }
        });
        Ok(proxy)
    }

    /// How many have passed so far: objects and parts, of every kind.
    pub(super) fn puts(&self) -> u64 {
        self.puts.load(Ordering::Relaxed)
    }
}

fn relay(
    client: &TcpStream,
    server: &TcpStream,
    delay: Duration,
    puts: &AtomicU64,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = io::copy(&mut { server }, &mut { client });
            client.shutdown(Shutdown::Both)
        });
        _ = pass_requests(client, server, delay, puts);
        server.shutdown(Shutdown::Both)
    })
}

fn pass_requests(
    client: &TcpStream,
    mut server: &TcpStream,
    delay: Duration,
    puts: &AtomicU64,
) -> io::Result<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if client.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        puts.fetch_add(head.starts_with("PUT ").into(), Ordering::Relaxed);
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(Ok(0), str::parse).map_err(io::Error::other)?;
        thread::sleep(delay);
        server.write_all(head.as_bytes())?;
        io::copy(&mut client.by_ref().take(length), &mut server)?;
    }
}
