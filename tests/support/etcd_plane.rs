//! The objects of a hosted control plane's etcd, under the names that HyperShift gives them.

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::objects::{self, Pod, Service, Slice};

/// Names every member that has an address.
pub const DISCOVERY: &str = "etcd-discovery";
/// Has the ready members, by their dashed addresses.
pub const CLIENT: &str = "etcd-client";

/// Creates the namespace and its two Services, which select the same Pods.
pub fn create(cluster: &Cluster, namespace: &str) {
    let service =
        |name| Service::headless(namespace, name).spec("selector", json!({ "app": "etcd" }));
    cluster.create(objects::namespace(namespace));
    cluster.create(service(CLIENT).port("client", "TCP", 2379));
    cluster.create(
        service(DISCOVERY).port("peer", "TCP", 2380).spec("publishNotReadyAddresses", json!(true)),
    );
}

/// A StatefulSet's Pod that both Services select.
pub fn pod(namespace: &str, subdomain: &str, name: &str) -> Pod {
    let pod = Pod::member(namespace, subdomain, name).label("app", "etcd");
    pod.label("statefulset.kubernetes.io/pod-name", name)
}

/// The slice with which a Pod says that it has this address.
pub fn own_slice(pod: &Value, address: &str) -> Slice {
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    let slice = Slice::self_registered(namespace, DISCOVERY, name, address);
    slice.port("peer", "TCP", 2380).of_pod(pod)
}

/// The full name of something in a namespace, such as `etcd-0.etcd-discovery`.
pub fn name(relative: &str, namespace: &str) -> String {
    format!("{relative}.{namespace}.svc.cluster.local.")
}
