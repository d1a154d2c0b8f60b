//! The slice that a Pod writes for itself. It is the one that HyperShift writes.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::{ContainerPort, ServicePort};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointPort, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::Registrant;
use super::objects::{OwnPod, OwnService};
use crate::ingest::decode::{MANAGED_BY_LABEL, SERVICE_NAME_LABEL};
use crate::model::name::MAX_LABEL_LEN;
use crate::model::object::Slice;
use crate::tools::pod_slice::{PodIdentity, address_type, name_hash};

/// A dual-stack Pod's second slice has one of these after its name. No hostname has a dot, so that
/// can't be the name of another member's slice.
pub const SECOND_SUFFIXES: [&str; 2] = [".ipv4", ".ipv6"];

/// Later releases must find the slices of earlier ones, so this can never change.
pub fn name(member: &Registrant) -> String {
    let name = format!("{}-self-{}", member.service, member.pod);
    if name.len() <= MAX_LABEL_LEN {
        return name;
    }
    let hash = name_hash(&name);
    format!("{}-{hash}", &name[..MAX_LABEL_LEN - 1 - hash.len()])
}

/// `current` with everything that we decide set. Others' labels and annotations stay.
pub fn desired(
    current: &ObjectMeta,
    member: &Registrant,
    address: IpAddr,
    pod: &OwnPod,
    service: &OwnService,
) -> EndpointSlice {
    let mut metadata = current.clone();
    metadata.labels.get_or_insert_default().extend([
        (SERVICE_NAME_LABEL.into(), member.service.clone()),
        (MANAGED_BY_LABEL.into(), Slice::SELF_REGISTERED_BY[0].into()),
    ]);
    let identity =
        PodIdentity { namespace: &member.namespace, name: &member.pod, uid: &pod.metadata.uid };
    let owner = OwnerReference { block_owner_deletion: Some(true), ..identity.as_owner() };
    metadata.owner_references = Some(vec![owner]);
    let endpoint = Endpoint {
        addresses: vec![address.to_string()],
        hostname: Some(member.pod.clone()),
        node_name: pod.spec.node_name.clone(),
        conditions: Some(EndpointConditions { ready: Some(true), ..Default::default() }),
        target_ref: Some(identity.as_target()),
        ..Default::default()
    };
    let ports = service.spec.ports.iter().flatten();
    let ports: Vec<EndpointPort> = ports.filter_map(|port| endpoint_port(port, pod)).collect();
    EndpointSlice {
        metadata,
        address_type: address_type(address).into(),
        endpoints: vec![endpoint],
        ports: (!ports.is_empty()).then_some(ports),
    }
}

/// `None` for a named port that the Pod lacks, which the controller leaves out too.
fn endpoint_port(port: &ServicePort, pod: &OwnPod) -> Option<EndpointPort> {
    let number = match &port.target_port {
        None | Some(IntOrString::Int(0)) => port.port,
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            let is_meant = |own: &&ContainerPort| {
                own.name.as_ref() == Some(name) && own.protocol == port.protocol
            };
            container_ports(pod).find(is_meant)?.container_port
        }
    };
    Some(EndpointPort {
        name: Some(port.name.clone().unwrap_or_default()),
        port: Some(number),
        protocol: port.protocol.clone(),
        app_protocol: port.app_protocol.clone(),
    })
}

/// The ports of the Pod's containers, and then of its sidecars: init containers that keep running.
fn container_ports(pod: &OwnPod) -> impl Iterator<Item = &ContainerPort> {
    let init_containers = pod.spec.init_containers.iter().flatten();
    let sidecars =
        init_containers.filter(|container| container.restart_policy.as_deref() == Some("Always"));
    let containers = pod.spec.containers.iter().chain(sidecars);
    containers.flat_map(|container| container.ports.iter().flatten())
}
