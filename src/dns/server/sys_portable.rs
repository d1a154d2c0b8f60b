//! One datagram at a time, for systems other than Linux. On a wildcard socket
//! the system chooses the reply's source address.

use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};

use socket2::Socket;

pub struct Datagrams {
    query: Vec<u8>,
    reply: Vec<u8>,
}

impl Datagrams {
    pub fn new() -> Self {
        Self { query: vec![0; super::MAX_QUERY], reply: Vec::new() }
    }

    pub fn exchange(
        &mut self,
        socket: &UdpSocket,
        mut answer: impl FnMut(&[u8], Client<'_>, &mut Vec<u8>),
    ) -> io::Result<usize> {
        let (len, client) = socket.recv_from(&mut self.query)?;
        answer(&self.query[..len], Client(&client), &mut self.reply);
        Ok(usize::from(!self.reply.is_empty() && socket.send_to(&self.reply, client).is_err()))
    }
}

pub struct Client<'a>(&'a SocketAddr);

impl Client<'_> {
    pub fn ip(&self) -> IpAddr {
        self.0.ip()
    }

    pub fn port(&self) -> u16 {
        self.0.port()
    }

    pub fn return_address(&self) -> ReturnAddress {
        ReturnAddress(*self.0)
    }
}

pub struct ReturnAddress(SocketAddr);

impl ReturnAddress {
    pub fn send(&mut self, socket: &UdpSocket, reply: &[u8]) -> io::Result<()> {
        socket.send_to(reply, self.0).map(drop)
    }
}

pub fn prepare(_: &Socket, _: SocketAddr) -> io::Result<()> {
    Ok(())
}

pub fn queued_bytes<S>(_: &S) -> usize {
    0
}

pub fn receive_drops(_: &UdpSocket) -> u64 {
    0
}

/// The lowest usual default, which is that of macOS.
pub fn raise_file_limit() -> usize {
    256
}

pub fn return_free_memory() {}
