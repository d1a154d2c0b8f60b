//! The slice that a Pod writes for itself. It is the one that HyperShift writes.

use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use super::Registrant;
use super::offer::Offer;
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
    offer: &Offer,
) -> EndpointSlice {
    let mut metadata = current.clone();
    metadata.labels.get_or_insert_default().extend([
        (SERVICE_NAME_LABEL.into(), member.service.clone()),
        (MANAGED_BY_LABEL.into(), Slice::SELF_REGISTERED_BY[0].into()),
    ]);
    let identity = PodIdentity { namespace: &member.namespace, name: &member.pod, uid: &offer.uid };
    let owner = OwnerReference { block_owner_deletion: Some(true), ..identity.as_owner() };
    metadata.owner_references = Some(vec![owner]);
    let endpoint = Endpoint {
        addresses: vec![address.to_string()],
        hostname: Some(member.pod.clone()),
        node_name: offer.node.clone(),
        conditions: Some(EndpointConditions { ready: Some(true), ..Default::default() }),
        target_ref: Some(identity.as_target()),
        ..Default::default()
    };
    EndpointSlice {
        metadata,
        address_type: address_type(address).into(),
        endpoints: vec![endpoint],
        ports: (!offer.ports.is_empty()).then(|| offer.ports.clone()),
    }
}
