//! Seeded changes beside the real controller, while its watches or backfill's are late.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::controller::take_turn;
use super::plane::{
    ACTIVE, BACKFILL, NONE, OVERDUE, Plane, REVERTED, TWO_GRACES, gated, is_slice_write, items,
    ready_addresses, throughout, writes,
};
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};
use crate::support::objects::CONTROLLER;
use crate::support::process::Process;
use crate::support::programs;

const WATCHED: [&[&str]; 4] =
    [&["pods"], &["endpointslices"], &["services"], &["pods", "endpointslices", "services"]];
const STEPS: u32 = 12;

/// The Service `api`, and what its slices should say.
struct Churn<'a> {
    plane: &'a Plane<'a>,
    random: fastrand::Rng,
    service: Value,
    pods: Vec<Value>,
    started: u32,
}

impl<'a> Churn<'a> {
    fn new(plane: &'a Plane, seed: u64) -> Self {
        let (random, service) = (fastrand::Rng::with_seed(seed), plane.service("api"));
        let mut churn = Self { plane, random, service, pods: Vec::new(), started: 0 };
        (0..3).for_each(|_| churn.start_pod());
        churn
    }

    fn start_pod(&mut self) {
        self.started += 1;
        let (name, address) = (format!("api-{}", self.started), format!("10.1.0.{}", self.started));
        self.pods.push(self.plane.pod("api", &name, &address));
    }

    /// Whatever the seed, the port changes and a Pod is replaced, so every watch has news.
    fn run(&mut self) {
        let ports = json!([{ "name": "client", "port": self.random.u16(3000..4000) }]);
        self.service =
            self.plane.cluster.patch(&self.service, json!({ "spec": { "ports": ports } }));
        for _ in 0..STEPS {
            let index = self.random.usize(..self.pods.len());
            match self.random.u8(..4) {
                0 if self.pods.len() > 2 => self.plane.remove(&self.pods.remove(index)),
                1 | 2 => self.flip(index),
                _ => self.start_pod(),
            }
            // Some changes come within a grace of each other, and some after a correction.
            std::thread::sleep(Duration::from_millis(self.random.u64(..300)));
        }
        self.plane.remove(&self.pods.remove(0));
        self.start_pod();
    }

    fn flip(&mut self, index: usize) {
        let pod = &self.pods[index];
        let phase = if is_ready(pod) { "Pending" } else { "Running" };
        self.pods[index] = self.plane.report(pod, phase, &[address(pod)]);
    }

    /// Each ready Pod's address with the Service's port.
    fn live(&self) -> BTreeSet<String> {
        let port = &self.service["spec"]["ports"][0]["targetPort"];
        let ready = self.pods.iter().filter(|pod| is_ready(pod));
        ready.map(|pod| format!("{}:{port}", address(pod))).collect()
    }

    /// The controller's slices have each ready Pod once, and backfill has none of its own.
    #[track_caller]
    fn await_agreement(&self) {
        let live = Vec::from_iter(self.live());
        self.plane.await_slices(&format!("just {live:?}"), |slices| routed(slices) == live);
        self.plane.await_addresses(BACKFILL, NONE);
    }
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running"
}

fn address(pod: &Value) -> &str {
    pod["status"]["podIP"].as_str().unwrap()
}

/// Where a service proxy sends connections: sorted, with any repeats.
fn routed(slices: &[Value]) -> Vec<String> {
    let mut all = Vec::new();
    for slice in slices {
        for port in items(&slice["ports"]) {
            all.extend(ready_addresses([slice]).iter().map(|ip| format!("{ip}:{}", port["port"])));
        }
    }
    all.sort();
    all
}

/// The controller, by way of a relay with a gate for the watch on each resource.
struct Controller {
    _process: Process,
    relay: HttpRelay,
    gates: [(&'static str, Gate); 3],
}

impl Controller {
    fn start(cluster: &Cluster) -> Self {
        let relay = HttpRelay::start(cluster);
        let gates = ["pods", "endpointslices", "services"].map(|name| (name, Gate::default()));
        let held = gates.clone();
        relay.inject(move |request| {
            let (_, gate) = held.iter().find(|(name, _)| request.is(Verb::Watch, name))?;
            Some(Fault::Gate(gate.clone()))
        });
        let account =
            json!({ "kind": "ServiceAccount", "namespace": "default", "name": "manager" });
        cluster.create(json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": { "namespace": "default", "name": "manager" },
        }));
        cluster.bind_cluster_role("manager", "cluster-admin", account);
        let asked = json!({ "verb": "list", "resource": "pods" });
        cluster.wait_until_allowed("system:serviceaccount:default:manager", &asked);
        let url = relay.url(&cluster.token("default", "manager"));
        let process = Process::spawn(
            programs::command("kube-controller-manager")
                .arg("--kubeconfig")
                .arg(cluster.write_kubeconfig_for("manager", &url, json!({})))
                .arg("--controllers=endpointslice-controller")
                // The relay holds a watch back line by line, which protobuf doesn't have.
                .arg("--kube-api-content-type=application/json")
                .args(["--leader-elect=false", "--secure-port=0"]),
        );
        Self { _process: process, relay, gates }
    }

