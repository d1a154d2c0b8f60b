//! The Pod watch is current, so the answer is right however stale the slices are. A replica that
//! starts afterwards agrees.

use serde_json::json;

use super::scene::Scene;
use crate::support::objects::Pod;
use crate::support::slicedns::Slicedns;

/// Requires this answer of `replica`, and of a new replica from its first reply on.
#[track_caller]
fn all_settle_at(scene: &Scene, replica: &Slicedns, answer: &str) {
    scene.settles_at(replica, answer);
    let later = scene.replica();
    scene.keeps(&later, answer, || scene.await_slices(&later));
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
