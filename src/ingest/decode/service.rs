//! A Service: its kind, and its addresses, target or selector.

use std::net::IpAddr;
use std::sync::Arc;

use prost::Message;
use serde::Deserialize;

use super::Raw;
use super::fields::{
    Metadata, RawLabels, if_set, labels, lower_case, number, or_empty, port, text,
};
use crate::model::name;
use crate::model::object::{
    Key, Object, Port, Selection, Service, ServiceKind, TargetPort, port_list, sorted_set,
};

#[derive(Deserialize, Message)]
pub(super) struct RawService {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
    #[prost(message, required, tag = 2)]
    spec: ServiceSpec,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct ServiceSpec {
    #[prost(message, repeated, tag = 1)]
    #[serde(deserialize_with = "or_empty")]
    ports: Vec<ServicePort>,
    #[prost(btree_map = "string, string", tag = 2)]
    #[serde(deserialize_with = "text")]
    selector: RawLabels,
    #[prost(string, tag = 3)]
    #[serde(rename = "clusterIP", deserialize_with = "text")]
    cluster_ip: String,
    #[prost(string, tag = 4)]
    #[serde(deserialize_with = "text")]
    r#type: String,
    #[prost(string, tag = 10)]
    #[serde(deserialize_with = "text")]
    external_name: String,
    #[prost(bool, optional, tag = 13)]
    publish_not_ready_addresses: Option<bool>,
    #[prost(string, repeated, tag = 18)]
    #[serde(rename = "clusterIPs", deserialize_with = "text")]
    cluster_ips: Vec<String>,
    #[prost(string, repeated, tag = 19)]
    #[serde(deserialize_with = "text")]
    ip_families: Vec<String>,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct ServicePort {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    name: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "text")]
    protocol: String,
    #[prost(int64, optional, tag = 3)]
    #[serde(deserialize_with = "number")]
    port: Option<i64>,
    #[prost(message, tag = 4)]
    target_port: Option<Target>,
}

/// Kubernetes's `IntOrString`. One of the two is set, or neither.
#[derive(Deserialize, Message)]
#[serde(from = "serde_json::Value")]
struct Target {
    #[prost(uint32, tag = 2)]
    number: u32,
    #[prost(string, tag = 3)]
    name: String,
}

impl From<serde_json::Value> for Target {
    fn from(value: serde_json::Value) -> Self {
        let name = value.as_str().map_or_else(|| value.to_string(), Into::into);
        match name.parse() {
            Ok(number) => Self { number, name: String::new() },
            Err(_) => Self { number: 0, name },
        }
    }
}

impl ServicePort {
    fn slim(&self, problem: &mut Option<String>) -> Option<Port> {
        port(&self.name, &self.protocol, self.port, problem)
    }
}

impl ServiceSpec {
    fn selection(self, problem: &mut Option<String>) -> Selection {
        let families = &self.ip_families;
        let has = |family: &str| families.is_empty() || families.iter().any(|it| it == family);
        let ports = self.ports.iter().filter_map(|raw| {
            let port = raw.slim(problem)?;
            let target = raw.target_port.as_ref();
            // With no target port, the Pods listen on the Service's own number.
            let number = target.and_then(|it| it.number.try_into().ok()).filter(|it| *it != 0);
            Some(TargetPort {
                port: Port { number: number.unwrap_or(port.number), ..port },
                named: target.and_then(|it| if_set(&it.name)).map(lower_case),
            })
        });
        Selection {
            selector: labels(&self.selector),
            publishes_not_ready: self.publish_not_ready_addresses.unwrap_or(false),
            has_ipv4: has("IPv4"),
            has_ipv6: has("IPv6"),
            ports: ports.collect(),
        }
    }

    fn kind(self, problem: &mut Option<String>) -> Result<ServiceKind, String> {
        if self.r#type == "ExternalName" {
            let target = &self.external_name;
            return match target.parse() {
                Ok(target) => Ok(ServiceKind::ExternalName(target)),
                Err(fix) => Err(format!("externalName '{target}' is not a DNS name: {fix}")),
            };
        }
        let listed = self.cluster_ips.iter().map(String::as_str);
        let mut addresses: Vec<IpAddr> = Vec::new();
        for ip in if_set(&self.cluster_ip).into_iter().chain(listed) {
            if ip == "None" {
                return Ok(ServiceKind::Headless(self.selection(problem).shared()));
            }
            addresses.push(ip.parse().map_err(|_| format!("clusterIP '{ip}' is not an address"))?);
        }
        if addresses.is_empty() {
            return Err("it has no clusterIP: give an address, or None".into());
        }
        let ports = self.ports.iter().filter_map(|port| port.slim(problem));
        let ports = port_list(ports);
        let selection = self.selection(problem).shared();
        let addresses = sorted_set::<_, Vec<_>>(addresses)[..].into();
        Ok(ServiceKind::ClusterIp { addresses, ports, selection })
    }
}

impl Raw for RawService {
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
