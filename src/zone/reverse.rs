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
        let (service, version) = (service.key.clone(), service.version);
        Self {
            service,
            host: None,
            dashed: false,
            self_registered: false,
            version,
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

    /// The order of the names as text.
    fn cmp_name(&self, other: &Self) -> Ordering {
        fn text(pointer: &Pointer) -> impl Iterator<Item = u8> {
            let service = [pointer.service.name(), pointer.service.namespace()];
            let labels = pointer.host.as_deref().into_iter().chain(service);
            labels.flat_map(|label| label.bytes().chain([b'.']))
        }
        text(self).cmp(text(other))
    }

    fn cmp_within_namespace(&self, other: &Self) -> Ordering {
        let rank = |p: &Self| (p.host.is_some(), p.dashed, !p.self_registered);
        (rank(self).cmp(&rank(other)))
            .then_with(|| self.cmp_name(other))
            .then((other.version, other.may_be_news).cmp(&(self.version, self.may_be_news)))
    }

    fn cmp_across_namespaces(&self, other: &Self) -> Ordering {
        let rank = |p: &Self| (p.host.is_some(), !p.self_registered, Reverse(p.version));
        rank(self).cmp(&rank(other)).then_with(|| self.cmp_name(other))
    }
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
    pub fn settle(mut claims: Vec<Pointer>, owner: Option<&Pod>) -> Self {
        claims.sort_unstable_by(|a, b| {
            a.service.namespace().cmp(b.service.namespace()).then_with(|| a.cmp_within_namespace(b))
        });
        let mut losers = owner.map_or_else(Vec::new, |pod| take_disowned(&mut claims, pod));
        let mut all = Vec::<Pointer>::with_capacity(claims.len() + losers.len());
        for claim in claims {
            let namespace = claim.service.namespace();
            let is_taken = all.last().is_some_and(|best| best.service.namespace() == namespace);
            if is_taken { losers.push(claim) } else { all.push(claim) }
        }
        all.sort_unstable_by(Pointer::cmp_across_namespaces);
        if owner.is_some() {
            // The address may have passed to a Pod that we haven't seen.
            all.sort_by_key(|claim| (claim.host.is_some(), !claim.may_be_news));
        }
        let is_cluster_ip = all.first().is_some_and(|first| first.host.is_none());
        let winners = if is_cluster_ip { 1 } else { all.len() };
        all.append(&mut losers);
        Self { all: all.into(), winners: winners as u32, is_crowded: false }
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
    let is_local = |claim: &Pointer| claim.service.namespace() == owner.key.namespace();
    let host = claims.iter().find(|claim| claim.names(owner)).and_then(|claim| claim.host.clone());
    let is_alias =
        |claim: &Pointer| host.is_some() && is_local(claim) && (claim.dashed || claim.host == host);
    let is_successor = |claim: &Pointer| claim.may_be_news && !is_alias(claim);
    let has_passed_on = claims.iter().any(|claim| is_successor(claim) && is_local(claim));
    let is_owners = |claim: &Pointer| match host {
        Some(_) => claim.names(owner) && !has_passed_on,
        None => is_local(claim),
    };
    let stays = |claim: &Pointer| claim.host.is_none() || is_successor(claim) || is_owners(claim);
    claims.extract_if(.., |claim| !stays(claim)).collect()
}
