//! Slices of backfill's own: those that 0.2.0 left, and those that it writes after a revert.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::plane::{
    ACTIVE, BACKFILL, NONE, Plane, REVERTED, TWO_GRACES, endpoint, is_slice_write, items, name,
    owned_by, ready_addresses, throughout,
};
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::objects::{CONTROLLER, Service, Slice};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

const FLAGS: &str = "--service api* --grace 1s";
const SLICES: &str = "slicedns_backfill_slices";

/// One Service has a stale slice of the controller's, and the other has none.
fn take_over_from_0_2_0(namespace: &'static str, is_quota_full: bool) {
    const LIVE: [&str; 4] = ["10.1.0.1", "10.1.0.2", "10.1.0.3", "10.1.0.4"];
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, namespace);
    let dead = plane.pod("api-a", "dead", "10.1.0.9");
    plane.left_by_the_controller(&plane.service("api-a"), &[&dead]);
    plane.service("api-b");
    for (index, service) in ["api-a", "api-a", "api-b", "api-b"].into_iter().enumerate() {
        plane.left_by_0_2_0(service, &plane.pod(service, &format!("api-{index}"), LIVE[index]));
    }
    let gone = plane.pod("api-b", "gone", "10.1.0.8");
    plane.left_by_0_2_0("api-b", &gone);
    [dead, gone].iter().for_each(|pod| plane.remove(pod));
    if is_quota_full {
        plane.limit_slices(plane.slices().len());
        let extra = Value::from(Slice::hand_made(namespace, "api-b", "extra"));
        let path = format!("{}?dryRun=All", plane.slices_path());
        wait::until("the quota to refuse a slice", || {
            let refusal = cluster.request(Method::POST, &path, Some(&extra)).err();
            refusal.filter(|error| error.to_string().contains("exceeded quota")).ok_or("not yet")
        });
    }
    let before = cluster.get(&plane.slices_path());

    let backfill = plane.backfill(None, FLAGS);
    plane.await_addresses(CONTROLLER, &LIVE);
    plane.await_slices("one slice for each Service", |slices| slices.len() == 2);
    backfill.await_metric(SLICES, &[], ..1.0);
    assert_eq!(ready_addresses(&plane.slices_of(CONTROLLER)), LIVE);

    // A watch from before the start brings every state that a service proxy can have seen.
    let version = before["metadata"]["resourceVersion"].as_str().unwrap();
    let path =
        format!("{}?watch=1&timeoutSeconds=1&resourceVersion={version}", plane.slices_path());
    let mut slices: BTreeMap<_, _> =
        items(&before["items"]).map(|slice| (name(slice).to_owned(), slice.clone())).collect();
    for line in cluster.request(Method::GET, &path, None).unwrap().lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        match event["type"].as_str() {
            Some("DELETED") => slices.remove(name(&event["object"])),
            _ => slices.insert(name(&event["object"]).into(), event["object"].clone()),
        };
        let routed = ready_addresses(slices.values());
        assert!(LIVE.iter().all(|live| routed.contains(live)), "{routed:?} after {event}");
    }
    assert_eq!(slices.len(), 2, "the watch didn't bring every write");
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_slices_of_0_2_0_are_taken_over_with_no_gap() {
    take_over_from_0_2_0("backfill-upgrade", false);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_slices_of_0_2_0_are_taken_over_under_a_full_quota() {
    take_over_from_0_2_0("backfill-upgrade-quota", true);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn after_a_revert_it_only_adds_and_takes_an_unready_pod_out_though_reads_and_the_lease_get_429() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-revert");
    let dead = plane.pod("api", "api-1", "10.1.0.1");
    let slice = plane.left_by_the_controller(&plane.service("api"), &[&dead]);
    plane.remove(&dead);
    let live = plane.pod("api", "api-2", "10.1.0.2");
    let relay = HttpRelay::start(&cluster);
    let backfill = plane.backfill(Some(&relay), FLAGS);
    plane.await_addresses(CONTROLLER, &["10.1.0.2"]);

    cluster.patch(&slice, json!({ "endpoints": [endpoint(&dead)] }));
    plane.await_addresses(BACKFILL, &["10.1.0.2"]);
    backfill.process.wait_for_log(REVERTED);
    backfill.await_metric(SLICES, &[], 1.0..2.0);
    assert_eq!(plane.slices_of(BACKFILL)[0]["metadata"]["ownerReferences"], owned_by(&live));
    throughout(TWO_GRACES, || assert_eq!(relay.requests(is_slice_write).len(), 2));

    // The watches that are open stay so.
    relay.inject(|request| (!is_slice_write(request)).then_some(Fault::RetryAfter(429, 1)));
    wait::within(wait::CHANGE * 2, "the Lease to run out", || {
        std::thread::sleep(Duration::from_millis(200));
        (backfill.metric(ACTIVE, &[]) == Some(0.0)).then_some(()).ok_or("it is still active")
    });
    plane.report(&live, "Pending", &["10.1.0.2"]);
    plane.await_addresses(BACKFILL, NONE);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn serve_ranks_a_slice_of_backfills_own_as_an_ordinary_one() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-rank");
    cluster.create(Service::headless(plane.name, "db").spec("selector", json!({ "app": "db" })));
    plane.left_by_0_2_0("db", &plane.pod("db", "db-0", "10.1.0.1"));
    let serve = Slicedns::watching(&cluster, &[]);
    let name = "db-0.db.backfill-rank.svc.cluster.local";
    let question = format!("{name} A");
    serve.udp().eventually(&question, &format!("{name}. 5 IN A 10.1.0.1"));

    cluster.create(Slice::controller(plane.name, "db", "abc").member("db-0", "10.1.0.2"));
    serve.udp().eventually(&question, &format!("{name}. 5 IN A 10.1.0.1\n{name}. 5 IN A 10.1.0.2"));
    cluster.create(Slice::self_registered(plane.name, "db", "db-0", "10.1.0.3"));
    serve.udp().eventually(&question, &format!("{name}. 5 IN A 10.1.0.3"));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_slice_that_became_the_controllers_is_not_taken_back_after_a_revert() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-name");
    plane.service("api");
    let converted = plane.left_by_0_2_0("api", &plane.pod("api", "api-1", "10.1.0.1"));
    let other = plane.pod("api", "api-2", "10.1.0.2");
    let _backfill = plane.backfill(None, FLAGS);
    plane.await_addresses(CONTROLLER, &["10.1.0.1", "10.1.0.2"]);
    plane.await_slices("one slice", |slices| slices.len() == 1);

    cluster.patch(&converted, json!({ "endpoints": [endpoint(&other)] }));
    plane.await_addresses(BACKFILL, &["10.1.0.1"]);
    assert_eq!(ready_addresses(&plane.slices_of(CONTROLLER)), ["10.1.0.2"]);
}
