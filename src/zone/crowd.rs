//! An address that too many names claim. Its claims are kept by Service, so that a change costs
//! only that Service's share, and they are not ranked.

use foldhash::{HashMap, HashSet};

use super::reverse::Pointer;
use crate::model::object::{Key, Pod};

/// More claims than this make a crowd.
pub const MAX_CLAIMS: usize = 256;

#[derive(Default)]
pub struct Crowd {
    by_service: HashMap<Key, Vec<Pointer>>,
    /// The claims of cluster IPs, which are in `by_service` too.
    cluster_ips: Vec<Pointer>,
    count: usize,
    /// How many of the claims may be newer than our Pods.
    newer_than_pods: usize,
}

impl Crowd {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn add(&mut self, claims: Vec<Pointer>) {
        for claim in claims {
            self.count += 1;
            self.newer_than_pods += usize::from(claim.may_be_newer_than_pods);
            if claim.is_cluster_ip() {
                self.cluster_ips.push(claim.clone());
            }
            self.by_service.entry(claim.service.clone()).or_default().push(claim);
        }
    }

    pub fn remove(&mut self, services: &HashSet<Key>) {
        self.cluster_ips.retain(|claim| !services.contains(&claim.service));
        for claim in services.iter().filter_map(|key| self.by_service.remove(key)).flatten() {
            self.count -= 1;
            self.newer_than_pods -= usize::from(claim.may_be_newer_than_pods);
        }
    }

    /// The name that no crowd can take: that of the Service or the Pod that has the address.
    pub fn winner(&self, owner: Option<&Pod>) -> Option<Pointer> {
        let service = self.cluster_ips.iter().min_by(|a, b| a.cmp_across_namespaces(b));
        service.cloned().or_else(|| self.name_of(owner?))
    }

    /// The Pod's own name, if it is among the claims.
    fn name_of(&self, owner: &Pod) -> Option<Pointer> {
        if self.newer_than_pods > 0 {
            // The address may have passed to another Pod.
            return None;
        }
        let (service, _) = owner.member.as_ref()?;
        self.by_service.get(service)?.iter().find(|claim| claim.names(owner)).cloned()
    }

    pub fn into_claims(self) -> Vec<Pointer> {
        self.by_service.into_values().flatten().collect()
    }
}
