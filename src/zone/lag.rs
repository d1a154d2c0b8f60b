//! How far behind the EndpointSlice controller is, as the other sources show.

use std::collections::BTreeMap;
use std::net::IpAddr;

use compact_str::CompactString;
use foldhash::HashMap;
use tokio::time::Instant;

use super::precedence::{Claim, Source};
use crate::model::object::{Key, Selection, sorted_set};

/// Whether an address that the controller gives for a member is not served.
/// `claims` are that member's, settled.
pub fn is_overridden(claims: &[Claim<'_>]) -> bool {
    !is_subset(&addresses(claims, is_stated), &addresses(claims, |claim| claim.is_served()))
}

/// Whether we know that the controller should have written something else for a member.
fn is_late(claims: &[Claim<'_>]) -> bool {
    if claims.iter().any(|claim| is_stated(claim) && !claim.stands()) {
        return true;
    }
    // The slices may be ahead of our Pods, and then the one who is late is us.
    if claims.iter().any(|claim| claim.may_be_news() || claim.is_overtaken) {
        return false;
    }
    if claims.iter().any(|claim| claim.source == Source::Pod) {
        let expected = addresses(claims, |claim| claim.source == Source::Pod && claim.stands());
        return !expected.is_empty() && expected != addresses(claims, is_stated);
    }
    // A Pod registers before it is ready, so the controller may rightly list it as unready.
    let listed = addresses(claims, |claim| claim.source == Source::OtherSlice);
    is_overridden(claims) || !is_subset(&addresses(claims, |claim| claim.is_served()), &listed)
}

fn is_stated(claim: &Claim<'_>) -> bool {
    claim.source == Source::OtherSlice && claim.ready
}

fn addresses(claims: &[Claim<'_>], keep: fn(&Claim<'_>) -> bool) -> Vec<IpAddr> {
    sorted_set(claims.iter().filter(|claim| keep(claim)).map(|claim| claim.address))
}

fn is_subset(some: &[IpAddr], sorted: &[IpAddr]) -> bool {
    some.iter().all(|address| sorted.binary_search(address).is_ok())
}

type Member = (CompactString, bool);

#[derive(Default)]
pub struct Lag {
    /// When each member was first seen to be wrong or lacking.
    since: HashMap<Key, HashMap<Member, Instant>>,
    /// How many members have each of those times.
    times: BTreeMap<Instant, usize>,
    pub members: usize,
}

impl Lag {
    /// Replaces one Service's share. `claims` are settled, and sorted by member.
    pub fn update(
        &mut self,
        service: &Key,
        selection: &Selection,
        claims: &[Claim<'_>],
        now: Instant,
    ) {
        let before = self.forget(service);
        // The controller has no business with other Services and families.
        let lagging = claims.chunk_by(|a, b| a.member() == b.member()).filter(|member| {
            !selection.selector.is_empty()
                && selection.has_family_of(member[0].address)
                && is_late(member)
        });
        for claims in lagging {
            let member = (claims[0].host.clone(), claims[0].address.is_ipv6());
            let since = before.get(&member).copied().unwrap_or(now);
            self.since.entry(service.clone()).or_default().insert(member, since);
            *self.times.entry(since).or_default() += 1;
            self.members += 1;
        }
    }

    pub fn forget(&mut self, service: &Key) -> HashMap<Member, Instant> {
        let members = self.since.remove(service).unwrap_or_default();
        for since in members.values() {
            match self.times.get_mut(since) {
                Some(count @ 2..) => *count -= 1,
                _ => drop(self.times.remove(since)),
            }
        }
        self.members -= members.len();
        members
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.times.keys().next().copied()
    }
}
