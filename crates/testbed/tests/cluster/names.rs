//! A DNS server on loopback, for which every name has the same addresses.

use std::net::SocketAddr;

use tokio::net::UdpSocket;

const HEADER_BYTES: usize = 12;
/// The type A, in the class Internet.
const IPV4: [u8; 4] = [0, 1, 0, 1];

pub(crate) async fn name_server(hosts: [[u8; 4]; 3]) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut query).await {
            socket.send_to(&answer(&query[..length], &hosts), client).await.unwrap();
        }
    });
    address
}

fn answer(query: &[u8], hosts: &[[u8; 4]]) -> Vec<u8> {
    let name_bytes = query[HEADER_BYTES..].iter().position(|&byte| byte == 0).unwrap() + 1;
    let question = &query[HEADER_BYTES..][..name_bytes + IPV4.len()];
    let hosts = if question.ends_with(&IPV4) { hosts } else { &[] };
    let (id, success) = (&query[..2], [0x81, 0x80]);
    let counts = [0, 1, 0, hosts.len() as u8, 0, 0, 0, 0];
    let mut reply = [id, &success, &counts, question].concat();
    for host in hosts {
        let (same_name, lifetime, length) = ([0xC0, HEADER_BYTES as u8], [0, 0, 0, 60], [0, 4]);
        reply.extend([&same_name[..], &IPV4, &lifetime, &length, host].concat());
    }
    reply
}
