//! slicedns's own Service, whose endpoints don't come from the controller.

use std::collections::{BTreeMap, BTreeSet};

use http::Method;
use serde_json::{Value, json};

use super::installed::{create_namespace, create_pod_of};
use super::release::{REPLICAS, Release, await_endpoints, items, ready_addresses, slices_path};
use super::{chart, object, output};
use crate::support::cluster::Cluster;
use crate::support::objects::{CONTROLLER, Pod, namespace};
use crate::support::wait;

const WRITER: &str = "slicedns-selectorless";

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn the_service_lists_exactly_the_ready_replicas_with_no_controller() {
    let cluster = Cluster::shared();
    create_namespace(&cluster, "chart-own", "restricted");
    let release = Release { cluster: &cluster, namespace: "chart-own" };
    release.install(&[]);
    let start_pod = |deployment: &str, name: &str, phase: &str, address: &str| {
        let mut pod = release.deployment(deployment)["spec"]["template"].take();
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        pod["metadata"]["namespace"] = "chart-own".into();
        pod["metadata"]["name"] = name.into();
        // A Pod with no node would be deleted with no grace period.
        pod["spec"]["nodeName"] = "node".into();
        cluster.patch_status(&cluster.create(pod), Pod::status(phase, &[address]))
    };
    let first = start_pod("slicedns", "first", "Running", "10.128.0.1");
    let second = start_pod("slicedns", "second", "Running", "10.128.0.2");
    let third = start_pod("slicedns", "third", "Pending", "10.128.0.3");
    start_pod(WRITER, "writer", "Running", "10.128.0.4");

    let _writer = release.start_writer(WRITER);
    let slices = await_endpoints(&cluster, "chart-own", &["10.128.0.1", "10.128.0.2"]);
    let ports = json!([
        { "name": "dns", "port": 1053, "protocol": "UDP" },
        { "name": "dns-tcp", "port": 1053, "protocol": "TCP" },
    ]);
    for slice in items(&slices) {
        let mut found: Vec<_> = items(&slice["ports"]).collect();
        found.sort_by_key(|port| port["name"].as_str());
        assert_eq!(json!(found), ports);
    }

    cluster.patch_status(&third, Pod::status("Running", &["10.128.0.3"]));
    cluster.patch_status(&second, Pod::status("Pending", &["10.128.0.2"]));
    await_endpoints(&cluster, "chart-own", &["10.128.0.1", "10.128.0.3"]);
    cluster.delete(&first);
    await_endpoints(&cluster, "chart-own", &["10.128.0.3"]);
    assert!(release.exists("/api/v1/namespaces/chart-own/pods/first"), "it is only terminating");

    for (namespace, is_allowed) in [("chart-own", true), ("default", false)] {
        let asked = json!({
            "namespace": namespace,
            "group": "discovery.k8s.io",
            "resource": "endpointslices",
            "subresource": "restricted",
            "verb": "create",
        });
        assert_eq!(release.may(WRITER, asked), is_allowed, "{namespace}");
    }
    create_pod_of(&cluster, "chart-own", &release.deployment(WRITER)).unwrap();
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_plain_service_has_no_writer_and_other_pods() {
    let plain = chart("dns", &["service.selectorless=false"]);
    assert!(!plain.contains("selectorless") && !plain.contains("backfill"), "{plain}");

    let template = object(&chart("dns", &[]), "Deployment")["spec"]["template"].take();
    assert_ne!(template["metadata"], object(&plain, "Deployment")["spec"]["template"]["metadata"]);
}

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn a_change_from_a_plain_service_and_its_rollback_keep_endpoints_and_leave_nothing_stale() {
    let cluster = Cluster::start();
    cluster.create(namespace("dns"));
    cluster.create(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": "node" } }));
    let _controllers = cluster.start_controllers(&[
        "deployment-controller",
        "replicaset-controller",
        "endpointslice-controller",
        "endpoints-controller",
        "endpointslice-mirroring-controller",
        "garbage-collector-controller",
    ]);
    let release = Release { cluster: &cluster, namespace: "dns" };
    let mut kubelet = Kubelet { release: &release, started: 0 };
    let endpoints = "/api/v1/namespaces/dns/endpoints/slicedns";

    release.install(&["--set=replicas=2,service.selectorless=false"]);
    let before = kubelet.run_until_settled(CONTROLLER);
    wait::until("the Endpoints object", || cluster.request(Method::GET, endpoints, None));
    let history = History::start(&cluster);

    release.install(&["--set=replicas=2"]);
    let writer = release.start_writer(WRITER);
    let upgraded = kubelet.run_until_settled(WRITER);
    assert!(upgraded.is_disjoint(&before));
    assert!(!release.exists(endpoints));

    // The writer's Pod goes with its Deployment, and may get no chance to hand anything back.
    drop(writer);
    output(&mut release.helm("rollback"));
    let rolled_back = kubelet.run_until_settled(CONTROLLER);
    assert!(rolled_back.is_disjoint(&upgraded));
    wait::until("the Endpoints object to have the new Pods alone", || {
        let object = cluster.get(endpoints);
        let addresses = items(&object["subsets"]).flat_map(|subset| items(&subset["addresses"]));
        let addresses = addresses.map(|address| address["ip"].as_str().unwrap().to_owned());
        if addresses.collect::<BTreeSet<_>>() == rolled_back { Ok(()) } else { Err(object) }
    });
    history.expect_a_live_endpoint_throughout(&cluster);
}

fn replicas_path() -> String {
    format!("/api/v1/namespaces/dns/pods?{REPLICAS}")
}

/// Starts slicedns's new Pods, and removes its terminating ones.
struct Kubelet<'a> {
    release: &'a Release<'a>,
    started: u8,
}

impl Kubelet<'_> {
    /// Until the rollout is over, and every slice is this manager's and lists only its Pods.
    /// Returns their addresses.
    fn run_until_settled(&mut self, manager: &str) -> BTreeSet<String> {
        wait::within(wait::STARTUP, &format!("a rollout, and slices of {manager} alone"), || {
            let cluster = self.release.cluster;
            let deployment = self.release.deployment("slicedns");
            let pods = cluster.get(&replicas_path());
            items(&pods["items"]).for_each(|pod| self.tend(pod));

            let status = &deployment["status"];
            let counts = ["replicas", "updatedReplicas", "readyReplicas"];
            if status["observedGeneration"] != deployment["metadata"]["generation"]
                || counts.iter().any(|count| status[count] != 2)
                || items(&pods["items"]).count() != 2
            {
                return Err(status.clone());
            }
            let addresses: BTreeSet<_> =
                items(&pods["items"]).filter_map(|pod| pod["status"]["podIP"].as_str()).collect();
            let slices = cluster.get(&slices_path("dns"))["items"].take();
            let is_managers = |slice: &Value| {
                slice["metadata"]["labels"]["endpointslice.kubernetes.io/managed-by"] == manager
            };
            let listed: BTreeSet<_> = items(&slices).flat_map(ready_addresses).collect();
            if listed != addresses || !items(&slices).all(is_managers) {
                return Err(slices);
            }
            Ok(addresses.into_iter().map(String::from).collect())
        })
    }

    fn tend(&mut self, pod: &Value) {
        let cluster = self.release.cluster;
        let name = pod["metadata"]["name"].as_str().unwrap();
        let path = format!("/api/v1/namespaces/dns/pods/{name}");
        if pod["metadata"]["deletionTimestamp"].is_string() {
            cluster.request(Method::DELETE, &format!("{path}?gracePeriodSeconds=0"), None).unwrap();
        } else if pod["spec"]["nodeName"].is_null() {
            let binding = json!({ "metadata": { "name": name }, "target": { "name": "node" } });
            cluster.request(Method::POST, &format!("{path}/binding"), Some(&binding)).unwrap();
            self.started += 1;
            let mut status = Pod::status("Running", &[&format!("10.128.0.{}", self.started)]);
            // minReadySeconds counts from this.
            status["conditions"][0]["lastTransitionTime"] =
                pod["metadata"]["creationTimestamp"].clone();
            cluster.patch_status(&cluster.get(&path), status);
        }
    }
}

