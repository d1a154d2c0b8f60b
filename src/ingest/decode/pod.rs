use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use serde::Deserialize;

use super::{Metadata, Raw, RawLabels, RawPort, Text, labels, lower_case, text};
use crate::model::name;
use crate::model::object::{Key, Object, Pod, Uid, sorted_set};

#[derive(Deserialize)]
pub(super) struct RawPod {
    metadata: Metadata<RawLabels>,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    hostname: Option<Text>,
    subdomain: Option<Text>,
    host_network: Option<bool>,
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    ports: Option<Vec<RawPort>>,
    restart_policy: Option<Text>,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<Text>,
    #[serde(rename = "podIP")]
    pod_ip: Option<Text>,
    #[serde(rename = "podIPs")]
    pod_ips: Option<Vec<PodIp>>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct PodIp {
    ip: Option<Text>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Option<Text>,
    status: Option<Text>,
}

impl Spec {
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

impl Status {
    fn addresses(&self) -> Result<Vec<IpAddr>, String> {
        let listed = self.pod_ips.iter().flatten().map(|entry| &entry.ip);
        (listed.chain([&self.pod_ip]).filter_map(text))
            .map(|ip| ip.parse().map_err(|_| format!("podIP '{ip}' is not an address")))
            .collect()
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
        let (spec, status) = (self.spec.unwrap_or_default(), self.status.unwrap_or_default());
        let named_ports = spec.ports().filter(|port| text(&port.name).is_some());
        Ok(Pod {
            version: self.metadata.version(),
            created: self.metadata.created(),
            uid: text(&self.metadata.uid).map(Uid::new),
            member: spec.member(key.namespace())?,
            addresses: sorted_set(status.addresses()?),
            ports: named_ports.filter_map(|port| port.slim(problem)).collect(),
            host_network: spec.host_network.unwrap_or(false),
            ready: status.is_ready(),
            terminating: text(&self.metadata.deletion_timestamp).is_some(),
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
        let pod = self.read(key, problem).map_err(|cause| *problem = Some(cause)).ok()?;
        Some(Object::Pod(Arc::new(pod)))
    }

    /// A Pod that we can't read is no witness.
    fn placeholder(_: Metadata<RawLabels>, _: Key) -> Option<Object> {
        None
    }
}
