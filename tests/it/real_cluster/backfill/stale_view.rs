//! Watches that stay open and bring nothing.

use nix::sys::signal::Signal;
use serde_json::json;

use super::plane::{ACTIVE, BACKFILL, OVERDUE, Plane, is_slice_write};
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::Slicedns;

const FLAGS: &str = "--service api --grace 1s";

/// A relay whose watches on `resource` pass a gate.
fn gated(cluster: &Cluster, resource: &'static str) -> (HttpRelay, Gate) {
    let relay = HttpRelay::start(cluster);
    let gate = Gate::default();
    let fault = Fault::Gate(gate.clone());
    relay.inject(move |request| request.is(Verb::Watch, resource).then(|| fault.clone()));
    (relay, gate)
}

/// The replica wants to write, and sends nothing until it finds that it is stale.
#[track_caller]
fn expect_no_further_write(replica: &Slicedns, relay: &HttpRelay, earlier: usize) {
    replica.await_metric(OVERDUE, &[], 1.0..);
    replica.process.wait_for_log("writing nothing while the watch");
    replica.await_metric(ACTIVE, &[], ..1.0);
    assert_eq!(relay.requests(is_slice_write).len(), earlier, "{}", replica.process.stderr());
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_stalled_slice_watch_is_not_taken_for_a_late_controller() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-stale-slices");
    let (relay, gate) = gated(&cluster, "endpointslices");
    plane.service("api");
    let backfill = plane.backfill(Some(&relay), FLAGS);
    backfill.await_metric(ACTIVE, &[], 1.0..);
    gate.hold();
    let pod = plane.pod("api", "api-1", "10.1.0.1");
    let slice = Slice::controller_for_cluster_ip(plane.name, "api", "abc");
    cluster.create(slice.port("client", "TCP", 2379).address("10.1.0.1").of_pod(&pod));
    expect_no_further_write(&backfill, &relay, 0);

    gate.release();
    plane.pod("api", "api-2", "10.1.0.2");
    plane.await_addresses(BACKFILL, &["10.1.0.2"]);
    assert_eq!(relay.requests(is_slice_write).len(), 1);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_stalled_pod_watch_does_not_bring_back_a_pod_that_the_controller_took_out() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-stale-pods");
    let (relay, gate) = gated(&cluster, "pods");
    plane.service("api");
    let pod = plane.pod("api", "api-1", "10.1.0.1");
    let slice = Slice::controller_for_cluster_ip(plane.name, "api", "abc");
    let slice = cluster.create(slice.port("client", "TCP", 2379).address("10.1.0.1").of_pod(&pod));
    let backfill = plane.backfill(Some(&relay), FLAGS);
    backfill.await_metric(ACTIVE, &[], 1.0..);
    gate.hold();
    plane.remove(&pod);
    cluster.patch(&slice, json!({ "endpoints": [] }));
    expect_no_further_write(&backfill, &relay, 0);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_standby_that_has_not_seen_a_pod_keeps_the_slice_that_its_predecessor_wrote() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-stale-standby");
    let (relay, gate) = gated(&cluster, "pods");
    plane.service("api");
    let leader = plane.backfill(None, FLAGS);
    leader.await_metric(ACTIVE, &[], 1.0..);
    let standby = plane.backfill(Some(&relay), FLAGS);
    gate.hold();
    plane.pod("api", "api-1", "10.1.0.1");
    plane.await_addresses(BACKFILL, &["10.1.0.1"]);
    standby.await_metric(OVERDUE, &[], 1.0..);
    leader.process.signal(Signal::SIGTERM);

    standby.process.wait_for_log("writing nothing while the watch");
    assert_eq!(plane.addresses(BACKFILL), ["10.1.0.1"]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_selectorless_slice_that_was_collected_with_its_pod_is_not_written_again() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-stale-own");
    let (relay, gate) = gated(&cluster, "pods");
    cluster.create(Service::headless(plane.name, "api"));
    let pod = plane.pod("api", "api-1", "10.1.0.1");
    let backfill = plane.backfill(Some(&relay), "--service api --selectorless");
    backfill.await_metric("slicedns_backfill_slices", &[], 1.0..);
    gate.hold();
    plane.remove(&pod);
    let mut slice = plane.slices("slicedns-selectorless").remove(0);
    slice["apiVersion"] = "discovery.k8s.io/v1".into();
    slice["kind"] = "EndpointSlice".into();
    cluster.delete(&slice);

    backfill.process.wait_for_log("writing nothing while the watch");
    assert_eq!(relay.requests(is_slice_write).len(), 1);
}
