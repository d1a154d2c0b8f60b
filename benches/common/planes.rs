//! The density workload: hosted control planes, as a management cluster holds them.

// Each benchmark uses only a part of it.
#![allow(dead_code)]

use std::net::Ipv4Addr;

use serde_json::{Value, json};

pub const MEMBERS: usize = 3;
pub const PLAIN_SERVICES: usize = 28;
const ETCD_SERVICES: [&str; 2] = ["etcd-discovery", "etcd-client"];
pub const NODE: &str = "worker";
const VOLUMES: [&str; 6] =
    ["peer-tls", "server-tls", "client-tls", "etcd-ca", "etcd-metrics-ca", "cluster-state"];
pub const CONTROLLER: &str = "endpointslice-controller.k8s.io";
pub const SELF_REGISTERED: &str = "etcd-self-register.hypershift.openshift.io";

/// One namespace with 30 Services, 33 slices, three etcd Pods and a Pod of another StatefulSet.
#[derive(Clone, Copy)]
pub struct Plane(pub usize);

/// What a member's slices say of it.
#[derive(Clone, Default)]
pub struct Incarnation {
    /// Each replacement of a member's Pod is a new generation, at a new address.
    pub generation: usize,
    pub uid: Option<String>,
}

impl Plane {
    pub fn namespace(self) -> String {
        format!(
            "ocm-production-{:024x}-hcp-{:05}",
            (self.0 as u128 + 1) * 0x9e37_79b9_7f4a_7c15,
            self.0
        )
    }

    /// As etcd writes it, without the zone.
    pub fn member_name(self, member: usize) -> String {
        format!("etcd-{member}.etcd-discovery.{}.svc", self.namespace())
    }

    pub fn member_address(self, member: usize, generation: usize) -> Ipv4Addr {
        Ipv4Addr::from_bits(
            0x0a80_0000 + (((generation % 32) << 17) + self.0 * 4 + member + 1) as u32,
        )
    }

    /// The Services and slices.
    pub fn objects(self, members: &[Incarnation; MEMBERS]) -> Vec<Value> {
        let mut objects = self.etcd_services().to_vec();
        objects.extend(ETCD_SERVICES.map(|name| self.etcd_slice(name, members)));
        objects.extend((0..MEMBERS).map(|member| self.own_slice(member, &members[member])));
        for index in 0..PLAIN_SERVICES {
            let name = format!("component-{index}");
            let cluster_ip = self.cluster_ip(index);
            let endpoints = (0..3).map(|pod| {
                self.endpoint(
                    &format!("{name}-7d9c6b5f48-{pod}"),
                    self.other_pods_address(index, pod),
                    0,
                )
            });
            objects.push(self.service(&name, &name, &cluster_ip.to_string()));
            objects.push(self.slice(
                &format!("{name}-x7k2p"),
                &name,
                CONTROLLER,
                endpoints.collect(),
            ));
        }
        objects
    }

    pub fn etcd_services(self) -> [Value; 2] {
        ETCD_SERVICES.map(|name| self.service(name, "etcd", "None"))
    }

    /// Of the Service `component-INDEX`.
    pub fn cluster_ip(self, index: usize) -> Ipv4Addr {
        Ipv4Addr::from_bits(0xac10_0100 + (self.0 * PLAIN_SERVICES + index) as u32)
    }

    /// Of one of that Service's three Pods.
    pub fn other_pods_address(self, index: usize, pod: usize) -> Ipv4Addr {
        Ipv4Addr::from_bits(0x0a00_0001 + ((self.0 * PLAIN_SERVICES + index) * 3 + pod) as u32)
    }

    /// The controller's slice.
    pub fn etcd_slice(self, service: &str, members: &[Incarnation; MEMBERS]) -> Value {
        let endpoints =
            (0..MEMBERS).map(|m| self.member_endpoint(m, &members[m], service == "etcd-discovery"));
        let mut slice =
            self.slice(&format!("{service}-x7k2p"), service, CONTROLLER, endpoints.collect());
        slice["metadata"]["labels"]["service.kubernetes.io/headless"] = json!("");
        slice
    }

    pub fn own_slice(self, member: usize, now: &Incarnation) -> Value {
        let endpoints = vec![self.member_endpoint(member, now, true)];
        self.slice(
            &format!("etcd-discovery-self-etcd-{member}"),
            "etcd-discovery",
            SELF_REGISTERED,
            endpoints,
        )
    }

