//! Which writes one Service needs. This is a pure function of the objects that we hold.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;

use super::inventory::Namespace;
use super::objects::{Pod, Service, Slice};
use super::{Settings, slice};
use crate::model::object::{Key, Port, Uid};

/// It copies the Endpoints object of a Service with no selector into slices.
const MIRRORING_CONTROLLER: &str = "endpointslicemirroring-controller.k8s.io";

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Create(Box<EndpointSlice>),
    Update(Box<EndpointSlice>),
    /// Only if the slice still has this version.
    Delete(u64),
    /// The same for a slice that a controller left, with the Service's Endpoints object.
    ClearLeftover(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub service: Key,
    pub slice: String,
    pub action: Action,
    /// For how long the watches must prove that it was needed. `None` goes out with no proof.
    pub wait: Option<Duration>,
}

pub fn changes(key: &Key, namespace: &Namespace, settings: &Settings) -> Vec<Change> {
    let service = namespace.services.get(key);
    let slices = || namespace.slices.get(key).into_iter().flat_map(BTreeMap::values);
    let is_ours_alone = settings.selectorless
        && service.is_some_and(|service| service.selection.selector.is_empty());

    let mut wanted = BTreeMap::new();
    if let Some(service) = service {
        let published = Published::by_the_controller(slices().filter(|_| !is_ours_alone), service);
        let is_selected = |pod: &&Pod| is_ours_alone || service.selection.selects(&pod.slim);
        for pod in namespace.pods.values().filter(is_selected) {
            for address in ready_addresses(service, pod) {
                if !published.has(service, pod, address) {
                    let desired = slice::desired(key, service, pod, address, settings.manager());
                    wanted.insert(desired.name_any(), desired);
                }
            }
        }
    }

    let mut changes = Vec::new();
    let mut add = |slice: &str, action: Action, wait: Option<Duration>| {
        changes.push(Change { service: key.clone(), slice: slice.into(), action, wait });
    };
    for held in slices() {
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

/// Those that the controller would publish as ready.
fn ready_addresses(service: &Service, pod: &Pod) -> impl Iterator<Item = IpAddr> {
    let is_ready = !pod.slim.finished && service.selection.takes_as_ready(&pod.slim);
    let addresses = pod.slim.addresses.iter().copied();
    addresses.filter(move |address| is_ready && service.selection.has_family_of(*address))
}

/// A mirrored slice with addresses that are no Pod's comes from Endpoints that a person wrote.
fn is_a_leftover(slice: &Slice) -> bool {
    let has_only_pods = slice.slim.endpoints.iter().all(|endpoint| endpoint.pod.is_some());
    slice.slim.is_controllers() || (slice.slim.manager == MIRRORING_CONTROLLER && has_only_pods)
}

/// The ports on which the controller's slices have each Pod's address as ready.
struct Published<'a>(HashMap<(Uid, IpAddr), Vec<&'a [Port]>>);

impl<'a> Published<'a> {
    fn by_the_controller(slices: impl Iterator<Item = &'a Slice>, service: &Service) -> Self {
        let mut ports: HashMap<_, Vec<_>> = HashMap::default();
        // A service proxy skips a slice that is left from when the Service was headless.
        let counts = |slice: &&Slice| {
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

    fn has(&self, service: &Service, pod: &Pod, address: IpAddr) -> bool {
        let Some(lists) = pod.slim.uid.and_then(|uid| self.0.get(&(uid, address))) else {
            return false;
        };
        let needed = service.selection.ports_of(&pod.slim);
        lists.iter().any(|list| needed.iter().all(|port| list.binary_search(port).is_ok()))
    }
}
