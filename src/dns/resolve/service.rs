//! A Service's name, and the names below it.

use std::net::IpAddr;

use hickory_proto::rr::RecordType;

use super::srv::SrvSet;
use super::{Outcome, marker};
use crate::model::name::{self, Prefix};
use crate::model::object::{Protocol, ServiceKind};
use crate::model::scope::Scope;
use crate::zone::{Members, Reader, View};

/// `below` holds the labels left of the Service's name.
#[inline]
pub fn resolve<'z>(
    zone: &'z Reader<'_>,
    scope: &Scope,
    key: &[u8],
    below: &mut Prefix<'_>,
    qtype: RecordType,
) -> Outcome<'z> {
    let left = below.remaining();
    let view = zone.service(key);
    let outcome = view.map_or(Outcome::NxDomain, |view| within(view, below, qtype));
    // No Service has the marker's name, so only a miss need be checked for it.
    if matches!(outcome, Outcome::NxDomain | Outcome::Refused)
        && let Some(marker) = marker::resolve(left, qtype)
    {
        return marker;
    }
    // While a watch is cut off, a miss is SERVFAIL if the name may have come since: under a headless
    // Service, or under one that `--service` names. Other misses stay NXDOMAIN, since some
    // resolvers abandon their search path on SERVFAIL.
    let may_be_new = || !scope.is_whole_zone() || view.is_some_and(|view| view.members.is_some());
    match outcome {
        Outcome::NxDomain if zone.is_cut_off() && may_be_new() => Outcome::ServFail,
        Outcome::Srv(set) if set.is_too_large() => Outcome::Refused,
        _ => outcome,
    }
}

#[inline]
fn within<'z>(view: &'z View, below: &mut Prefix<'_>, qtype: RecordType) -> Outcome<'z> {
    match (&view.members, &view.service.kind) {
        (Some(members), _) => headless(view, members, below, qtype),
        (_, ServiceKind::ClusterIp { .. }) => {
            // Stock CoreDNS has names for such a Service's endpoints. We don't watch them.
            if name::labels(below.remaining()).any(|label| !label.starts_with(b"_")) {
                return Outcome::Refused;
            }
            service_or_port(view, below, qtype)
        }
        (_, ServiceKind::ExternalName(target)) => match below.pop() {
            None => Outcome::Cname(target.wire()),
            Some(_) => Outcome::NxDomain,
        },
        _ => Outcome::Refused,
    }
}

#[inline]
fn headless<'z>(
    view: &'z View,
    members: &'z Members,
    below: &mut Prefix<'_>,
    qtype: RecordType,
) -> Outcome<'z> {
    // Exactly one label is left, and it is a member's.
    let outcome = if let [len, label @ ..] = below.remaining()
        && usize::from(*len) == label.len()
        && let Some(host) = members.host(label)
    {
        of_family(&host.addresses, qtype)
    } else if members.hosts.is_empty() {
        Outcome::NxDomain
    } else {
        service_or_port(view, below, qtype)
    };
    match outcome {
        Outcome::NxDomain | Outcome::NoData if members.incomplete => Outcome::Refused,
        _ => outcome,
    }
}

/// `SERVICE`, `_PROTO.SERVICE` or `_PORT._PROTO.SERVICE`.
fn service_or_port<'z>(view: &'z View, below: &mut Prefix<'_>, qtype: RecordType) -> Outcome<'z> {
    let protocol = below.pop();
    match protocol {
        None if qtype != RecordType::SRV => return of_family(view.addresses(), qtype),
        Some(label) if !label.starts_with(b"_") => return Outcome::NxDomain,
        _ => {}
    }
    let Some(ports) = view.ports() else { return Outcome::Refused };
    let Some(protocol) = protocol else {
        let every_port = SrvSet { view, ports, only: None };
        return if ports.is_empty() { Outcome::NoData } else { Outcome::Srv(every_port) };
    };
    let protocol = Protocol::from_srv_label(protocol);
    let mut named = ports.iter().filter(|p| Some(p.protocol) == protocol && !p.name.is_empty());
    let (port, is_leaf) = match (below.pop(), below.pop()) {
        (None, _) => (named.next(), false),
        (Some([b'_', name @ ..]), None) => (named.find(|port| port.name.as_bytes() == name), true),
        _ => (None, false),
    };
    match port {
        Some(_) if is_leaf && qtype == RecordType::SRV => {
            Outcome::Srv(SrvSet { view, ports, only: port })
        }
        // A name with only descendants exists too (RFC 8020 §2).
        Some(_) => Outcome::NoData,
        None => Outcome::NxDomain,
    }
}

#[inline]
fn of_family(sorted: &[IpAddr], qtype: RecordType) -> Outcome<'_> {
    let (v4, v6) = sorted.split_at(sorted.partition_point(IpAddr::is_ipv4));
    match qtype {
        RecordType::A if !v4.is_empty() => Outcome::Addresses(v4),
        RecordType::AAAA if !v6.is_empty() => Outcome::Addresses(v6),
        _ => Outcome::NoData,
    }
}
