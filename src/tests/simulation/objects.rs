//! The model's objects, and the JSON that the API server gives for them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::tests::fixture::{CONTROLLER, OWN};

/// A headless Service that selects every Pod of its namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    pub namespace: &'static str,
    pub name: &'static str,
    pub publishes_not_ready: bool,
}

pub const DISCOVERY: &str = "etcd-discovery";

/// The members of a StatefulSet in each of the namespaces `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    A0,
    A1,
    B0,
    B1,
    /// Its Service publishes only ready addresses.
    C0,
}

impl Member {
    pub const ALL: [Self; 5] = [Self::A0, Self::A1, Self::B0, Self::B1, Self::C0];

    pub fn namespace(self) -> &'static str {
        match self {
            Self::A0 | Self::A1 => "a",
            Self::B0 | Self::B1 => "b",
            Self::C0 => "c",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::A0 | Self::B0 | Self::C0 => "etcd-0",
            Self::A1 | Self::B1 => "etcd-1",
        }
    }

    /// The one that its `spec.subdomain` names.
    pub fn service(self) -> Service {
        let publishes_not_ready = self != Self::C0;
        Service { namespace: self.namespace(), name: DISCOVERY, publishes_not_ready }
    }

    pub fn dns_name(self) -> String {
        format!("{}.{DISCOVERY}.{}.svc.cluster.local.", self.name(), self.namespace())
    }
}

/// The last byte of an address. All namespaces draw on these few, so they are soon reused.
pub type Address = u8;
pub const ADDRESSES: std::ops::RangeInclusive<Address> = 1..=9;

pub fn ip(address: Address) -> Ipv4Addr {
    Ipv4Addr::new(10, 0, 0, address)
}

/// Counts up, so it also orders Pods by their creation.
pub type Uid = u32;

/// One Pod at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub uid: Uid,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pod {
    pub uid: Uid,
    pub address: Option<Address>,
    pub ready: bool,
    pub finished: bool,
}

impl Pod {
    pub fn place(self) -> Option<Place> {
        self.address.filter(|_| !self.finished).map(|address| Place { uid: self.uid, address })
    }

    /// What the EndpointSlice controller writes for it.
    pub fn endpoint(self, service: Service) -> Option<Endpoint> {
        let ready = self.ready || service.publishes_not_ready;
        self.place().map(|place| Endpoint { place, ready })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Endpoint {
    pub place: Place,
    pub ready: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Services,
    Slices,
    Pods,
}

impl Resource {
    pub const ALL: [Self; 3] = [Self::Services, Self::Slices, Self::Pods];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Services => "Service",
            Self::Slices => "EndpointSlice",
            Self::Pods => "Pod",
        }
    }

    /// Resources may live in different etcds, so their versions say nothing about each other.
    pub fn first_version(self) -> usize {
        match self {
            Self::Services => 100_000,
            Self::Slices => 500_000,
            Self::Pods => 1_000,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Service(Service),
    Pod(Member),
    OwnSlice(Member),
    ControllerSlice(Service),
}

impl Key {
    pub fn resource(self) -> Resource {
        match self {
            Self::Service(_) => Resource::Services,
            Self::Pod(_) => Resource::Pods,
            Self::OwnSlice(_) | Self::ControllerSlice(_) => Resource::Slices,
        }
    }

    pub fn namespace(self) -> &'static str {
        match self {
            Self::Service(service) | Self::ControllerSlice(service) => service.namespace,
            Self::Pod(member) | Self::OwnSlice(member) => member.namespace(),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Service(service) => service.name.into(),
            Self::Pod(member) => member.name().into(),
            Self::OwnSlice(member) => format!("{DISCOVERY}-self-{}", member.name()),
            Self::ControllerSlice(service) => format!("{}-abcde", service.name),
        }
    }

    pub fn labels(self) -> BTreeMap<&'static str, &'static str> {
        const SERVICE: &str = "kubernetes.io/service-name";
        const MANAGER: &str = "endpointslice.kubernetes.io/managed-by";
        const HEADLESS: &str = "service.kubernetes.io/headless";
        match self {
            Self::Service(_) => [].into(),
            Self::Pod(_) => [("app", "etcd")].into(),
            Self::OwnSlice(_) => [(SERVICE, DISCOVERY), (MANAGER, OWN)].into(),
            Self::ControllerSlice(service) => {
                [(SERVICE, service.name), (MANAGER, CONTROLLER), (HEADLESS, "")].into()
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Service(Service),
    Pod(Pod),
    Slice(BTreeMap<Member, Endpoint>),
}

impl Object {
    pub fn json(&self, key: Key, version: &str) -> Value {
        let ports = json!([{"name": "peer", "port": 2380, "protocol": "TCP"}]);
        let mut object = match self {
            Self::Service(service) => json!({"spec": {
                "clusterIP": "None", "ipFamilies": ["IPv4"], "selector": {"app": "etcd"},
                "publishNotReadyAddresses": service.publishes_not_ready, "ports": ports,
            }}),
            Self::Pod(pod) => pod_json(pod, &key.name()),
            Self::Slice(endpoints) => {
                let endpoints: Vec<Value> = endpoints.iter().map(endpoint_json).collect();
                json!({"addressType": "IPv4", "endpoints": endpoints, "ports": ports})
            }
        };
        object["kind"] = json!(key.resource().kind());
        let metadata = &mut object["metadata"];
        metadata["namespace"] = json!(key.namespace());
        metadata["name"] = json!(key.name());
        metadata["labels"] = json!(key.labels());
        metadata["resourceVersion"] = json!(version);
        object
    }
}

fn pod_json(pod: &Pod, name: &str) -> Value {
    let created = jiff::Timestamp::from_second(1_700_000_000 + i64::from(pod.uid)).unwrap();
    let phase = match (pod.finished, pod.ready) {
        (true, _) => "Failed",
        (false, true) => "Running",
        (false, false) => "Pending",
    };
    let ready = if pod.ready { "True" } else { "False" };
    json!({
        "metadata": {"uid": format!("uid-{}", pod.uid), "creationTimestamp": created.to_string()},
        "spec": {"hostname": name, "subdomain": DISCOVERY},
        "status": {
            "phase": phase, "podIP": pod.address.map(ip),
            "conditions": [{"type": "Ready", "status": ready}],
        },
    })
}

fn endpoint_json((member, endpoint): (&Member, &Endpoint)) -> Value {
    json!({
        "addresses": [ip(endpoint.place.address)],
        "hostname": member.name(),
        "conditions": {"ready": endpoint.ready},
        "targetRef": {
            "kind": "Pod", "namespace": member.namespace(), "name": member.name(),
            "uid": format!("uid-{}", endpoint.place.uid),
        },
    })
}
