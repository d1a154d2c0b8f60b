//! What backfill changes in the slices of a stopped controller, and what it leaves alone.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use super::plane::{
    ACTIVE, NONE, Plane, REVERTED, TWO_GRACES, WRITES, add_node, endpoint, is_slice_write, items,
    name, ready_addresses, throughout, writes,
};
use crate::support::cluster::{Cluster, object_path};
use crate::support::http_relay::{Fault, HttpRelay, Request};
use crate::support::objects::{CONTROLLER, Pod};

const FLAGS: &str = "--service api* --grace 1s";

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_controllers_slice_is_corrected_in_one_write_after_the_grace() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-corrects");
    let service = plane.service("api");
    let [unready, terminating, relabelled, deleted, moved, replaced, recovered, steady] =
        [1, 2, 3, 4, 5, 6, 7, 8]
            .map(|n| plane.pod("api", &format!("api-{n}"), &format!("10.1.0.{n}")));
    let recovered = plane.report(&recovered, "Pending", &["10.1.0.7"]);
    let slice = plane.left_by_the_controller(
        &service,
        &[&unready, &terminating, &relabelled, &deleted, &moved, &replaced, &recovered, &steady],
    );
    plane.report(&unready, "Pending", &["10.1.0.1"]);
    cluster.delete(&terminating);
    cluster.patch(&relabelled, json!({ "metadata": { "labels": { "app": "other" } } }));
    plane.remove(&deleted);
    plane.report(&moved, "Running", &["10.1.0.55"]);
    plane.remove(&replaced);
    plane.pod("api", "api-6", "10.1.0.66");
    plane.report(&recovered, "Running", &["10.1.0.7"]);

    let before = Instant::now();
    let backfill = plane.backfill(None, "--service api --grace 3s");
    backfill.await_metric(WRITES, &[], 1.0..);
    assert!(before.elapsed() >= Duration::from_secs(3));
    plane.await_addresses(CONTROLLER, &["10.1.0.55", "10.1.0.66", "10.1.0.7", "10.1.0.8"]);
    assert_eq!(plane.slices().iter().map(name).collect::<Vec<_>>(), [name(&slice)]);
    assert_eq!(writes(&backfill), 1.0);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn it_follows_a_pod_and_a_port_that_change_again_and_deletes_no_slice() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-follows");
    let service = plane.service("api");
    let pod = plane.pod("api", "api-1", "10.1.0.1");
    let slice = plane.left_by_the_controller(&service, &[&pod]);
    let backfill = plane.backfill(None, FLAGS);
    // The second round needs the same edits as the first, though nobody has reverted them.
    for _ in 0..2 {
        plane.report(&pod, "Pending", &["10.1.0.1"]);
        plane.await_addresses(CONTROLLER, NONE);
        plane.report(&pod, "Running", &["10.1.0.1"]);
        plane.await_addresses(CONTROLLER, &["10.1.0.1"]);
    }

    cluster.patch(&service, json!({ "spec": { "ports": [{ "name": "https", "port": 6443 }] } }));
    let ports = json!([{ "name": "https", "port": 6443, "protocol": "TCP" }]);
    plane.await_slices("the new port alone", |slices| {
        let on_the_port = slices.iter().filter(|slice| slice["ports"] == ports);
        ready_addresses(on_the_port) == ["10.1.0.1"] && ready_addresses(slices).len() == 1
    });
    plane.remove(&pod);
    plane.await_addresses(CONTROLLER, NONE);
    assert!(plane.slices().iter().any(|each| name(each) == name(&slice)));
    assert!(!backfill.process.stderr().contains(REVERTED));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn it_keeps_the_fields_that_it_does_not_know_and_the_endpoints_that_it_does_not_judge() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-keeps");
    let service = plane.service("api");
    let selector = json!({ "app": null, "tier": "api" });
    cluster.patch(&service, json!({ "spec": { "selector": selector } }));
    let member = |name| Pod::member(plane.name, "api", name).label("tier", "api");
    let watched = |name, phase, ip| plane.run(member(name).label("app", "api"), phase, &[ip]);
    let in_a_zone = |pod: &Value| {
        let mut endpoint = endpoint(pod);
        endpoint["zone"] = "east".into();
        endpoint["hints"] = json!({ "forZones": [{ "name": "east" }] });
        endpoint
    };
    let recovering = watched("recovering", "Pending", "10.1.0.1");
    let dead = watched("dead", "Running", "10.1.0.2");
    let unwatched = plane.run(member("unwatched"), "Running", &["10.1.0.3"]);
    let untouched = [
        in_a_zone(&watched("steady", "Running", "10.1.0.4")),
        in_a_zone(&unwatched),
        json!({ "addresses": ["10.1.0.5", "10.1.0.6"], "conditions": { "ready": true } }),
    ];
    let listed = [&untouched[..], &[in_a_zone(&recovering), in_a_zone(&dead)]].concat();
    let metadata = json!({ "labels": { "team": "a" }, "annotations": { "example.com/note": "b" } });
    let before = cluster.patch(
        &plane.left_by_the_controller(&service, &[]),
        json!({ "metadata": metadata, "endpoints": listed }),
    );
    let recovered = plane.report(&recovering, "Running", &["10.1.0.1"]);
    plane.report(&unwatched, "Pending", &["10.1.0.3"]);
    plane.remove(&dead);

    let _backfill = plane.backfill(None, FLAGS);
    plane.await_addresses(CONTROLLER, &["10.1.0.1", "10.1.0.3", "10.1.0.4", "10.1.0.5"]);
    let after = cluster.get(&object_path(&before));
    assert_eq!(after["endpoints"], json!([&untouched[..], &[in_a_zone(&recovered)]].concat()));
    for key in ["labels", "annotations", "ownerReferences"] {
        assert_eq!(after["metadata"][key], before["metadata"][key]);
    }
    assert!(items(&after["metadata"]["managedFields"]).any(|it| it["manager"] == "slicedns"));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_slice_that_cannot_be_read_whole_is_left_untouched() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-unreadable");
    let [spoiled, _] = [("api-a", 1), ("api-b", 2)].map(|(service, n)| {
        let live = plane.pod(service, &format!("live-{n}"), &format!("10.1.{n}.1"));
        let dead = plane.pod(service, &format!("dead-{n}"), &format!("10.1.{n}.2"));
        plane.remove(&dead);
        plane.left_by_the_controller(&plane.service(service), &[&live, &dead])
    });
    let relay = HttpRelay::start(&cluster);
    relay.inject(|request| {
        let fault = Fault::Replace(r#"["10.1.1.1"]"#, r#"["no address"]"#);
        request.uri.contains("/endpointslices").then_some(fault)
    });
    let backfill = plane.backfill(Some(&relay), FLAGS);

    let line = backfill.process.wait_for_log("leaving a slice that can't be read whole");
    assert!(line.contains(name(&spoiled)), "{line}");
    plane.await_addresses(CONTROLLER, &["10.1.1.1", "10.1.1.2", "10.1.2.1"]);
    throughout(TWO_GRACES, || assert_eq!(relay.requests(is_slice_write).len(), 1));
    assert_eq!(cluster.get(&object_path(&spoiled)), spoiled);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_pod_of_a_deleted_node_is_not_added_again_unless_nodes_cannot_be_read() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-node");
    let node = add_node(&cluster, "backfill-node-deleted");
    let mut stranded = Value::from(Pod::member(plane.name, "api", "api-1").label("app", "api"));
    stranded["spec"]["nodeName"] = name(&node).into();
    let stranded = plane.report(&cluster.create(stranded), "Running", &["10.1.0.1"]);
    let slice = plane.left_by_the_controller(&plane.service("api"), &[&stranded]);
    let relay = HttpRelay::start(&cluster);
    let backfill = plane.backfill(Some(&relay), FLAGS);
    backfill.await_metric(ACTIVE, &[], 1.0..);

    cluster.delete(&node);
    cluster.patch(&slice, json!({ "endpoints": [] }));
    plane.pod("api", "api-2", "10.1.0.2");
    plane.await_slices("the Pod of the live Node", |all| ready_addresses(all) == ["10.1.0.2"]);
    throughout(TWO_GRACES, || assert_eq!(ready_addresses(&plane.slices()), ["10.1.0.2"]));

    relay.inject(|it| it.uri.contains("/nodes/").then_some(Fault::Status(403, "no role")));
    plane.remove(&stranded);
    plane.pod("api", "api-3", "10.1.0.3");
    plane.await_addresses(CONTROLLER, &["10.1.0.2", "10.1.0.3"]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_write_that_gets_409_counts_for_nothing_and_the_other_writers_change_stays() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-conflict");
    let dead = plane.pod("api", "api-1", "10.1.0.1");
    let slice = plane.left_by_the_controller(&plane.service("api"), &[&dead]);
    plane.remove(&dead);
    plane.pod("api", "api-2", "10.1.0.2");
    let relay = HttpRelay::start(&cluster);
    // The relay asks this before it passes the write on, so the other writer always wins.
    let mut rival = Some(cluster.clone());
    let theirs = json!({ "addresses": ["10.1.0.9"], "conditions": { "ready": true } });
    let change = json!({ "endpoints": [endpoint(&dead), theirs] });
    relay.inject(move |request| {
        let rival = rival.take_if(|_| is_slice_write(request) && request.method == Method::PUT)?;
        std::thread::scope(|scope| drop(scope.spawn(|| rival.patch(&slice, change.clone()))));
        None
    });
    let backfill = plane.backfill(Some(&relay), FLAGS);

    plane.await_addresses(CONTROLLER, &["10.1.0.2", "10.1.0.9"]);
    backfill.await_metric(WRITES, &[("result", "written")], 1.0..);
    assert_eq!(backfill.metric(WRITES, &[("result", "overtaken")]), Some(1.0));
    assert_eq!(writes(&backfill), 2.0);
    assert!(!backfill.process.stderr().contains(REVERTED));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_pod_keeps_its_old_port_and_a_dead_one_goes_while_a_new_slice_is_refused() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-refused");
    let service = plane.service("api");
    let [ready, unready, dead] =
        [1, 2, 3].map(|n| plane.pod("api", &format!("api-{n}"), &format!("10.1.0.{n}")));
    plane.left_by_the_controller(&service, &[&ready, &unready, &dead]);
    plane.report(&unready, "Pending", &["10.1.0.2"]);
    plane.remove(&dead);
    cluster.patch(&service, json!({ "spec": { "ports": [{ "name": "https", "port": 6443 }] } }));
    let relay = HttpRelay::start(&cluster);
    let is_creation = |request: &Request| is_slice_write(request) && request.method == Method::POST;
    relay.inject(move |request| {
        is_creation(request).then_some(Fault::Status(403, "exceeded quota"))
    });

    let backfill = plane.backfill(Some(&relay), "--service api --grace 1s");
    backfill.await_metric(WRITES, &[("result", "failed")], 2.0..);
    plane.await_addresses(CONTROLLER, &["10.1.0.1"]);
}
