//! The Pod watch is current, so the answer is right however stale the slices are. A replica that
//! starts afterwards agrees.

use serde_json::json;

use super::scene::{LAG_MEMBERS, Scene};
use crate::support::objects::Pod;
use crate::support::slicedns::Slicedns;

/// Requires this answer of `replica`, and of a new replica from its first reply on.
#[track_caller]
fn all_settle_at(scene: &Scene, replica: &Slicedns, answer: &str) -> Slicedns {
    scene.settles_at(replica, answer);
    let later = scene.replica();
    scene.keeps(&later, answer, || scene.await_slices(&later));
    later
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_slices_of_a_finished_or_replaced_pod_are_disproved() {
    let scene = Scene::new("witness-dead");
    let first = scene.start_member("10.4.1.1");
    let replica = scene.replica();
    scene.settles_at(&replica, "10.4.1.1");

    scene.cluster.patch_status(&first, json!({ "phase": "Failed" }));
    all_settle_at(&scene, &replica, "NXDOMAIN");
    scene.replace_pod(&first, "10.4.1.2");
    let later = all_settle_at(&scene, &replica, "10.4.1.2");
    for replica in [&replica, &later] {
        replica.udp().eventually("10.4.1.1 PTR", "REFUSED");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_pod_that_keeps_its_uid_and_moves_is_found_at_its_new_address() {
    let scene = Scene::new("witness-moved");
    let pod = scene.start_member("10.4.7.1");
    let replica = scene.replica();
    scene.settles_at(&replica, "10.4.7.1");

    let moved = scene.set_address(&pod, "10.4.7.2");
    scene.settles_at(&replica, "10.4.7.2");
    // A replica that didn't see the move can't tell whether the own slice or the status is ahead.
    scene.settles_at(&scene.replica(), "10.4.7.1 10.4.7.2");

    scene.cluster.patch_status(&pod, Pod::status("Running", &["10.4.7.2"]));
    all_settle_at(&scene, &replica, "10.4.7.2");
    scene.cluster.replace(scene.controller_slice(&moved));
    scene.await_slices(&replica);
    let later = all_settle_at(&scene, &replica, "10.4.7.2");
    for replica in [&replica, &later] {
        scene.await_pointer(replica, "10.4.7.2");
        replica.udp().eventually("10.4.7.1 PTR", "REFUSED");
        replica.await_metric(LAG_MEMBERS, &[], 0.0..=0.0);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_pod_that_is_replaced_and_then_deleted_has_no_name() {
    let scene = Scene::new("witness-deleted");
    let first = scene.start_member("10.4.8.1");
    let replica = scene.replica();
    let second = scene.replace_pod(&first, "10.4.8.2");
    scene.settles_at(&replica, "10.4.8.2");

    scene.cluster.delete(&second);
    scene.settles_at(&replica, "NXDOMAIN");
    // A new replica may need a read of the Pod to tell a deleted one from an unwatched one.
    let later = scene.replica();
    scene.settles_at(&later, "NXDOMAIN");
    for replica in [&replica, &later] {
        replica.udp().eventually("10.4.8.1 PTR", "REFUSED");
        replica.udp().eventually("10.4.8.2 PTR", "REFUSED");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_registered_but_unready_pod_is_no_lag_of_the_controller() {
    let scene = Scene::new("witness-unready");
    scene.cluster.patch(&scene.service, json!({ "spec": { "publishNotReadyAddresses": false } }));
    let pod = scene.start_pod("10.4.9.1");
    let unready = scene.empty_controller_slice().unready_member("etcd-0", "10.4.9.1");
    scene.cluster.create(unready.of_pod(&pod));
    scene.cluster.create(scene.own_slice(&pod));
    let replica = scene.replica();
    scene.settles_at(&replica, "10.4.9.1");
    assert_eq!(replica.metric(LAG_MEMBERS, &[]), Some(0.0));

    scene.cluster.patch_status(&pod, Pod::status("Running", &["10.4.9.1"]));
    replica.await_metric(LAG_MEMBERS, &[], 1.0..=1.0);
    scene.cluster.replace(scene.controller_slice(&pod));
    replica.await_metric(LAG_MEMBERS, &[], 0.0..=0.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_new_pods_own_slice_stands_before_its_status_has_an_address() {
    let scene = Scene::new("witness-trailing");
    let first = scene.start_member("10.4.10.1");
    let replica = scene.replica();
    scene.cluster.delete(&first);
    let second = scene.create_pod("etcd-0");
    scene.await_pods(&replica);

    scene.cluster.replace(scene.own_slice_at(&second, "10.4.10.2"));
    let later = all_settle_at(&scene, &replica, "10.4.10.2");
    scene.await_pointer(&later, "10.4.10.2");
    scene.keeps(&replica, "10.4.10.2", || {
        scene.touch(&second, "still without an address");
        scene.set_address(&second, "10.4.10.2");
        scene.await_pods(&replica);
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_rebooted_pods_own_slice_stands_beside_its_status_until_the_pod_is_ready() {
    let scene = Scene::new("witness-rebooted");
    let pod = scene.start_member("10.4.11.1");
    let replica = scene.replica();

    scene.cluster.replace(scene.own_slice_at(&pod, "10.4.11.2"));
    scene.settles_at(&replica, "10.4.11.1 10.4.11.2");
    scene.keeps(&replica, "10.4.11.1 10.4.11.2", || {
        scene.touch(&pod, "still at the old address");
        scene.await_pods(&replica);
    });
    scene.await_pointer(&replica, "10.4.11.2");

    scene.set_address(&pod, "10.4.11.3");
    scene.settles_at(&replica, "10.4.11.2 10.4.11.3");
    scene.cluster.patch_status(&pod, Pod::status("Running", &["10.4.11.3"]));
    scene.settles_at(&replica, "10.4.11.3");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_live_pod_outside_the_selector_is_never_disproved() {
    let scene = Scene::new("witness-outside");
    let first = scene.start_member("10.4.12.1");
    let replica = scene.replica();

    scene.cluster.delete(&first);
    let unlabelled = scene.cluster.create(Pod::member(&scene.name, &scene.name, "etcd-0"));
    let unlabelled = scene.set_address(&unlabelled, "10.4.12.2");
    scene.cluster.replace(scene.own_slice(&unlabelled));
    scene.await_pods(&replica);
    all_settle_at(&scene, &replica, "10.4.12.2");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_pod_that_loses_its_label_keeps_its_own_slice() {
    let scene = Scene::new("witness-relabelled");
    let pod = scene.start_member("10.4.13.1");
    let replica = scene.replica();

    // The watch reports this as a deletion.
    scene.keeps(&replica, "10.4.13.1", || {
        scene.cluster.patch(&pod, json!({ "metadata": { "labels": { "app": null } } }));
        scene.await_pods(&replica);
    });
    all_settle_at(&scene, &replica, "10.4.13.1");
}