/// The replicas and the slices, as listed at one time. Watches from there bring every later state.
struct History([(String, Value); 2]);

impl History {
    fn start(cluster: &Cluster) -> Self {
        let paths = [replicas_path(), format!("{}?limit=500", slices_path("dns"))];
        Self(paths.map(|path| (path.clone(), cluster.get(&path))))
    }

    fn expect_a_live_endpoint_throughout(self, cluster: &Cluster) {
        let uid = |object: &Value| object["metadata"]["uid"].to_string();
        let version = |object: &Value| -> u64 {
            object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
        };
        let mut objects = BTreeMap::new();
        let mut events: Vec<Value> = Vec::new();
        for (path, list) in &self.0 {
            objects.extend(items(&list["items"]).map(|object| (uid(object), object.clone())));
            let watch =
                format!("{path}&watch=1&timeoutSeconds=1&resourceVersion={}", version(list));
            let lines = cluster.request(Method::GET, &watch, None).unwrap();
            assert!(lines.contains("DELETED") && !lines.contains("ERROR"), "{lines}");
            events.extend(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        }
        // Both kinds are in one etcd, so their versions have one order.
        events.sort_by_key(|event| version(&event["object"]));

        for event in events {
            let object = &event["object"];
            if event["type"] == "DELETED" {
                objects.remove(&uid(object));
            } else {
                objects.insert(uid(object), object.clone());
            }
            let is_live =
                |address: &str| objects.values().any(|it| it["status"]["podIP"] == address);
            assert!(objects.values().flat_map(ready_addresses).any(is_live), "none after {event}");
        }
    }
}
