//! Writes an answer as a reply, within a size limit (RFC 1035 §4.1).

use std::net::IpAddr;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::parse::{Edns, FLAG_RESPONSE, Header, OPCODE_MASK, Query, Remains};
use super::{CLASS_IN, HEADER_LEN, MAX_UDP_REPLY, Responder, SOA_SERIAL, Summary, TYPE_OPT};
use crate::dns::resolve::{Answer, Outcome, SrvSet, marker};
use crate::model::name::push_label;
use crate::model::object::Key;
use crate::zone::Pointer;

const FLAG_AUTHORITATIVE: u16 = 0x0400;
const FLAG_TRUNCATED: u16 = 0x0200;
/// The opcode, RD and CD.
const ECHOED_FLAGS: u16 = OPCODE_MASK | 0x0100 | 0x0010;
const OPT_LEN: usize = 11;
const SVC_LABEL: &[u8] = b"\x03svc";
/// Serial, refresh, retry and expiry.
const SOA_NUMBERS: [u32; 4] = [SOA_SERIAL, 7200, 1800, 86400];

#[derive(Clone, Copy)]
enum Section {
    Answer,
    Authority,
    Additional,
}

/// The record that was to be written is past the limit, and was left out.
struct Full;

pub struct ReplyWriter<'a> {
    settings: &'a Responder,
    query: &'a Query<'a>,
    out: &'a mut Vec<u8>,
    limit: usize,
    /// How many records each `Section` has.
    counts: [u16; 3],
    /// Where the name that is being answered starts and ends: the question, or a CNAME's target.
    owner: usize,
    owner_end: usize,
}

/// The error for a query that we couldn't read. A client matches a reply by its question, and
/// takes one without an OPT record to mean that we lack EDNS (RFC 6891 §7).
#[cold]
pub fn unreadable(remains: &Remains, out: &mut Vec<u8>) -> Summary {
    let Remains { header, question, edns } = remains;
    let rcode =
        if header.is_standard_query() { ResponseCode::FormErr } else { ResponseCode::NotImp };
    let questions = question.is_some().into();
    let counts = [0, 0, edns.is_some().into()];
    out.extend_from_slice(&header_bytes(*header, rcode.low().into(), questions, counts));
    out.extend(question.iter().flatten());
    if let Some(edns) = edns {
        push_opt(out, *edns, rcode);
    }
    Summary { qtype: RecordType::ZERO, rcode, truncated: false, may_relay: false }
}

#[inline]
fn header_bytes(header: Header, flags: u16, questions: u16, counts: [u16; 3]) -> [u8; HEADER_LEN] {
    let flags = FLAG_RESPONSE | (header.flags & ECHOED_FLAGS) | flags;
    let words =
        [header.id, flags, questions, counts[0], counts[1], counts[2]].map(u16::to_be_bytes);
    std::array::from_fn(|index| words[index / 2][index % 2])
}

/// A compression pointer (RFC 1035 §4.1.4). Every name we point to is near the start.
#[inline]
fn pointer(offset: usize) -> [u8; 2] {
    (0xC000 | offset as u16).to_be_bytes()
}

impl<'a> ReplyWriter<'a> {
    #[inline]
    pub fn new(
        settings: &'a Responder,
        query: &'a Query<'a>,
        limit: usize,
        out: &'a mut Vec<u8>,
    ) -> Self {
        out.extend_from_slice(&[0; HEADER_LEN]);
        out.extend_from_slice(&query.name);
        let owner_end = out.len();
        out.extend_from_slice(&u16::from(query.qtype).to_be_bytes());
        out.extend_from_slice(&query.class.to_be_bytes());
        let limit = limit - if query.edns.is_some() { OPT_LEN } else { 0 };
        Self { settings, query, out, limit, counts: [0; 3], owner: HEADER_LEN, owner_end }
    }

    pub fn error(self, rcode: ResponseCode) -> Summary {
        self.finish(rcode, 0)
    }

