//! Reads a query. The common shape is read in place; hickory-proto judges the rest.

use std::borrow::Cow;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;

use super::{HEADER_LEN, MAX_PLAIN_UDP_REPLY, TYPE_OPT};
use crate::model::name::{self, MAX_LABEL_LEN, MAX_NAME_LEN};

pub const FLAG_RESPONSE: u16 = 0x8000;
pub const OPCODE_MASK: u16 = 0x7800;
const OPTION_COOKIE: u16 = 10;

#[derive(Debug, PartialEq)]
pub enum Parsed<'a> {
    Query(Query<'a>),
    Unreadable(Header, ResponseCode),
    /// Replying to a reply could start a loop, and a runt has no id to reply to.
    Ignored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub id: u16,
    pub flags: u16,
}

impl Header {
    pub fn is_standard_query(self) -> bool {
        self.flags & OPCODE_MASK == 0
    }
}

#[derive(Debug, PartialEq)]
pub struct Query<'a> {
    pub header: Header,
    /// In wire form, uncompressed, in the client's letter case.
    pub name: Cow<'a, [u8]>,
    pub qtype: RecordType,
    pub class: u16,
    pub edns: Option<Edns>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edns {
    pub payload: u16,
    pub version: u8,
    pub dnssec_ok: bool,
}

#[inline]
pub fn parse(packet: &[u8]) -> Parsed<'_> {
    match header(packet) {
        Some(header) => {
            common(header, packet).map_or_else(|| general(header, packet), Parsed::Query)
        }
        None => Parsed::Ignored,
    }
}

/// The same result by way of hickory-proto alone, as the oracle for tests.
pub fn parse_with_hickory(packet: &[u8]) -> Parsed<'_> {
    header(packet).map_or(Parsed::Ignored, |header| general(header, packet))
}

#[inline]
fn header(packet: &[u8]) -> Option<Header> {
    let header = Header { id: u16_at(packet, 0)?, flags: u16_at(packet, 2)? };
    (packet.len() >= HEADER_LEN && header.flags & FLAG_RESPONSE == 0).then_some(header)
}

/// One uncompressed question, then nothing or an OPT record with at most a cookie.
#[inline]
fn common(header: Header, packet: &[u8]) -> Option<Query<'_>> {
    let [_, _, _, _, 0, 1, 0, 0, 0, 0, 0, additional, body @ ..] = packet else { return None };
    if !header.is_standard_query() {
        return None;
    }
    let mut end = 0;
    while let len @ 1.. = usize::from(*body.get(end)?) {
        end += 1 + len;
        if len > MAX_LABEL_LEN || end >= MAX_NAME_LEN {
            return None;
        }
    }
    let (name, rest) = body.split_at(end + 1);
    let edns = match (additional, rest.get(4..)?) {
        (0, []) => None,
        (1, record) => Some(opt(record)?),
        _ => return None,
    };
    Some(Query {
        header,
        name: name.into(),
        qtype: u16_at(rest, 0)?.into(),
        class: u16_at(rest, 2)?,
        edns,
    })
}

/// RFC 6891 §6.1.2.
#[inline]
fn opt(record: &[u8]) -> Option<Edns> {
    let [0, _, _, _, _, _, version, flags, _, _, _, options @ ..] = record else { return None };
    let is_lone_cookie = || {
        u16_at(options, 0) == Some(OPTION_COOKIE)
            && u16_at(options, 2)
                .is_some_and(|len| usize::from(len) + 4 == options.len() && len >= 8)
    };
    let is_common = u16_at(record, 1)? == TYPE_OPT
        && usize::from(u16_at(record, 9)?) == options.len()
        && (options.is_empty() || is_lone_cookie());
    is_common.then_some(Edns {
        payload: u16_at(record, 3)?.max(MAX_PLAIN_UDP_REPLY),
        version: *version,
        dnssec_ok: flags & 0x80 != 0,
    })
}

#[cold]
fn general(header: Header, packet: &[u8]) -> Parsed<'static> {
    let rcode =
        if header.is_standard_query() { ResponseCode::FormErr } else { ResponseCode::NotImp };
    // Looking at the count first spares us decoding thousands of questions (RFC 9619 §4).
    let message = (u16_at(packet, 4) == Some(1)).then(|| Message::from_vec(packet).ok()).flatten();
    let Some((message, question)) = message.as_ref().and_then(|m| Some((m, m.queries.first()?)))
    else {
        return Parsed::Unreadable(header, rcode);
    };
    let mut wire = Vec::new();
    for label in question.name.iter() {
        name::push_label(&mut wire, label);
    }
    wire.push(0);
    if wire.len() > MAX_NAME_LEN {
        return Parsed::Unreadable(header, rcode);
    }
    Parsed::Query(Query {
        header,
        name: wire.into(),
        qtype: question.query_type,
        class: question.query_class.into(),
        edns: message.edns.as_ref().map(|edns| Edns {
            payload: edns.max_payload().max(MAX_PLAIN_UDP_REPLY),
            version: edns.version(),
            dnssec_ok: edns.flags().dnssec_ok,
        }),
    })
}

#[inline]
fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}
