//! One Service's records, laid out for queries and never changed once built.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::offers::{MAX_PORTS, Offers};
use super::precedence::Claim;
use crate::model::object::{Port, Service, ServiceKind, sorted_set};

#[derive(PartialEq)]
pub struct View {
    pub service: Arc<Service>,
    /// Only a headless Service has them.
    pub members: Option<Box<Members>>,
}

impl View {
    /// What the Service's own name resolves to: sorted, so IPv4 comes first.
    pub fn addresses(&self) -> &[IpAddr] {
        match (&self.members, &self.service.kind) {
            (Some(members), _) => &members.addresses,
            (_, ServiceKind::ClusterIp { addresses, .. }) => addresses,
            _ => &[],
        }
    }

    /// Whether it is headless, and known to have no ready member.
    pub fn is_empty(&self) -> bool {
        self.members.as_ref().is_some_and(|members| members.hosts.is_empty() && !members.incomplete)
    }

    /// Whether we can give none of its names, and can't deny them either.
    pub fn is_refused(&self) -> bool {
        match &self.members {
            Some(members) => members.hosts.is_empty() && members.incomplete,
            None => self.service.kind == ServiceKind::Unusable,
        }
    }

    /// Sorted. `None` if there are too many to serve.
    #[inline]
    pub fn ports(&self) -> Option<&[Port]> {
        match (&self.members, &self.service.kind) {
            (Some(members), _) => members.offers.as_ref().map(|offers| &*offers.ports),
            (_, ServiceKind::ClusterIp { ports, .. }) => {
                (ports.len() <= MAX_PORTS).then_some(ports)
            }
            _ => Some(&[]),
        }
    }
}

/// The ready members of a headless Service. Every list is sorted.
#[derive(PartialEq)]
pub struct Members {
    /// An etcd's three are inline, which spares a query a cache miss.
    pub hosts: SmallVec<[Host; 3]>,
    pub addresses: Box<[IpAddr]>,
    /// `None` if they have too many ports between them.
    pub offers: Option<Offers>,
    /// There may be members that we don't know, so nothing under the Service may be denied.
    pub incomplete: bool,
}

#[derive(PartialEq)]
pub struct Host {
    pub name: CompactString,
    /// Inline, which spares a query a cache miss.
    pub addresses: SmallVec<[IpAddr; 1]>,
}

impl Members {
    /// `claims` are settled, and sorted by member.
    pub(super) fn new(claims: &[Claim<'_>], incomplete: bool) -> Self {
        let served: Vec<&Claim<'_>> = claims.iter().filter(|claim| claim.is_served()).collect();
        let hosts: Vec<&[&Claim<'_>]> = served.chunk_by(|a, b| a.host == b.host).collect();
        let mut built = SmallVec::with_capacity(hosts.len());
        built.extend(hosts.iter().map(|claims| Host::new(claims)));
        Self {
            hosts: built,
            addresses: sorted_set(served.iter().map(|claim| claim.address)),
            offers: Offers::new(&hosts),
            incomplete,
        }
    }

    #[inline]
    pub fn host(&self, name: &[u8]) -> Option<&Host> {
        let index = self.hosts.binary_search_by(|host| host.name.as_bytes().cmp(name)).ok()?;
        self.hosts.get(index)
    }
}

impl Host {
    fn new(claims: &[&Claim<'_>]) -> Self {
        let mut addresses: SmallVec<_> = claims.iter().map(|claim| claim.address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses.shrink_to_fit();
        Self { name: claims[0].host.clone(), addresses }
    }
}
