//! The PTR rule: which names an address points to, and in which order. Its cases are in
//! `src/tests/pointers.rs`.
//!
//! Each namespace makes an [`Offer`], and [`Claimants::settle`] ranks the offers on one address.

use std::cmp::{Ordering, Reverse};
use std::net::IpAddr;

use compact_str::CompactString;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::judge::Verdict;
use super::precedence::{Claim, Origin, Recency, Source};
use crate::model::object::{Key, Pod, Service, ServiceKind};

/// Past this many names, an address points only to those of the Pods that hold it.
pub const MAX_NAMES: usize = 256;

/// A name that claims an address.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    pub service: Key,
    /// `None` for a cluster IP, which points to the Service itself.
    pub host: Option<CompactString>,
    rank: Rank,
}

/// The best comes first, since some resolvers read only one record. The numbers are versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    ClusterIp(Reverse<u64>),
    /// A name of a watched Pod that has the address, and isn't in doubt.
    Holder(Tenure),
    SelfRegistered(Reverse<u64>),
    Other(Reverse<u64>),
}

/// Of several Pods whose status shows one address, the least is the likeliest to have it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Tenure {
    is_unready: bool,
    recency: Recency,
}

impl Tenure {
    fn of(pod: &Pod) -> Self {
        Self { is_unready: !pod.ready, recency: Origin::Pod(pod).recency() }
    }
}

/// A watched Pod whose status shows an address.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Holder {
    tenure: Tenure,
    pod: Key,
    /// Its subdomain is a Service whose members only stock CoreDNS knows.
    is_named_elsewhere: bool,
}

/// Why an address that we have names for gets none of them. It is REFUSED, so that stock answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Withheld {
    NamedElsewhere,
    /// The address may have passed to a Pod that we don't watch.
    HoldersTerminating,
    TooManyNames,
}

/// Every claim on one address.
#[derive(Default, PartialEq)]
pub struct Claimants {
    /// In the order of the answer. The usual one is inline, which spares a query a cache miss.
    names: SmallVec<[Pointer; 1]>,
    /// The likeliest first.
    holders: Box<[Holder]>,
    /// How many of `names` are in the answer.
    served: u32,
    pub withheld: Option<Withheld>,
}

impl Claimants {
    /// Both lists are sorted.
    fn settle(names: Vec<Pointer>, holders: Vec<Holder>) -> Self {
        let of_holders = names.iter().take_while(|name| matches!(name.rank, Rank::Holder(_)));
        let is_terminating = |holder: &Holder| holder.tenure.recency.terminating;
        let served = match (names.first(), holders.first()) {
            (None, _) => Ok(0),
            (Some(Pointer { rank: Rank::ClusterIp(_), .. }), _) => Ok(1),
            (_, Some(holder)) if holder.is_named_elsewhere => Err(Withheld::NamedElsewhere),
            (_, Some(_)) if holders.iter().all(is_terminating) => Err(Withheld::HoldersTerminating),
            _ if names.len() <= MAX_NAMES => Ok(names.len()),
            (Some(Pointer { rank: Rank::Holder(_), .. }), _) => Ok(of_holders.count()),
            _ => Err(Withheld::TooManyNames),
        };
        let mut names = SmallVec::from_vec(names);
        names.shrink_to_fit();
        Self {
            names,
            holders: holders.into(),
            served: served.unwrap_or(0) as u32,
            withheld: served.err(),
        }
    }

    /// These claims, with `share` in the place of those that `namespace` had.
    pub fn with(&self, namespace: &str, share: Share) -> Self {
        let is_others = |key: &Key| key.namespace_bytes() != namespace.as_bytes();
        let mut names: Vec<_> =
            self.names.iter().filter(|name| is_others(&name.service)).cloned().collect();
        // Thousands of namespaces may claim one address, so the others' names aren't sorted again.
        for name in names_of_namespace(share.hostnames, share.dashed) {
            names.insert(names.partition_point(|other| other.cmp_place(&name).is_lt()), name);
        }
        let mut holders: Vec<_> =
            self.holders.iter().filter(|holder| is_others(&holder.pod)).cloned().collect();
        holders.extend(share.holders);
        holders.sort();
        Self::settle(names, holders)
    }

    #[inline]
    pub fn served(&self) -> &[Pointer] {
        &self.names[..self.served as usize]
    }

