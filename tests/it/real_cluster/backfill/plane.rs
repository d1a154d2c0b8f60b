//! One namespace's Services and Pods, and the replicas that backfill them.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use crate::support::cluster::{Cluster, object_path};
use crate::support::http_relay::{Fault, Gate, HttpRelay, Request, Verb};
use crate::support::objects::{Pod, Service, Slice, namespace};
use crate::support::process::Process;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, wait};

pub const BACKFILL: &str = "slicedns-backfill";
pub const SELECTORLESS: &str = "slicedns-selectorless";
pub const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
pub const ACTIVE: &str = "slicedns_backfill_active";
pub const OVERDUE: &str = "slicedns_backfill_overdue";
pub const WRITES: &str = "slicedns_backfill_writes_total";
pub const REVERTED: &str = "the controller reverted a correction";
pub const NONE: &[&str] = &[];
/// Twice the grace of 1 s that most tests give: a write that was to come has come by then.
pub const TWO_GRACES: Duration = Duration::from_secs(2);

/// Leaves the API server's time to the other tests.
const POLL: Duration = Duration::from_millis(50);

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
        add_node(cluster, name);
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

    /// The slice that a controller wrote for these Pods before it stopped.
    pub fn left_by_the_controller(&self, service: &Value, pods: &[&Value]) -> Value {
        let slice = Slice::controller_for_cluster_ip(self.name, name(service), "abcde");
        let mut slice = Value::from(slice.port("client", "TCP", 2379));
        slice["metadata"]["ownerReferences"] = owned_by(service);
        slice["endpoints"] = pods.iter().copied().map(endpoint).collect();
        self.cluster.create(slice)
    }

    /// A slice of backfill's own, as 0.2.0 wrote one for each Pod.
    pub fn left_by_0_2_0(&self, service: &str, pod: &Value) -> Value {
        let named = format!("{BACKFILL}/{}/IPv4", pod["metadata"]["uid"].as_str().unwrap());
        let fnv = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let suffix = format!("backfill-{:016x}", named.bytes().fold(0xcbf2_9ce4_8422_2325, fnv));
        let slice = Slice::hand_made(self.name, service, &suffix).label(MANAGED_BY, BACKFILL);
        let mut slice = Value::from(slice.port("client", "TCP", 2379));
        slice["metadata"]["ownerReferences"] = owned_by(pod);
        slice["endpoints"] = json!([endpoint(pod)]);
        self.cluster.create(slice)
    }

    /// Has the API server refuse a slice beyond this many. No controller counts the deletions.
    pub fn limit_slices(&self, most: usize) {
        let count = |n: usize| json!({ "count/endpointslices.discovery.k8s.io": n.to_string() });
        let quota = self.cluster.create(json!({
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": { "namespace": self.name, "name": "slices" },
            "spec": { "hard": count(most) },
        }));
        let used = count(self.slices().len());
        self.cluster.patch_status(&quota, json!({ "hard": count(most), "used": used }));
    }

    pub fn slices_path(&self) -> String {
        format!("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices", self.name)
    }

    pub fn slices(&self) -> Vec<Value> {
        let typed = |slice: &Value| {
            let mut slice = slice.clone();
            slice["apiVersion"] = "discovery.k8s.io/v1".into();
            slice["kind"] = "EndpointSlice".into();
            slice
        };
        items(&self.cluster.get(&self.slices_path())["items"]).map(typed).collect()
    }

    pub fn slices_of(&self, manager: &str) -> Vec<Value> {
        let is_theirs = |slice: &Value| slice["metadata"]["labels"][MANAGED_BY] == manager;
        self.slices().into_iter().filter(is_theirs).collect()
    }

    /// Waits until the ready addresses in a manager's slices are these, with any repeats.
    #[track_caller]
    pub fn await_addresses(&self, manager: &str, expected: &[impl AsRef<str>]) {
        let mut expected: Vec<&str> = expected.iter().map(AsRef::as_ref).collect();
        expected.sort_unstable();
        self.await_slices(&format!("{manager} to list {expected:?}"), |slices| {
            let is_theirs = |slice: &&Value| slice["metadata"]["labels"][MANAGED_BY] == manager;
            ready_addresses(slices.iter().filter(is_theirs)) == expected
        });
    }

    #[track_caller]
    pub fn await_slices(&self, what: &str, mut are_right: impl FnMut(&[Value]) -> bool) {
        wait::until(what, || {
            let slices = self.slices();
            if are_right(&slices) {
                return Ok(());
            }
            std::thread::sleep(POLL);
            let line = |slice| format!("\n{} has {:?}", name(slice), ready_addresses([slice]));
            Err(slices.iter().map(line).collect::<String>())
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

/// A relay whose watches on these resources pass a gate.
pub fn gated(cluster: &Cluster, resources: &'static [&str]) -> (HttpRelay, Gate) {
    let relay = HttpRelay::start(cluster);
    let gate = Gate::default();
    let fault = Fault::Gate(gate.clone());
    relay.inject(move |request| {
        resources.iter().any(|each| request.is(Verb::Watch, each)).then(|| fault.clone())
    });
    (relay, gate)
}

/// Repeats a check that something doesn't happen.
pub fn throughout(time: Duration, mut check: impl FnMut()) {
    let end = Instant::now() + time;
    while Instant::now() < end {
        std::thread::sleep(POLL);
        check();
    }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// Sorted, with any repeats.
pub fn ready_addresses<'a>(slices: impl IntoIterator<Item = &'a Value>) -> Vec<&'a str> {
    let mut addresses: Vec<_> = (slices.into_iter().flat_map(|slice| items(&slice["endpoints"])))
        .filter(|endpoint| endpoint["conditions"]["ready"] == true)
        .map(|endpoint| endpoint["addresses"][0].as_str().unwrap())
        .collect();
    addresses.sort_unstable();
    addresses
}

/// As the controller lists a Pod of [`Plane::pod`].
pub fn endpoint(pod: &Value) -> Value {
    let ready = pod["status"]["conditions"][0]["status"] == "True";
    let [namespace, name, uid] = ["namespace", "name", "uid"].map(|key| &pod["metadata"][key]);
    json!({
        "addresses": [pod["status"]["podIP"]],
        "conditions": { "ready": ready, "serving": ready, "terminating": false },
        "hostname": name,
        "nodeName": pod["spec"]["nodeName"],
        "targetRef": { "kind": "Pod", "namespace": namespace, "name": name, "uid": uid },
    })
}

pub fn owned_by(owner: &Value) -> Value {
    let (kind, uid) = (&owner["kind"], &owner["metadata"]["uid"]);
    json!([{ "apiVersion": "v1", "kind": kind, "name": name(owner), "uid": uid, "controller": true }])
}

/// Those that were tried, whatever came of them.
pub fn writes(replica: &Slicedns) -> f64 {
    replica.metric(WRITES, &[]).expect("the count of writes")
}

pub fn is_slice_write(request: &Request) -> bool {
    request.method != Method::GET && request.uri.contains("/endpointslices")
}

pub fn add_node(cluster: &Cluster, name: &str) -> Value {
    cluster.create(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": name } }))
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
            { "apiGroups": [""], "resources": ["nodes"], "verbs": ["get"] },
            { "apiGroups": [""], "resources": ["endpoints"], "verbs": ["get", "delete"] },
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
