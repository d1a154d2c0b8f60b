//! Which replica writes, and what a successor does.

use std::time::Duration;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::plane::{ACTIVE, Plane, TWO_GRACES, WRITES, gated, is_slice_write, throughout, writes};
use crate::support::cluster::{Cluster, object_path};
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::objects::CONTROLLER;
use crate::support::slicedns::Slicedns;
use crate::support::wait;

const FLAGS: &str = "--service api* --grace 1s";

fn is_active(replica: &Slicedns) -> bool {
    replica.metric(ACTIVE, &[]) == Some(1.0)
}

/// The spec of a Lease that was just renewed by a holder whose clock is so many minutes fast.
fn renewed(minutes: i64) -> Value {
    let time = format!("{:.6}", Timestamp::now() + SignedDuration::from_mins(minutes));
    json!({ "holderIdentity": "other", "leaseDurationSeconds": 15, "renewTime": time })
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_lease_is_judged_by_when_it_was_seen_to_change_and_not_by_its_holders_clock() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-clock");
    let [(live, patient), (_, heir)] = [("live", -5), ("dead", 5)].map(|(name, minutes)| {
        let lease = cluster.create(json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": { "namespace": plane.name, "name": name },
            "spec": renewed(minutes),
        }));
        (lease, plane.backfill(None, &format!("{FLAGS} --lease-name {name}")))
    });
    // A Lease lasts 15 s.
    wait::within(Duration::from_secs(30), "the dead holder's Lease to be taken", || {
        std::thread::sleep(Duration::from_millis(500));
        let holder = cluster.get(&object_path(&live))["spec"]["holderIdentity"].take();
        assert!(holder == "other" && !is_active(&patient), "it took a live holder's Lease");
        cluster.patch(&live, json!({ "spec": renewed(-5) }));
        is_active(&heir).then_some(()).ok_or("it still waits")
    });
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_successor_finishes_the_work_of_a_killed_replica_and_repeats_none() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-killed");
    let addresses: Vec<_> = (1..=8).map(|n| format!("10.1.0.{n}")).collect();
    for (index, address) in addresses.iter().enumerate() {
        let name = format!("api-{index}");
        plane.service(&name);
        plane.pod(&name, &name, address);
    }
    let killed = plane.backfill(None, &format!("{FLAGS} --rate 2"));
    killed.await_metric(WRITES, &[], 2.0..);
    drop(killed);

    // Another Lease spares us the wait for the first to run out.
    let successor = plane.backfill(None, &format!("{FLAGS} --lease-name next"));
    plane.await_addresses(CONTROLLER, &addresses);
    assert!(writes(&successor) <= 6.0, "{}", successor.process.stderr());
    assert!(plane.slices().iter().all(|slice| slice["metadata"]["generation"] == 1));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_replica_whose_watch_has_failed_makes_way() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-failed-watch");
    let relay = HttpRelay::start(&cluster);
    plane.service("api");
    let leader = plane.backfill(Some(&relay), FLAGS);
    leader.await_metric(ACTIVE, &[], 1.0..);
    let _standby = plane.backfill(None, FLAGS);

    relay.inject(|request| (request.resource == "pods").then_some(Fault::Status(500, "broken")));
    relay.disconnect();
    plane.pod("api", "api-1", "10.1.0.1");
    plane.await_addresses(CONTROLLER, &["10.1.0.1"]);
    assert!(!is_active(&leader) && relay.requests(is_slice_write).is_empty());
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_successor_that_has_not_seen_a_pod_keeps_what_its_predecessor_wrote() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-successor");
    let (relay, gate) = gated(&cluster, &["pods"]);
    plane.service("api");
    let leader = plane.backfill(None, FLAGS);
    leader.await_metric(ACTIVE, &[], 1.0..);
    let standby = plane.backfill(Some(&relay), FLAGS);
    gate.hold();
    plane.pod("api", "api-1", "10.1.0.1");
    plane.await_addresses(CONTROLLER, &["10.1.0.1"]);
    leader.process.signal(Signal::SIGTERM);
    assert!(leader.process.finish().status.success());

    // The Lease was released, so this takes less than its duration.
    wait::within(Duration::from_secs(10), "the standby to take over", || {
        is_active(&standby).then_some(()).ok_or("it still waits")
    });
    throughout(TWO_GRACES, || assert!(relay.requests(is_slice_write).is_empty()));
}
