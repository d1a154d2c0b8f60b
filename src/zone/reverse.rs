//! The PTR rule: which names an address points to, when several claim it. [`Claimants::settle`]
//! follows "Reverse names" in docs/answers.md, step by step. Its cases are in
//! `src/tests/pointers.rs`.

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
    /// The host is a dashed address, not a real hostname.
    dashed: bool,
    self_registered: bool,
    /// The `resourceVersion` of the object that makes the claim.
    version: u64,
    /// It comes from an endpoint that our Pods can't yet confirm or disprove.
    pub(super) may_be_newer_than_pods: bool,
}

impl Pointer {
    pub(super) fn to_service(service: &Service) -> Self {
        Self {
            service: service.key.clone(),
            host: None,
            dashed: false,
            self_registered: false,
            version: service.version,
            may_be_newer_than_pods: false,
        }
    }

    pub(super) fn to_member(service: &Key, claim: &Claim<'_>) -> Self {
        Self {
            service: service.clone(),
            host: Some(claim.host.clone()),
            dashed: claim.dashed,
            self_registered: claim.source == Source::SelfRegistered,
            version: claim.recency.version.0,
            may_be_newer_than_pods: claim.may_be_newer_than_pods(),
        }
    }

    /// Whether this is the Pod's own name: its hostname, in the Service that its subdomain names.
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

    /// The best of one namespace's claims comes first: a real hostname beats a dashed one, then a
    /// self-registered claim wins, then the first name in sort order.
    fn cmp_within_namespace(&self, other: &Self) -> Ordering {
        let kind = |claim: &Self| (!claim.is_cluster_ip(), claim.dashed, !claim.self_registered);
        // Several objects may claim one name. This makes every replica pick the same of them.
        let newest_first = |claim: &Self| Reverse((claim.version, claim.may_be_newer_than_pods));
        (kind(self).cmp(&kind(other)))
            .then_with(|| self.cmp_name(other))
            .then(newest_first(self).cmp(&newest_first(other)))
    }

    /// Between namespaces, self-registered claims come first, then the higher `resourceVersion`.
    /// The two claims are both cluster IPs' or both members'.
    pub(super) fn cmp_across_namespaces(&self, other: &Self) -> Ordering {
        let place = |claim: &Self| (!claim.self_registered, Reverse(claim.version));
        place(self).cmp(&place(other)).then_with(|| self.cmp_name(other))
    }

    pub(super) fn is_cluster_ip(&self) -> bool {
        self.host.is_none()
    }
}

/// Compares two labels as they sort in a name's text, where a dot follows each. So `a-b` comes
/// before `a`, because `-` is less than `.`.
fn cmp_labels(a: &[u8], b: &[u8]) -> Ordering {
    let shared = a.len().min(b.len());
    let next_byte = |label: &[u8]| label.get(shared).copied().unwrap_or(b'.');
    a[..shared].cmp(&b[..shared]).then(next_byte(a).cmp(&next_byte(b)))
}

/// Every claim on one address, the winners first and in the order of the answer.
#[derive(Default, PartialEq)]
pub struct Claimants {
    pub all: Box<[Pointer]>,
    /// How many of `all` are in the answer.
    winners: u32,
    /// There are too many claims to rank, so they are kept in a `Crowd`. `all` then has at most the
    /// name of the Service or the Pod that has the address.
    pub is_crowded: bool,
}

impl Claimants {
    /// `owner` is the live watched Pod that has the address.
    pub fn settle(mut claims: Vec<Pointer>, owner: Option<&Pod>) -> Self {
        claims.sort_unstable_by(|a, b| {
            a.namespace().cmp(b.namespace()).then_with(|| a.cmp_within_namespace(b))
        });
        let is_cluster_ip = claims.iter().any(Pointer::is_cluster_ip);

        let mut losers = if is_cluster_ip {
            // A cluster IP points to its Service alone.
            claims.extract_if(.., |claim| !claim.is_cluster_ip()).collect()
        } else if let Some(owner) = owner {
            // An address of a live watched Pod has that Pod's name alone.
            take_losers_to_owner(&mut claims, owner)
        } else {
            Vec::new()
        };

        // Each namespace that still claims the address gives one name.
        losers.extend(take_losers_within_namespaces(&mut claims));

        // Between namespaces, self-registered claims come first, then the higher version.
        claims.sort_unstable_by(Pointer::cmp_across_namespaces);
        if owner.is_some() {
            // An endpoint that may be newer than our Pods comes before even those, as the address
            // may have passed on. This sort is stable.
            claims.sort_by_key(|claim| !claim.may_be_newer_than_pods);
        }

        // If several Services have one cluster IP, only the first is in the answer.
        let winners = if is_cluster_ip { 1 } else { claims.len() as u32 };
        claims.append(&mut losers);
        Self { all: claims.into(), winners, is_crowded: false }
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

/// Takes out the claims that lose to the Pod that has the address. What stays is:
///
/// - the Pod's own name or, if that is not among the claims, every claim of the Pod's namespace;
/// - any *successor*: an endpoint that may be newer than our Pods and isn't the owner under another
///   name, and so may be the next Pod to have the address.
fn take_losers_to_owner(claims: &mut Vec<Pointer>, owner: &Pod) -> Vec<Pointer> {
    let is_local = |claim: &Pointer| claim.namespace() == owner.key.namespace_bytes();
    let own_host = claims.iter().find(|claim| claim.names(owner)).and_then(|own| own.host.clone());
    // The owner's hostname or dashed address, under any Service of its namespace.
    let is_alias = |claim: &Pointer| {
        own_host.is_some() && is_local(claim) && (claim.dashed || claim.host == own_host)
    };
    let is_successor = |claim: &Pointer| claim.may_be_newer_than_pods && !is_alias(claim);
    // A namespace gives only one name, so there the owner must make room for its successor.
    let has_local_successor = claims.iter().any(|claim| is_successor(claim) && is_local(claim));
    let speaks_for_owner = |claim: &Pointer| match own_host {
        Some(_) => claim.names(owner) && !has_local_successor,
        None => is_local(claim),
    };
    claims.extract_if(.., |claim| !speaks_for_owner(claim) && !is_successor(claim)).collect()
}

/// Takes out all but each namespace's best claim. `claims` are sorted by namespace, the best first.
fn take_losers_within_namespaces(claims: &mut Vec<Pointer>) -> Vec<Pointer> {
    let mut previous_service: Option<Key> = None;
    let follows_a_better_one = |claim: &mut Pointer| {
        let previous = previous_service.replace(claim.service.clone());
        previous.is_some_and(|service| service.namespace_bytes() == claim.namespace())
    };
    claims.extract_if(.., follows_a_better_one).collect()
}
