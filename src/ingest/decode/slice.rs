//! An EndpointSlice: its Service, its writer, and an endpoint for each of its addresses.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;

use super::Raw;
use super::fields::{LabelSet, Metadata, RawPort, Text, lower_case, text};
use super::protobuf::{self, Message, Value};
use crate::model::name;
use crate::model::object::{Endpoint, Key, Object, Slice, Uid, port_list};

pub const SERVICE_NAME_LABEL: &str = "kubernetes.io/service-name";
pub const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";
pub const MANAGED_BY_LABEL: &str = "endpointslice.kubernetes.io/managed-by";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RawSlice {
    metadata: Metadata<SliceLabels>,
    address_type: Option<Text>,
    endpoints: Option<Vec<RawEndpoint>>,
    ports: Option<Vec<RawPort>>,
}

#[derive(Default, Deserialize)]
pub(super) struct SliceLabels {
    #[serde(rename = "kubernetes.io/service-name")]
    service: Option<Text>,
    #[serde(rename = "endpointslice.kubernetes.io/managed-by")]
    manager: Option<Text>,
    #[serde(rename = "service.kubernetes.io/headless")]
    headless: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawEndpoint {
    addresses: Option<Vec<Text>>,
    hostname: Option<Text>,
    conditions: Option<Conditions>,
    target_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
struct Reference {
    kind: Option<Text>,
    namespace: Option<Text>,
    name: Option<Text>,
    uid: Option<Text>,
}

impl Reference {
    fn pod(&self, own_namespace: &str) -> Option<(Key, Uid)> {
        let name = text(&self.name)?;
        let uid = text(&self.uid)?;
        let namespace = text(&self.namespace).unwrap_or(own_namespace);
        // The API server doesn't check a reference, and we put its parts into requests.
        let could_exist = name::is_label(namespace) && is_object_name(name);
        let is_pod = text(&self.kind).is_none_or(|kind| kind == "Pod");
        (is_pod && could_exist).then(|| (Key::new(namespace, name).shared(), Uid::new(uid)))
    }
}

fn is_object_name(text: &str) -> bool {
    text.len() <= Key::MAX_PART_LEN
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.'))
}

#[derive(Default, Deserialize)]
struct Conditions {
    ready: Option<bool>,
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
        let hostname = text(&self.hostname);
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
fn empty_slice(metadata: &Metadata<SliceLabels>, key: Key) -> Option<Slice> {
    let labels = metadata.labels.as_ref()?;
    let is_controllers = text(&labels.manager) == Some(Slice::CONTROLLER);
    Some(Slice {
        service: Key::new(key.namespace(), text(&labels.service)?).shared(),
        key,
        version: metadata.version(),
        created: metadata.created(),
        corrected: metadata.last_written_by(Slice::FIELD_MANAGER).filter(|_| is_controllers),
        manager: text(&labels.manager).unwrap_or_default().into(),
        ports: Arc::default(),
        endpoints: Box::default(),
        incomplete: true,
        is_headless: labels.headless.is_some(),
        is_being_deleted: text(&metadata.deletion_timestamp).is_some(),
    })
}

impl Raw for RawSlice {
    type Labels = SliceLabels;

    fn metadata(&self) -> &Metadata<SliceLabels> {
        &self.metadata
    }

    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object> {
        let Some(mut slice) = empty_slice(&self.metadata, key) else {
            *problem = Some(format!("it has no {SERVICE_NAME_LABEL} label"));
            return None;
        };
        let address_type = text(&self.address_type);
        if address_type != Some("FQDN") {
            let mut endpoints = Vec::new();
            for raw in self.endpoints.iter().flatten() {
                for address in raw.addresses.iter().flatten() {
                    match raw.slim(&address.0, address_type, slice.key.namespace()) {
                        Ok(endpoint) => endpoints.push(endpoint),
                        Err(cause) => *problem = Some(cause),
                    }
                }
            }
            slice.endpoints = endpoints.into();
            slice.ports = port_list(self.ports.iter().flatten().filter_map(|p| p.slim(problem)));
            slice.incomplete = problem.is_some();
        }
        Some(Object::Slice(Arc::new(slice)))
    }

    fn placeholder(metadata: Metadata<SliceLabels>, key: Key) -> Option<Object> {
        empty_slice(&metadata, key).map(|slice| Object::Slice(Arc::new(slice)))
    }
}

impl LabelSet for SliceLabels {
    fn insert_label(&mut self, key: &[u8], value: &[u8]) {
        if key == SERVICE_NAME_LABEL.as_bytes() {
            self.service = Some(value.into());
        } else if key == MANAGED_BY_LABEL.as_bytes() {
            self.manager = Some(value.into());
        } else if key == HEADLESS_LABEL.as_bytes() {
            self.headless = Some(value.into());
        }
    }
}

impl Message for RawSlice {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.metadata = value.message()?,
            2 => self.endpoints.get_or_insert_default().push(value.message()?),
            3 => self.ports.get_or_insert_default().push(RawPort::from_protobuf(value, 2)?),
            4 => self.address_type = Some(value.text()?),
            _ => {}
        }
        Ok(())
    }
}

impl Message for RawEndpoint {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.addresses.get_or_insert_default().push(value.text()?),
            2 => self.conditions = Some(value.message()?),
            3 => self.hostname = Some(value.text()?),
            4 => self.target_ref = Some(value.message()?),
            _ => {}
        }
        Ok(())
    }
}

impl Message for Conditions {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        if number == 1 {
            self.ready = Some(value.flag()?);
        }
        Ok(())
    }
}

impl Message for Reference {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.kind = Some(value.text()?),
            2 => self.namespace = Some(value.text()?),
            3 => self.name = Some(value.text()?),
            4 => self.uid = Some(value.text()?),
            _ => {}
        }
        Ok(())
    }
}
