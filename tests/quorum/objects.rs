//! A plane's objects in the management cluster, as HyperShift through 4.22 has them.

use http::Method;
use serde_json::{Value, json};

use crate::etcd::MEMBERS;
use crate::host::Host;
use crate::support::cluster::Cluster;
use crate::support::objects::{Pod, Service, Slice, namespace};

pub const DISCOVERY: &str = "etcd-discovery";
pub const CLIENT: &str = "etcd-client";

/// A Service's ports: the name, the number, and the name of the container's port.
fn ports(service: &str) -> [(&str, u16, &str); 2] {
    let other =
        if service == CLIENT { ("metrics", 2381, "metrics") } else { ("peer", 2380, "peer") };
    [("etcd-client", 2379, "client"), other]
}

pub fn create_services(cluster: &Cluster) {
    for name in ["hcp", "other"] {
        cluster.create(namespace(name));
    }
    for (space, name) in [("hcp", DISCOVERY), ("hcp", CLIENT), ("other", DISCOVERY)] {
        let ports = ports(name)
            .map(|(name, port, target)| json!({"name": name, "port": port, "targetPort": target}));
        cluster.create(
            Service::headless(space, name)
                .spec("ports", json!(ports))
                .spec("selector", json!({"app": "etcd"}))
                .spec("publishNotReadyAddresses", json!(name == DISCOVERY)),
        );
    }
}

pub fn delete_pods_and_slices(cluster: &Cluster) {
    for path in [
        "/api/v1/namespaces/hcp/pods",
        "/apis/discovery.k8s.io/v1/namespaces/hcp/endpointslices",
        "/apis/discovery.k8s.io/v1/namespaces/other/endpointslices",
    ] {
        cluster.request(Method::DELETE, path, None).unwrap();
    }
}

/// A Pod that has its address and is running its init containers.
pub fn create_pod(cluster: &Cluster, member: usize, host: Host) -> Value {
    let name = format!("etcd-{member}");
    let pod = Pod::member("hcp", DISCOVERY, &name)
        .label("app", "etcd")
        .label("statefulset.kubernetes.io/pod-name", &name)
        .port("client", 2379)
        .port("peer", 2380)
        .port("metrics", 2381);
    let status = Pod::status("Pending", &[&host.address().to_string()]);
    cluster.patch_status(&cluster.create(pod), status)
}

pub fn create_pods(cluster: &Cluster, first: Host) -> Vec<Value> {
    (0..MEMBERS).map(|member| create_pod(cluster, member, Host(first.0 + member))).collect()
}

pub fn address(pod: &Value) -> &str {
    pod["status"]["podIP"].as_str().expect("a Pod's address")
}

/// What the kubelet reports once a Pod's readiness probe passes.
pub fn mark_ready(cluster: &Cluster, pod: &Value) {
    cluster.patch_status(pod, Pod::status("Running", &[address(pod)]));
}

/// What the controller writes when the Service publishes all these Pods.
pub fn create_slice(cluster: &Cluster, service: &str, pods: &[Value]) {
    let mut slice = Slice::controller("hcp", service, "x7k2p");
    for (name, port, _) in ports(service) {
        slice = slice.port(name, "TCP", port);
    }
    for pod in pods {
        slice = match service {
            DISCOVERY => slice.member(pod["spec"]["hostname"].as_str().unwrap(), address(pod)),
            _ => slice.address(address(pod)),
        };
        slice = slice.of_pod(pod);
    }
    cluster.create(slice);
}
