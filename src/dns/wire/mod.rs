//! Query bytes to reply bytes: the one core that UDP and TCP share.

mod encode;
pub mod parse;
mod salvage;

use std::net::IpAddr;
use std::sync::Arc;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;
use ipnet::IpNet;

use crate::dns::resolve::resolve;
use crate::model::name::MAX_NAME_LEN;
use crate::model::scope::Scope;
use crate::zone::Zone;
use encode::ReplyWriter;
use parse::Parsed;

/// Fits the smallest IPv6 path, so a reply is never fragmented.
pub const MAX_UDP_REPLY: u16 = 1232;
/// Constant, so that replicas agree.
pub const SOA_SERIAL: u32 = 1;
const MAX_PLAIN_UDP_REPLY: u16 = 512;
const HEADER_LEN: usize = 12;
const CLASS_IN: u16 = 1;
const TYPE_OPT: u16 = 41;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Udp,
    Tcp,
}

impl Transport {
    pub fn label(self) -> &'static str {
        match self {
            Self::Udp => "udp",
            Self::Tcp => "tcp",
        }
    }
}

/// What a reply said, for metrics.
#[derive(Clone, Copy, Debug)]
pub struct Summary {
    pub qtype: RecordType,
    pub rcode: ResponseCode,
    pub truncated: bool,
    /// The reply only says that we can't tell, so a fallback's would be better.
    pub may_relay: bool,
}

impl Summary {
    pub fn of_message(reply: &Message, qtype: RecordType) -> Self {
        let metadata = &reply.metadata;
        Self {
            qtype,
            rcode: metadata.response_code,
            truncated: metadata.truncation,
            may_relay: false,
        }
    }

    fn for_the_fallback(self) -> Self {
        Self { may_relay: true, ..self }
    }
}

pub struct Responder {
    pub zone: Arc<Zone>,
    pub scope: Scope,
    pub ttl: u32,
    pub negative_ttl: u32,
    /// Empty allows every client.
    pub allow: Vec<IpNet>,
}

impl Responder {
    /// Replaces the contents of `out` with the reply. `None` means that none is due.
    #[inline]
    pub fn respond(
        &self,
        packet: &[u8],
        client: IpAddr,
        transport: Transport,
        out: &mut Vec<u8>,
    ) -> Option<Summary> {
        out.clear();
        let query = match parse::parse(packet) {
            Parsed::Query(query) => query,
            Parsed::Unreadable(remains) => return Some(encode::unreadable(&remains, out)),
            Parsed::Ignored => return None,
        };
        let limit = match (transport, query.edns) {
            (Transport::Tcp, _) => u16::MAX,
            (Transport::Udp, Some(edns)) => edns.payload.min(MAX_UDP_REPLY),
            (Transport::Udp, None) => MAX_PLAIN_UDP_REPLY,
        };
        let reply = ReplyWriter::new(self, &query, limit.into(), out);
        Some(if !self.allows(client) {
            reply.error(ResponseCode::Refused)
        } else if query.edns.is_some_and(|edns| edns.version != 0) {
            reply.error(ResponseCode::BADVERS)
        } else if !query.header.is_standard_query() {
            reply.error(ResponseCode::NotImp)
        } else if query.class != CLASS_IN {
            reply.error(ResponseCode::Refused)
        } else {
            // Length bytes are below 64, and so are no letters. Lower-casing the whole name leaves
            // them alone.
            let mut folded = [0; MAX_NAME_LEN];
            let folded = folded.get_mut(..query.name.len())?;
            for (to, from) in folded.iter_mut().zip(query.name.iter()) {
                *to = from.to_ascii_lowercase();
            }
            let zone = self.zone.read();
            reply.answer(&resolve(&zone, &self.scope, folded, query.qtype))
        })
    }

    fn allows(&self, client: IpAddr) -> bool {
        // A dual-stack socket shows IPv4 clients as mapped IPv6 addresses.
        self.allow.is_empty() || self.allow.iter().any(|cidr| cidr.contains(&client.to_canonical()))
    }
}

#[inline]
fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}