    #[inline]
    pub fn answer(mut self, answer: &Answer<'_>) -> Summary {
        let rcode = match answer.outcome {
            Outcome::Forbidden => return self.error(ResponseCode::Refused),
            Outcome::Refused => return self.error(ResponseCode::Refused).for_the_fallback(),
            Outcome::ServFail => return self.error(ResponseCode::ServFail).for_the_fallback(),
            Outcome::NxDomain => ResponseCode::NXDomain,
            _ => ResponseCode::NoError,
        };
        let truncated = if self.records(answer).is_err() { FLAG_TRUNCATED } else { 0 };
        self.finish(rcode, FLAG_AUTHORITATIVE | truncated)
    }

    #[inline]
    fn records(&mut self, answer: &Answer<'_>) -> Result<(), Full> {
        let apex = self.owner_end - answer.apex_len;
        for target in &answer.aliases {
            self.cname(target)?;
        }
        let zone = self.settings.scope.zone.wire();
        match answer.outcome {
            Outcome::Addresses(addresses) => addresses
                .iter()
                .try_for_each(|a| self.address(Section::Answer, None, self.owner, a)),
            Outcome::Srv(set) => self.srv(set),
            Outcome::Pointers(pointers) => self.pointers(pointers),
            Outcome::Cname(target) => self.cname(target),
            Outcome::Soa => self.soa(Section::Answer, apex, self.settings.ttl),
            Outcome::Ns => self.answer_record(RecordType::NS, |out| push_name_server(out, zone)),
            Outcome::SchemaVersion => {
                self.answer_record(RecordType::TXT, |out| push_label(out, b"1.1.0"))
            }
            Outcome::Marker => {
                self.record(Section::Answer, None, self.owner, RecordType::TXT, 0, |out| {
                    push_label(out, marker::TEXT.as_bytes());
                })
            }
            // Resolvers keep a denial for the lesser of the TTL and the minimum (RFC 2308 §5).
            Outcome::NoData | Outcome::NxDomain => {
                self.soa(Section::Authority, apex, self.settings.negative_ttl)
            }
            Outcome::Refused | Outcome::Forbidden | Outcome::ServFail => Ok(()),
        }
    }

    fn cname(&mut self, target: &[u8]) -> Result<(), Full> {
        self.answer_record(RecordType::CNAME, |out| out.extend_from_slice(target))?;
        self.owner_end = self.out.len();
        self.owner = self.owner_end - target.len();
        Ok(())
    }

    #[inline]
    fn soa(&mut self, section: Section, apex: usize, ttl: u32) -> Result<(), Full> {
        let Responder { scope, negative_ttl, .. } = self.settings;
        let zone = scope.zone.wire();
        self.record(section, None, apex, RecordType::SOA, ttl, |out| {
            push_name_server(out, zone);
            let zone_at = out.len() - zone.len();
            push_label(out, b"hostmaster");
            out.extend_from_slice(&pointer(zone_at));
            out.extend_from_slice(SOA_NUMBERS.map(u32::to_be_bytes).as_flattened());
            out.extend_from_slice(&negative_ttl.to_be_bytes());
        })
    }

    fn pointers(&mut self, pointers: &[Pointer]) -> Result<(), Full> {
        let zone = self.settings.scope.zone.wire();
        // Where the first target has `svc.ZONE`. The later targets point to it.
        let mut svc_at = None;
        pointers.iter().try_for_each(|name| {
            self.answer_record(RecordType::PTR, |out| {
                push_service_labels(out, name.host.as_deref(), &name.service);
                if let Some(at) = svc_at {
                    out.extend_from_slice(&pointer(at));
                } else {
                    svc_at = Some(out.len());
                    push_svc_suffix(out, zone);
                }
            })
        })
    }

