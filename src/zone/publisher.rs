//! Rebuilds Services from their sources, and swaps the results into the zone.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;
use tracing::{debug, warn};

use super::census::MemberCounts;
use super::claims::{self, Rules, Settled};
use super::index::Sources;
use super::reverse::{Claimants, Pointer};
use super::{Members, View, Zone};
use crate::model::object::{Key, Service, ServiceKind};

/// Past this a Service's names are refused, so the forwarder asks elsewhere.
pub const MAX_ENDPOINTS: usize = 20_000;

pub struct Publisher {
    zone: Arc<Zone>,
    rules: Rules,
    pub members: MemberCounts,
    oversized: HashSet<Key>,
}

/// The new claims on each address that a rebuilt Service claims, or used to.
type NewPointers = HashMap<IpAddr, Vec<Pointer>>;

impl Publisher {
    pub fn new(zone: Arc<Zone>, rules: Rules) -> Self {
        Self { zone, rules, members: MemberCounts::default(), oversized: HashSet::default() }
    }

    /// Each address is settled once, however many of `services` claim it. `moved` are
    /// addresses that a Pod has taken or left.
    pub fn publish(&mut self, services: &[Key], moved: HashSet<IpAddr>, now: Instant) {
        let mut pointers: NewPointers = moved.into_iter().map(|a| (a, Vec::new())).collect();
        for key in services {
            let sources = self.zone.sources_of(key);
            let view = self.build(key, &sources, &mut pointers, now);
            if view.as_ref().is_none_or(|view| view.members.is_none()) {
                self.zone.lag().forget(key);
            }
            self.swap(key, view, &mut pointers);
        }
        let rebuilt: HashSet<&Key> = services.iter().collect();
        let addresses = self.zone.addresses.pin();
        for (address, mut claims) in pointers {
            let old = addresses.get(&address);
            let others =
                old.iter().flat_map(|old| &old.all).filter(|p| !rebuilt.contains(&p.service));
            claims.extend(others.cloned());
            let new = Claimants::settle(claims, self.zone.owner(address).as_deref());
            if new == Claimants::default() {
                addresses.remove(&address);
            } else if old != Some(&new) {
                addresses.insert(address, new);
            }
        }
    }

    fn build(
        &mut self,
        key: &Key,
        sources: &Sources,
        pointers: &mut NewPointers,
        now: Instant,
    ) -> Option<View> {
        let was_oversized = self.oversized.remove(key);
        let mut service = sources.service.clone()?;
        let mut members = None;
        match &service.kind {
            ServiceKind::Headless(_) if sources.endpoint_count() > MAX_ENDPOINTS => {
                if !was_oversized {
                    warn!(
                        "refusing the names of Service {key}: it has over {MAX_ENDPOINTS} endpoints"
                    );
                }
                self.oversized.insert(key.clone());
                service =
                    Arc::new(Service { key: key.clone(), version: 0, kind: ServiceKind::Unusable });
            }
            ServiceKind::Headless(selection) => {
                let mut evidence = self.zone.evidence();
                let Settled { claims, disputed } =
                    claims::settled(&evidence, &self.rules, key, selection, sources);
                for pod in disputed {
                    evidence.dispute(pod);
                }
                drop(evidence);
                self.zone.lag().update(key, selection, &claims, now);
                for claim in claims.iter().filter(|claim| claim.is_served()) {
                    pointers.entry(claim.address).or_default().push(Pointer::to_member(key, claim));
                }
                members = Some(Box::new(Members::new(&claims, sources)));
            }
            ServiceKind::ClusterIp { addresses, .. } => {
                for &address in addresses {
                    pointers.entry(address).or_default().push(Pointer::to_service(&service));
                }
            }
            ServiceKind::ExternalName(_) | ServiceKind::Unusable => {}
        }
        Some(View { service, members })
    }

    fn swap(&mut self, key: &Key, new: Option<View>, pointers: &mut NewPointers) {
        let counts = |view: Option<&View>| {
            view.and_then(|view| view.members.as_ref()).map(|m| m.counts).unwrap_or_default()
        };
        let (new_counts, exists) = (counts(new.as_ref()), new.is_some());
        let views = self.zone.views.pin();
        let old = views.get(key);
        match new {
            // A replaced view is freed only later, so a relist would otherwise hold each twice.
            Some(view) if old == Some(&view) => {}
            Some(view) => {
                debug!(addresses = view.addresses().len(), "publishing Service {key}");
                views.insert(view.service.key.clone(), view);
            }
            None if old.is_none() => {}
            None => {
                debug!("withdrawing Service {key}");
                views.remove(key);
            }
        }
        self.members.replace(counts(old), new_counts);
        for &address in old.map_or(&[][..], View::addresses) {
            pointers.entry(address).or_default();
        }
        if exists != old.is_some() {
            let (namespaces, namespace) = (self.zone.namespaces.pin(), key.namespace().as_bytes());
            let before = namespaces.get(namespace).copied().unwrap_or(0);
            match if exists { before + 1 } else { before - 1 } {
                0 => namespaces.remove(namespace),
                count => namespaces.insert(namespace.into(), count),
            };
        }
    }

    pub fn oversized(&self) -> usize {
        self.oversized.len()
    }
}
