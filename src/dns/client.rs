//! Asks another DNS server one question, through hickory's client.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::Result;
use hickory_proto::op::{
    DnsRequest, DnsRequestOptions, DnsResponse, Edns, Message, Query, ResponseCode,
};
use hickory_proto::rr::{Name, RData, RecordType};
use hickory_server::net::runtime::TokioRuntimeProvider;
use hickory_server::net::tcp::TcpClientStream;
use hickory_server::net::udp::UdpClientStream;
use hickory_server::net::xfer::{DnsRequestSender, FirstAnswer};
use hickory_server::net::{DnsHandle, NetError};
use serde::{Deserialize, Serialize};

use crate::dns::wire::{MAX_UDP_REPLY, Transport};
use crate::model::object::sorted_set;
use crate::util::report::word;

/// Longer than the 2 s after which CoreDNS gives up on an upstream and tries the next.
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Question {
    /// An address stands for its reverse name.
    pub name: String,
    pub r#type: QueryType,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum QueryType {
    A,
    Aaaa,
    Cname,
    Ptr,
    Soa,
    Srv,
    Txt,
}

impl QueryType {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::A } else { Self::Aaaa }
    }
}

impl From<QueryType> for RecordType {
    fn from(qtype: QueryType) -> Self {
        match qtype {
            QueryType::A => Self::A,
            QueryType::Aaaa => Self::AAAA,
            QueryType::Cname => Self::CNAME,
            QueryType::Ptr => Self::PTR,
            QueryType::Soa => Self::SOA,
            QueryType::Srv => Self::SRV,
            QueryType::Txt => Self::TXT,
        }
    }
}

impl Question {
    pub fn new(name: impl ToString, r#type: QueryType) -> Self {
        Self { name: name.to_string(), r#type }
    }

    pub async fn ask(&self, server: SocketAddr) -> Result<DnsResponse> {
        self.ask_over(Transport::Udp, server, TIMEOUT).await
    }

    /// Starts with this transport. A truncated reply over UDP leads to a second query, over TCP.
    pub async fn ask_over(
        &self,
        transport: Transport,
        server: SocketAddr,
        patience: Duration,
    ) -> Result<DnsResponse> {
        let name = match self.name.parse::<IpAddr>() {
            Ok(address) => address.into(),
            Err(_) => Name::from_labels(self.name.split('.').map(str::as_bytes))?,
        };
        let over =
            |transport| exchange(server, query(&name, self.r#type.into()), transport, patience);
        let reply = over(transport).await?;
        if reply.metadata.truncation && transport == Transport::Udp {
            return Ok(over(Transport::Tcp).await?);
        }
        Ok(reply)
    }
}

/// The parts of a reply that two servers should agree on.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Reply {
    pub status: Status,
    /// Sorted, with names in lower case. An SRV record is `PORT TARGET`.
    pub records: Vec<String>,
}

/// As dig prints it, or NODATA.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    NoError,
    NoData,
    NxDomain,
    #[default]
    ServFail,
    Refused,
    #[serde(untagged)]
    Other(String),
}

impl Status {
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::NoData | Self::NxDomain)
    }

    /// Whether the server knew. A denial counts.
    pub fn is_answer(&self) -> bool {
        *self == Self::NoError || self.is_denial()
    }
}

impl Reply {
    pub fn of(message: &Message) -> Self {
        let status = match message.metadata.response_code {
            ResponseCode::NoError if message.answers.is_empty() => Status::NoData,
            ResponseCode::NoError => Status::NoError,
            ResponseCode::NXDomain => Status::NxDomain,
            ResponseCode::ServFail => Status::ServFail,
            ResponseCode::Refused => Status::Refused,
            code => Status::Other(format!("{code:?}").to_ascii_uppercase()),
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
            f.write_str(&word(&self.status))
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

/// Sends one query, once, from a socket of its own.
pub async fn exchange(
    server: SocketAddr,
    query: Message,
    transport: Transport,
    patience: Duration,
) -> Result<DnsResponse, NetError> {
    let request = DnsRequest::new(query, DnsRequestOptions::default());
    // A connection's task ends when the last copy of its provider is dropped.
    let provider = TokioRuntimeProvider::new();
    let exchange = async {
        if transport == Transport::Tcp {
            let client = TcpClientStream::exchange(server, None, patience, None, provider.clone());
            return client.await?.send(request).first_answer().await;
        }
        let mut client = UdpClientStream::builder(server, provider.clone())
            .with_timeout(Some(patience))
            // Each retry would hold another socket, and hide a lost reply from `verify`.
            .with_max_retries(1)
            .with_os_port_selection(true)
            .build();
        client.send_message(request).first_answer().await
    };
    tokio::time::timeout(patience, exchange).await.unwrap_or(Err(NetError::Timeout))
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
