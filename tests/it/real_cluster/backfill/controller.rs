//! The real controller returns, and takes on what backfill wrote while it was stopped.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde_json::{Value, json};

use super::plane::{Plane, WRITES, items, name, ready_addresses};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::objects::{CONTROLLER, Pod, Service};

/// A cluster on which a test may run the controller. That acts in every namespace, so the tests
/// take turns, which costs less than a cluster for each.
pub fn take_turn() -> (MutexGuard<'static, ()>, Arc<Cluster>) {
    static CLUSTER: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    static TURN: Mutex<()> = Mutex::new(());
    let mut kept = CLUSTER.lock().unwrap_or_else(PoisonError::into_inner);
    let cluster = kept.upgrade().unwrap_or_else(|| Arc::new(Cluster::start()));
    *kept = Arc::downgrade(&cluster);
    drop(kept);
    (TURN.lock().unwrap_or_else(PoisonError::into_inner), cluster)
}

/// Each ready endpoint with all that its slice says of it, however they are packed into slices.
fn published(plane: &Plane) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for mut slice in plane.slices() {
        // To set this takes a right to the Service's finalizers, which backfill does without.
        slice["metadata"]["ownerReferences"][0]["blockOwnerDeletion"].take();
        let [labels, owners] = ["labels", "ownerReferences"].map(|key| &slice["metadata"][key]);
        let mut ports: Vec<_> = items(&slice["ports"]).collect();
        ports.sort_by_key(|port| port.to_string());
        for endpoint in items(&slice["endpoints"]).filter(|it| it["conditions"]["ready"] == true) {
            all.insert(json!([labels, owners, slice["addressType"], ports, endpoint]).to_string());
        }
    }
    all
}

fn names(slices: &[Value]) -> BTreeSet<&str> {
    slices.iter().map(name).collect()
}

