//! What `--pod-selector` asks of the API server, and what a watched Pod adds.

use serde_json::json;

use super::scene::{LAG_MEMBERS, Scene, role};
use crate::support::http_relay::{HttpRelay, Request, Verb};
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

const LAG_SECONDS: &str = "slicedns_controller_lag_seconds";

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_pending_pod_beats_a_stale_slice_and_the_lag_shows_until_the_controller_catches_up() {
    let scene = Scene::new("witness-pending");
    let first = scene.start_pod("10.4.0.9");
    scene.cluster.create(scene.controller_slice(&first));
    let replica = scene.replica();
    scene.settles_at(&replica, "10.4.0.9");
    replica.await_metric(LAG_MEMBERS, &[], 0.0..=0.0);

    let second = scene.replace_pod(&first, "10.4.0.1");
    scene.settles_at(&replica, "10.4.0.1");
    replica.await_metric("slicedns_objects", &[("kind", "pod")], 1.0..=1.0);
    replica.await_metric(LAG_MEMBERS, &[], 1.0..=1.0);
    replica.await_metric(LAG_SECONDS, &[], 0.1..60.0);

    scene.cluster.replace(scene.controller_slice(&second));
    replica.await_metric(LAG_MEMBERS, &[], 0.0..=0.0);
    assert_eq!(replica.metric(LAG_SECONDS, &[]), Some(0.0));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_api_server_is_given_the_selector_and_a_pod_that_leaves_it_is_dropped() {
    let scene = Scene::new("witness-selector");
    let pod = scene.start_pod("10.4.3.1");
    let relay = HttpRelay::start(&scene.cluster);
    let replica = scene.replica_behind(&relay);
    scene.settles_at(&replica, "10.4.3.1");
    relay.wait_for(1, |request| request.is(Verb::Watch, "pods"));
    let is_of_all_pods = |r: &Request| r.is(Verb::List, "pods") || r.is(Verb::Watch, "pods");
    for request in relay.requests(is_of_all_pods) {
        assert_eq!(request.param("labelSelector"), Some("app%3Dwitness-selector"), "{request:?}");
    }

    scene.cluster.patch(&pod, json!({ "metadata": { "labels": { "app": null } } }));
    replica.await_metric("slicedns_objects", &[("kind", "pod")], 0.0..=0.0);
    scene.settles_at(&replica, "NXDOMAIN");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_missing_permission_on_pods_is_named_and_keeps_it_unready_until_granted() {
    let scene = Scene::with_pod_verbs("witness-role", &["get"]);
    scene.start_pod("10.4.4.1");
    let replica = Slicedns::spawn(&mut scene.command(None, &scene.arguments()));

    for (missing, granted) in [("list", &["list"][..]), ("watch", &["list", "watch"])] {
        let advice = format!(r#"grant "{missing}" on "pods" in API group """#);
        wait::until(&advice, || match replica.try_get("/readyz") {
            Ok(reply) if reply.status == 503 && reply.body.contains(&advice) => Ok(()),
            other => Err(format!("{other:?}")),
        });
        replica.process.wait_for_log(&advice);
        scene.cluster.replace(role(&scene.name, granted));
    }
    replica.await_status(wait::CHANGE, "/readyz", 200);
    scene.settles_at(&replica, "10.4.4.1");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_service_recreated_as_headless_is_answered_from_a_slice_that_lacks_the_headless_label() {
    let scene = Scene::new("witness-recreated");
    let name = &scene.name;
    scene.cluster.delete(&scene.service);
    let service = scene
        .cluster
        .create(Service::cluster_ip(name, name, &["172.16.220.1"]).port("peer", "TCP", 2380));
    let slice = Slice::controller_for_cluster_ip(name, name, "abc");
    scene.cluster.create(slice.member("etcd-0", "10.4.15.1"));
    let mut whole_zone = scene.arguments();
    whole_zone.retain(|flag| !flag.starts_with("--service"));
    let replica = Slicedns::start(&mut scene.command(None, &whole_zone));

    scene.cluster.delete(&service);
    scene.cluster.create(Service::headless(name, name));
    scene.settles_at(&replica, "10.4.15.1");
}
