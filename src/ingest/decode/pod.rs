//! A Pod: its names, addresses and named ports, and whether it is ready.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use prost::Message;
use serde::Deserialize;
use smallvec::SmallVec;

use super::Raw;
use super::fields::{Metadata, Time, if_set, labels, lower_case, number, or_empty, port, text};
use crate::model::name;
use crate::model::object::{Key, Object, Pod, Port, Second, Uid, sorted_set};

#[derive(Deserialize, Message)]
#[serde(default)]
pub(super) struct RawPod {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
    #[prost(message, tag = 2)]
    spec: Option<PodSpec>,
    #[prost(message, tag = 3)]
    status: Option<PodStatus>,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    #[prost(message, repeated, tag = 2)]
    #[serde(deserialize_with = "or_empty")]
    containers: Vec<Container>,
    #[prost(string, tag = 10)]
    #[serde(deserialize_with = "text")]
    node_name: String,
    #[prost(bool, optional, tag = 11)]
    host_network: Option<bool>,
    #[prost(string, tag = 16)]
    #[serde(deserialize_with = "text")]
    hostname: String,
    #[prost(string, tag = 17)]
    #[serde(deserialize_with = "text")]
    subdomain: String,
    #[prost(message, repeated, tag = 20)]
    #[serde(deserialize_with = "or_empty")]
    init_containers: Vec<Container>,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    #[prost(message, repeated, tag = 6)]
    #[serde(deserialize_with = "or_empty")]
    ports: Vec<ContainerPort>,
    #[prost(string, tag = 24)]
    #[serde(deserialize_with = "text")]
    restart_policy: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct ContainerPort {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    name: String,
    #[prost(int64, optional, tag = 3)]
    #[serde(deserialize_with = "number")]
    container_port: Option<i64>,
    #[prost(string, tag = 4)]
    #[serde(deserialize_with = "text")]
    protocol: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct PodStatus {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    phase: String,
    #[prost(message, repeated, tag = 2)]
    #[serde(deserialize_with = "or_empty")]
    conditions: Vec<Condition>,
    #[prost(string, tag = 6)]
    #[serde(rename = "podIP", deserialize_with = "text")]
    pod_ip: String,
    #[prost(message, repeated, tag = 12)]
    #[serde(rename = "podIPs", deserialize_with = "or_empty")]
    pod_ips: Vec<PodIp>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct PodIp {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    ip: String,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    r#type: String,
    #[prost(string, tag = 2)]
    #[serde(deserialize_with = "text")]
    status: String,
    #[prost(message, tag = 4)]
    last_transition_time: Option<Time>,
}

impl PodSpec {
    fn member(&self, namespace: &str) -> Result<Option<(Key, CompactString)>, String> {
        match (if_set(&self.subdomain), if_set(&self.hostname)) {
            (Some(service), Some(host)) if name::is_label(host) => {
                Ok(Some((Key::new(namespace, service), lower_case(host))))
            }
            (Some(_), Some(bad)) => Err(format!("hostname '{bad}' is not a DNS label")),
            _ => Ok(None),
        }
    }

    /// Those of its containers, and then of its sidecars.
    fn named_ports(&self, problem: &mut Option<String>) -> Box<[Port]> {
        let sidecars = self.init_containers.iter().filter(|it| it.restart_policy == "Always");
        let ports = self.containers.iter().chain(sidecars).flat_map(|container| &container.ports);
        let named = ports.filter(|it| !it.name.is_empty());
        named.filter_map(|it| port(&it.name, &it.protocol, it.container_port, problem)).collect()
    }
}

impl PodStatus {
    fn addresses(&self) -> Result<Vec<IpAddr>, String> {
        let listed = self.pod_ips.iter().map(|entry| &entry.ip);
        (listed.chain([&self.pod_ip]).filter(|ip| !ip.is_empty()))
            .map(|ip| ip.parse().map_err(|_| format!("podIP '{ip}' is not an address")))
            .collect()
    }

    fn changed(&self) -> Option<Second> {
        (self.conditions.iter())
            .filter(|it| matches!(&*it.r#type, "Ready" | "PodReadyToStartContainers"))
            .filter_map(|it| it.last_transition_time?.second())
            .max()
    }

    fn is_ready(&self) -> bool {
        self.conditions
            .iter()
            .any(|it| it.r#type == "Ready" && it.status.eq_ignore_ascii_case("true"))
    }
}

impl RawPod {
    fn read(self, key: Key, problem: &mut Option<String>) -> Result<Pod, String> {
        let spec = self.spec.unwrap_or_default();
        let status = self.status.unwrap_or_default();
        let terminating = self.metadata.is_being_deleted();
        Ok(Pod {
            version: self.metadata.version(),
            created: self.metadata.created(),
            changed: status.changed().filter(|_| !terminating),
            uid: if_set(&self.metadata.uid).map(Uid::new),
            node: if_set(&spec.node_name).map(Uid::new),
            member: spec.member(key.namespace())?,
            addresses: SmallVec::from_slice(&sorted_set::<_, Vec<_>>(status.addresses()?)),
            ports: spec.named_ports(problem),
            host_network: spec.host_network.unwrap_or(false),
            ready: status.is_ready(),
            terminating,
            finished: matches!(&*status.phase, "Succeeded" | "Failed"),
            past_grace: self.metadata.deletion_grace_period_seconds == Some(0),
            labels: labels(&self.metadata.labels),
            key,
        })
    }
}

impl Raw for RawPod {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object> {
        match self.read(key, problem) {
            Ok(pod) => Some(Object::Pod(Arc::new(pod))),
            Err(cause) => {
                *problem = Some(cause);
                None
            }
        }
    }

    /// A Pod that we can't read gives no address and disproves nothing.
    fn placeholder(_: Metadata, _: Key) -> Option<Object> {
        None
    }
}
