//! Looking into the zone from outside the query path. Some of this takes locks or walks
//! every plane, but only the writer ever waits for it, and briefly.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;

use super::{Census, Namespace, Plane, View, Zone};
use crate::model::object::{Key, sorted_set};

impl Zone {
    /// An unknown namespace is an empty plane. `read` must not look at another plane.
    pub fn with_plane<T>(&self, namespace: &str, read: impl FnOnce(&Plane) -> T) -> T {
        match self.planes.get(namespace) {
            Some(plane) => read(&plane),
            None => read(&Plane::default()),
        }
    }

    /// In no order.
    pub fn each_plane(&self, mut read: impl FnMut(&Namespace, &Plane)) {
        self.planes.iter().for_each(|plane| read(plane.key(), &plane));
    }

    pub fn census(&self) -> Census {
        let mut census = Census { skipped: self.skipped.load(Relaxed), ..Census::default() };
        self.each_plane(|_, plane| census.add(plane));
        census
    }

    /// The Services with a slice or a Pod that has `address`, whether or not it won.
    pub fn services_with(&self, address: IpAddr) -> Vec<Key> {
        let mut services = Vec::new();
        self.each_plane(|_, plane| {
            let slices = plane.slices.values().map(|held| &held.slice);
            let listing = slices.filter(|s| s.endpoints.iter().any(|e| e.address == address));
            services.extend(listing.map(|slice| slice.service.clone()));
            if plane.pods.values().any(|pod| pod.addresses.contains(&address)) {
                services.extend(plane.services.keys().cloned());
            }
        });
        sorted_set(services)
    }

    pub fn services_in(&self, namespace: &str) -> Vec<Key> {
        self.with_plane(namespace, |plane| sorted_set(plane.services.keys().cloned()))
    }

    /// The first `count` Services that sort after `last`, for going through them in pages.
    pub fn services_after(&self, last: Option<&Key>, count: usize) -> Vec<Key> {
        let views = self.published.views.pin();
        let mut keys: Vec<&Key> = views.keys().filter(|key| Some(*key) > last).collect();
        if keys.len() > count {
            keys.select_nth_unstable(count);
        }
        sorted_set(keys.into_iter().take(count).cloned())
    }

    /// A name worth asking for, as `[HOST.]SERVICE.NAMESPACE`: a member of a contested plane if
    /// there is one.
    pub fn sample_name(&self) -> Option<String> {
        let views = self.published.views.pin();
        let answering = views.iter().filter(|(_, view)| !view.addresses().is_empty());
        let interest = |key: &Key, view: &View| {
            let overridden = self.with_plane(key.namespace(), |plane| plane.account.overridden);
            view.members.as_ref().map(|_| overridden)
        };
        let (key, view) =
            answering.min_by_key(|(key, view)| (Reverse(interest(key, view)), *key))?;
        let host = view.members.as_ref().and_then(|members| members.hosts.first());
        let labels = host.map(|host| &*host.name).into_iter().chain([key.name(), key.namespace()]);
        Some(labels.collect::<Vec<_>>().join("."))
    }
}
