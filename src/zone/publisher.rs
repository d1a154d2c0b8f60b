//! Rebuilds Services from their sources, and swaps the results into the zone.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;
use tracing::{debug, warn};

use super::addresses::NewClaims;
use super::census::MemberCounts;
use super::claims::{self, Rules, Settled};
use super::offers::MAX_PORTS;
use super::reverse::Pointer;
use super::sources::{MAX_SERVICE_SIZE, Sources};
use super::{Members, View, Zone};
use crate::model::object::{Key, Service, ServiceKind};

#[derive(Clone, Copy, PartialEq)]
enum Limit {
    Size,
    Ports,
}

pub struct Publisher {
    zone: Arc<Zone>,
    rules: Rules,
    pub members: MemberCounts,
    /// The Services that are past a limit.
    exceeded: HashMap<Key, Limit>,
}

impl Publisher {
    pub fn new(zone: Arc<Zone>, rules: Rules) -> Self {
        Self { zone, rules, members: MemberCounts::default(), exceeded: HashMap::default() }
    }

    /// Rebuilds the Services and swaps in their views. Returns their claims on addresses, which the
    /// caller must settle for the PTRs to follow.
    pub fn publish(&mut self, services: &HashSet<Key>, now: Instant) -> NewClaims {
        let mut pointers = NewClaims::default();
        for key in services {
            let (view, is_oversized) = self.zone.sources.read(key, |sources| {
                (self.build(key, sources, &mut pointers, now), is_too_large(sources))
            });
            if view.as_ref().is_none_or(|view| view.members.is_none()) {
                self.zone.lag().forget(key);
            }
            let limit = match &view {
                _ if is_oversized => Some(Limit::Size),
                Some(view) if view.ports().is_none() => Some(Limit::Ports),
                _ => None,
            };
            self.note_limit(key, limit);
            self.swap(key, view, &mut pointers);
        }
        pointers
    }

    /// `None` if the Service's object doesn't exist. Its claims on addresses go into `pointers`.
    fn build(
        &self,
        key: &Key,
        sources: &Sources,
        pointers: &mut NewClaims,
        now: Instant,
    ) -> Option<View> {
        let mut service = sources.service.clone()?;
        let mut members = None;
        match &service.kind {
            _ if is_too_large(sources) => {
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
                    pointers.add(claim.address, Pointer::to_member(key, claim));
                }
                members = Some(Box::new(Members::new(&claims, sources)));
            }
            ServiceKind::ClusterIp { addresses, .. } => {
                for &address in addresses {
                    pointers.add(address, Pointer::to_service(&service));
                }
            }
            ServiceKind::ExternalName(_) | ServiceKind::Unusable => {}
        }
        Some(View { service, members })
    }

    fn swap(&mut self, key: &Key, new: Option<View>, pointers: &mut NewClaims) {
        let counts = |view: Option<&View>| {
            view.and_then(|view| view.members.as_ref())
                .map(|members| members.counts)
                .unwrap_or_default()
        };
        let new_counts = counts(new.as_ref());
        let exists = new.is_some();
        let views = self.zone.views.pin();
        let old = views.get(key);
        for view in old.into_iter().chain(&new) {
            pointers.touch(view.addresses());
        }
        match new {
            // Keep an equal view. A replaced one is freed only later, so a relist would otherwise
            // have every view in memory twice.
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
        if exists != old.is_some() {
            self.count_in_namespace(key, if exists { 1 } else { -1 });
        }
    }

    fn count_in_namespace(&self, service: &Key, change: isize) {
        let namespaces = self.zone.namespaces.pin();
        let namespace = service.namespace_bytes();
        let before = namespaces.get(namespace).copied().unwrap_or(0);
        match before.saturating_add_signed(change) {
            0 => namespaces.remove(namespace),
            count => namespaces.insert(namespace.into(), count),
        };
    }

    /// Warns once when a Service passes a limit, and not at each rebuild.
    fn note_limit(&mut self, key: &Key, limit: Option<Limit>) {
        let Some(limit) = limit else {
            self.exceeded.remove(key);
            return;
        };
        if self.exceeded.insert(key.clone(), limit) == Some(limit) {
            return;
        }
        match limit {
            Limit::Size => warn!(
                "refusing the names of Service {key}: it has over {MAX_SERVICE_SIZE} endpoints \
                 or slices"
            ),
            Limit::Ports => {
                warn!("refusing the SRV records of Service {key}: it has over {MAX_PORTS} ports");
            }
        }
    }

    /// How many Services are refused, in whole or in part.
    pub fn past_a_limit(&self) -> usize {
        self.exceeded.len()
    }
}

/// The limit applies only to a headless Service, since no other's answers are made from slices.
fn is_too_large(sources: &Sources) -> bool {
    sources.selection().is_some() && sources.size() > MAX_SERVICE_SIZE
}