    /// The watched Pod that is likeliest to have the address.
    pub fn holder(&self) -> Option<&Key> {
        self.holders.first().map(|holder| &holder.pod)
    }
}

/// One namespace's claims on one address.
#[derive(Default)]
pub struct Share {
    /// Real hostnames, and Services with this cluster IP.
    hostnames: Vec<Pointer>,
    dashed: Vec<Pointer>,
    holders: Vec<Holder>,
}

/// A namespace gives each real hostname, or else one dashed name.
fn names_of_namespace(hostnames: Vec<Pointer>, dashed: Vec<Pointer>) -> Vec<Pointer> {
    let (mut names, most) =
        if hostnames.is_empty() { (dashed, 1) } else { (hostnames, MAX_NAMES + 1) };
    // Within a namespace the names decide and not the versions, or each write would reorder them.
    let newest = names.iter().filter_map(|name| match name.rank {
        Rank::SelfRegistered(version) | Rank::Other(version) => Some(version),
        Rank::ClusterIp(_) | Rank::Holder(_) => None,
    });
    let newest = newest.min().unwrap_or_default();
    for name in &mut names {
        if let Rank::SelfRegistered(version) | Rank::Other(version) = &mut name.rank {
            *version = newest;
        }
    }
    names.sort_unstable_by(Pointer::cmp_place);
    names.truncate(most);
    names
}

/// One namespace's claims on all addresses.
#[derive(Default)]
pub struct Offer(pub HashMap<IpAddr, Share>);

impl Offer {
    pub fn add_cluster_ips(&mut self, service: &Service) {
        let ServiceKind::ClusterIp { addresses, .. } = &service.kind else { return };
        for address in addresses {
            let rank = Rank::ClusterIp(Reverse(service.version));
            let name = Pointer { service: service.key.clone(), host: None, rank };
            self.0.entry(*address).or_default().hostnames.push(name);
        }
    }

    /// `claims` are one member's, settled.
    pub fn add_member(&mut self, service: &Key, claims: &[Claim<'_>]) {
        let is_in_doubt = claims.iter().any(|claim| claim.verdict == Verdict::InDoubt);
        let mut claims: Vec<&Claim<'_>> = claims.iter().collect();
        claims.sort_unstable_by_key(|claim| claim.address);
        for claims in claims.chunk_by(|a, b| a.address == b.address) {
            let served = || claims.iter().filter(|claim| claim.is_served());
            let Some(by_source) = served().map(|claim| rank_by_source(claim)).min() else {
                continue;
            };
            let holders = claims.iter().filter_map(|claim| claim.holder);
            let holders = holders.filter(|pod| !is_in_doubt && !pod.owned_addresses().is_empty());
            let rank = holders.map(Tenure::of).min().map_or(by_source, Rank::Holder);
            let name =
                Pointer { service: service.clone(), host: Some(claims[0].host.clone()), rank };
            let share = self.0.entry(claims[0].address).or_default();
            let is_dashed = served().all(|claim| claim.dashed);
            if is_dashed { &mut share.dashed } else { &mut share.hostnames }.push(name);
        }
    }

    pub fn add_holder(&mut self, pod: &Pod, is_named_elsewhere: bool) {
        // A Pod on the host's network doesn't own its address, but has a real name there too.
        let shares_a_name = is_named_elsewhere && !pod.finished;
        for address in if shares_a_name { &pod.addresses[..] } else { pod.owned_addresses() } {
            let holder =
                Holder { tenure: Tenure::of(pod), pod: pod.key.clone(), is_named_elsewhere };
            self.0.entry(*address).or_default().holders.push(holder);
        }
    }
}

fn rank_by_source(claim: &Claim<'_>) -> Rank {
    let version = claim.origin.recency().version;
    match claim.source {
        Source::SelfRegistered => Rank::SelfRegistered(version),
        Source::Pod | Source::OtherSlice => Rank::Other(version),
    }
}

impl Pointer {
    /// The order in an answer: by rank, and then as text.
    fn cmp_place(&self, other: &Self) -> Ordering {
        fn text(name: &Pointer) -> impl Iterator<Item = &u8> {
            let host = name.host.as_deref().unwrap_or_default().as_bytes();
            let labels = [host, name.service.name_bytes(), name.service.namespace_bytes()];
            labels.into_iter().flat_map(|label| label.iter().chain(b"."))
        }
        self.rank.cmp(&other.rank).then_with(|| text(self).cmp(text(other)))
    }
}
