//! An EndpointSlice: its Service, its writer, and an endpoint for each of its addresses.

use std::net::IpAddr;
use std::sync::Arc;

use prost::Message;
use serde::Deserialize;

use super::Raw;
use super::fields::{Metadata, if_set, lower_case, number, or_empty, port, text};
use crate::model::name;
use crate::model::object::{Endpoint, Key, Object, Slice, Uid, port_list};

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
pub const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";
pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RawSlice {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
    #[prost(message, repeated, tag = 2)]
    #[serde(deserialize_with = "or_empty")]
    endpoints: Vec<RawEndpoint>,
    #[prost(message, repeated, tag = 3)]
    #[serde(deserialize_with = "or_empty")]
    ports: Vec<EndpointPort>,
    #[prost(string, tag = 4)]
    #[serde(deserialize_with = "text")]
    address_type: String,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct EndpointPort {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    name: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "text")]
    protocol: String,
    #[prost(int64, optional, tag = 3)]
    #[serde(deserialize_with = "number")]
    port: Option<i64>,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct RawEndpoint {
    #[prost(string, repeated, tag = 1)]
    #[serde(deserialize_with = "text")]
    addresses: Vec<String>,
    #[prost(message, tag = 2)]
    conditions: Option<Conditions>,
    #[prost(string, tag = 3)]
    #[serde(deserialize_with = "text")]
    hostname: String,
    #[prost(message, tag = 4)]
    target_ref: Option<Reference>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct Conditions {
    #[prost(bool, optional, tag = 1)]
    ready: Option<bool>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct Reference {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    kind: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "text")]
    namespace: String,
    #[prost(string, tag = 3)]
    #[serde(deserialize_with = "text")]
    name: String,
    #[prost(string, tag = 4)]
    #[serde(deserialize_with = "text")]
    uid: String,
}

impl Reference {
    fn pod(&self, own_namespace: &str) -> Option<(Key, Uid)> {
        let name = if_set(&self.name)?;
        let uid = if_set(&self.uid)?;
        let namespace = if_set(&self.namespace).unwrap_or(own_namespace);
        // The API server doesn't check a reference, and we put its parts into requests.
        let could_exist = name::is_label(namespace) && is_object_name(name);
        let is_pod = if_set(&self.kind).is_none_or(|kind| kind == "Pod");
        (is_pod && could_exist).then(|| (Key::new(namespace, name), Uid::new(uid)))
    }
}

fn is_object_name(text: &str) -> bool {
    text.len() <= Key::MAX_PART_LEN
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}

impl RawEndpoint {
    fn slim(
        &self,
        address: &str,
        address_type: Option<&str>,
        namespace: &str,
    ) -> Result<Endpoint, String> {
        let address = match (address.parse(), address_type) {
            (Ok(address @ IpAddr::V4(_)), Some("IPv4") | None)
            | (Ok(address @ IpAddr::V6(_)), Some("IPv6") | None) => address,
            _ => {
                let wanted = address_type.unwrap_or("IP");
                return Err(format!("'{address}' is not an {wanted} address"));
            }
        };
        let hostname = if_set(&self.hostname);
        if let Some(bad) = hostname.filter(|hostname| !name::is_label(hostname)) {
            return Err(format!("hostname '{bad}' is not a DNS label"));
        }
        Ok(Endpoint {
            address,
            hostname: hostname.map(lower_case),
            ready: self.conditions.as_ref().and_then(|c| c.ready).unwrap_or(true),
            pod: self.target_ref.as_ref().and_then(|target| target.pod(namespace)),
        })
    }
}

/// A slice with no endpoints, marked as incomplete until they are read. `None` if it belongs to no
/// Service.
fn empty_slice(metadata: &Metadata, key: Key) -> Option<Slice> {
    let label = |key: &str| metadata.labels.get(key).and_then(|value| if_set(value));
    let is_controllers = label(MANAGED_BY_LABEL) == Some(Slice::CONTROLLER);
    Some(Slice {
        service: Key::new(key.namespace(), label(SERVICE_NAME_LABEL)?),
        key,
        version: metadata.version(),
        created: metadata.created(),
        corrected: metadata.last_written_by(Slice::FIELD_MANAGER).filter(|_| is_controllers),
        manager: Slice::manager_named(label(MANAGED_BY_LABEL).unwrap_or_default()),
        ports: Arc::default(),
        endpoints: Box::default(),
        incomplete: true,
        is_headless: metadata.labels.contains_key(HEADLESS_LABEL),
        is_being_deleted: metadata.is_being_deleted(),
    })
}

impl Raw for RawSlice {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object> {
        let Some(mut slice) = empty_slice(&self.metadata, key) else {
            *problem = Some(format!("it has no {SERVICE_NAME_LABEL} label"));
            return None;
        };
        let address_type = if_set(&self.address_type);
        if address_type != Some("FQDN") {
            let mut endpoints = Vec::new();
            for raw in &self.endpoints {
                for address in &raw.addresses {
                    match raw.slim(address, address_type, slice.key.namespace()) {
                        Ok(endpoint) => endpoints.push(endpoint),
                        Err(cause) => *problem = Some(cause),
                    }
                }
            }
            slice.endpoints = endpoints.into();
            slice.ports = port_list(
                self.ports.iter().filter_map(|it| port(&it.name, &it.protocol, it.port, problem)),
            );
            slice.incomplete = problem.is_some();
        }
        Some(Object::Slice(Arc::new(slice)))
    }

    fn placeholder(metadata: Metadata, key: Key) -> Option<Object> {
        empty_slice(&metadata, key).map(|slice| Object::Slice(Arc::new(slice)))
    }
}
