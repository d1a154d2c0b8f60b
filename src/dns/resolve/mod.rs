//! A question and the zone give an answer. There is no I/O here, and no allocation.

pub mod marker;
mod reverse;
mod service;
mod srv;

use std::net::IpAddr;

use hickory_proto::rr::RecordType;
use smallvec::SmallVec;

use crate::model::name::Prefix;
use crate::model::scope::Scope;
use crate::zone::{Pointer, Reader};

pub use srv::SrvSet;

/// A longer chain of ExternalName Services is taken for a loop.
const MAX_ALIASES: usize = 8;

pub struct Answer<'z> {
    /// The targets of the CNAMEs that lead to `outcome`.
    pub aliases: SmallVec<[&'z [u8]; MAX_ALIASES]>,
    pub outcome: Outcome<'z>,
    /// The length of the question's suffix that owns the SOA record.
    pub apex_len: usize,
}

/// What a name has of the type that was asked for, or why it has nothing.
#[derive(Clone, Copy)]
pub enum Outcome<'z> {
    Addresses(&'z [IpAddr]),
    Srv(SrvSet<'z>),
    Pointers(&'z [Pointer]),
    Cname(&'z [u8]),
    Soa,
    Ns,
    SchemaVersion,
    Marker,
    NoData,
    NxDomain,
    /// Not ours to say, so a forwarder should try its next upstream.
    Refused,
    /// REFUSED too, but never relayed to the fallback: a zone transfer, or a name outside the
    /// cluster's.
    Forbidden,
    ServFail,
}

impl<'z> Answer<'z> {
    pub fn new(outcome: Outcome<'z>, apex_len: usize) -> Self {
        Self { aliases: SmallVec::new(), outcome, apex_len }
    }
}

/// `name` is in wire form and lower case.
#[inline]
pub fn resolve<'z>(
    zone: &'z Reader<'_>,
    scope: &Scope,
    name: &[u8],
    qtype: RecordType,
) -> Answer<'z> {
    let answer = match qtype {
        RecordType::AXFR | RecordType::IXFR => Answer::new(Outcome::Forbidden, 0),
        RecordType::ANY => any(zone, scope, name),
        _ => of_type(zone, scope, name, qtype),
    };
    if zone.is_handed_back() && !matches!(answer.outcome, Outcome::Marker | Outcome::Forbidden) {
        return Answer::new(Outcome::Refused, 0);
    }
    answer
}

/// One of the name's record sets (RFC 8482 §4.1). An alias gives its CNAME, which isn't followed.
#[cold]
fn any<'z>(zone: &'z Reader<'_>, scope: &Scope, name: &[u8]) -> Answer<'z> {
    use RecordType::{A, AAAA, CNAME, PTR, SOA, SRV, TXT};
    let mut without_records = of_type(zone, scope, name, CNAME);
    if !matches!(without_records.outcome, Outcome::NoData | Outcome::Refused) {
        return without_records;
    }
    for qtype in [A, AAAA, SRV, PTR, TXT, SOA] {
        let answer = of_type(zone, scope, name, qtype);
        match answer.outcome {
            Outcome::NoData => {}
            // We can't tell for this type, so we may not deny. Another may still have records.
            Outcome::Refused => without_records = answer,
            _ => return answer,
        }
    }
    without_records
}

/// Answers for one type, and follows CNAMEs through our own names.
///
/// Always inlined: with `any` as a second caller, a plain hint might cost the common query a call.
#[inline(always)]
fn of_type<'z>(zone: &'z Reader<'_>, scope: &Scope, name: &[u8], qtype: RecordType) -> Answer<'z> {
    let Some(outcome) = forward(zone, scope, name, qtype) else {
        return reverse::resolve(zone, scope, name, qtype);
    };
    let mut answer = Answer::new(outcome, scope.zone.wire().len());
    while let Outcome::Cname(target) = answer.outcome
        && qtype != RecordType::CNAME
    {
        if answer.aliases.len() == MAX_ALIASES {
            return Answer::new(Outcome::ServFail, 0);
        }
        answer.aliases.push(target);
        // Neither a forwarder nor a stub resolver would follow a CNAME that we leave dangling.
        answer.outcome = forward(zone, scope, target, qtype).unwrap_or(Outcome::Refused);
        if matches!(answer.outcome, Outcome::Refused | Outcome::ServFail) {
            answer.aliases.clear();
        }
    }
    answer
}

/// `None` if the name is outside the zone.
#[inline]
fn forward<'z>(
    zone: &'z Reader<'_>,
    scope: &Scope,
    name: &[u8],
    qtype: RecordType,
) -> Option<Outcome<'z>> {
    let mut labels = Prefix::of(name, scope.zone.wire())?;
    // Unless we serve every Service, a name that we lack may be one that the cluster's DNS has.
    let absent = if scope.is_whole_zone() { Outcome::NxDomain } else { Outcome::Refused };
    let Some(top) = labels.pop() else { return Some(apex(qtype)) };
    let below = labels.remaining();
    Some(match (top, below) {
        (b"svc", _) => match (labels.pop(), labels.pop()) {
            (None, _) => Outcome::NoData,
            (Some(namespace), None) if zone.has_namespace(namespace) => Outcome::NoData,
            (Some(_), Some(service)) if scope.serves(service) => {
                // The two labels just taken, in wire form, are the Service's key.
                let key = &below[labels.remaining().len()..];
                service::resolve(zone, scope, key, &mut labels, qtype)
            }
            _ => absent,
        },
        (b"dns-version", []) if qtype == RecordType::TXT => Outcome::SchemaVersion,
        (b"dns-version" | b"dns", []) => Outcome::NoData,
        // The cluster's own DNS has these names, and we don't know their records.
        (b"pod", _) | (b"dns", b"\x02ns") => Outcome::Refused,
        _ => absent,
    })
}

fn apex(qtype: RecordType) -> Outcome<'static> {
    match qtype {
        RecordType::SOA => Outcome::Soa,
        RecordType::NS => Outcome::Ns,
        _ => Outcome::NoData,
    }
}
