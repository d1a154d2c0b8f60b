//! The model's objects, and the JSON that the API server gives for them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::tests::fixture::{CONTROLLER, OWN};

const DISCOVERY: &str = "etcd-discovery";
const CLIENT: &str = "etcd-client";
/// No pattern of the chart's matches it.
const UNSERVED: &str = "peers";

/// A headless Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    pub namespace: &'static str,
    pub name: &'static str,
}

impl Service {
    pub fn all() -> Vec<Self> {
        let mut all: Vec<Self> = Member::ALL.into_iter().flat_map(Member::services).collect();
        all.sort();
        all.dedup();
        all
    }

    pub fn members(self) -> impl Iterator<Item = Member> {
        Member::ALL.into_iter().filter(move |member| member.namespace() == self.namespace)
    }

    pub fn is_served(self) -> bool {
        self.name != UNSERVED
    }

    /// With one, it selects every Pod of its namespace.
    pub fn has_selector(self) -> bool {
        self != Member::D0.client()
    }

    pub fn publishes_not_ready(self) -> bool {
        self.name != CLIENT
    }

    pub fn dns_name(self) -> String {
        format!("{}.{}.svc.cluster.local.", self.name, self.namespace)
    }
}

/// The Pods of the namespaces `a` to `d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Member {
    A0,
    A1,
    B0,
    /// It is outside the chart's Pod selector.
    B1,
    /// Its subdomain is a Service that the chart doesn't serve.
    C0,
    /// Its `etcd-client` has no selector, and someone else writes the slice.
    D0,
}

impl Member {
    pub const ALL: [Self; 6] = [Self::A0, Self::A1, Self::B0, Self::B1, Self::C0, Self::D0];

    pub fn namespace(self) -> &'static str {
        match self {
            Self::A0 | Self::A1 => "a",
            Self::B0 | Self::B1 => "b",
            Self::C0 => "c",
            Self::D0 => "d",
        }
    }

    pub fn name(self) -> &'static str {
        if matches!(self, Self::A1 | Self::B1) { "etcd-1" } else { "etcd-0" }
    }

    pub fn is_watched(self) -> bool {
        self != Self::B1
    }

    pub fn subdomain(self) -> Service {
        let name = if self == Self::C0 { UNSERVED } else { DISCOVERY };
        Service { namespace: self.namespace(), name }
    }

    pub fn client(self) -> Service {
        Service { namespace: self.namespace(), name: CLIENT }
    }

    pub fn services(self) -> [Service; 2] {
        [self.subdomain(), self.client()]
    }

    pub fn dns_name(self) -> String {
        format!("{}.{}", self.name(), self.subdomain().dns_name())
    }
}

/// The last byte of an address. All namespaces draw on these few, so they are soon reused.
pub type Address = u8;
pub const ADDRESSES: std::ops::RangeInclusive<Address> = 1..=9;
/// Added to a Pod's address, this gives its address on a secondary network.
pub const SECONDARY: Address = 100;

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
        let ready = self.ready || service.publishes_not_ready();
        self.place().filter(|_| service.has_selector()).map(|place| Endpoint { place, ready })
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
    /// Written by a controller for secondary networks.
    OtherSlice(Service),
}

impl Key {
    /// The slices that can list `member` in `service`.
    pub fn slices(service: Service, member: Member) -> impl Iterator<Item = Self> {
        let own = (service == member.subdomain()).then_some(Self::OwnSlice(member));
        [Self::ControllerSlice(service), Self::OtherSlice(service)].into_iter().chain(own)
    }

    pub fn resource(self) -> Resource {
        match self {
            Self::Service(_) => Resource::Services,
            Self::Pod(_) => Resource::Pods,
            Self::OwnSlice(_) | Self::ControllerSlice(_) | Self::OtherSlice(_) => Resource::Slices,
        }
    }

    pub fn is_watched(self) -> bool {
        !matches!(self, Self::Pod(member) if !member.is_watched())
    }

    pub fn service(self) -> Service {
        match self {
            Self::Service(service) | Self::ControllerSlice(service) | Self::OtherSlice(service) => {
                service
            }
            Self::Pod(member) | Self::OwnSlice(member) => member.subdomain(),
        }
    }

