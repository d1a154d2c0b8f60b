//! The stored objects, indexed by the Services and addresses that they bear on.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;
use tokio::time::Instant;
use tracing::warn;

use super::namespaces::Namespaces;
use super::unlabelled::{Searches, UnlabelledSlice};
use super::{Rules, Sources, Zone};
use crate::model::object::{Key, Pod, Service, Slice};

pub struct Index {
    zone: Arc<Zone>,
    rules: Rules,
    watches_pods: bool,
    /// Which Pods and headless Services each namespace has. Empty unless Pods are watched.
    namespaces: Namespaces,
    /// The lookups of unlabelled slices. `None` if the watches bring every slice of the Services
    /// that we serve.
    pub searches: Option<Searches>,
    /// Services whose sources changed since the writer last took this set.
    pub touched: HashSet<Key>,
    /// Addresses that a Pod took or left since the writer last took this set.
    pub moved: HashSet<IpAddr>,
}

impl Index {
    pub fn new(zone: Arc<Zone>, rules: Rules, watches_pods: bool) -> Self {
        Self {
            zone,
            rules,
            watches_pods,
            namespaces: Namespaces::default(),
            searches: None,
            touched: HashSet::default(),
            moved: HashSet::default(),
        }
    }

    pub fn replace_service(&mut self, key: &Key, new: Option<Arc<Service>>, at: Instant) {
        let pods = if self.watches_pods {
            self.namespaces.replace_service(key, new.as_ref())
        } else {
            Vec::new()
        };
        let selector_of = |sources: &Sources| sources.selection().map(|s| s.selector.clone());
        let (old_selector, new_selector) = self.edit(key, |sources| {
            let old_selector = selector_of(sources);
            sources.service = new;
            sources.pods = pods;
            (old_selector, selector_of(sources))
        });
        let was_headless = old_selector.is_some();
        let is_headless = new_selector.is_some();
        if is_headless && self.watches_pods && new_selector != old_selector {
            self.reconsider_pods_of(key);
        }
        if !is_headless {
            self.doubt_slices(key, None, at);
        } else if !was_headless && !self.has_controller_slice(key) {
            self.doubt_slices(key, Some(UnlabelledSlice::Possible), at);
        }
    }

    fn has_controller_slice(&self, service: &Key) -> bool {
        self.zone.sources.read(service, |sources| sources.slices().any(|s| s.is_controllers()))
    }

    /// A Pod isn't read if no Service that lists it can select a watched Pod. This Service's
    /// selector has changed, so that has to be decided again for the Pods in its slices.
    fn reconsider_pods_of(&self, service: &Key) {
        let sources = self.zone.sources_of(service);
        let endpoints = sources.slices().flat_map(|slice| &slice.endpoints);
        let mut evidence = self.zone.evidence();
        for (pod, _) in endpoints.filter_map(|endpoint| endpoint.pod.as_ref()) {
            evidence.reconsider(pod);
        }
    }

