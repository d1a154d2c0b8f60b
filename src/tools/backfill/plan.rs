//! Which writes one Service needs. This is a pure function of the objects that we hold.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;

use super::inventory::Namespace;
use super::objects::{BackfillPod, BackfillService, BackfillSlice};
use super::{Settings, slice};
use crate::model::object::{Key, Port, Uid};

/// It copies the Endpoints object of a Service with no selector into slices.
const MIRRORING_CONTROLLER: &str = "endpointslicemirroring-controller.k8s.io";

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Box<EndpointSlice>),
    Update(Box<EndpointSlice>),
    /// Deletes our slice, if it still has this resource version.
    Delete(u64),
    /// Deletes a slice that a controller left behind when the Service lost its selector, if it
    /// still has this resource version. The Service's Endpoints object goes with it.
    ClearLeftover(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub service: Key,
    pub slice: String,
    pub action: Action,
    /// For how long the change must have been needed, as the watches prove, before it is sent. With
    /// `None` it is sent at once, with no proof.
    pub wait: Option<Duration>,
}

pub fn changes(key: &Key, namespace: &Namespace, settings: &Settings) -> Vec<Change> {
    let service = namespace.services.get(key);
    let is_ours_alone = settings.selectorless
        && service.is_some_and(|service| service.selection.selector.is_empty());
    let mut wanted = match service {
        Some(service) => wanted_slices(key, service, namespace, settings, is_ours_alone),
        None => BTreeMap::new(),
    };

    let mut changes = Vec::new();
    let mut add = |slice: &str, action: Action, wait: Option<Duration>| {
        changes.push(Change { service: key.clone(), slice: slice.into(), action, wait });
    };
    for held in slices_of(key, namespace) {
        let name = held.slim.key.name();
        let version = held.slim.version;
        let desired = wanted.remove(name);
        if held.is_being_deleted {
            continue;
        }
        if held.slim.manager == settings.manager() {
            match desired.zip(held.whole.as_deref()) {
                None => add(name, Action::Delete(version), None),
                Some((desired, current)) => {
                    if let Some(corrected) = slice::corrected(current, desired) {
                        add(name, Action::Update(Box::new(corrected)), None);
                    }
                }
            }
        } else if is_ours_alone && is_a_leftover(held) {
            // The proof keeps us from deleting the slices of a Service that has just got its
            // selector back.
            add(name, Action::ClearLeftover(version), Some(Duration::ZERO));
        }
    }
    if service.is_some_and(|service| service.is_being_deleted) {
        return changes;
    }
    let grace = (!is_ours_alone).then_some(settings.grace);
    for (name, desired) in wanted {
        add(&name, Action::Create(Box::new(desired)), grace);
    }
    changes
}

fn slices_of<'a>(key: &Key, namespace: &'a Namespace) -> impl Iterator<Item = &'a BackfillSlice> {
    namespace.slices.get(key).into_iter().flat_map(BTreeMap::values)
}

/// Our slices as they should be, by name: one for each ready address that the controller lacks.
/// A Service that `is_ours_alone` gets every watched Pod, whatever a controller left in it.
fn wanted_slices(
    key: &Key,
    service: &BackfillService,
    namespace: &Namespace,
    settings: &Settings,
    is_ours_alone: bool,
) -> BTreeMap<String, EndpointSlice> {
    let counted = slices_of(key, namespace).filter(|_| !is_ours_alone);
    let published = Published::by_the_controller(counted, service);
    let is_selected = |pod: &&BackfillPod| is_ours_alone || service.selection.selects(&pod.slim);
    let mut wanted = BTreeMap::new();
    for pod in namespace.pods.values().filter(is_selected) {
        for address in ready_addresses(service, pod) {
            if !published.has(service, pod, address) {
                let desired = slice::desired(key, service, pod, address, settings.manager());
                wanted.insert(desired.name_any(), desired);
            }
        }
    }
    wanted
}

/// The Pod's addresses that the controller would publish as ready.
fn ready_addresses(service: &BackfillService, pod: &BackfillPod) -> impl Iterator<Item = IpAddr> {
    let is_ready = !pod.slim.finished && service.selection.takes_as_ready(&pod.slim);
    let addresses = pod.slim.addresses.iter().copied();
    addresses.filter(move |address| is_ready && service.selection.has_family_of(*address))
}

/// Whether a controller wrote the slice from the Service's former selector. A mirrored slice with
/// an address that is no Pod's is not one: it comes from Endpoints that a person wrote.
fn is_a_leftover(slice: &BackfillSlice) -> bool {
    let has_only_pods = slice.slim.endpoints.iter().all(|endpoint| endpoint.pod.is_some());
    slice.slim.is_controllers() || (slice.slim.manager == MIRRORING_CONTROLLER && has_only_pods)
}

/// The ports on which the controller's slices have each Pod's address as ready.
struct Published<'a>(HashMap<(Uid, IpAddr), Vec<&'a [Port]>>);

impl<'a> Published<'a> {
    fn by_the_controller(
        slices: impl Iterator<Item = &'a BackfillSlice>,
        service: &BackfillService,
    ) -> Self {
        let mut ports: HashMap<_, Vec<_>> = HashMap::default();
        // A slice counts only if its headless label matches the Service. One that is left from when
        // the Service was headless is skipped by service proxies, so it publishes nothing.
        let counts = |slice: &&BackfillSlice| {
            slice.slim.is_controllers() && slice.is_headless == service.is_headless
        };
        for slice in slices.filter(counts) {
            for endpoint in slice.slim.endpoints.iter().filter(|endpoint| endpoint.ready) {
                if let Some((_, uid)) = endpoint.pod {
                    ports.entry((uid, endpoint.address)).or_default().push(&*slice.slim.ports);
                }
            }
        }
        Self(ports)
    }

    fn has(&self, service: &BackfillService, pod: &BackfillPod, address: IpAddr) -> bool {
        let Some(lists) = pod.slim.uid.and_then(|uid| self.0.get(&(uid, address))) else {
            return false;
        };
        let needed = service.selection.ports_of(&pod.slim);
        lists.iter().any(|list| needed.iter().all(|port| list.binary_search(port).is_ok()))
    }
}
