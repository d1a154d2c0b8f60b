//! What backfill writes while the controller is stopped, and that it writes nothing once it runs.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::plane::{ACTIVE, BACKFILL, MANAGED_BY, Plane, WRITES, endpoints, writes};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::objects::{CONTROLLER, Pod, Service, Slice};
use crate::support::slicedns::Slicedns;

const NONE: &[&str] = &[];

/// Each ready endpoint with all that its slice says of it, however they are packed into slices.
fn published(plane: &Plane, manager: &str) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for mut slice in plane.slices(manager) {
        slice["metadata"]["labels"][MANAGED_BY].take();
        let mut ports = slice["ports"].as_array().cloned().unwrap_or_default();
        ports.sort_by_key(Value::to_string);
        for endpoint in endpoints(&slice).filter(|each| each["conditions"]["ready"] == true) {
            let labels = &slice["metadata"]["labels"];
            all.insert(json!([labels, slice["addressType"], ports, endpoint]).to_string());
        }
    }
    all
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
fn it_writes_what_a_stopped_controller_would_and_nothing_beside_a_healthy_one() {
    let cluster = Cluster::start();
    let plane = Plane::new(&cluster, "hcp");
    let coredns = CoreDns::watching(&cluster);
    let expected = add_varied_services(&plane);
    let backfill = plane.backfill(None, "--service etcd-* --grace 3s");
    plane.await_addresses(BACKFILL, &expected);
    coredns.udp().eventually(
        "unready.etcd-discovery.hcp.svc.cluster.local A",
        "unready.etcd-discovery.hcp.svc.cluster.local. 5 IN A 10.1.0.3",
    );
    let ours = published(&plane, BACKFILL);

    let _controller = cluster.start_controllers(&["endpointslice-controller"]);
    plane.await_addresses(CONTROLLER, &expected);
    assert_eq!(ours, published(&plane, CONTROLLER));
    plane.await_addresses(BACKFILL, NONE);
    let both_ways = 2.0 * expected.len() as f64;
    backfill.await_metric(WRITES, &[], both_ways..);

    plane.service("etcd-churn");
    let mut random = fastrand::Rng::with_seed(1);
    let mut pods: Vec<Value> = Vec::new();
    // For longer than a grace and a probe, or no write could have become due.
    for step in 1..=60 {
        let address = format!("10.2.0.{step}");
        let index = random.usize(..pods.len().max(1));
        match random.u8(..5) {
            0 if pods.len() > 2 => plane.remove(&pods.swap_remove(index)),
            1 if pods.len() > 2 => drop(plane.report(&pods[index], "Pending", &[&address])),
            2 if pods.len() > 2 => drop(plane.report(&pods[index], "Running", &[&address])),
            _ => pods.push(plane.pod("etcd-churn", &format!("churn-{step}"), &address)),
        }
        std::thread::sleep(Duration::from_millis(130));
    }
    assert_eq!(backfill.metric(ACTIVE, &[]), Some(1.0));
    assert_eq!(writes(&backfill), both_ways);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_slice_comes_after_the_grace_and_follows_its_pod_and_its_service() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-follows");
    let service = plane.service("api");
    let backfill = plane.backfill(None, "--service api --grace 5s");
    let before = Instant::now();
    let [unready, terminating, relabelled, deleted, moved] =
        [1, 2, 3, 4, 5].map(|n| plane.pod("api", &format!("api-{n}"), &format!("10.1.0.{n}")));
    backfill.await_metric(WRITES, &[], 1.0..);
    assert!(before.elapsed() >= Duration::from_secs(5));
    plane.await_addresses(BACKFILL, &["10.1.0.1", "10.1.0.2", "10.1.0.3", "10.1.0.4", "10.1.0.5"]);

    plane.report(&unready, "Pending", &["10.1.0.1"]);
    cluster.delete(&terminating);
    cluster.patch(&relabelled, json!({ "metadata": { "labels": { "app": "other" } } }));
    plane.remove(&deleted);
    plane.report(&moved, "Running", &["10.1.0.55"]);
    plane.await_addresses(BACKFILL, &["10.1.0.55"]);

    cluster.patch(&service, json!({ "spec": { "ports": [{ "name": "https", "port": 6443 }] } }));
    backfill.await_metric(WRITES, &[("verb", "update")], 2.0..);
    let ports = json!([{ "name": "https", "port": 6443, "protocol": "TCP" }]);
    assert_eq!(plane.slices(BACKFILL)[0]["ports"], ports);
    cluster.delete(&service);
    plane.await_addresses(BACKFILL, NONE);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn serve_ranks_a_backfilled_slice_as_an_ordinary_one() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-rank");
    cluster.create(Service::headless(plane.name, "db").spec("selector", json!({ "app": "db" })));
    plane.pod("db", "db-0", "10.1.0.1");
    let _backfill = plane.backfill(None, "--service db --grace 1s");
    let serve = Slicedns::watching(&cluster, &[]);
    let name = "db-0.db.backfill-rank.svc.cluster.local";
    let question = format!("{name} A");
    serve.udp().eventually(&question, &format!("{name}. 5 IN A 10.1.0.1"));

    cluster.create(Slice::controller(plane.name, "db", "abc").member("db-0", "10.1.0.2"));
    serve.udp().eventually(&question, &format!("{name}. 5 IN A 10.1.0.1\n{name}. 5 IN A 10.1.0.2"));
    cluster.create(Slice::self_registered(plane.name, "db", "db-0", "10.1.0.3"));
    serve.udp().eventually(&question, &format!("{name}. 5 IN A 10.1.0.3"));
}
