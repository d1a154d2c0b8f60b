//! The system calls of Linux, on real loopback sockets.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use socket2::{Domain, Socket, Type};

use super::datagrams::{BATCH, Datagrams, prepare};
use super::{raise_file_limit, socket_memory};
use crate::dns::server::MAX_QUERY;

fn server(address: &str) -> (UdpSocket, u16) {
    let address: SocketAddr = address.parse().unwrap();
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None).unwrap();
    prepare(&socket, address).unwrap();
    socket.bind(&address.into()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    let socket = UdpSocket::from(socket);
    let port = socket.local_addr().unwrap().port();
    (socket, port)
}

fn client(ip: &str) -> UdpSocket {
    let socket = UdpSocket::bind((ip, 0)).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    socket
}

fn receive(socket: &UdpSocket) -> (String, String) {
    let mut buffer = [0; 100];
    let (len, from) = socket.recv_from(&mut buffer).unwrap();
    (String::from_utf8_lossy(&buffer[..len]).into(), from.ip().to_string())
}

/// Answers `count` datagrams, and returns how many replies were not sent.
fn answer(socket: &UdpSocket, count: usize, reply_to: fn(&[u8], IpAddr) -> Vec<u8>) -> usize {
    let mut batch = Datagrams::new();
    let mut seen = 0;
    let mut unsent = 0;
    while seen < count {
        unsent += batch
            .exchange(socket, |query, client, reply| {
                seen += 1;
                *reply = reply_to(query, client.ip());
            })
            .unwrap();
    }
    unsent
}

#[test]
fn on_a_wildcard_socket_each_reply_leaves_from_the_address_that_was_asked() {
    for wildcard in ["0.0.0.0:0", "[::]:0"] {
        let ((socket, port), client) = (server(wildcard), client("127.0.0.9"));
        let asked = ["127.0.0.2", "127.0.0.3", "127.0.0.1"];
        for ip in asked {
            client.send_to(b"?", (ip, port)).unwrap();
        }
        answer(&socket, 3, |_, client| client.to_canonical().to_string().into());
        for ip in asked {
            assert_eq!(receive(&client), ("127.0.0.9".into(), ip.into()), "{wildcard}");
        }
    }
}

#[test]
fn a_client_of_either_family_is_seen_and_answered() {
    for (listen, ip) in [("127.0.0.1:0", "127.0.0.1"), ("[::1]:0", "::1"), ("[::]:0", "::1")] {
        let ((socket, port), client) = (server(listen), client(ip));
        client.send_to(b"?", (ip, port)).unwrap();
        Datagrams::new()
            .exchange(&socket, |_, seen, reply| {
                *reply = SocketAddr::new(seen.ip(), seen.port()).to_string().into();
            })
            .unwrap();
        assert_eq!(receive(&client), (client.local_addr().unwrap().to_string(), ip.into()));
    }
}

#[test]
fn a_reply_that_is_empty_or_cannot_be_sent_costs_no_other_reply() {
    let ((socket, port), client) = (server("127.0.0.1:0"), client("127.0.0.1"));
    let count = BATCH as u8 + 20;
    for number in 0..count {
        client.send_to(&[number], ("127.0.0.1", port)).unwrap();
    }
    let unsent = answer(&socket, count.into(), |query, _| match query[0] % 4 {
        0 => vec![],
        1 => vec![0; 70_000],
        _ => query[0].to_string().into(),
    });
    assert_eq!(unsent, usize::from(count) / 4);
    for number in (0..count).filter(|number| number % 4 > 1) {
        assert_eq!(receive(&client).0, number.to_string());
    }
}

#[test]
fn an_oversized_datagram_is_cut_to_the_buffer() {
    let ((socket, port), client) = (server("127.0.0.1:0"), client("127.0.0.1"));
    client.send_to(&[7; 3 * MAX_QUERY], ("127.0.0.1", port)).unwrap();
    answer(&socket, 1, |query, _| query.len().to_string().into());
    assert_eq!(receive(&client).0, "4096");
}

#[test]
fn datagrams_that_overflow_the_buffer_are_counted() {
    let ((socket, port), client) = (server("127.0.0.1:0"), client("127.0.0.1"));
    socket2::SockRef::from(&socket).set_recv_buffer_size(1).unwrap();
    assert_eq!(socket_memory(&socket).receive_drops, 0);
    for _ in 0..100 {
        client.send_to(&[0; 1000], ("127.0.0.1", port)).unwrap();
    }
    assert!((1..100).contains(&socket_memory(&socket).receive_drops));
}

#[test]
fn the_file_limit_is_read() {
    assert!(raise_file_limit() >= 256);
}
