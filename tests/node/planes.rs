//! Planes come up, and come back, while the EndpointSlice controller is stopped or late.

use serde_json::json;

use crate::harness::controller::Controller;
use crate::harness::manual::Backfill;
use crate::harness::plane::{MEMBERS, NAMESPACE, Plane, Shape};
use crate::harness::shell::sh_until;
use crate::harness::{cluster_dns, manual};

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn a_new_plane_stores_a_key_with_no_controller() {
    manual::deploy();
    let plane = Plane::create(Shape::OLD);

    plane.store("first");
    plane.expect_names();
    cluster_dns::await_addresses(&plane.name("etcd-client"), &plane.addresses());
    assert_eq!(plane.get("endpointslices")["items"], json!([]));
    manual::verify();
}

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn a_new_plane_stores_a_key_while_the_controllers_slice_watch_is_late() {
    manual::deploy();
    let controller = Controller::late();
    let plane = Plane::create(Shape::OLD);

    plane.store("first");
    plane.expect_names();
    controller.expect_out_of_date(&format!("{NAMESPACE}/etcd-discovery"));
    assert_eq!(addresses_in_slices(&plane, "etcd-client"), Vec::<String>::new());
}

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn a_plane_comes_back_when_a_sandbox_restarts_and_when_all_its_members_are_replaced() {
    let plane = plane_whose_controller_has_stopped();
    let old = sorted(plane.addresses());
    let uid = || plane.get("pod etcd-0")["metadata"]["uid"].take();
    let before = uid();

    plane.restart_sandbox("etcd-0");
    plane.expect_names();
    plane.store("second");
    assert_eq!(uid(), before);

    plane.replace_members();
    plane.store("third");
    plane.expect_key("first");
    plane.expect_names();
    cluster_dns::await_addresses(&plane.name("etcd-client"), &plane.addresses());
    assert!(plane.addresses().iter().all(|new| !old.contains(new)));
    assert_eq!(addresses_in_slices(&plane, "etcd-discovery"), old);
}

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn a_plane_of_the_new_shape_has_own_slices_from_register_and_a_cluster_ip_from_backfill() {
    manual::deploy();
    let _backfill = Backfill::enable();
    let plane = Plane::create(Shape::NEW);
    let expect_own_slices = || {
        for (member, address) in MEMBERS.iter().zip(plane.addresses()) {
            let slice = plane.get(&format!("endpointslice etcd-discovery-self-{member}"));
            assert_eq!(slice["endpoints"][0]["addresses"], json!([address]));
        }
        plane.expect_names();
    };

    plane.store("first");
    expect_own_slices();

    plane.restart_sandbox("etcd-0");
    plane.store("second");
    expect_own_slices();
}

/// It has stored the key `first`, and the controller's slices list all its members.
fn plane_whose_controller_has_stopped() -> Plane {
    manual::deploy();
    let _controller = Controller::healthy();
    let plane = Plane::create(Shape::OLD);
    plane.store("first");
    sh_until(&format!(
        "kubectl -n {NAMESPACE} get endpointslices -o 'jsonpath={{..conditions.ready}}' |
         grep -x 'true true true true true true'"
    ));
    plane
}

fn addresses_in_slices(plane: &Plane, service: &str) -> Vec<String> {
    let listed = plane.kubectl(&format!(
        "get endpointslices -l kubernetes.io/service-name={service} \
         -o 'jsonpath={{..addresses[0]}}'"
    ));
    sorted(listed.split_whitespace().map(String::from).collect())
}

fn sorted(mut addresses: Vec<String>) -> Vec<String> {
    addresses.sort();
    addresses
}
