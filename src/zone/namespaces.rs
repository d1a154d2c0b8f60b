//! Which Pods bear on which headless Services. Both are kept by namespace, so an event costs no
//! more than its own namespace's Pods or Services.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::object::{Key, Pod, Service, ServiceKind};

#[derive(Default)]
struct PodsAndServices {
    headless: HashMap<Key, Arc<Service>>,
    pods: HashMap<Key, Arc<Pod>>,
}

#[derive(Default)]
pub struct Namespaces(HashMap<Box<str>, PodsAndServices>);

impl Namespaces {
    /// Returns the Pods that bear on the new Service.
    pub fn replace_service(&mut self, key: &Key, new: Option<&Arc<Service>>) -> Vec<Arc<Pod>> {
        let new = new.filter(|service| matches!(service.kind, ServiceKind::Headless(_)));
        self.edit(key, |namespace| {
            let Some(service) = new else {
                namespace.headless.remove(key);
                return Vec::new();
            };
            namespace.headless.insert(key.clone(), service.clone());
            namespace.pods.values().filter(|pod| bears_on(pod, service)).cloned().collect()
        })
    }

    /// Returns the Pod that had this name.
    pub fn replace_pod(&mut self, key: &Key, new: Option<Arc<Pod>>) -> Option<Arc<Pod>> {
        self.edit(key, |namespace| match new {
            Some(pod) => namespace.pods.insert(key.clone(), pod),
            None => namespace.pods.remove(key),
        })
    }

    pub fn services_of(&self, pod: &Pod) -> Vec<Key> {
        let Some(namespace) = self.0.get(pod.key.namespace()) else { return Vec::new() };
        let services = namespace.headless.values().filter(|service| bears_on(pod, service));
        services.map(|service| service.key.clone()).collect()
    }

    fn edit<T>(&mut self, object: &Key, change: impl FnOnce(&mut PodsAndServices) -> T) -> T {
        let namespace = self.0.entry(object.namespace().into()).or_default();
        let result = change(namespace);
        if namespace.headless.is_empty() && namespace.pods.is_empty() {
            self.0.remove(object.namespace());
        }
        result
    }
}

/// A Pod that only has its subdomain there makes no record, but `explain` says why not.
fn bears_on(pod: &Pod, service: &Service) -> bool {
    let ServiceKind::Headless(selection) = &service.kind else { return false };
    selection.selects(pod) || pod.hostname_in(&service.key).is_some()
}