/// Returns the addresses that they should have, once for each Service.
fn add_varied_services(plane: &Plane) -> Vec<&'static str> {
    let cluster = plane.cluster;
    let selector = json!({ "app": "etcd", "blank": "" });
    let ports = json!([
        { "name": "client", "port": 2379, "targetPort": "grpc", "appProtocol": "kubernetes.io/h2c" },
        { "name": "metrics", "port": 80, "targetPort": 9090 },
        { "name": "gossip", "port": 53, "protocol": "UDP" },
    ]);
    let client = cluster.create(
        Service::cluster_ip(plane.name, "etcd-client", &["172.16.9.9", "fd02::99"])
            .spec("selector", selector.clone())
            .spec("ports", ports),
    );
    cluster.patch(&client, json!({ "metadata": { "labels": { "team": "storage" } } }));
    cluster.create(
        Service::headless(plane.name, "etcd-discovery")
            .spec("selector", selector)
            .spec("publishNotReadyAddresses", json!(true)),
    );
    let unlabelled = |name| Pod::member(plane.name, "etcd-discovery", name).label("app", "etcd");
    let member = |name| unlabelled(name).label("blank", "");
    plane.run(member("dual").port("grpc", 12379), "Running", &["10.1.0.1", "fd01::1"]);
    plane.run(member("no-port"), "Running", &["10.1.0.2"]);
    plane.run(member("unready"), "Pending", &["10.1.0.3"]);
    cluster.delete(&plane.run(member("terminating"), "Running", &["10.1.0.4"]));
    plane.run(member("finished"), "Succeeded", &["10.1.0.5"]);
    plane.run(member("no-address"), "Pending", &[]);
    plane.run(unlabelled("unselected"), "Running", &["10.1.0.6"]);

    // The controller creates no slice for a Service that is being deleted.
    let leaving = plane.service("etcd-leaving");
    cluster.patch(&leaving, json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
    cluster.delete(&leaving);
    plane.pod("etcd-leaving", "leaving", "10.1.0.7");
    vec!["10.1.0.1", "fd01::1", "10.1.0.2", "10.1.0.1", "10.1.0.2", "10.1.0.3", "10.1.0.4"]
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_created_slice_is_adopted_by_the_controller_and_equals_its_own() {
    let (_turn, cluster) = take_turn();
    let plane = Plane::new(&cluster, "hcp");
    let coredns = CoreDns::watching(&cluster);
    let mut expected = add_varied_services(&plane);
    let backfill = plane.backfill(None, "--service etcd-* --grace 1s");
    plane.await_addresses(CONTROLLER, &expected);
    coredns.udp().eventually(
        "unready.etcd-discovery.hcp.svc.cluster.local A",
        "unready.etcd-discovery.hcp.svc.cluster.local. 5 IN A 10.1.0.3",
    );
    drop(backfill);
    let created = plane.slices();
    let ours = published(&plane);

    // Only the controller can list this Pod, so it has been through both Services once it has.
    let late = Pod::member(plane.name, "etcd-discovery", "late").label("app", "etcd");
    let late = plane.run(late.label("blank", ""), "Running", &["10.1.0.8"]);
    let _controller = cluster.start_controllers(&["endpointslice-controller"]);
    expected.extend(["10.1.0.8"; 2]);
    plane.await_addresses(CONTROLLER, &expected);
    let adopted = plane.slices();
    assert_eq!(names(&adopted), names(&created));

    plane.remove(&late);
    expected.retain(|address| *address != "10.1.0.8");
    plane.await_addresses(CONTROLLER, &expected);
    adopted.iter().for_each(|slice| cluster.delete(slice));
    plane.await_addresses(CONTROLLER, &expected);
    assert_eq!(ours, published(&plane));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_quota_that_suits_the_controller_is_not_used_up() {
    let (_turn, cluster) = take_turn();
    let plane = Plane::new(&cluster, "quota");
    plane.limit_slices(8);
    let services = ["api-a", "api-b", "api-c", "api-d"];
    for service in services {
        cluster.patch(&plane.service(service), json!({ "spec": { "selector": { "app": "api" } } }));
    }
    let addresses: Vec<_> = (1..=7).map(|n| format!("10.1.0.{n}")).collect();
    for (index, address) in addresses.iter().enumerate() {
        plane.pod("api", &format!("api-{index}"), address);
    }
    let in_each_service = |addresses: &[String]| services.map(|_| addresses).concat();
    let backfill = plane.backfill(None, "--service api-* --grace 1s");
    plane.await_addresses(CONTROLLER, &in_each_service(&addresses));
    backfill.await_metric(WRITES, &[], 4.0..5.0);
    assert_eq!(plane.slices().len(), 4);

    // The controller needs a new slice for a Service that backfill doesn't cover.
    cluster.patch(&plane.service("other"), json!({ "spec": { "selector": { "app": "api" } } }));
    let _controller = cluster.start_controllers(&["endpointslice-controller"]);
    plane.await_addresses(CONTROLLER, &[in_each_service(&addresses), addresses].concat());
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_pod_that_a_killed_backfill_added_is_taken_out_by_the_controller() {
    let (_turn, cluster) = take_turn();
    let plane = Plane::new(&cluster, "killed");
    let service = plane.service("api");
    plane.left_by_the_controller(&service, &[&plane.pod("api", "api-1", "10.1.0.1")]);
    let added = plane.pod("api", "api-2", "10.1.0.2");
    let backfill = plane.backfill(None, "--service api --grace 1s");
    plane.await_slices("both Pods", |slices| ready_addresses(slices) == ["10.1.0.1", "10.1.0.2"]);
    drop(backfill);

    let _controller = cluster.start_controllers(&["endpointslice-controller"]);
    plane.report(&added, "Pending", &["10.1.0.2"]);
    plane.await_slices("the ready Pod alone", |slices| ready_addresses(slices) == ["10.1.0.1"]);
    assert_eq!(plane.slices().len(), 1);
}
