//! A Pod: its names, addresses and named ports, and whether it is ready.

use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;

use super::Raw;
use super::fields::{Metadata, RawLabels, RawPort, Text, labels, lower_case, text};
use super::protobuf::{self, Message, Value};
use crate::model::name;
use crate::model::object::{Key, Object, Pod, Uid, sorted_set};

#[derive(Default, Deserialize)]
pub(super) struct RawPod {
    metadata: Metadata<RawLabels>,
    spec: Option<PodSpec>,
    status: Option<PodStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    hostname: Option<Text>,
    subdomain: Option<Text>,
    node_name: Option<Text>,
    host_network: Option<bool>,
    containers: Option<Vec<RawContainer>>,
    init_containers: Option<Vec<RawContainer>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawContainer {
    ports: Option<Vec<RawPort>>,
    restart_policy: Option<Text>,
}

#[derive(Default, Deserialize)]
struct PodStatus {
    phase: Option<Text>,
    #[serde(rename = "podIP")]
    pod_ip: Option<Text>,
    #[serde(rename = "podIPs")]
    pod_ips: Option<Vec<PodIp>>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
struct PodIp {
    ip: Option<Text>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Condition {
    r#type: Option<Text>,
    last_transition_time: Option<Text>,
    status: Option<Text>,
}

impl PodSpec {
    fn member(&self, namespace: &str) -> Result<Option<(Key, CompactString)>, String> {
        match (text(&self.subdomain), text(&self.hostname)) {
            (Some(service), Some(host)) if name::is_label(host) => {
                Ok(Some((Key::new(namespace, service).shared(), lower_case(host))))
            }
            (Some(_), Some(bad)) => Err(format!("hostname '{bad}' is not a DNS label")),
            _ => Ok(None),
        }
    }

    /// Those of its containers, and then of its sidecars.
    fn ports(&self) -> impl Iterator<Item = &RawPort> {
        let sidecars = (self.init_containers.iter().flatten())
            .filter(|container| text(&container.restart_policy) == Some("Always"));
        self.containers.iter().flatten().chain(sidecars).flat_map(|c| c.ports.iter().flatten())
    }
}

impl PodStatus {
    fn addresses(&self) -> Result<Vec<IpAddr>, String> {
        let listed = self.pod_ips.iter().flatten().map(|entry| &entry.ip);
        (listed.chain([&self.pod_ip]).filter_map(text))
            .map(|ip| ip.parse().map_err(|_| format!("podIP '{ip}' is not an address")))
            .collect()
    }

    fn changed(&self) -> Option<Timestamp> {
        let conditions = self.conditions.iter().flatten();
        conditions
            .filter(|it| matches!(text(&it.r#type), Some("Ready" | "PodReadyToStartContainers")))
            .filter_map(|it| text(&it.last_transition_time)?.parse().ok())
            .max()
    }

    fn is_ready(&self) -> bool {
        self.conditions.iter().flatten().any(|condition| {
            text(&condition.r#type) == Some("Ready")
                && text(&condition.status).is_some_and(|s| s.eq_ignore_ascii_case("true"))
        })
    }
}

impl RawPod {
    fn read(self, key: Key, problem: &mut Option<String>) -> Result<Pod, String> {
        let spec = self.spec.unwrap_or_default();
        let status = self.status.unwrap_or_default();
        let named_ports = spec.ports().filter(|port| text(&port.name).is_some());
        let terminating = text(&self.metadata.deletion_timestamp).is_some();
        Ok(Pod {
            version: self.metadata.version(),
            created: self.metadata.created(),
            changed: status.changed().filter(|_| !terminating),
            uid: text(&self.metadata.uid).map(Uid::new),
            node: text(&spec.node_name).map(Uid::new),
            member: spec.member(key.namespace())?,
            addresses: sorted_set(status.addresses()?),
            ports: named_ports.filter_map(|port| port.slim(problem)).collect(),
            host_network: spec.host_network.unwrap_or(false),
            ready: status.is_ready(),
            terminating,
            finished: matches!(text(&status.phase), Some("Succeeded" | "Failed")),
            past_grace: text(&self.metadata.deletion_grace_period_seconds) == Some("0"),
            labels: labels(self.metadata.labels),
            key,
        })
    }
}

impl Raw for RawPod {
    type Labels = RawLabels;

    fn metadata(&self) -> &Metadata<RawLabels> {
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
    fn placeholder(_: Metadata<RawLabels>, _: Key) -> Option<Object> {
        None
    }
}

impl Message for RawPod {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.metadata = value.message()?,
            2 => self.spec = Some(value.message()?),
            3 => self.status = Some(value.message()?),
            _ => {}
        }
        Ok(())
    }
}

impl Message for PodSpec {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            2 => self.containers.get_or_insert_default().push(value.message()?),
            10 => self.node_name = Some(value.text()?),
            11 => self.host_network = Some(value.flag()?),
            16 => self.hostname = Some(value.text()?),
            17 => self.subdomain = Some(value.text()?),
            20 => self.init_containers.get_or_insert_default().push(value.message()?),
            _ => {}
        }
        Ok(())
    }
}

impl Message for RawContainer {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            6 => self.ports.get_or_insert_default().push(RawPort::from_protobuf(value, 4)?),
            24 => self.restart_policy = Some(value.text()?),
            _ => {}
        }
        Ok(())
    }
}

impl Message for PodStatus {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.phase = Some(value.text()?),
            2 => self.conditions.get_or_insert_default().push(value.message()?),
            6 => self.pod_ip = Some(value.text()?),
            12 => self.pod_ips.get_or_insert_default().push(value.message()?),
            _ => {}
        }
        Ok(())
    }
}

impl Message for PodIp {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        if number == 1 {
            self.ip = Some(value.text()?);
        }
        Ok(())
    }
}

impl Message for Condition {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.r#type = Some(value.text()?),
            2 => self.status = Some(value.text()?),
            4 => self.last_transition_time = value.time()?,
            _ => {}
        }
        Ok(())
    }
}
