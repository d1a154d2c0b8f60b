//! One namespace's Services and Pods, and the replicas that backfill them.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, object_path};
use crate::support::http_relay::{HttpRelay, Request};
use crate::support::objects::{Pod, Service, namespace};
use crate::support::process::Process;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, wait};

pub const BACKFILL: &str = "slicedns-backfill";
pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const ACTIVE: &str = "slicedns_backfill_active";
pub const OVERDUE: &str = "slicedns_backfill_overdue";
pub const WRITES: &str = "slicedns_backfill_writes_total";

pub struct Plane<'a> {
    pub cluster: &'a Cluster,
    /// Of the namespace, its Node and its ServiceAccount.
    pub name: &'static str,
    pub kubeconfig: PathBuf,
    token: String,
}

impl<'a> Plane<'a> {
    pub fn new(cluster: &'a Cluster, name: &'static str) -> Self {
        cluster.create(namespace(name));
        // The controller skips a Pod whose Node it doesn't know.
        cluster.create(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name } }));
        add_account(cluster, name);
        let token = cluster.token(name, name);
        let kubeconfig = cluster.write_kubeconfig(name, cluster.addr, &token);
        Self { cluster, name, kubeconfig, token }
    }

    /// With a cluster IP. It selects the Pods whose `app` is its name.
    pub fn service(&self, name: &str) -> Value {
        self.cluster.create(
            Service::headless(self.name, name)
                .spec("clusterIP", Value::Null)
                .spec("selector", json!({ "app": name }))
                .port("client", "TCP", 2379),
        )
    }

    pub fn pod(&self, app: &str, name: &str, address: &str) -> Value {
        self.run(Pod::member(self.name, app, name).label("app", app), "Running", &[address])
    }

    pub fn run(&self, pod: Pod, phase: &str, addresses: &[&str]) -> Value {
        let mut pod = Value::from(pod);
        pod["spec"]["nodeName"] = self.name.into();
        self.report(&self.cluster.create(pod), phase, addresses)
    }

    pub fn report(&self, pod: &Value, phase: &str, addresses: &[&str]) -> Value {
        self.cluster.patch_status(pod, Pod::status(phase, addresses))
    }

    /// A plain deletion leaves a Pod terminating, since no kubelet confirms it.
    pub fn remove(&self, pod: &Value) {
        let path = format!("{}?gracePeriodSeconds=0", object_path(pod));
        self.cluster.request(Method::DELETE, &path, None).expect("delete a Pod");
    }

    pub fn slices(&self, manager: &str) -> Vec<Value> {
        let path = format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", self.name);
        let list = self.cluster.get(&format!("{path}?labelSelector={MANAGED_BY}%3D{manager}"));
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// The ready ones, sorted, with any repeats.
    pub fn addresses(&self, manager: &str) -> Vec<String> {
        let slices = self.slices(manager);
        let mut addresses: Vec<String> = (slices.iter().flat_map(endpoints))
            .filter(|endpoint| endpoint["conditions"]["ready"] == true)
            .map(|endpoint| endpoint["addresses"][0].as_str().unwrap().into())
            .collect();
        addresses.sort();
        addresses
    }

    #[track_caller]
    pub fn await_addresses(&self, manager: &str, expected: &[impl AsRef<str>]) {
        let mut expected: Vec<&str> = expected.iter().map(AsRef::as_ref).collect();
        expected.sort_unstable();
        wait::within(wait::CHANGE * 3, &format!("{manager} to list {expected:?}"), || {
            let found = self.addresses(manager);
            if found == expected {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(50));
            Err(format!("it lists {found:?}"))
        });
    }

    /// `slicedns backfill` for this namespace alone.
    pub fn command(&self, relay: Option<&HttpRelay>, flags: &str) -> Command {
        self.command_for_all(relay, &format!("--namespace {} {flags}", self.name))
    }

    pub fn command_for_all(&self, relay: Option<&HttpRelay>, flags: &str) -> Command {
        let kubeconfig = relay.map_or(self.kubeconfig.clone(), |relay| {
            let name = format!("backfill-{}", relay.addr.port());
            self.cluster.write_kubeconfig_for(&name, &relay.url(&self.token), json!({}))
        });
        let mut command = slicedns::command();
        command.arg("backfill").arg("--kubeconfig").arg(kubeconfig);
        command.args(["--pod-selector", "app", "--lease-namespace", self.name]);
        command.args(flags.split_whitespace());
        command
    }

    pub fn backfill(&self, relay: Option<&HttpRelay>, flags: &str) -> Slicedns {
        start(self.command(relay, flags))
    }
}

/// Waits for the first sync.
pub fn start(command: Command) -> Slicedns {
    let replica = spawn(command);
    replica.await_status(wait::CHANGE, "/readyz", 200);
    replica
}

/// Only the admin port of the result is of use.
pub fn spawn(mut command: Command) -> Slicedns {
    let admin = ports::free();
    let process = Process::spawn(command.arg(format!("--admin-listen={admin}")));
    Slicedns { addr: admin, admin, process }
}

pub fn endpoints(slice: &Value) -> impl Iterator<Item = &Value> {
    slice["endpoints"].as_array().into_iter().flatten()
}

/// Those that were tried, whatever came of them.
pub fn writes(replica: &Slicedns) -> f64 {
    replica.metric(WRITES, &[]).expect("the count of writes")
}

pub fn is_slice_write(request: &Request) -> bool {
    request.method != Method::GET && request.uri.contains("/endpointslices")
}

fn add_account(cluster: &Cluster, name: &str) {
    cluster.create(json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": { "namespace": name, "name": name },
    }));
    let slice_verbs = ["list", "watch", "create", "update", "delete"];
    cluster.create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": { "name": name },
        "rules": [
            { "apiGroups": [""], "resources": ["services", "pods"], "verbs": ["list", "watch"] },
            { "apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": slice_verbs },
            { "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "patch"] },
        ],
    }));
    cluster.bind_cluster_role(
        name,
        name,
        json!({ "kind": "ServiceAccount", "namespace": name, "name": name }),
    );
    let user = format!("system:serviceaccount:{name}:{name}");
    cluster.wait_until_allowed(&user, &json!({ "verb": "list", "resource": "pods" }));
}
