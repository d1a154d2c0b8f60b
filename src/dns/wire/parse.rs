//! Reads a query. The common shape is read in place; hickory-proto judges the rest.

use std::borrow::Cow;

use hickory_proto::op::{self, Message};
use hickory_proto::rr::RecordType;
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder};

use super::{HEADER_LEN, MAX_PLAIN_UDP_REPLY, TYPE_OPT, salvage, u16_at};
use crate::model::name::{self, MAX_LABEL_LEN, MAX_NAME_LEN};

pub const FLAG_RESPONSE: u16 = 0x8000;
pub const OPCODE_MASK: u16 = 0x7800;
const OPTION_COOKIE: u16 = 10;

#[derive(Debug, PartialEq)]
pub enum Parsed<'a> {
    Query(Query<'a>),
    Unreadable(Remains),
    /// A response, since replying to it could start a loop, or a packet shorter than a header.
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

/// The parts of a malformed query that can be read.
#[derive(Debug, PartialEq)]
pub struct Remains {
    pub header: Header,
    /// The first question in wire form, uncompressed: its name, type and class.
    pub question: Option<Vec<u8>>,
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
    // After the ID and the flags come four counts: one question, no answer, no authority record,
    // and the additional records.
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
    // The name is followed by four bytes of type and class.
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

/// An OPT record (RFC 6891 §6.1.2) with no option, or only a cookie. It has the root as its name,
/// two bytes of type, two of payload size, four of TTL, and two for the options' length.
#[inline]
fn opt(record: &[u8]) -> Option<Edns> {
    let [0, _, _, _, _, _, _, _, _, _, _, options @ ..] = record else { return None };
    let is_lone_cookie = || {
        u16_at(options, 0) == Some(OPTION_COOKIE)
            && u16_at(options, 2)
                .is_some_and(|len| usize::from(len) + 4 == options.len() && len >= 8)
    };
    let is_common = u16_at(record, 1)? == TYPE_OPT
        && usize::from(u16_at(record, 9)?) == options.len()
        && (options.is_empty() || is_lone_cookie());
    opt_fields(&record[1..]).filter(|_| is_common)
}

/// `fields` starts after the record's name.
#[inline]
fn opt_fields(fields: &[u8]) -> Option<Edns> {
    let [_, _, _, _, _, version, flags, ..] = fields else { return None };
    Some(Edns {
        payload: u16_at(fields, 2)?.max(MAX_PLAIN_UDP_REPLY),
        version: *version,
        dnssec_ok: flags & 0x80 != 0,
    })
}

/// The whole of a query, as hickory-proto reads it.
pub fn message(packet: &[u8]) -> Option<Message> {
    let mended = || Message::from_vec(&salvage::with_subnet_family(packet)?).ok();
    Message::from_vec(packet).ok().or_else(mended)
}

/// Any query that [`common`] doesn't take.
#[cold]
fn general(header: Header, packet: &[u8]) -> Parsed<'static> {
    whole(header, packet).map_or_else(|| Parsed::Unreadable(remains(header, packet)), Parsed::Query)
}

fn whole(header: Header, packet: &[u8]) -> Option<Query<'static>> {
    // Looking at the count first spares us decoding thousands of questions (RFC 9619 §4).
    if u16_at(packet, 4)? != 1 {
        return None;
    }
    let message = message(packet)?;
    let question = message.queries.first()?;
    Some(Query {
        header,
        name: wire_name(question)?.into(),
        qtype: question.query_type,
        class: question.query_class.into(),
        edns: message.edns.as_ref().map(|edns| Edns {
            payload: edns.max_payload().max(MAX_PLAIN_UDP_REPLY),
            version: edns.version(),
            dnssec_ok: edns.flags().dnssec_ok,
        }),
    })
}

fn remains(header: Header, packet: &[u8]) -> Remains {
    let edns = salvage::find_opt(packet).and_then(|at| opt_fields(&packet[at..]));
    Remains { header, question: first_question(packet), edns }
}

fn first_question(packet: &[u8]) -> Option<Vec<u8>> {
    if u16_at(packet, 4)? == 0 {
        return None;
    }
    let mut decoder = BinDecoder::new(packet);
    decoder.read_slice(HEADER_LEN).ok()?;
    let mut wire = wire_name(&op::Query::read(&mut decoder).ok()?)?;
    let type_and_class: &[u8; 4] = packet.get(..decoder.index())?.last_chunk()?;
    wire.extend_from_slice(type_and_class);
    Some(wire)
}

fn wire_name(question: &op::Query) -> Option<Vec<u8>> {
    let mut wire = Vec::new();
    for label in question.name.iter() {
        name::push_label(&mut wire, label);
    }
    wire.push(0);
    (wire.len() <= MAX_NAME_LEN).then_some(wire)
}
