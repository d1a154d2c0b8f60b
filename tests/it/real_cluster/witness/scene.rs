//! One etcd member's objects, and replicas that run as the chart runs them.

use std::cell::Cell;
use std::fs;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::dns::while_asking;
use crate::support::http_relay::HttpRelay;
use crate::support::objects::{self, Pod, Service, Slice};
use crate::support::shipped;
use crate::support::slicedns::{self, Slicedns};

pub const LAG_MEMBERS: &str = "slicedns_controller_lag_members";

/// A namespace, a headless Service, a Pod label and an account, all of one name.
pub struct Scene {
    pub cluster: Arc<Cluster>,
    pub name: String,
    pub service: Value,
    token: String,
    markers: Cell<u8>,
}

impl Scene {
    pub fn new(name: &str) -> Self {
        Self::with_pod_verbs(name, &["list", "watch"])
    }

    pub fn with_pod_verbs(name: &str, pod_verbs: &[&str]) -> Self {
        let cluster = Cluster::shared();
        cluster.create(objects::namespace(name));
        let service = cluster.create(
            Service::headless(name, name)
                .port("peer", "TCP", 2380)
                .spec("selector", json!({ "app": name }))
                .spec("publishNotReadyAddresses", json!(true)),
        );
        cluster.create(role(name, pod_verbs));
        cluster.create(json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": { "namespace": name, "name": name },
        }));
        cluster.bind_cluster_role(
            name,
            name,
            json!({ "kind": "ServiceAccount", "namespace": name, "name": name }),
        );
        let token = cluster.token(name, name);
        Self { cluster, name: name.into(), service, token, markers: Cell::new(0) }
    }

    /// The chart's arguments, with this scene's Service and label, and without its fixed ports.
    pub fn arguments(&self) -> Vec<String> {
        let base = fs::read_to_string(shipped("deploy/base/slicedns.yaml")).unwrap();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&base).unwrap();
        let deployment = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let shipped = container["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let adapt = |argument: &str| match argument.split('=').next() {
            Some("--listen" | "--admin-listen") => None,
            Some("--service") => Some(format!("--service={}", self.name)),
            Some("--pod-selector") => Some(format!("--pod-selector=app={}", self.name)),
            _ => Some(argument.to_owned()),
        };
        shipped.filter_map(adapt).collect()
    }

    pub fn command(&self, relay: Option<&HttpRelay>, arguments: &[String]) -> Command {
        let url = match relay {
            Some(relay) => relay.url(&self.token),
            None => format!("https://{}", self.cluster.addr),
        };
        let user = json!({ "token": self.token });
        let kubeconfig = self.cluster.write_kubeconfig_for(&self.name, &url, user);
        let mut command = slicedns::command();
        command.args(arguments).arg("--kubeconfig").arg(kubeconfig);
        command
    }

    pub fn replica(&self) -> Slicedns {
        Slicedns::start(&mut self.command(None, &self.arguments()))
    }

    pub fn replica_behind(&self, relay: &HttpRelay) -> Slicedns {
        Slicedns::start(&mut self.command(Some(relay), &self.arguments()))
    }

    /// A Pod that has no address yet.
    pub fn create_pod(&self, name: &str) -> Value {
        self.cluster.create(Pod::member(&self.name, &self.name, name).label("app", &self.name))
    }

    /// Reports an address, as a kubelet does while the init containers run.
    pub fn set_address(&self, pod: &Value, address: &str) -> Value {
        self.cluster.patch_status(pod, Pod::status("Pending", &[address]))
    }

    pub fn start_pod(&self, address: &str) -> Value {
        self.set_address(&self.create_pod("etcd-0"), address)
    }

    /// `etcd-0`, with its own slice and the controller's.
    pub fn start_member(&self, address: &str) -> Value {
        let pod = self.start_pod(address);
        self.cluster.create(self.own_slice(&pod));
        self.cluster.create(self.controller_slice(&pod));
        pod
    }

    pub fn replace_pod(&self, pod: &Value, address: &str) -> Value {
        self.cluster.delete(pod);
        self.start_pod(address)
    }

    pub fn controller_slice(&self, pod: &Value) -> Slice {
        let slice = Slice::controller(&self.name, &self.name, "abc").port("peer", "TCP", 2380);
        slice.member("etcd-0", address_of(pod)).of_pod(pod)
    }

    pub fn own_slice(&self, pod: &Value) -> Slice {
        let slice = Slice::self_registered(&self.name, &self.name, "etcd-0", address_of(pod));
        slice.port("peer", "TCP", 2380).of_pod(pod)
    }

    pub fn host(&self, hostname: &str) -> String {
        format!("{hostname}.{0}.{0}.svc.cluster.local.", self.name)
    }

    /// The question for a member, and the zone text of `answer`: `NXDOMAIN`, or addresses with
    /// spaces between them.
    pub fn lookup(&self, hostname: &str, answer: &str) -> (String, String) {
        let host = self.host(hostname);
        let expected = match answer {
            "NXDOMAIN" => answer.to_owned(),
            _ => answer.split(' ').map(|address| format!("{host} 5 IN A {address}\n")).collect(),
        };
        (format!("{host} A"), expected)
    }

    #[track_caller]
    pub fn await_host(&self, replica: &Slicedns, hostname: &str, answer: &str) {
        let (question, expected) = self.lookup(hostname, answer);
        replica.udp().eventually(&question, &expected);
    }

    /// Waits until `etcd-0` has this answer, and requires that later updates don't undo it.
    #[track_caller]
    pub fn settles_at(&self, replica: &Slicedns, answer: &str) {
        self.await_host(replica, "etcd-0", answer);
        self.keeps(replica, answer, || self.await_slices(replica));
    }

    /// Requires this answer for `etcd-0` all through `steps`, and after them.
    #[track_caller]
    pub fn keeps(&self, replica: &Slicedns, answer: &str, steps: impl FnOnce()) {
        let (question, expected) = self.lookup("etcd-0", answer);
        while_asking(&[replica.udp()], &question, &expected, steps);
        replica.udp().expect(&question, &expected);
    }

    /// Waits until the replica has every slice written so far, by writing one more.
    #[track_caller]
    pub fn await_slices(&self, replica: &Slicedns) {
        let (hostname, address) = self.next_marker();
        let marker = Slice::hand_made(&self.name, &self.name, &hostname);
        self.cluster.create(marker.member(&hostname, &address));
        self.await_host(replica, &hostname, &address);
    }

    /// The same for Pods.
    #[track_caller]
    pub fn await_pods(&self, replica: &Slicedns) {
        let (hostname, address) = self.next_marker();
        self.set_address(&self.create_pod(&hostname), &address);
        self.await_host(replica, &hostname, &address);
    }

    /// A hostname and an address that this scene hasn't used.
    fn next_marker(&self) -> (String, String) {
        let number = self.markers.get() + 1;
        self.markers.set(number);
        (format!("marker-{number}"), format!("10.4.255.{number}"))
    }
}

pub fn role(name: &str, pod_verbs: &[&str]) -> Value {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": { "name": name },
        "rules": [
            { "apiGroups": [""], "resources": ["services"], "verbs": ["list", "watch"] },
            { "apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"] },
            { "apiGroups": [""], "resources": ["pods"], "verbs": pod_verbs },
        ],
    })
}

fn address_of(pod: &Value) -> &str {
    pod["status"]["podIP"].as_str().expect("a Pod with an address")
}
