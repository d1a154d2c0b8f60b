//! `status` and the log blame the controller when it is late, and not when our own watch is.

use serde_json::json;

use super::scene::Scene;
use crate::explain::json_of;
use crate::status::status;
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_late_controller_is_shown_and_logged_until_it_catches_up() {
    let scene = Scene::new("status-late");
    let first = scene.start_member("10.4.40.1");
    let second = scene.replace_pod(&first, "10.4.40.2");
    let mut arguments = scene.arguments();
    arguments.retain(|argument| !argument.starts_with("--log-"));
    arguments.push("--log-level=debug".into());
    let replica = Slicedns::start(&mut scene.command(None, &arguments));

    let plane = &json_of(&mut status(&replica))["planes"][0];
    assert_eq!(plane["namespace"], "status-late");
    assert_eq!(plane["members"][0]["controller"], "10.4.40.1");
    assert_eq!(plane["members"][0]["served"], "10.4.40.2");
    let started = replica.process.wait_for_log("started correcting");
    assert!(started.contains("controller=10.4.40.1 served=10.4.40.2"), "{started}");

    scene.cluster.replace(scene.controller_slice(&second));
    replica.process.wait_for_log("stopped correcting");
    let report = json_of(&mut status(&replica));
    assert_eq!(report["planes"], json!([]));
    assert_eq!(report["healthy_planes"], 1);

    // An endpoint on a Pod that the replica never saw makes it read the namespace's Pods.
    let unknown = json!({"metadata": {"namespace": scene.name, "name": "etcd-1", "uid": "1"}});
    scene
        .cluster
        .replace(scene.controller_slice(&second).member("etcd-1", "10.4.40.3").of_pod(&unknown));
    for line in [
        "asking the API server request=GET /api/v1/pods?",
        "a list is complete watch=pods",
        "checked a watch watch=endpointslices",
        "received kind=Pod object=status-late/etcd-0",
        "read a namespace's Pods namespace=status-late watched=1 unwatched=0 gone=1",
        "publishing service=status-late/status-late",
    ] {
        replica.process.wait_for_log(line);
    }
    // Every service account's token starts so.
    assert!(!replica.process.stderr().contains("eyJ"));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_late_watch_on_slices_is_not_held_against_the_controller() {
    let scene = Scene::new("status-blind");
    let first = scene.start_member("10.4.41.1");
    let relay = HttpRelay::start(&scene.cluster);
    let replica = scene.replica_behind(&relay);
    relay.inject(|request| {
        (request.resource == "endpointslices").then_some(Fault::Status(503, "down"))
    });
    relay.disconnect();

    let second = scene.replace_pod(&first, "10.4.41.2");
    scene.cluster.replace(scene.controller_slice(&second));
    scene.await_host(&replica, "etcd-0", "10.4.41.2");
    let report = wait::until("a member that is not judged", || {
        let report = json_of(&mut status(&replica));
        if report["unjudged_members"] == 1 { Ok(report) } else { Err(report) }
    });
    replica.await_metric("slicedns_controller_lag_members", &[], ..=0.0);
    replica.await_metric("slicedns_controller_lag_seconds", &[], ..=0.0);
    assert_eq!(report["planes"], json!([]));
    assert_eq!(report["healthy_planes"], 0);

    relay.heal();
    wait::until("a healthy plane", || {
        let report = json_of(&mut status(&replica));
        if report["healthy_planes"] == 1 { Ok(()) } else { Err(report) }
    });
    assert!(!replica.process.stderr().contains("correcting"));
}