    /// With no status yet. Once stored, it is about 20 KB of JSON, as a real one is.
    pub fn pod(self, member: usize) -> Value {
        let name = format!("etcd-{member}");
        let init_containers = ["ensure-dns", "reset-member"].map(|name| self.container(name));
        let containers = ["etcd", "etcd-metrics", "healthz"].map(|name| self.container(name));
        let volumes = VOLUMES.map(|name| json!({"name": name, "secret": {"secretName": name}}));
        let labels = json!({
            "app": "etcd",
            "apps.kubernetes.io/pod-index": member.to_string(),
            "controller-revision-hash": format!("etcd-{:010x}", self.0),
            "hypershift.openshift.io/control-plane-component": "etcd",
            "hypershift.openshift.io/hosted-control-plane": self.namespace(),
            "statefulset.kubernetes.io/pod-name": name,
        });
        json!({
            "apiVersion": "v1", "kind": "Pod",
            "metadata": {"namespace": self.namespace(), "name": name, "labels": labels},
            "spec": {
                "hostname": name, "subdomain": "etcd-discovery", "nodeName": NODE,
                "initContainers": init_containers, "containers": containers, "volumes": volumes,
            },
        })
    }

    /// It is in no Service that the chart serves, but the chart's selector takes it in.
    pub fn other_stateful_pod(self) -> Value {
        let mut pod = self.pod(MEMBERS);
        let (name, app) = (json!("prometheus-0"), json!("prometheus"));
        pod["metadata"]["name"] = name.clone();
        pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name.clone();
        pod["metadata"]["labels"]["app"] = app.clone();
        pod["spec"]["hostname"] = name;
        pod["spec"]["subdomain"] = app;
        pod
    }

    fn container(self, name: &str) -> Value {
        let settings = (0..10).map(|n| {
            let value = format!("https://etcd-{n}.etcd-discovery.{}.svc:2380", self.namespace());
            json!({"name": format!("ETCD_SETTING_NUMBER_{n}"), "value": value})
        });
        let mounts = VOLUMES.map(|name| json!({"name": name, "mountPath": format!("/etc/{name}")}));
        json!({
            "name": name, "image": format!("example.invalid/release@sha256:{:064x}", self.0),
            "env": settings.collect::<Vec<_>>(), "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "300m", "memory": "600Mi"}},
        })
    }

    pub fn pod_status(self, member: usize, generation: usize) -> Value {
        let address = self.member_address(member, generation);
        let conditions = json!([{"type": "Ready", "status": "True"}]);
        json!({"podIP": address, "podIPs": [{"ip": address}], "conditions": conditions})
    }

    fn member_endpoint(self, member: usize, now: &Incarnation, has_hostname: bool) -> Value {
        let name = format!("etcd-{member}");
        let mut endpoint =
            self.endpoint(&name, self.member_address(member, now.generation), member);
        endpoint["targetRef"]["uid"] = json!(now.uid);
        if has_hostname {
            endpoint["hostname"] = json!(name);
        }
        endpoint
    }

    fn endpoint(self, pod: &str, address: Ipv4Addr, node: usize) -> Value {
        json!({
            "addresses": [address], "conditions": {"ready": true, "serving": true, "terminating": false},
            "nodeName": format!("worker-{}", (self.0 + node) % 250),
            "targetRef": {"kind": "Pod", "namespace": self.namespace(), "name": pod},
        })
    }

    fn service(self, name: &str, app: &str, cluster_ip: &str) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": self.namespace(), "name": name, "labels": {"app": app}},
            "spec": {
                "clusterIP": cluster_ip, "selector": {"app": app}, "ports": ports(name),
                "publishNotReadyAddresses": name == "etcd-discovery",
            },
        })
    }

    fn slice(self, name: &str, service: &str, manager: &str, endpoints: Vec<Value>) -> Value {
        json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {
                "namespace": self.namespace(), "name": name,
                "labels": {"kubernetes.io/service-name": service, "endpointslice.kubernetes.io/managed-by": manager},
            },
            "addressType": "IPv4", "endpoints": endpoints, "ports": ports(service),
        })
    }
}

fn ports(service: &str) -> Value {
    match service {
        "etcd-discovery" => {
            json!([{"name": "peer", "port": 2380}, {"name": "etcd-client", "port": 2379}])
        }
        "etcd-client" => {
            json!([{"name": "etcd-client", "port": 2379}, {"name": "metrics", "port": 2381}])
        }
        _ => json!([{"name": "https", "port": 8443}]),
    }
}
