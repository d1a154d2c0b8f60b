//! Which names an address points to, when several claim it.

use std::cmp::{Ordering, Reverse};

use compact_str::CompactString;

use super::precedence::{Claim, Source};
use crate::model::object::{Key, Pod, Service};

/// A name that claims an address: a PTR record, if it wins.
#[derive(Clone, Debug, PartialEq)]
pub struct Pointer {
    pub service: Key,
    /// `None` for a cluster IP, which points to the Service itself.
    pub host: Option<CompactString>,
    dashed: bool,
    self_registered: bool,
    version: u64,
    pub(super) may_be_news: bool,
}

impl Pointer {
    pub(super) fn to_service(service: &Service) -> Self {
        Self {
            service: service.key.clone(),
            host: None,
            dashed: false,
            self_registered: false,
            version: service.version,
            may_be_news: false,
        }
    }

    pub(super) fn to_member(service: &Key, claim: &Claim<'_>) -> Self {
        Self {
            service: service.clone(),
            host: Some(claim.host.clone()),
            dashed: claim.dashed,
            self_registered: claim.source == Source::SelfRegistered,
            version: claim.recency.version.0,
            may_be_news: claim.may_be_news(),
        }
    }

    pub(super) fn names(&self, pod: &Pod) -> bool {
        pod.member.as_ref().is_some_and(|(service, host)| {
            self.service == *service && self.host.as_ref() == Some(host)
        })
    }

    fn namespace(&self) -> &[u8] {
        self.service.namespace_bytes()
    }

    /// The order of the names as text, for two that both have a host or both lack one.
    fn cmp_name(&self, other: &Self) -> Ordering {
        fn host(pointer: &Pointer) -> &[u8] {
            pointer.host.as_deref().unwrap_or_default().as_bytes()
        }
        cmp_labels(host(self), host(other))
            .then_with(|| cmp_labels(self.service.name_bytes(), other.service.name_bytes()))
            .then_with(|| cmp_labels(self.namespace(), other.namespace()))
    }

    /// Of one namespace's claims, the least is its name for the address.
    fn cmp_within_namespace(&self, other: &Self) -> Ordering {
        let newest_first = |claim: &Self| Reverse((claim.version, claim.may_be_news));
        (self.is_member().cmp(&other.is_member()))
            .then(self.dashed.cmp(&other.dashed))
            .then(other.self_registered.cmp(&self.self_registered))
            .then_with(|| self.cmp_name(other))
            .then(newest_first(self).cmp(&newest_first(other)))
    }

    /// The order of the namespaces' names in the answer.
    pub(super) fn cmp_across_namespaces(&self, other: &Self) -> Ordering {
        (self.is_member().cmp(&other.is_member()))
            .then(other.self_registered.cmp(&self.self_registered))
            .then(other.version.cmp(&self.version))
            .then_with(|| self.cmp_name(other))
    }

    /// As opposed to a cluster IP's claim, which comes before any member's.
    fn is_member(&self) -> bool {
        self.host.is_some()
    }
}

/// As in a name's text, where a dot follows each.
fn cmp_labels(a: &[u8], b: &[u8]) -> Ordering {
    let shared = a.len().min(b.len());
    let next_byte = |label: &[u8]| label.get(shared).copied().unwrap_or(b'.');
    a[..shared].cmp(&b[..shared]).then(next_byte(a).cmp(&next_byte(b)))
}

/// Every claim on one address, the winners first and in the order of the answer.
#[derive(Default, PartialEq)]
pub struct Claimants {
    pub all: Box<[Pointer]>,
    winners: u32,
    /// There are too many claims to settle, and `all` has only a winner, if that is plain.
    pub is_crowded: bool,
}

impl Claimants {
    /// The rules are those under "Reverse names" in docs/answers.md. `owner` is the watched Pod
    /// that has the address.
    pub fn settle(mut claims: Vec<Pointer>, owner: Option<&Pod>) -> Self {
        claims.sort_unstable_by(|a, b| {
            a.namespace().cmp(b.namespace()).then_with(|| a.cmp_within_namespace(b))
        });
        // A live Pod's address has that Pod's name alone.
        let mut losers = owner.map_or_else(Vec::new, |pod| take_disowned(&mut claims, pod));

        // Each namespace that still claims it gives its one best name.
        let mut names = Vec::<Pointer>::with_capacity(claims.len() + losers.len());
        for claim in claims {
            if names.last().is_some_and(|best| best.namespace() == claim.namespace()) {
                losers.push(claim);
            } else {
                names.push(claim);
            }
        }
        names.sort_unstable_by(Pointer::cmp_across_namespaces);
        if owner.is_some() {
            // A claim that may be newer than our Pods leads, as the address may have passed on.
            names.sort_by_key(|claim| (claim.is_member(), !claim.may_be_news));
        }

        // A cluster IP points to its Service alone.
        let is_cluster_ip = names.first().is_some_and(|first| !first.is_member());
        let winners = if is_cluster_ip { 1 } else { names.len() as u32 };
        names.append(&mut losers);
        Self { all: names.into(), winners, is_crowded: false }
    }

    pub fn crowded(winner: Option<Pointer>) -> Self {
        Self {
            winners: winner.is_some().into(),
            all: winner.into_iter().collect(),
            is_crowded: true,
        }
    }

    pub fn winners(&self) -> &[Pointer] {
        &self.all[..self.winners as usize]
    }
}

/// Leaves the owner's own name, or failing that, the claims of its namespace. A slice that is
/// newer than our Pods stays too, if it may be speaking of the address's next holder.
fn take_disowned(claims: &mut Vec<Pointer>, owner: &Pod) -> Vec<Pointer> {
    let is_local = |claim: &Pointer| claim.namespace() == owner.key.namespace_bytes();
    let own_host = claims.iter().find(|claim| claim.names(owner)).and_then(|own| own.host.clone());
    // The owner's hostname or dashed address, under any Service of its namespace.
    let is_alias = |claim: &Pointer| {
        own_host.is_some() && is_local(claim) && (claim.dashed || claim.host == own_host)
    };
    let is_successor = |claim: &Pointer| claim.may_be_news && !is_alias(claim);
    // A namespace gives only one name, so there the owner must make room for its successor.
    let has_local_successor = claims.iter().any(|claim| is_successor(claim) && is_local(claim));
    let is_owners = |claim: &Pointer| match own_host {
        Some(_) => claim.names(owner) && !has_local_successor,
        None => is_local(claim),
    };
    let stays = |claim: &Pointer| !claim.is_member() || is_successor(claim) || is_owners(claim);
    claims.extract_if(.., |claim| !stays(claim)).collect()
}
