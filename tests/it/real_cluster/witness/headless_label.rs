//! Without `--service`, slices come by two watches, and the headless label decides which. A slice
//! whose label changes is deleted on one and added on the other, in either order.

use serde_json::{Value, json};

use super::scene::Scene;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::Slicedns;

const HEADLESS: &str = "service.kubernetes.io/headless";
const ADDRESS: &str = "10.4.40.1";

#[derive(Clone, Copy, Debug)]
enum Watch {
    Labelled,
    /// Slices with no headless label that the controller doesn't manage.
    Custom,
}

fn whole_zone(scene: &Scene, relay: Option<&HttpRelay>) -> Slicedns {
    let mut arguments = scene.arguments();
    // A watched Pod would answer for the member, and so hide the loss of its slice.
    arguments.retain(|flag| !flag.starts_with("--service") && !flag.starts_with("--pod-selector"));
    Slicedns::start(&mut scene.command(relay, &arguments))
}

/// Waits until one watch has delivered all that was written so far.
fn await_watch(scene: &Scene, replica: &Slicedns, watch: Watch) {
    let (service, address) = scene.next_marker();
    scene.cluster.create(Service::headless(&scene.name, &service));
    let slice = match watch {
        Watch::Labelled => Slice::controller(&scene.name, &service, "a"),
        Watch::Custom => Slice::hand_made(&scene.name, &service, "a"),
    };
    scene.cluster.create(slice.address(&address));
    let name = format!("{service}.{}.svc.cluster.local.", scene.name);
    replica.udp().eventually(&format!("{name} A"), &format!("{name} 5 IN A {address}"));
}

#[track_caller]
fn expect_member(scene: &Scene, replica: &Slicedns, may_refuse: bool, when: &str) {
    let service = format!("{0}.{0}.svc.cluster.local.", scene.name);
    for name in [scene.host("etcd-0"), service] {
        let answer = replica.udp().ask(&format!("{name} A")).to_string();
        let is_right = answer == format!("{name} 5 IN A {ADDRESS}");
        assert!(is_right || (may_refuse && answer == "REFUSED"), "{when}, {name} gave {answer}");
    }
}

/// Takes the label off `slice` and puts it back, with each watch in turn as the late one.
fn flip_label(scene: &Scene, slice: Slice, may_refuse: bool) {
    let slice = scene.cluster.create(slice.label(HEADLESS, ""));
    let relay = HttpRelay::start(&scene.cluster);
    let labelled = Gate::default();
    let custom = Gate::default();
    let gates = [labelled.clone(), custom.clone()];
    relay.inject(move |request| {
        let is_custom = request.param("labelSelector")?.contains("managed-by%21%3D");
        let gate = gates[usize::from(is_custom)].clone();
        request.is(Verb::Watch, "endpointslices").then_some(Fault::Gate(gate))
    });
    let replica = whole_zone(scene, Some(&relay));

    for (gate, late, prompt) in
        [(&labelled, Watch::Labelled, Watch::Custom), (&custom, Watch::Custom, Watch::Labelled)]
    {
        for label in [Value::Null, json!("")] {
            let when = format!("with the label at {label} and the {late:?} watch");
            gate.hold();
            scene.cluster.patch(&slice, json!({ "metadata": { "labels": { HEADLESS: label } } }));
            await_watch(scene, &replica, prompt);
            expect_member(scene, &replica, may_refuse, &format!("{when} late"));

            gate.release();
            await_watch(scene, &replica, late);
            expect_member(scene, &replica, may_refuse, &format!("{when} caught up"));
            if !label.is_null() {
                // The refusal ends with a lookup, which finds that no slice lacks the label.
                let name = format!("{0}.{0}.svc.cluster.local.", scene.name);
                replica.udp().eventually(&format!("{name} A"), &format!("{name} 5 IN A {ADDRESS}"));
            }
        }
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_own_slice_keeps_winning_while_its_label_changes() {
    let scene = Scene::new("label-own");
    let first = scene.start_pod("10.4.40.9");
    scene.cluster.create(scene.controller_slice(&first));
    let second = scene.replace_pod(&first, ADDRESS);
    flip_label(&scene, scene.own_slice(&second), false);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_hand_made_slice_is_answered_while_its_label_changes() {
    let scene = Scene::new("label-hand-made");
    let slice = Slice::hand_made(&scene.name, &scene.name, "a").member("etcd-0", ADDRESS);
    flip_label(&scene, slice, false);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_controllers_slice_is_answered_or_refused_while_its_label_changes() {
    let scene = Scene::new("label-controller");
    let pod = scene.start_pod(ADDRESS);
    flip_label(&scene, scene.controller_slice(&pod), true);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_service_recreated_as_headless_is_not_denied_while_its_slice_lacks_the_label() {
    let scene = Scene::new("label-recreated");
    let name = &scene.name;
    let selecting = |service: Service| {
        service.port("peer", "TCP", 2380).spec("selector", json!({ "app": name }))
    };
    scene.cluster.delete(&scene.service);
    let service =
        scene.cluster.create(selecting(Service::cluster_ip(name, name, &["172.16.220.1"])));
    let pod = scene.start_pod(ADDRESS);
    let slice = Slice::controller_for_cluster_ip(name, name, "abc").member("etcd-0", ADDRESS);
    let slice = scene.cluster.create(slice.of_pod(&pod));
    let replica = whole_zone(&scene, None);

    scene.cluster.delete(&service);
    scene.cluster.create(selecting(Service::headless(name, name)));
    await_watch(&scene, &replica, Watch::Labelled);
    expect_member(&scene, &replica, true, "after the Service came back");
    let later = whole_zone(&scene, None);
    expect_member(&scene, &later, true, "in a replica that started later");

    scene.cluster.patch(&slice, json!({ "metadata": { "labels": { HEADLESS: "" } } }));
    for replica in [&replica, &later] {
        scene.await_host(replica, "etcd-0", ADDRESS);
    }
}