    /// `old` is `None` for a slice that is new to its feed, and `new` for one that has left it.
    pub fn replace_slice(&mut self, old: Option<Arc<Slice>>, new: Option<Arc<Slice>>, at: Instant) {
        let changes_service =
            old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.service != new.service);
        if changes_service {
            self.replace_slice(old, None, at);
            return self.replace_slice(None, new, at);
        }
        let Some(slice) = new.clone().or(old.clone()) else { return };
        // `before` and `after` are the copies that count. They differ from `old` and `new` while
        // another feed has a newer copy of the slice.
        let (before, after, is_headless, doubt) = self.edit(&slice.service, |sources| {
            let before = sources.slice(&slice.key).cloned();
            if let Some(old) = &old {
                sources.remove_slice(old);
            }
            if let Some(new) = new {
                sources.add_slice(new);
            }
            let after = sources.slice(&slice.key).cloned();
            (before, after, sources.selection().is_some(), sources.unlabelled)
        });
        if self.watches_pods {
            self.tell_evidence(before.as_deref(), after.as_deref(), &slice);
        }
        if is_headless && slice.is_controllers() {
            let doubt = match after {
                // To the watch, a slice that only lost its headless label looks deleted.
                None => Some(UnlabelledSlice::Likely),
                // A slice of the controller's ends a mere possibility. A likely one may be this
                // very slice, with its label now, so that is looked up again at once.
                Some(_) => doubt.filter(|doubt| *doubt == UnlabelledSlice::Likely),
            };
            self.doubt_slices(&slice.service, doubt, at);
        }
    }

    /// `slice` is the copy that arrived or left.
    fn tell_evidence(&self, before: Option<&Slice>, after: Option<&Slice>, slice: &Slice) {
        let is_self_registered = self.rules.is_self_registered(after.unwrap_or(slice));
        let named_too_often = self.zone.evidence().slice_changed(before, after, is_self_registered);
        if let Some(pod) = named_too_often {
            warn!(
                "too many endpoints name Pod {pod}; those of EndpointSlice {} stand unchecked",
                slice.key
            );
        }
    }

    /// Notes whether a Service may have a slice that we don't watch, and has that looked up.
    fn doubt_slices(&mut self, service: &Key, doubt: Option<UnlabelledSlice>, at: Instant) {
        let Some(searches) = &mut self.searches else { return };
        match doubt {
            Some(_) => searches.open(service, self.zone.evidence().advance(), at),
            None => searches.close(service),
        }
        self.set_unlabelled(service, doubt);
    }

    pub fn set_unlabelled(&mut self, service: &Key, doubt: Option<UnlabelledSlice>) {
        self.edit(service, |sources| sources.unlabelled = doubt);
    }

    /// Takes over the Pods as the evidence now has them, and touches all that they bear on.
    pub fn follow_evidence(&mut self) {
        let changed = self.zone.evidence().take_changed();
        for key in changed {
            let evidence = self.zone.evidence();
            let pod = evidence.pod(&key).cloned();
            self.touched.extend(evidence.services_naming(&key).cloned());
            drop(evidence);
            match (self.namespaces.replace_pod(&key, pod.clone()), pod) {
                // The Pod is the same, but the verdicts on it may not be. An empty edit marks its
                // Services and addresses for a rebuild.
                (Some(old), Some(new)) if Arc::ptr_eq(&old, &new) => {
                    self.edit_pod_lists(&new, |_| {})
                }
                (old, new) => self.relink(old, new),
            }
        }
    }

    fn relink(&mut self, old: Option<Arc<Pod>>, new: Option<Arc<Pod>>) {
        if let Some(old) = old {
            self.edit_pod_lists(&old, |pods| remove_one(pods, |listed| Arc::ptr_eq(listed, &old)));
        }
        if let Some(new) = new {
            self.edit_pod_lists(&new, |pods| pods.push(new.clone()));
        }
    }

    /// Applies `change` to each list that the Pod belongs in: its Services' and its addresses'.
    fn edit_pod_lists(&mut self, pod: &Pod, change: impl Fn(&mut Vec<Arc<Pod>>)) {
        for service in self.namespaces.services_of(pod) {
            self.edit(&service, |sources| change(&mut sources.pods));
        }
        for address in pod.owned_addresses() {
            change(&mut self.zone.holders.entry(*address).or_default());
            self.zone.holders.remove_if(address, |_, pods| pods.is_empty());
            self.moved.insert(*address);
        }
    }

    fn edit<T>(&mut self, service: &Key, change: impl FnOnce(&mut Sources) -> T) -> T {
        self.touched.insert(service.clone());
        self.zone.sources.edit(service, change)
    }
}

fn remove_one<T>(list: &mut Vec<T>, is_it: impl Fn(&T) -> bool) {
    if let Some(index) = list.iter().position(is_it) {
        list.swap_remove(index);
    }
}
