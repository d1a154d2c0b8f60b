//! Random Services and Pods, and their JSON.

use fastrand::Rng;
use serde_json::{Value, json};

use super::stage::{DOOMED_NODE, NODE, WATCHED_LABEL};
use crate::support::objects;

pub const SERVICES: [&str; 4] =
    ["etcd-discovery", "etcd-client", "etcd-discovery-events", "etcd-client-events"];
/// The labels that Services select by. Each has the value `yes`.
pub const LABELS: [&str; 2] = ["etcd", "events"];
const PODS_AT_FIRST: usize = 6;

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

pub fn one_in(rng: &mut Rng, count: u8) -> bool {
    rng.u8(..count) == 0
}

pub fn random_labels(rng: &mut Rng) -> &'static [&'static str] {
    pick(rng, &[&LABELS[..], &LABELS, &LABELS, &["etcd"], &["events"], &[]])
}

pub fn label_map(labels: &[&str]) -> Value {
    labels.iter().map(|&label| (label, "yes")).collect()
}

/// One namespace.
#[derive(Debug)]
pub struct Plane {
    pub name: String,
    pub services: Vec<Service>,
    pub pods: Vec<Pod>,
    /// Every address and every hostname that a Pod has had.
    pub addresses: Vec<String>,
    pub hostnames: Vec<String>,
    number: u8,
}

#[derive(Debug)]
pub struct Service {
    pub name: &'static str,
    pub publishes_unready: bool,
    /// It is created while the controller is stopped, so it has no slices.
    pub is_late: bool,
    selector: &'static [&'static str],
    families: &'static [&'static str],
    ports: Vec<Value>,
}

#[derive(Clone, Debug)]
pub struct Pod {
    pub name: String,
    pub hostname: Option<String>,
    pub subdomain: Option<&'static str>,
    pub labels: &'static [&'static str],
    /// Whether it has the label of `--pod-selector`.
    pub is_watched: bool,
    pub node: &'static str,
    pub addresses: Vec<String>,
    pub phase: &'static str,
    pub is_ready: bool,
    pub is_terminating: bool,
    /// The number of the container port named `client`.
    client_port: Option<u16>,
}

impl Plane {
    pub fn random(rng: &mut Rng, number: u8) -> Self {
        let mut plane = Self {
            name: format!("plane-{number}"),
            services: SERVICES.map(|name| Service::random(rng, name)).into(),
            pods: Vec::new(),
            addresses: Vec::new(),
            hostnames: Vec::new(),
            number,
        };
        for index in 0..PODS_AT_FIRST {
            let pod = plane.random_pod(rng, format!("etcd-{index}"));
            plane.pods.push(pod);
        }
        if number.is_multiple_of(3) {
            plane.plant_twins(pick(rng, &SERVICES));
        }
        plane
    }

    /// Chance alone seldom gives one hostname to two Pods that are both served.
    fn plant_twins(&mut self, subdomain: &'static str) {
        self.hostnames.push("twin".into());
        for pod in &mut self.pods[..2] {
            pod.hostname = Some("twin".into());
            pod.subdomain = Some(subdomain);
            pod.labels = &LABELS;
            pod.phase = "Running";
            pod.is_ready = true;
        }
    }

    /// Addresses that no Pod has had: of one family, of both, or none.
    pub fn new_addresses(&mut self, rng: &mut Rng) -> Vec<String> {
        let host = self.addresses.len() + 1;
        let ipv4 = format!("10.{}.0.{host}", self.number);
        let ipv6 = format!("fd01:{}::{host}", self.number);
        let addresses = match rng.u8(..10) {
            0 => vec![],
            1 | 2 => vec![ipv4],
            3 => vec![ipv6],
            4 | 5 => vec![ipv6, ipv4],
            _ => vec![ipv4, ipv6],
        };
        self.addresses.extend(addresses.clone());
        addresses
    }

