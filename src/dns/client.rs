//! Asks another DNS server one question.

use std::fmt;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::op::{Edns, Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use crate::dns::wire::{MAX_UDP_REPLY, Transport};
use crate::model::object::sorted_set;

/// Longer than the 2 s after which CoreDNS gives up on an upstream and tries the next.
const TIMEOUT: Duration = Duration::from_secs(3);

/// The parts of a reply that two servers should agree on.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Reply {
    /// As dig prints it, or NODATA.
    pub status: String,
    /// Sorted, with names in lower case. An SRV record is `PORT TARGET`.
    pub records: Vec<String>,
}

impl Reply {
    pub fn of(message: &Message) -> Self {
        let status = match message.metadata.response_code {
            ResponseCode::NoError if message.answers.is_empty() => "NODATA".into(),
            code => format!("{code:?}").to_ascii_uppercase(),
        };
        let name = |name: &Name| name.to_ascii().trim_end_matches('.').to_ascii_lowercase();
        let records = message.answers.iter().map(|record| match &record.data {
            RData::SRV(srv) => format!("{} {}", srv.port, name(&srv.target)),
            RData::PTR(target) => name(target),
            RData::CNAME(target) => name(target),
            other => other.to_string(),
        });
        Self { status, records: sorted_set(records) }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.records.is_empty() {
            f.write_str(&self.status)
        } else {
            f.write_str(&self.records.join(", "))
        }
    }
}

pub fn query(name: &Name, qtype: RecordType) -> Message {
    let mut query = Message::query();
    let mut edns = Edns::new();
    edns.set_max_payload(MAX_UDP_REPLY);
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name.clone(), qtype)).set_edns(edns);
    query
}

/// Over UDP, and again over TCP if the reply is truncated.
pub async fn ask(server: SocketAddr, name: &Name, qtype: RecordType) -> io::Result<Message> {
    ask_over(Transport::Udp, server, name, qtype, TIMEOUT).await
}

/// Starts with this transport. A truncated reply over UDP still leads to TCP.
pub async fn ask_over(
    transport: Transport,
    server: SocketAddr,
    name: &Name,
    qtype: RecordType,
    patience: Duration,
) -> io::Result<Message> {
    let query = query(name, qtype);
    let exchange = async {
        if transport == Transport::Tcp {
            return over_tcp(server, &query).await;
        }
        let reply = over_udp(server, &query).await?;
        if reply.metadata.truncation { over_tcp(server, &query).await } else { Ok(reply) }
    };
    let silence = |_| {
        io::Error::new(io::ErrorKind::TimedOut, format!("no reply in {} s", patience.as_secs()))
    };
    tokio::time::timeout(patience, exchange).await.map_err(silence)?
}

async fn over_udp(server: SocketAddr, query: &Message) -> io::Result<Message> {
    let any: IpAddr =
        if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect(server).await?;
    socket.send(&query.to_vec().map_err(io::Error::other)?).await?;
    let mut bytes = [0; 4096];
    loop {
        let len = socket.recv(&mut bytes).await?;
        if let Some(reply) = reply_to(query, &bytes[..len]) {
            return Ok(reply);
        }
    }
}

async fn over_tcp(server: SocketAddr, query: &Message) -> io::Result<Message> {
    let mut socket = TcpStream::connect(server).await?;
    let bytes = query.to_vec().map_err(io::Error::other)?;
    let length = (bytes.len() as u16).to_be_bytes();
    socket.write_all(&[&length[..], &bytes].concat()).await?;
    let mut bytes = vec![0; socket.read_u16().await?.into()];
    socket.read_exact(&mut bytes).await?;
    reply_to(query, &bytes).ok_or_else(|| io::Error::other("the reply is not to our question"))
}

fn reply_to(query: &Message, bytes: &[u8]) -> Option<Message> {
    Message::from_vec(bytes).ok().filter(|reply| {
        reply.metadata.message_type == MessageType::Response
            && reply.metadata.id == query.metadata.id
            && (reply.queries.is_empty() || reply.queries == query.queries)
    })
}

/// The address of a DNS server to ask. Its port is 53 unless one is given.
pub fn server_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let bare_ip = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>();
    let server = text.parse().ok().or(bare_ip.ok().map(|ip| SocketAddr::new(ip, 53)));
    server
        .filter(|server| server.port() != 0 && !server.ip().is_unspecified())
        .ok_or("give an IP address, with a port unless it is 53, such as 172.30.0.53 or [::1]:1053")
}
