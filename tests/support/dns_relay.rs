//! Passes queries on from 127.0.0.2. The wiring's view leaves out clients at 127.0.0.1, which is
//! where a program that can't choose its source address sends from.

use std::net::{SocketAddr, TcpListener, UdpSocket};
use std::thread;

use hickory_proto::op::Message;

use super::dns::{Connection, Dns};
use super::ports;

const SOURCE: [u8; 4] = [127, 0, 0, 2];

/// Returns the relay's address. It runs until the tests end.
pub fn start(server: SocketAddr) -> SocketAddr {
    let addr = ports::free();
    let socket = UdpSocket::bind(addr).expect("bind the relay's UDP port");
    let listener = TcpListener::bind(addr).expect("bind the relay's TCP port");
    thread::spawn(move || relay_datagrams(&socket, Dns::udp(server).sending_from(SOURCE)));
    thread::spawn(move || {
        for client in listener.incoming().map_while(Result::ok) {
            let server = Dns::tcp(server).sending_from(SOURCE);
            thread::spawn(move || relay_connection(Connection(client), server));
        }
    });
    addr
}

fn relay_datagrams(socket: &UdpSocket, server: Dns) {
    let mut buffer = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut buffer) {
        let query = Message::from_vec(&buffer[..length]).expect("a query");
        if let Ok(reply) = server.exchange(&query) {
            let _ = socket.send_to(&reply.message.to_vec().expect("encode a reply"), client);
        }
    }
}

fn relay_connection(mut client: Connection, server: Dns) -> std::io::Result<()> {
    while let Ok(query) = client.receive() {
        client.send(&[server.exchange(&query.message)?.message])?;
    }
    Ok(())
}