    pub fn random_pod(&mut self, rng: &mut Rng, name: String) -> Pod {
        let mut hostname = (!one_in(rng, 5)).then(|| name.clone());
        let mut subdomain = (!one_in(rng, 5)).then(|| pick(rng, &SERVICES));
        if let Some(twin) = self.pods.last().filter(|pod| pod.is_watched && one_in(rng, 6)) {
            hostname = twin.hostname.clone();
            subdomain = twin.subdomain;
        }
        self.hostnames.extend(hostname.clone());
        let phase = pick(rng, &["Running", "Running", "Running", "Running", "Pending"]);
        Pod {
            name,
            hostname,
            subdomain,
            labels: random_labels(rng),
            is_watched: true,
            node: if one_in(rng, 8) { DOOMED_NODE } else { NODE },
            addresses: self.new_addresses(rng),
            phase,
            is_ready: phase == "Running" && !one_in(rng, 6),
            is_terminating: false,
            client_port: pick(rng, &[Some(2379), Some(2379), Some(12379), None]),
        }
    }

    /// The other Pods with this one's hostname and subdomain.
    pub fn twins_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Pod> {
        let others = self.pods.iter().filter(|other| other.name != pod.name);
        others.filter(|other| pod.member().is_some() && other.member() == pod.member())
    }
}

impl Service {
    fn random(rng: &mut Rng, name: &'static str) -> Self {
        let ports = [
            json!({ "name": "peer", "port": 2380, "targetPort": pick(rng, &[2380, 12380]) }),
            json!({ "name": "client", "port": 2379, "targetPort": "client" }),
        ];
        Self {
            name,
            publishes_unready: one_in(rng, 3),
            is_late: one_in(rng, 6),
            selector: pick(rng, &[&["etcd"][..], &["events"], &LABELS]),
            families: pick(rng, &[&["IPv4"][..], &["IPv6"], &["IPv4", "IPv6"], &["IPv6", "IPv4"]]),
            ports: ports.into_iter().filter(|_| !one_in(rng, 4)).collect(),
        }
    }

    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.iter().all(|label| pod.labels.contains(label))
    }

    pub fn json(&self, namespace: &str) -> Value {
        let policy = if self.families.len() > 1 { "RequireDualStack" } else { "SingleStack" };
        objects::Service::headless(namespace, self.name)
            .spec("selector", label_map(self.selector))
            .spec("publishNotReadyAddresses", json!(self.publishes_unready))
            .spec("ipFamilies", json!(self.families))
            .spec("ipFamilyPolicy", json!(policy))
            .spec("ports", json!(self.ports))
            .into()
    }
}

impl Pod {
    /// Its hostname and its subdomain, if it has both.
    pub fn member(&self) -> Option<(&str, &str)> {
        self.hostname.as_deref().zip(self.subdomain)
    }

    pub fn has_finished(&self) -> bool {
        matches!(self.phase, "Succeeded" | "Failed")
    }

    /// As a merge patch, in which null removes a label.
    pub fn label_patch(&self) -> Value {
        let mut labels = json!({ WATCHED_LABEL: self.is_watched.then_some(&self.name) });
        for label in LABELS {
            labels[label] = json!(self.labels.contains(&label).then_some("yes"));
        }
        json!({ "metadata": { "labels": labels } })
    }

    pub fn json(&self, namespace: &str) -> Value {
        let mut labels = label_map(self.labels);
        labels[WATCHED_LABEL] = json!(self.name);
        let port = self.client_port.map(|port| json!({ "name": "client", "containerPort": port }));
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "namespace": namespace, "name": self.name, "labels": labels },
            "spec": {
                "hostname": self.hostname,
                "subdomain": self.subdomain,
                "nodeName": self.node,
                "containers": [{ "name": "main", "image": "none", "ports": Vec::from_iter(port) }],
            },
        })
    }

    pub fn status(&self) -> Value {
        let addresses: Vec<_> = self.addresses.iter().map(String::as_str).collect();
        let mut status = objects::Pod::status(self.phase, &addresses);
        status["conditions"][0]["status"] = json!(if self.is_ready { "True" } else { "False" });
        status
    }
}