    fn be_late_with(&self, resources: &[&str]) {
        for (name, gate) in &self.gates {
            if resources.contains(name) { gate.hold() } else { gate.release() }
        }
    }
}

/// Backfill's first pause after a revert is 30 s, so a fight would show as a write in each grace.
#[track_caller]
fn await_calm(plane: &Plane) {
    let mut last = (Vec::new(), Instant::now());
    plane.await_slices("the writes to end", |slices| {
        if slices != last.0 {
            last = (slices.to_vec(), Instant::now());
        }
        last.1.elapsed() > TWO_GRACES
    });
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn it_never_fights_a_controller_with_a_late_watch_and_they_agree_in_the_end() {
    let cluster = Cluster::start();
    let controller = Controller::start(&cluster);
    let namespaces = ["late-pods", "late-slices", "late-services", "late-all"];
    for (seed, (namespace, late)) in (1..).zip(namespaces.into_iter().zip(WATCHED)) {
        let plane = Plane::new(&cluster, namespace);
        let mut churn = Churn::new(&plane, seed);
        churn.await_agreement();
        let backfill = plane.backfill(None, "--service api --grace 1s");
        backfill.await_metric(ACTIVE, &[], 1.0..);

        controller.be_late_with(late);
        churn.run();
        let live = churn.live();
        plane.await_slices(&format!("{live:?} in {namespace}"), |slices| {
            live.is_subset(&routed(slices).into_iter().collect())
        });
        await_calm(&plane);
        let found: BTreeSet<_> = routed(&plane.slices()).into_iter().collect();
        // A controller that hears of slices undoes corrections, and then dead addresses stay.
        if late.contains(&"endpointslices") {
            assert_eq!(found, live, "{namespace}");
        } else {
            assert!(live.is_subset(&found), "{namespace}: {found:?} lacks some of {live:?}");
            backfill.process.wait_for_log(REVERTED);
        }

        controller.be_late_with(&[]);
        churn.await_agreement();
        backfill.await_metric(OVERDUE, &[], ..1.0);
        let here = format!("/{namespace}/");
        let theirs = controller.relay.requests(|it| is_slice_write(it) && it.uri.contains(&here));
        let counts = [writes(&backfill), theirs.len() as f64];
        assert!(counts.iter().all(|n| *n <= f64::from(3 * STEPS)), "{namespace}: {counts:?}");
    }
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn it_writes_nothing_beside_a_healthy_controller_whichever_of_its_watches_is_late() {
    let (_turn, cluster) = take_turn();
    let plane = Plane::new(&cluster, "healthy");
    let controller = cluster.start_controllers(&["endpointslice-controller"]);
    let mut churn = Churn::new(&plane, 1);
    churn.await_agreement();
    // Each has a Lease of its own, so that all of them may write. The first has no late watch.
    let replicas: Vec<_> = ([NONE].into_iter().chain(WATCHED).enumerate())
        .map(|(index, late)| {
            let (relay, gate) = gated(&cluster, late);
            let flags = format!("--service api --grace 2s --lease-name replica-{index}");
            (plane.backfill(Some(&relay), &flags), relay, gate)
        })
        .collect();
    let expect_no_write = || {
        for (replica, relay, _) in &replicas {
            assert!(relay.requests(is_slice_write).is_empty(), "{}", replica.process.stderr());
        }
    };
    for (replica, _, gate) in &replicas {
        replica.await_metric(ACTIVE, &[], 1.0..);
        gate.hold();
    }
    churn.run();
    throughout(Duration::from_secs(3), expect_no_write);
    replicas.iter().for_each(|(_, _, gate)| gate.release());
    throughout(Duration::from_secs(3), expect_no_write);
    churn.await_agreement();

    // They were silent for want of a reason, and not because they couldn't write.
    drop(controller);
    churn.start_pod();
    churn.await_agreement();
    assert_eq!(plane.slices(), plane.slices_of(CONTROLLER));
}
