//! The slice that we write for one address of one Pod: the controller's endpoint, on its own.

use std::collections::BTreeMap;
use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::objects::{BackfillPod, BackfillService};
use crate::ingest::decode::{HEADLESS_LABEL, MANAGED_BY_LABEL, SERVICE_NAME_LABEL};
use crate::model::object::{Key, Port, Protocol};
use crate::tools::pod_slice::{PodIdentity, address_type, name_hash};

/// Labels with this prefix tell a service proxy whether to use the slice.
const PROXY_LABELS: &str = "service.kubernetes.io/";

/// Every replica and every release derives the same name, so a slice is never written twice. The
/// Pod's UID is part of it, so that a replacement Pod's slice isn't garbage-collected with its
/// predecessor's.
fn name(service: &Key, pod: &BackfillPod, address: IpAddr, manager: &str) -> String {
    let hash = name_hash(&format!("{manager}/{}/{}", pod.uid, address_type(address)));
    format!("{}-backfill-{hash}", service.name())
}

pub fn desired(
    key: &Key,
    service: &BackfillService,
    pod: &BackfillPod,
    address: IpAddr,
    manager: &str,
) -> EndpointSlice {
    let identity =
        PodIdentity { namespace: key.namespace(), name: pod.slim.key.name(), uid: &pod.uid };
    let endpoint = Endpoint {
        addresses: vec![address.to_string()],
        conditions: Some(EndpointConditions {
            ready: Some(true),
            serving: Some(pod.slim.ready),
            terminating: Some(pod.slim.terminating),
        }),
        hostname: pod.slim.hostname_in(key).map(ToString::to_string),
        node_name: pod.node.clone(),
        target_ref: Some(identity.as_target()),
        ..Endpoint::default()
    };
    let ports = service.selection.ports_of(&pod.slim);
    let ports: Vec<EndpointPort> = ports.iter().map(|port| endpoint_port(port, service)).collect();
    EndpointSlice {
        metadata: ObjectMeta {
            name: Some(name(key, pod, address, manager)),
            namespace: Some(key.namespace().into()),
            labels: Some(labels(key, service, manager)),
            owner_references: Some(vec![identity.as_owner()]),
            ..ObjectMeta::default()
        },
        address_type: address_type(address).into(),
        endpoints: vec![endpoint],
        ports: (!ports.is_empty()).then_some(ports),
    }
}

/// The slice's labels. They start as a copy of the Service's, as the controller's do.
fn labels(key: &Key, service: &BackfillService, manager: &str) -> BTreeMap<String, String> {
    let mut labels = service.labels.clone();
    labels.insert(SERVICE_NAME_LABEL.into(), key.name().into());
    labels.insert(MANAGED_BY_LABEL.into(), manager.into());
    if service.is_headless {
        labels.insert(HEADLESS_LABEL.into(), String::new());
    } else {
        labels.remove(HEADLESS_LABEL);
    }
    labels
}

fn endpoint_port(port: &Port, service: &BackfillService) -> EndpointPort {
    let protocol = match port.protocol {
        Protocol::Tcp => "TCP",
        Protocol::Udp => "UDP",
        Protocol::Sctp => "SCTP",
    };
    EndpointPort {
        name: Some(port.name.to_string()),
        port: Some(port.number.into()),
        protocol: Some(protocol.into()),
        app_protocol: service.app_protocols.get(port.name.as_str()).cloned(),
    }
}

/// `current` with everything that we decide set, or `None` if it is right already. Labels and
/// annotations that others added stay, or we would undo an admission webhook's work for ever.
pub fn corrected(current: &EndpointSlice, desired: EndpointSlice) -> Option<EndpointSlice> {
    let mut slice = current.clone();
    slice.labels_mut().retain(|key, _| !key.starts_with(PROXY_LABELS));
    slice.labels_mut().extend(desired.labels().clone());
    slice.metadata.owner_references = desired.metadata.owner_references;
    slice.endpoints = desired.endpoints;
    slice.ports = desired.ports;
    (slice != *current).then_some(slice)
}
