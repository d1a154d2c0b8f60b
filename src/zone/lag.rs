//! How far behind the EndpointSlice controller is, as the other sources show.

use std::collections::BTreeMap;
use std::net::IpAddr;

use compact_str::CompactString;
use foldhash::HashMap;
use tokio::time::Instant;

use super::precedence::{Claim, Source};
use crate::model::object::{Key, Selection, sorted_set};

/// How the controller's addresses for one member compare with those served.
#[derive(PartialEq)]
pub enum Controller {
    Right,
    Wrong,
    Lacking,
}

impl Controller {
    /// `claims` are one member's, settled.
    pub fn on(claims: &[Claim<'_>]) -> Self {
        let addresses = |keep: fn(&Claim<'_>) -> bool| -> Vec<IpAddr> {
            sorted_set(claims.iter().filter(|claim| keep(claim)).map(|claim| claim.address))
        };
        let served = addresses(|claim| claim.is_served());
        let stated = addresses(|claim| claim.source == Source::OtherSlice && claim.ready);
        match stated.iter().all(|address| served.binary_search(address).is_ok()) {
            false => Self::Wrong,
            true if stated.len() < served.len() => Self::Lacking,
            true => Self::Right,
        }
    }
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
                && Controller::on(member) != Controller::Right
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
