//! Looking into the zone from outside the query path. Some of this takes locks or walks
//! every Service, but only the writer ever waits for it, and briefly.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use super::precedence::Recency;
use super::{Sources, View, Zone};
use crate::model::object::{Key, Pod, sorted_set};

impl Zone {
    pub fn sources_of(&self, service: &Key) -> Sources {
        self.sources.read(service, Sources::clone)
    }

    /// The Pod that has an address now. A Pod that a slice has overtaken doesn't count, since it
    /// may have left the address.
    pub fn owner(&self, address: IpAddr) -> Option<Arc<Pod>> {
        let holders = self.holders.get(&address)?.clone();
        let evidence = self.evidence();
        let current = holders.iter().filter(|pod| !evidence.is_overtaken(&pod.key));
        current.min_by_key(|pod| (Recency::of_pod(pod), &pod.key)).cloned()
    }

    /// The Services with a slice or a Pod that has `address`, whether or not it won.
    pub fn services_with(&self, address: IpAddr) -> Vec<Key> {
        let has_it = |sources: &Sources| {
            let mut endpoints = sources.slices().flat_map(|slice| &slice.endpoints);
            endpoints.any(|endpoint| endpoint.address == address)
                || sources.pods.iter().any(|pod| pod.addresses.contains(&address))
        };
        sorted_set(self.sources.services_where(has_it))
    }

    pub fn services_in(&self, namespace: &str) -> Vec<Key> {
        sorted_set(self.views.pin().keys().filter(|key| key.namespace() == namespace).cloned())
    }

    /// How many namespaces have a Service that we serve.
    pub fn namespace_count(&self) -> usize {
        self.namespaces.len()
    }

    /// The Services whose views `keep` picks, in no order.
    pub fn services_where(&self, keep: impl Fn(&View) -> bool) -> Vec<Key> {
        let views = self.views.pin();
        views.iter().filter(|(_, view)| keep(view)).map(|(key, _)| key.clone()).collect()
    }

    /// The first `count` Services that sort after `last`, for going through them in pages.
    pub fn services_after(&self, last: Option<&Key>, count: usize) -> Vec<Key> {
        let views = self.views.pin();
        let mut keys: Vec<&Key> = views.keys().filter(|key| Some(*key) > last).collect();
        if keys.len() > count {
            keys.select_nth_unstable(count);
        }
        sorted_set(keys.into_iter().take(count).cloned())
    }

    /// A name worth asking for, as `[HOST.]SERVICE.NAMESPACE`: a contested member if there is one.
    pub fn sample_name(&self) -> Option<String> {
        let views = self.views.pin();
        let answering = views.iter().filter(|(_, view)| !view.addresses().is_empty());
        let (key, view) = answering.min_by_key(|(key, view)| {
            (Reverse(view.members.as_ref().map(|members| members.counts.overridden)), *key)
        })?;
        let host = view.members.as_ref().and_then(|members| members.hosts.first());
        let labels = host.map(|host| &*host.name).into_iter().chain([key.name(), key.namespace()]);
        Some(labels.collect::<Vec<_>>().join("."))
    }
}
