//! One Service's records, laid out for queries and never changed once built.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::census::MemberCounts;
use super::index::Sources;
use super::lag;
use super::precedence::{Claim, Verdict};
use super::unlabelled::UnlabelledSlice;
use crate::model::object::{Port, Service, ServiceKind, port_list, sorted_set};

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
}

/// The ready members of a headless Service. Every list is sorted.
#[derive(PartialEq)]
pub struct Members {
    pub hosts: Box<[Host]>,
    pub addresses: Box<[IpAddr]>,
    pub ports: Arc<[Port]>,
    /// There may be other members, which we don't hold.
    pub incomplete: bool,
    /// There probably are, so even the list of them is not ours to give.
    pub is_partial: bool,
    pub(super) counts: MemberCounts,
}

#[derive(PartialEq)]
pub struct Host {
    pub name: CompactString,
    /// Inline, which spares a query a cache miss.
    pub addresses: SmallVec<[IpAddr; 2]>,
    pub ports: Arc<[Port]>,
}

impl Members {
    /// `claims` are settled, and sorted by member.
    pub(super) fn new(claims: &[Claim<'_>], sources: &Sources) -> Self {
        let served: Vec<&Claim<'_>> = claims.iter().filter(|claim| claim.is_served()).collect();
        Self {
            hosts: served.chunk_by(|a, b| a.host == b.host).map(Host::new).collect(),
            addresses: sorted_set(served.iter().map(|claim| claim.address)),
            ports: all_ports(&served),
            incomplete: sources.unlabelled.is_some() || sources.slices.iter().any(|s| s.incomplete),
            is_partial: sources.unlabelled == Some(UnlabelledSlice::Likely),
            counts: count(claims),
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
        let first = claims[0];
        let addresses: Vec<IpAddr> = sorted_set(claims.iter().map(|claim| claim.address));
        let agree = claims.iter().all(|claim| claim.ports == first.ports);
        Self {
            name: first.host.clone(),
            addresses: SmallVec::from_slice(&addresses),
            ports: if agree { first.ports.clone() } else { all_ports(claims) },
        }
    }
}

fn all_ports(claims: &[&Claim<'_>]) -> Arc<[Port]> {
    // A slice's endpoints share one list, which is enough to read once.
    let mut lists: Vec<&[Port]> = claims.iter().map(|claim| &*claim.ports).collect();
    lists.sort_unstable_by_key(|list| (list.as_ptr(), list.len()));
    lists.dedup_by_key(|list| (list.as_ptr(), list.len()));
    port_list(lists.into_iter().flatten().cloned())
}

fn count(claims: &[Claim<'_>]) -> MemberCounts {
    let mut counts = MemberCounts::default();
    for member in claims.chunk_by(|a, b| a.member() == b.member()) {
        let winners = member.iter().filter(|claim| claim.verdict == Verdict::Won);
        if let Some(source) = winners.map(|claim| claim.source).min() {
            counts.count(source);
        }
        counts.overridden += usize::from(lag::is_overridden(member));
    }
    counts
}
