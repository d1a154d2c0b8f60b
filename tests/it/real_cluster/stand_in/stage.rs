//! A cluster with Nodes, its controller and its replicas, and ways to wait until they catch up.

use std::cell::Cell;
use std::collections::BTreeSet;

use http::Method;
use serde_json::{Value, json};

use super::objects::{LABELS, label_map};
use crate::support::cluster::{Cluster, object_path};
use crate::support::objects::{Pod, Service, Slice, namespace};
use crate::support::process::Process;
use crate::support::slicedns::Slicedns;
use crate::support::{programs, wait};

pub const WATCHED_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const NODE: &str = "stays";
pub const DOOMED_NODE: &str = "goes";

const SERVED: &str = "etcd-discovery,etcd-discovery-*,etcd-client,etcd-client-*";
/// The namespace of the objects that show how far a replica has read.
const MARKERS: &str = "markers";

pub struct Stage {
    pub cluster: Cluster,
    markers: Cell<u8>,
}

impl Stage {
    pub fn new() -> Self {
        let cluster = Cluster::start();
        cluster.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": { "name": "pods" },
            "rules": [{ "apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"] }],
        }));
        cluster.bind_cluster_role("pods", "pods", json!({ "kind": "User", "name": "reader" }));
        cluster.create(node(NODE));
        cluster.create(node(DOOMED_NODE));
        cluster.create(namespace(MARKERS));
        cluster.create(
            Service::headless(MARKERS, "etcd-discovery").spec("selector", label_map(&LABELS)),
        );
        Self { cluster, markers: Cell::new(0) }
    }

    pub fn replica(&self) -> Slicedns {
        Slicedns::watching(&self.cluster, &["--service", SERVED, "--pod-selector", WATCHED_LABEL])
    }

    /// It runs until it is dropped. Its default of 20 requests a second would take most of the test.
    #[must_use]
    pub fn start_controller(&self) -> Process {
        Process::spawn(
            programs::command("kube-controller-manager")
                .arg(format!("--kubeconfig={}", self.cluster.kubeconfig().display()))
                .args(["--controllers=endpointslice-controller", "--leader-elect=false"])
                .args(["--secure-port=0", "--kube-api-qps=1000", "--kube-api-burst=1000"]),
        )
    }

    pub fn remove_doomed_node(&self) {
        self.cluster.delete(&node(DOOMED_NODE));
    }

    /// Deletes a Pod with no grace period.
    pub fn remove(&self, pod: &Value) {
        let path = format!("{}?gracePeriodSeconds=0", object_path(pod));
        self.cluster.request(Method::DELETE, &path, None).expect("delete a Pod");
    }

    /// Waits until the controller has written all that it has to say about every Service.
    ///
    /// A Pod that every Service selects comes and goes. Its coming shows that a pass over the
    /// Service has begun. Passes over one Service don't overlap, so its going shows that this one ended.
    pub fn await_controller(&self) {
        let mut services = BTreeSet::new();
        let all = self.cluster.get("/api/v1/services");
        for service in items(&all).filter(|service| service["spec"]["selector"].is_object()) {
            let metadata = &service["metadata"];
            services.insert((text(&metadata["namespace"]), text(&metadata["name"])));
        }
        let namespaces: BTreeSet<_> = services.iter().map(|(namespace, _)| namespace).collect();
        let mut visitors = Vec::new();
        for namespace in namespaces {
            let pod = self.cluster.create(selected_pod(namespace, "visitor"));
            self.cluster.patch_status(&pod, Pod::status("Running", &["10.254.0.1", "fd01:fe::1"]));
            visitors.push(pod);
        }
        self.await_visited(&services);
        visitors.iter().for_each(|pod| self.remove(pod));
        self.await_visited(&BTreeSet::new());
    }

    fn await_visited(&self, expected: &BTreeSet<(String, String)>) {
        wait::within(wait::STARTUP, "the controller to catch up", || {
            let slices = self.cluster.get("/apis/discovery.k8s.io/v1/endpointslices");
            let mut visited = BTreeSet::new();
            for slice in items(&slices) {
                let mut endpoints = slice["endpoints"].as_array().into_iter().flatten();
                if endpoints.any(|endpoint| endpoint["targetRef"]["name"] == "visitor") {
                    let metadata = &slice["metadata"];
                    let service = &metadata["labels"]["kubernetes.io/service-name"];
                    visited.insert((text(&metadata["namespace"]), text(service)));
                }
            }
            match visited.symmetric_difference(expected).next() {
                Some(service) => Err(format!("{service:?} is behind")),
                None => Ok(()),
            }
        });
    }

    /// Waits until a replica has every Service, slice and Pod so far, by writing one more of each.
    pub fn await_replica(&self, replica: &Slicedns) {
        let number = self.markers.get() + 1;
        self.markers.set(number);
        let service = format!("etcd-client-{number}");
        let slice_address = format!("10.255.0.{number}");
        self.cluster.create(Service::headless(MARKERS, &service));
        self.cluster.create(Slice::hand_made(MARKERS, &service, "a").address(&slice_address));

        let hostname = format!("marker-{number}");
        let pod_address = format!("10.255.1.{number}");
        let mut pod = selected_pod(MARKERS, &hostname);
        pod["metadata"]["labels"][WATCHED_LABEL] = json!(hostname);
        self.cluster
            .patch_status(&self.cluster.create(pod), Pod::status("Running", &[&pod_address]));

        let member = format!("{hostname}.etcd-discovery");
        for (name, address) in [(service, slice_address), (member, pod_address)] {
            let name = format!("{name}.{MARKERS}.svc.cluster.local.");
            replica.udp().eventually(&format!("{name} A"), &format!("{name} 5 IN A {address}"));
        }
    }
}

/// A Pod of `etcd-discovery` on a Node that exists, with every label that Services select by.
pub fn selected_pod(namespace: &str, name: &str) -> Value {
    let mut pod = Value::from(Pod::member(namespace, "etcd-discovery", name));
    pod["metadata"]["labels"] = label_map(&LABELS);
    pod["spec"]["nodeName"] = json!(NODE);
    pod
}

fn node(name: &str) -> Value {
    json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name } })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().expect("a list").iter()
}

fn text(value: &Value) -> String {
    value.as_str().expect("a string").to_owned()
}
