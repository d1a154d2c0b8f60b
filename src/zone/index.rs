//! The objects held, indexed by the Services and addresses that they bear on.

use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use tokio::time::Instant;

use super::Zone;
use crate::model::object::{Key, Object, Pod, Service, Slice};

/// Everything that one Service's answers are made from.
#[derive(Clone, Default)]
pub struct Sources {
    pub service: Option<Arc<Service>>,
    /// A slice that is moving from one watch to another can be here twice.
    pub slices: Vec<Received>,
    /// Those whose subdomain names it.
    pub pods: Vec<Arc<Pod>>,
}

#[derive(Clone)]
pub struct Received {
    pub slice: Arc<Slice>,
    pub at: Instant,
}

impl Sources {
    pub fn endpoint_count(&self) -> usize {
        let in_slices: usize = self.slices.iter().map(|r| r.slice.endpoints.len()).sum();
        in_slices.max(self.pods.len())
    }

    fn is_empty(&self) -> bool {
        self.service.is_none() && self.slices.is_empty() && self.pods.is_empty()
    }
}

pub struct Index {
    zone: Arc<Zone>,
    /// For each Pod, the Service of each endpoint that refers to it. `None` without witnesses.
    referrers: Option<HashMap<Key, Vec<Key>>>,
    /// Services whose sources changed since the writer last took this set.
    pub touched: HashSet<Key>,
    /// Likewise, addresses that a Pod took or left.
    pub moved: HashSet<IpAddr>,
}

impl Index {
    pub fn new(zone: Arc<Zone>, has_witnesses: bool) -> Self {
        let referrers = has_witnesses.then(HashMap::default);
        Self { zone, referrers, touched: HashSet::default(), moved: HashSet::default() }
    }

    pub fn link(&mut self, object: Object, at: Instant) {
        match object {
            Object::Service(service) => {
                self.edit(&service.key.clone(), |sources| sources.service = Some(service));
            }
            Object::Slice(slice) => {
                self.edit_referrers(&slice, |services| services.push(slice.service.clone()));
                self.edit(&slice.service.clone(), |s| s.slices.push(Received { slice, at }));
            }
            Object::Pod(pod) => {
                self.zone.pods.insert(pod.key.clone(), pod.clone());
                self.edit_pod_lists(&pod, |pods| pods.push(pod.clone()));
            }
        }
    }

    pub fn unlink(&mut self, object: Object) {
        match object {
            Object::Service(service) => self.edit(&service.key, |sources| sources.service = None),
            Object::Slice(slice) => {
                self.edit_referrers(&slice, |all| remove_one(all, |key| *key == slice.service));
                self.edit(&slice.service, |sources| {
                    remove_one(&mut sources.slices, |held| Arc::ptr_eq(&held.slice, &slice));
                });
            }
            Object::Pod(pod) => {
                self.zone.pods.remove(&pod.key);
                self.edit_pod_lists(&pod, |pods| remove_one(pods, |held| Arc::ptr_eq(held, &pod)));
            }
        }
    }

    fn edit_pod_lists(&mut self, pod: &Pod, change: impl Fn(&mut Vec<Arc<Pod>>)) {
        if let Some((service, _)) = &pod.member {
            self.edit(service, |sources| change(&mut sources.pods));
        }
        for address in pod.owned_addresses() {
            edit_entry(&self.zone.holders, address, &change, Vec::is_empty);
            self.moved.insert(*address);
        }
        let referrers = self.referrers.as_ref().and_then(|all| all.get(&pod.key));
        self.touched.extend(referrers.into_iter().flatten().cloned());
    }

    fn edit_referrers(&mut self, slice: &Slice, change: impl Fn(&mut Vec<Key>)) {
        let Some(referrers) = &mut self.referrers else { return };
        for (pod, _) in slice.endpoints.iter().filter_map(|endpoint| endpoint.pod.as_ref()) {
            let services = referrers.entry(pod.clone()).or_default();
            change(services);
            if services.is_empty() {
                referrers.remove(pod);
            }
        }
    }

    fn edit(&mut self, service: &Key, change: impl FnOnce(&mut Sources)) {
        edit_entry(&self.zone.sources, service, change, Sources::is_empty);
        self.touched.insert(service.clone());
    }
}

/// Changes a value, which starts as the default and goes when it is empty.
fn edit_entry<K: Clone + Eq + Hash, V: Default>(
    map: &DashMap<K, V, RandomState>,
    key: &K,
    change: impl FnOnce(&mut V),
    is_empty: fn(&V) -> bool,
) {
    let mut value = map.entry(key.clone()).or_default();
    change(&mut value);
    if is_empty(&value) {
        drop(value);
        map.remove(key);
    }
}

fn remove_one<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool) {
    if let Some(index) = list.iter().position(is_it) {
        list.swap_remove(index);
    }
}
