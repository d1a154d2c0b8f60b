//! `--selectorless`: what it clears away, and what it must not.

use http::Method;
use serde_json::json;

use super::plane::{
    ACTIVE, MANAGED_BY, NONE, Plane, SELECTORLESS, TWO_GRACES, endpoint, gated, is_slice_write,
    throughout,
};
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::objects::{CONTROLLER, Pod, Service, Slice};

const FLAGS: &str = "--service api --selectorless";
const MIRRORING: &str = "endpointslicemirroring-controller.k8s.io";

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn it_clears_nothing_until_it_has_a_pod_and_never_someone_elses_endpoints() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-mirrored");
    let service = cluster.create(Service::headless(plane.name, "api"));
    let theirs = plane.run(Pod::member(plane.name, "api", "theirs"), "Running", &["10.1.0.1"]);
    let address = json!({ "ip": "10.1.0.1", "targetRef": endpoint(&theirs)["targetRef"] });
    let path = format!("/api/v1/namespaces/{}/endpoints", plane.name);
    let endpoints = json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": { "name": "api" },
        "subsets": [{ "addresses": [address] }],
    });
    cluster.request(Method::POST, &path, Some(&endpoints)).unwrap();
    let mirrored = Slice::hand_made(plane.name, "api", "mirror").label(MANAGED_BY, MIRRORING);
    cluster.create(mirrored.address("10.1.0.1").of_pod(&theirs));
    plane.left_by_the_controller(&service, &[&theirs]);
    let relay = HttpRelay::start(&cluster);
    let backfill = plane.backfill(Some(&relay), FLAGS);
    backfill.await_metric(ACTIVE, &[], 1.0..);
    let deletions = || -> Vec<String> {
        let requests = relay.requests(|request| request.method == Method::DELETE);
        requests.into_iter().map(|request| request.resource).collect()
    };
    throughout(TWO_GRACES, || assert_eq!(deletions(), NONE));

    plane.pod("api", "ours", "10.1.0.2");
    plane.await_addresses(SELECTORLESS, &["10.1.0.2"]);
    plane.await_addresses(CONTROLLER, NONE);
    throughout(TWO_GRACES, || assert_eq!(deletions(), ["api-abcde"]));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_slice_that_was_collected_with_its_pod_is_not_written_again() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-collected");
    let (relay, gate) = gated(&cluster, &["pods"]);
    cluster.create(Service::headless(plane.name, "api"));
    let pod = plane.pod("api", "api-1", "10.1.0.1");
    let backfill = plane.backfill(Some(&relay), FLAGS);
    backfill.await_metric("slicedns_backfill_slices", &[], 1.0..);
    gate.hold();
    plane.remove(&pod);
    cluster.delete(&plane.slices_of(SELECTORLESS)[0]);

    backfill.await_metric("slicedns_backfill_slices", &[], ..1.0);
    throughout(TWO_GRACES, || assert_eq!(relay.requests(is_slice_write).len(), 1));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_start_from_an_old_cache_leaves_the_slice_of_a_pod_that_has_turned_ready() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-old-pods");
    cluster.create(Service::headless(plane.name, "api"));
    plane.pod("api", "api-1", "10.1.0.1");
    let earlier = plane.backfill(None, &format!("{FLAGS} --lease-name earlier"));
    plane.await_addresses(SELECTORLESS, &["10.1.0.1"]);
    drop(earlier);

    let relay = HttpRelay::start(&cluster);
    relay.inject(|request| {
        let is_cached = request.resource == "pods" && request.param("resourceVersion") == Some("0");
        is_cached.then_some(Fault::Replace(r#""True""#, r#""False""#))
    });
    let backfill = plane.backfill(Some(&relay), FLAGS);
    backfill.await_metric(ACTIVE, &[], 1.0..);
    throughout(TWO_GRACES, || assert_eq!(relay.requests(is_slice_write).len(), 0));
}
