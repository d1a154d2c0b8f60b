//! Which members the EndpointSlice controller is late for, as the other sources show.
//!
//! An address is *stated* if an ordinary slice, which is usually the controller's, lists it as
//! ready. It is *served* if it is in our answer.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::precedence::{Claim, Member, Source};
use crate::model::object::{Key, Selection};

/// Whether an address that the controller gives for a member is not served.
/// `claims` are that member's, settled.
pub fn is_overridden(claims: &[Claim<'_>]) -> bool {
    !is_subset(&stated(claims), &served(claims))
}

/// Whether we know that the controller should have written something else for a member.
fn is_late(claims: &[Claim<'_>]) -> bool {
    if claims.iter().any(|claim| is_stated(claim) && !claim.has_say()) {
        // A new Pod may have its predecessor's address, and then the old endpoint does no harm.
        return stated(claims) != served(claims);
    }
    // The slices may be ahead of our Pods, and then it is our watch that is late.
    if claims.iter().any(|claim| claim.may_be_newer_than_pods() || claim.is_overtaken) {
        return false;
    }
    // With a Pod, we know just what the controller should have written.
    if claims.iter().any(|claim| claim.source == Source::Pod) {
        let expected = addresses(claims, |claim| claim.source == Source::Pod && claim.has_say());
        return !expected.is_empty() && expected != stated(claims);
    }
    // Without one, only a self-registered slice can show it. A Pod registers before it is ready,
    // so it is enough that the controller lists the address, even as unready.
    let listed = addresses(claims, |claim| claim.source == Source::OtherSlice);
    is_overridden(claims) || !is_subset(&served(claims), &listed)
}

/// Sorted, and inline because several are made for each member.
type AddressSet = SmallVec<[IpAddr; 4]>;

fn stated(claims: &[Claim<'_>]) -> AddressSet {
    addresses(claims, is_stated)
}

fn served(claims: &[Claim<'_>]) -> AddressSet {
    addresses(claims, |claim| claim.is_served())
}

fn is_stated(claim: &Claim<'_>) -> bool {
    claim.source == Source::OtherSlice && claim.ready
}

fn addresses(claims: &[Claim<'_>], keep: fn(&Claim<'_>) -> bool) -> AddressSet {
    let kept = claims.iter().filter(|claim| keep(claim));
    let mut addresses: SmallVec<_> = kept.map(|claim| claim.address).collect();
    addresses.sort_unstable();
    addresses.dedup();
    addresses
}

fn is_subset(some: &[IpAddr], sorted: &[IpAddr]) -> bool {
    some.iter().all(|address| sorted.binary_search(address).is_ok())
}

/// A member that the controller has wrong or lacks.
#[derive(PartialEq)]
pub struct LateMember {
    pub host: CompactString,
    is_ipv6: bool,
    /// When it was first seen to be wrong or lacking.
    pub since: Instant,
    /// An address that the controller calls ready: one that we don't serve, if there is one.
    pub stated: Option<IpAddr>,
    /// An address that we serve: one that the controller lacks, if there is one.
    pub served: Option<IpAddr>,
}

impl LateMember {
    fn new(claims: &[Claim<'_>], since: Instant) -> Self {
        let stated = stated(claims);
        let served = served(claims);
        let pick = |from: &[IpAddr], others: &[IpAddr]| {
            let differing = from.iter().find(|address| others.binary_search(address).is_err());
            differing.or(from.first()).copied()
        };
        Self {
            host: claims[0].host.clone(),
            is_ipv6: claims[0].address.is_ipv6(),
            since,
            stated: pick(&stated, &served),
            served: pick(&served, &stated),
        }
    }

    fn member(&self) -> Member<'_> {
        Member { host: &self.host, is_ipv6: self.is_ipv6 }
    }
}

/// One Service's late members: sorted, never empty, and shared so that a copy is cheap.
pub type LateMembers = Arc<[LateMember]>;

/// The late members of every Service.
#[derive(Default)]
pub struct Lag {
    services: HashMap<Key, LateMembers>,
    /// How many members have each `since`.
    times: BTreeMap<Instant, usize>,
    pub members: usize,
}

impl Lag {
    /// Replaces one Service's share. `claims` are settled, and sorted by member.
    pub(super) fn update(
        &mut self,
        service: &Key,
        selection: &Selection,
        claims: &[Claim<'_>],
        now: Instant,
    ) {
        let before = self.forget(service).unwrap_or_default();
        // The controller writes nothing for a Service without a selector, or for a family that the
        // Service lacks, so it can't be late there.
        let lagging = claims.chunk_by(|a, b| a.member() == b.member()).filter(|member| {
            !selection.selector.is_empty()
                && selection.has_family_of(member[0].address)
                && is_late(member)
        });
        let mut members = Vec::new();
        for claims in lagging {
            let known = before.binary_search_by(|late| late.member().cmp(&claims[0].member()));
            let since = known.map_or(now, |index| before[index].since);
            members.push(LateMember::new(claims, since));
            *self.times.entry(since).or_default() += 1;
        }
        self.members += members.len();
        if !members.is_empty() {
            // The correction log may still point to the old list. If nothing changed, keep sharing
            // that, or the memory would double.
            let members = if *members == *before { before } else { members.into() };
            self.services.insert(service.clone(), members);
        }
    }

    pub(super) fn forget(&mut self, service: &Key) -> Option<LateMembers> {
        let members = self.services.remove(service)?;
        for LateMember { since, .. } in members.iter() {
            match self.times.get_mut(since) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.times.remove(since)),
            }
        }
        self.members -= members.len();
        Some(members)
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.times.keys().next().copied()
    }

    /// How many of the members were late already at `time`.
    pub fn members_late_by(&self, time: Instant) -> usize {
        self.times.range(..=time).map(|(_, count)| count).sum()
    }

    /// The Services that have late members, in no order.
    pub fn services(&self) -> impl Iterator<Item = (&Key, &LateMembers)> {
        self.services.iter()
    }
}