    pub fn name(self) -> String {
        match self {
            Self::Service(service) => service.name.into(),
            Self::Pod(member) => member.name().into(),
            Self::OwnSlice(member) => format!("{}-self-{}", self.service().name, member.name()),
            Self::ControllerSlice(service) => format!("{}-abcde", service.name),
            Self::OtherSlice(service) => format!("{}-secondary", service.name),
        }
    }

    pub fn labels(self) -> BTreeMap<&'static str, &'static str> {
        const MANAGER: &str = "endpointslice.kubernetes.io/managed-by";
        const HEADLESS: &str = "service.kubernetes.io/headless";
        let service = ("kubernetes.io/service-name", self.service().name);
        match self {
            Self::Service(_) => [].into(),
            Self::Pod(member) if member.is_watched() => {
                [("app", "etcd"), ("statefulset.kubernetes.io/pod-name", member.name())].into()
            }
            Self::Pod(_) => [("app", "etcd")].into(),
            Self::OwnSlice(_) => [service, (MANAGER, OWN)].into(),
            Self::ControllerSlice(_) => [service, (MANAGER, CONTROLLER), (HEADLESS, "")].into(),
            Self::OtherSlice(_) => [service, (MANAGER, "networks.example")].into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    /// Every slice has only the port `peer`.
    Service {
        has_metrics_port: bool,
    },
    Pod(Pod),
    Slice(BTreeMap<Member, Endpoint>),
}

impl Object {
    pub fn json(&self, key: Key, version: &str) -> Value {
        let service = key.service();
        let mut ports = vec![json!({"name": "peer", "port": 2380})];
        let mut object = match self {
            Self::Service { has_metrics_port } => {
                ports.extend(has_metrics_port.then(|| json!({"name": "metrics", "port": 2381})));
                json!({"spec": {
                    "clusterIP": "None", "ipFamilies": ["IPv4"], "ports": ports,
                    "selector": service.has_selector().then(|| json!({"app": "etcd"})),
                    "publishNotReadyAddresses": service.publishes_not_ready(),
                }})
            }
            Self::Pod(pod) => pod_json(pod, &key.name(), service),
            Self::Slice(endpoints) => {
                let endpoints: Vec<Value> = endpoints
                    .iter()
                    .map(|(member, e)| endpoint_json(*member, e, service))
                    .collect();
                json!({"addressType": "IPv4", "endpoints": endpoints, "ports": ports})
            }
        };
        object["kind"] = json!(key.resource().kind());
        let metadata = &mut object["metadata"];
        metadata["namespace"] = json!(service.namespace);
        metadata["name"] = json!(key.name());
        metadata["labels"] = json!(key.labels());
        metadata["resourceVersion"] = json!(version);
        object
    }
}

fn pod_json(pod: &Pod, name: &str, subdomain: Service) -> Value {
    let created = jiff::Timestamp::from_second(1_700_000_000 + i64::from(pod.uid)).unwrap();
    let phase = match (pod.finished, pod.ready) {
        (true, _) => "Failed",
        (false, true) => "Running",
        (false, false) => "Pending",
    };
    let ready = if pod.ready { "True" } else { "False" };
    json!({
        "metadata": {"uid": format!("uid-{}", pod.uid), "creationTimestamp": created.to_string()},
        "spec": {"hostname": name, "subdomain": subdomain.name},
        "status": {
            "phase": phase, "podIP": pod.address.map(ip),
            "conditions": [{"type": "Ready", "status": ready}],
        },
    })
}

fn endpoint_json(member: Member, endpoint: &Endpoint, service: Service) -> Value {
    json!({
        "addresses": [ip(endpoint.place.address)],
        "hostname": (service == member.subdomain()).then(|| member.name()),
        "conditions": {"ready": endpoint.ready},
        "targetRef": {
            "kind": "Pod", "namespace": member.namespace(), "name": member.name(),
            "uid": format!("uid-{}", endpoint.place.uid),
        },
    })
}