    fn srv(&mut self, set: SrvSet<'_>) -> Result<(), Full> {
        let zone = self.settings.scope.zone.wire();
        let weight = set.weight();
        set.records().try_for_each(|(port, target)| {
            self.answer_record(RecordType::SRV, |out| {
                out.extend_from_slice([0, weight, port].map(u16::to_be_bytes).as_flattened());
                // RFC 2782 forbids compressing the target, and older Go resolvers enforce that.
                push_service_labels(out, target.host, set.service());
                push_svc_suffix(out, zone);
            })
        })?;
        // Where the Service's name begins in the name that is being answered. Glue points to it.
        let service_at = self.owner_end - zone.len() - SVC_LABEL.len() - set.service().wire().len();
        for target in set.targets() {
            let len_before = self.out.len();
            let counts_before = self.counts;
            let glue = target.addresses.iter().try_for_each(|address| {
                self.address(Section::Additional, target.host, service_at, address)
            });
            if glue.is_err() {
                // Glue is optional, but half of a name's would mislead (RFC 2181 §9).
                self.out.truncate(len_before);
                self.counts = counts_before;
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn address(
        &mut self,
        section: Section,
        host: Option<&str>,
        parent: usize,
        address: &IpAddr,
    ) -> Result<(), Full> {
        let rtype = if address.is_ipv4() { RecordType::A } else { RecordType::AAAA };
        self.record(section, host, parent, rtype, self.settings.ttl, |out| match address {
            IpAddr::V4(v4) => out.extend_from_slice(&v4.octets()),
            IpAddr::V6(v6) => out.extend_from_slice(&v6.octets()),
        })
    }

    #[inline]
    fn answer_record(
        &mut self,
        rtype: RecordType,
        data: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Full> {
        self.record(Section::Answer, None, self.owner, rtype, self.settings.ttl, data)
    }

    /// The record's owner is `label`, if any, followed by the name at offset `parent`.
    #[inline]
    fn record(
        &mut self,
        section: Section,
        label: Option<&str>,
        parent: usize,
        rtype: RecordType,
        ttl: u32,
        data: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Full> {
        let out = &mut *self.out;
        let start = out.len();
        if let Some(label) = label {
            push_label(out, label.as_bytes());
        }
        let [ttl_0, ttl_1, ttl_2, ttl_3] = ttl.to_be_bytes();
        let rtype = u16::from(rtype).to_be_bytes();
        let class = CLASS_IN.to_be_bytes();
        out.extend_from_slice(
            [pointer(parent), rtype, class, [ttl_0, ttl_1], [ttl_2, ttl_3], [0, 0]].as_flattened(),
        );
        let data_at = out.len();
        data(out);
        if out.len() > self.limit {
            out.truncate(start);
            return Err(Full);
        }
        let data_len = (out.len() - data_at) as u16;
        out[data_at - 2..data_at].copy_from_slice(&data_len.to_be_bytes());
        self.counts[section as usize] += 1;
        Ok(())
    }

    #[inline]
    fn finish(mut self, rcode: ResponseCode, flags: u16) -> Summary {
        if let Some(edns) = self.query.edns {
            push_opt(self.out, edns, rcode);
            self.counts[Section::Additional as usize] += 1;
        }
        let header =
            header_bytes(self.query.header, flags | u16::from(rcode.low()), 1, self.counts);
        self.out[..HEADER_LEN].copy_from_slice(&header);
        Summary {
            qtype: self.query.qtype,
            rcode,
            truncated: flags & FLAG_TRUNCATED != 0,
            may_relay: false,
        }
    }
}

/// RFC 6891 §6.1.3; the DO bit is echoed (RFC 3225 §3).
#[inline]
fn push_opt(out: &mut Vec<u8>, edns: Edns, rcode: ResponseCode) {
    let rcode_and_version = u16::from(rcode.high()) << 8;
    let flags = u16::from(edns.dnssec_ok) << 15;
    let options_len = 0;
    let words = [TYPE_OPT, MAX_UDP_REPLY, rcode_and_version, flags, options_len];
    // The record's name is the root.
    out.push(0);
    out.extend_from_slice(words.map(u16::to_be_bytes).as_flattened());
}

fn push_service_labels(out: &mut Vec<u8>, host: Option<&str>, service: &Key) {
    if let Some(host) = host {
        push_label(out, host.as_bytes());
    }
    out.extend_from_slice(service.wire());
}

fn push_svc_suffix(out: &mut Vec<u8>, zone: &[u8]) {
    out.extend_from_slice(SVC_LABEL);
    out.extend_from_slice(zone);
}

fn push_name_server(out: &mut Vec<u8>, zone: &[u8]) {
    out.extend_from_slice(b"\x02ns\x03dns");
    out.extend_from_slice(zone);
}
