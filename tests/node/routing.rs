//! With the controller stopped, backfill has kube-proxy route each Service to exactly its ready Pods.

use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::json;

use crate::harness::controller::Controller;
use crate::harness::manual::{self, Backfill};
use crate::harness::plane::{NAMESPACE, Plane, Shape};
use crate::harness::shell::{node_dir, sh, sh_until, until};

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn every_connection_reaches_a_live_member_after_all_are_replaced() {
    manual::deploy();
    let controller = Controller::healthy();
    let plane = Plane::create(Shape::NEW);
    plane.store("first");
    await_conditions(NAMESPACE, "true", 6);
    drop(controller);
    let _backfill = Backfill::enable();

    plane.replace_members();
    plane.expect_key("first");
    let client = plane.kubectl("get service etcd-client -o jsonpath={.spec.clusterIP}");
    await_connections(&[client.as_str(); 30], 2379);
}

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn every_service_is_reachable_whose_pod_the_controller_left_as_not_ready() {
    const SERVICES: usize = 24;
    let kubectl = "kubectl -n left-unready";
    manual::deploy();
    let controller = Controller::healthy();
    let labels = json!({ "app": "etcd", "hypershift.openshift.io/hosted-control-plane": "demo" });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "server", "labels": labels },
        "spec": { "terminationGracePeriodSeconds": 1, "containers": [{
            "name": "server",
            "image": "example.invalid/tools:test",
            "command": ["httpd", "-f", "-p", "2379"],
            "readinessProbe": { "exec": { "command": ["test", "-e", "/tmp/ready"] }, "periodSeconds": 1 },
        }] },
    });
    let services = (0..SERVICES).map(|n| {
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": { "name": format!("etcd-client-{n}") },
            "spec": { "selector": { "app": "etcd" }, "ports": [{ "port": 2379 }] },
        })
    });
    let list = json!({ "apiVersion": "v1", "kind": "List", "items": Vec::from_iter(services.chain([pod])) });
    fs::write(node_dir().join("unready.json"), list.to_string()).unwrap();
    sh("kubectl create namespace left-unready");
    sh_until(&format!("{kubectl} apply -f unready.json"));
    await_conditions("left-unready", "false", SERVICES);
    drop(controller);
    let _backfill = Backfill::enable();

    sh(&format!("{kubectl} exec server -- touch /tmp/ready"));
    let addresses = sh(&format!("{kubectl} get services -o 'jsonpath={{..clusterIP}}'"));
    let addresses: Vec<&str> = addresses.split(' ').collect();
    assert_eq!(addresses.len(), SERVICES);
    await_connections(&addresses, 2379);
    sh("kubectl delete namespace left-unready --wait=false");
}

/// Waits until so many of a namespace's endpoints in the controller's slices have this readiness.
fn await_conditions(namespace: &str, ready: &str, count: usize) {
    sh_until(&format!(
        "kubectl -n {namespace} get endpointslices -o 'jsonpath={{..conditions.ready}}' \
         -l endpointslice.kubernetes.io/managed-by=endpointslice-controller.k8s.io |
         grep -o {ready} | wc -l | grep -x {count}"
    ));
}

/// Waits until a connection to each of these cluster IPs succeeds, all in a row.
fn await_connections(addresses: &[&str], port: u16) {
    until("every connection to succeed", || {
        addresses.iter().try_for_each(|address| {
            let address = SocketAddr::new(address.parse().unwrap(), port);
            TcpStream::connect_timeout(&address, Duration::from_secs(1)).map(drop)
        })
    });
}
