//! A Service: its kind, and its addresses, target or selector.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Raw;
use super::fields::{LabelSet, Metadata, RawLabels, RawPort, Text, labels, lower_case, text};
use super::protobuf::{self, Message, Value};
use crate::model::name;
use crate::model::object::{
    Key, Object, Port, Selection, Service, ServiceKind, TargetPort, port_list, sorted_set,
};

#[derive(Default, Deserialize)]
pub(super) struct RawService {
    metadata: Metadata,
    spec: ServiceSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ServiceSpec {
    r#type: Option<Text>,
    #[serde(rename = "clusterIP")]
    cluster_ip: Option<Text>,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Option<Vec<Text>>,
    external_name: Option<Text>,
    ports: Option<Vec<RawPort>>,
    selector: Option<RawLabels>,
    publish_not_ready_addresses: Option<bool>,
    ip_families: Option<Vec<Text>>,
}

impl ServiceSpec {
    fn selection(self, problem: &mut Option<String>) -> Selection {
        let families = self.ip_families.unwrap_or_default();
        let has = |family: &str| families.is_empty() || families.iter().any(|f| f.0 == family);
        let ports = self.ports.iter().flatten().filter_map(|raw| {
            let port = raw.slim(problem)?;
            let target = text(&raw.target_port).unwrap_or("0");
            Some(match target.parse() {
                // With no target port, the Pods listen on the Service's own number.
                Ok(0) => TargetPort { port, named: None },
                Ok(number) => TargetPort { port: Port { number, ..port }, named: None },
                Err(_) => TargetPort { port, named: Some(lower_case(target)) },
            })
        });
        Selection {
            selector: labels(self.selector),
            publishes_not_ready: self.publish_not_ready_addresses.unwrap_or(false),
            has_ipv4: has("IPv4"),
            has_ipv6: has("IPv6"),
            ports: ports.collect(),
        }
    }

    fn kind(self, problem: &mut Option<String>) -> Result<ServiceKind, String> {
        if text(&self.r#type) == Some("ExternalName") {
            let target = text(&self.external_name).unwrap_or_default();
            return match target.parse() {
                Ok(target) => Ok(ServiceKind::ExternalName(target)),
                Err(fix) => Err(format!("externalName '{target}' is not a DNS name: {fix}")),
            };
        }
        let listed = self.cluster_ips.iter().flatten().map(|ip| ip.0.as_str());
        let mut addresses: Vec<IpAddr> = Vec::new();
        for ip in text(&self.cluster_ip).into_iter().chain(listed) {
            if ip == "None" {
                return Ok(ServiceKind::Headless(self.selection(problem).shared()));
            }
            addresses.push(ip.parse().map_err(|_| format!("clusterIP '{ip}' is not an address"))?);
        }
        if addresses.is_empty() {
            return Err("it has no clusterIP: give an address, or None".into());
        }
        let ports = self.ports.iter().flatten().filter_map(|port| port.slim(problem));
        let ports = port_list(ports);
        let selection = self.selection(problem).shared();
        Ok(ServiceKind::ClusterIp { addresses: sorted_set(addresses), ports, selection })
    }
}

impl Raw for RawService {
    type Labels = IgnoredAny;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object> {
        if !name::is_label(key.name()) {
            *problem = Some("its name is not a DNS label".into());
            return None;
        }
        let kind = self.spec.kind(problem).unwrap_or_else(|cause| {
            *problem = Some(cause);
            ServiceKind::Unusable
        });
        let (version, created) = (self.metadata.version(), self.metadata.created());
        Some(Object::Service(Arc::new(Service { key, version, created, kind })))
    }

    fn placeholder(metadata: Metadata, key: Key) -> Option<Object> {
        let service = Service::unusable(key, metadata.version());
        name::is_label(service.key.name()).then(|| Object::Service(Arc::new(service)))
    }
}

impl Message for RawService {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.metadata = value.message()?,
            2 => self.spec = value.message()?,
            _ => {}
        }
        Ok(())
    }
}

impl Message for ServiceSpec {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.ports.get_or_insert_default().push(service_port(value)?),
            2 => self.selector.get_or_insert_default().take_entry(value)?,
            3 => self.cluster_ip = Some(value.text()?),
            4 => self.r#type = Some(value.text()?),
            10 => self.external_name = Some(value.text()?),
            13 => self.publish_not_ready_addresses = Some(value.flag()?),
            18 => self.cluster_ips.get_or_insert_default().push(value.text()?),
            19 => self.ip_families.get_or_insert_default().push(value.text()?),
            _ => {}
        }
        Ok(())
    }
}

fn service_port(value: Value<'_>) -> protobuf::Result<RawPort> {
    let mut port = RawPort::from_protobuf(value, 2)?;
    // An `IntOrString`: its first field says which of the other two counts.
    if let Some(target) = value.field(4)? {
        let is_name = target.field(1)?.map_or(Ok(false), Value::flag)?;
        port.target_port = if is_name {
            target.field(3)?.map(Value::text).transpose()?
        } else {
            target.field(2)?.map(Value::digits).transpose()?
        };
    }
    Ok(port)
}
