//! Endpoints and slices as the controller writes them.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::fresh::Whole;
use crate::ingest::decode::{HEADLESS_LABEL, MANAGED_BY_LABEL, SERVICE_NAME_LABEL};
use crate::model::object::{Pod, Port, Protocol, Service, Slice};
use crate::tools::pod_slice::{PodIdentity, address_type, name_hash};

fn identity(pod: &Whole<Pod>) -> PodIdentity<'_> {
    let uid = pod.json["metadata"]["uid"].as_str().unwrap_or_default();
    PodIdentity { namespace: pod.slim.key.namespace(), name: pod.slim.key.name(), uid }
}

pub fn conditions(pod: &Pod, ready: bool) -> Value {
    json!({ "ready": ready, "serving": pod.ready, "terminating": pod.terminating })
}

/// A ready endpoint. The API server takes a null for a field that is left out.
pub fn endpoint(
    service: &Service,
    pod: &Whole<Pod>,
    address: IpAddr,
    zone: Option<String>,
) -> Value {
    json!({
        "addresses": [address],
        "conditions": conditions(&pod.slim, true),
        "hostname": pod.slim.hostname_in(&service.key),
        "nodeName": pod.json["spec"]["nodeName"],
        "targetRef": identity(pod).as_target(),
        "zone": zone,
    })
}

pub fn ports(service: &Whole<Service>, ports: &[Port]) -> Value {
    let of_service = service.json["spec"]["ports"].as_array().map_or(&[][..], Vec::as_slice);
    let port = |port: &Port| {
        let declared = of_service.iter().find(|it| it["name"].as_str().unwrap_or("") == port.name);
        let protocol = match port.protocol {
            Protocol::Tcp => "TCP",
            Protocol::Udp => "UDP",
            Protocol::Sctp => "SCTP",
        };
        let app_protocol = declared.map(|declared| &declared["appProtocol"]);
        json!({ "name": port.name, "port": port.number, "protocol": protocol, "appProtocol": app_protocol })
    };
    ports.iter().map(port).collect()
}

/// An empty slice that the controller will take for its own. Two writers that see the same
/// `existing` slices derive the same name, so only one of them creates it.
pub fn controllers(service: &Whole<Service>, address: IpAddr, existing: &[&str]) -> Value {
    let key = &service.slim.key;
    let uid = &service.json["metadata"]["uid"];
    let name = format!("{}-{}", key.name(), name_hash(&format!("{uid}/{}", existing.join("/"))));
    let owner = json!({ "apiVersion": "v1", "kind": "Service", "name": key.name(), "uid": uid, "controller": true });
    empty(service, &name, Slice::CONTROLLER, owner, address)
}

/// An empty slice of our own, for one address of one Pod. Every replica and every release derives the
/// same name. The Pod's UID is part of it, so that a replacement Pod's slice isn't garbage-collected
/// with its predecessor's.
pub fn own(service: &Whole<Service>, pod: &Whole<Pod>, address: IpAddr, manager: &str) -> Value {
    let pod = identity(pod);
    let hash = name_hash(&format!("{manager}/{}/{}", pod.uid, address_type(address)));
    let name = format!("{}-backfill-{hash}", service.slim.key.name());
    empty(service, &name, manager, json!(pod.as_owner()), address)
}

fn empty(
    service: &Whole<Service>,
    name: &str,
    manager: &str,
    owner: Value,
    address: IpAddr,
) -> Value {
    let mut labels = service.json["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.insert(SERVICE_NAME_LABEL.into(), service.slim.key.name().into());
    labels.insert(MANAGED_BY_LABEL.into(), manager.into());
    labels.remove(HEADLESS_LABEL);
    labels.extend(service.slim.is_headless().then(|| (HEADLESS_LABEL.into(), "".into())));
    let namespace = service.slim.key.namespace();
    json!({
        "metadata": { "namespace": namespace, "name": name, "labels": labels, "ownerReferences": [owner] },
        "addressType": address_type(address),
        "endpoints": [],
    })
}

/// Makes a new slice the next version of an old one.
pub fn in_place_of(mut new: Value, old: &Value) -> Value {
    for field in ["name", "resourceVersion"] {
        new["metadata"][field] = old["metadata"][field].clone();
    }
    new
}
