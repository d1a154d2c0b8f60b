//! The pace and order of writes, and writes that fail.

use std::time::Duration;

use http::Method;
use serde_json::json;

use super::plane::{Plane, WRITES, is_slice_write, items, ready_addresses, start, writes};
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::objects::{CONTROLLER, Pod, Service, namespace};
use crate::support::wait;

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn writes_keep_to_the_rate_and_a_withdrawal_overtakes_corrections_even_after_a_failure() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-rate");
    let relay = HttpRelay::start(&cluster);
    let mut failure = Some(Fault::Status(500, "etcd is electing a leader"));
    relay.inject(move |request| failure.take_if(|_| request.method == Method::DELETE));
    let dying = plane.pod("api-z", "dying", "10.1.0.99");
    plane.service("api-z");
    plane.left_by_0_2_0("api-z", &dying);
    for n in 1..=10 {
        let name = format!("api-{n}");
        plane.service(&name);
        plane.pod(&name, &name, &format!("10.1.0.{n}"));
    }
    let backfill = plane.backfill(Some(&relay), "--service api-* --grace 1s --rate 2");
    backfill.await_metric(WRITES, &[], 1.0..);
    plane.remove(&dying);

    let writes = relay.wait_for(12, is_slice_write);
    let removal = writes.iter().rposition(|write| write.method == Method::DELETE);
    assert!(removal.is_some_and(|place| place < 9), "{removal:?}");
    // Ten gaps of half a second, less what the first request may have been delayed by.
    assert!(writes[10].at - writes[0].at > Duration::from_millis(4500));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn pods_that_keep_flipping_starve_no_other_plane() {
    let cluster = Cluster::shared();
    let [noisy, quiet] = ["backfill-noisy", "backfill-quiet"].map(|it| Plane::new(&cluster, it));
    let mut pods: Vec<_> = (1..=8)
        .map(|n| {
            let (name, address) = (format!("shared-{n}"), format!("10.1.0.{n}"));
            // Half of them stay routed, and only their `serving` condition changes.
            let spec = json!({ "publishNotReadyAddresses": n % 2 == 0 });
            cluster.patch(&noisy.service(&name), json!({ "spec": spec }));
            (noisy.pod(&name, &name, &address), address)
        })
        .collect();
    // Each Pod changes again as soon as its slice is right, so more is due than the rate allows.
    let mut flip = || {
        std::thread::sleep(Duration::from_millis(100));
        let slices = noisy.slices();
        for endpoint in slices.iter().flat_map(|slice| items(&slice["endpoints"])) {
            let is_listed = |(_, address): &&mut (_, String)| endpoint["addresses"][0] == *address;
            let (pod, address) = pods.iter_mut().find(is_listed).unwrap();
            let is_ready = pod["status"]["phase"] == "Running";
            if endpoint["conditions"]["serving"] == is_ready {
                *pod = noisy.report(pod, if is_ready { "Pending" } else { "Running" }, &[address]);
            }
        }
    };
    let backfill = start(quiet.command_for_all(None, "--service shared-* --grace 1s --rate 2"));
    wait::until("the flips to take up the rate", || {
        flip();
        (writes(&backfill) >= 8.0).then_some(()).ok_or("too few writes")
    });

    quiet.service("shared-1");
    quiet.pod("shared-1", "first", "10.1.1.1");
    let before = writes(&backfill);
    wait::until("the other plane's Pod", || {
        flip();
        (ready_addresses(&quiet.slices()) == ["10.1.1.1"]).then_some(()).ok_or("it isn't listed")
    });
    // Two go out during its grace, and then the namespaces take turns.
    let meanwhile = writes(&backfill) - before;
    assert!(meanwhile <= 7.0, "it waited for {meanwhile} writes");
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_429_pauses_every_write_and_other_failures_only_their_namespace() {
    let cluster = Cluster::shared();
    let [refused, hung, sound] = ["backfill-a-refused", "backfill-b-hung", "backfill-c-sound"]
        .map(|name| Plane::new(&cluster, name));
    for plane in [&refused, &hung, &sound] {
        plane.service("limited");
        plane.pod("limited", "first", "10.1.0.1");
        plane.pod("limited", "second", "10.1.0.2");
    }
    let relay = HttpRelay::start(&cluster);
    let mut throttle = Some(Fault::RetryAfter(429, 2));
    relay.inject(move |request| {
        if !is_slice_write(request) {
            return None;
        }
        let refusal = request.uri.contains("-refused/").then_some(Fault::Status(403, "quota"));
        throttle.take().or(refusal).or(request.uri.contains("-hung/").then_some(Fault::Hang))
    });
    let flags = "--service limited --grace 1s --rate 2";
    let backfill = start(sound.command_for_all(Some(&relay), flags));

    sound.await_addresses(CONTROLLER, &["10.1.0.1", "10.1.0.2"]);
    let writes = relay.requests(is_slice_write);
    assert!(writes[1].at - writes[0].at >= Duration::from_secs(2));
    assert_eq!(backfill.metric(WRITES, &[("result", "throttled")]), Some(1.0));
    backfill.await_metric(WRITES, &[("result", "failed")], 1.0..);
    backfill.process.wait_for_log("check the role, and the namespace's quota");
    assert!(!backfill.process.stderr().contains("nothing came"), "it waited for the hung write");

    relay.heal();
    refused.await_addresses(CONTROLLER, &["10.1.0.1", "10.1.0.2"]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn additions_that_hang_in_every_namespace_hold_up_no_withdrawal() {
    const MAX_IN_FLIGHT: usize = 64;
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-webhook");
    let relay = HttpRelay::start(&cluster);
    plane.service("hooked");
    let pod = plane.pod("hooked", "first", "10.1.0.1");
    plane.left_by_0_2_0("hooked", &pod);
    relay.inject(|request| {
        (is_slice_write(request) && request.method != Method::DELETE).then_some(Fault::Hang)
    });
    for index in 0..MAX_IN_FLIGHT {
        let name = format!("backfill-webhook-{index}");
        cluster.create(namespace(&name));
        cluster.create(Service::headless(&name, "hooked").spec("selector", json!({ "app": "a" })));
        let pod = cluster.create(Pod::member(&name, "hooked", "first").label("app", "a"));
        plane.report(&pod, "Running", &["10.1.0.2"]);
    }
    let backfill = start(plane.command_for_all(Some(&relay), "--service hooked --grace 1s"));
    relay.wait_for(MAX_IN_FLIGHT, |request| request.fault.is_some());
    plane.remove(&pod);
    backfill.await_metric(WRITES, &[("verb", "delete"), ("result", "written")], 1.0..);
    assert_eq!(backfill.metric(WRITES, &[("result", "failed")]), Some(0.0), "it waited for one");
}
