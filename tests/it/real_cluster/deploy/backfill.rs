//! The chart's backfill for the control planes: what its defaults cover, under its own role.

use http::Method;
use serde_json::{Value, json};

use super::installed::{create_namespace, create_pod_of};
use super::release::{Release, await_endpoints, items, ready_addresses, slices_path};
use crate::support::cluster::Cluster;
use crate::support::objects::{Pod, Service, Slice, namespace};
use crate::support::slicedns::sum_series;
use crate::support::wait;

/// HyperShift's Services, each with the `app` that it selects. `events` is a shard.
const SERVICES: [(&str, &str); 12] = [
    ("etcd-discovery", "etcd"),
    ("etcd-client", "etcd"),
    ("etcd-discovery-events", "etcd-events"),
    ("etcd-client-events", "etcd-events"),
    ("kube-apiserver", "kube-apiserver"),
    ("kube-apiserver-private", "kube-apiserver"),
    ("kube-apiserverlb", "kube-apiserver"),
    ("konnectivity-server", "kube-apiserver"),
    ("konnectivity-server-local", "kube-apiserver"),
    ("openshift-apiserver", "openshift-apiserver"),
    ("router", "private-router"),
    ("private-router", "private-router"),
];
const APPS: [&str; 5] =
    ["etcd", "etcd-events", "kube-apiserver", "openshift-apiserver", "private-router"];
const NODE: &str = "worker";

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn the_defaults_cover_a_plane_and_its_shard_and_no_other_pods() {
    // Not the shared one, where it would fill in other tests' Services.
    let cluster = Cluster::start();
    let release = install(&cluster);
    for (name, app) in SERVICES {
        create_service(&cluster, name, app);
    }
    let address = |app| format!("10.128.0.{}", 1 + APPS.iter().position(|it| *it == app).unwrap());
    for app in APPS {
        create_ready(&cluster, plane_pod(app), NODE, &address(app));
    }
    create_ready(&cluster, plane_pod("kube-scheduler"), NODE, "10.128.1.1");
    let stranger = Pod::member("plane", "none", "stranger").label("app", "etcd");
    create_ready(&cluster, stranger, NODE, "10.128.1.2");

    let _writer = release.start_writer("slicedns-backfill");
    for (name, app) in SERVICES {
        let path =
            format!("{}?labelSelector=kubernetes.io/service-name%3D{name}", slices_path("plane"));
        wait::until(&format!("the endpoint of {name}"), || {
            let slices = cluster.get(&path)["items"].take();
            let is_right = items(&slices).flat_map(ready_addresses).eq([address(app)]);
            if is_right { Ok(()) } else { Err(slices) }
        });
    }

    let args = arguments_of(&release.deployment("slicedns-backfill"));
    let selector = args.iter().find_map(|arg| arg.strip_prefix("--pod-selector=")).unwrap();
    let selector: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
    let watched = cluster.get(&format!("/api/v1/pods?labelSelector={selector}"));
    let names: Vec<_> = items(&watched["items"]).map(|pod| &pod["metadata"]["name"]).collect();
    assert_eq!(names, APPS);
}

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn backfill_corrects_the_controllers_slice_under_its_role() {
    let cluster = Cluster::start();
    let release = install(&cluster);
    create_pod_of(&cluster, "dns", &release.deployment("slicedns-backfill")).unwrap();

    create_service(&cluster, "etcd-client", "etcd");
    let etcd = create_ready(&cluster, plane_pod("etcd"), NODE, "10.128.0.1");
    let slice = Slice::controller_for_cluster_ip("plane", "etcd-client", "a");
    cluster.create(slice.port("main", "TCP", 443).address("10.128.0.1").of_pod(&etcd));
    // Only a role that can read Nodes keeps this one out.
    create_service(&cluster, "kube-apiserver", "kube-apiserver");
    create_ready(&cluster, plane_pod("kube-apiserver"), "deleted", "10.128.0.2");
    let writer = release.start_writer("slicedns-backfill");
    writer.await_metric("slicedns_backfill_active", &[], 1.0..);

    cluster.patch_status(&etcd, Pod::status("Running", &["10.128.0.3"]));
    let slices = await_endpoints(&cluster, "plane", &["10.128.0.3"]);
    let names: Vec<_> = items(&slices).map(|slice| &slice["metadata"]["name"]).collect();
    assert_eq!(names, ["etcd-client-a"]);
    writer.await_metric("slicedns_backfill_writes_total", &[("result", "written")], 1.0..);
    writer.await_metric("slicedns_backfill_writes_total", &[("result", "failed")], ..1.0);
    expect_every_request_in_our_flow_schema(&cluster);
    for (group, resource, verb) in [
        ("", "secrets", "list"),
        ("", "pods", "delete"),
        ("", "nodes", "list"),
        ("", "endpoints", "delete"),
        ("coordination.k8s.io", "leases", "patch"),
    ] {
        let asked =
            json!({ "namespace": "dns", "group": group, "resource": resource, "verb": verb });
        assert!(!release.may("slicedns-backfill", asked), "{verb} {resource}");
    }
}

/// Also creates the namespace `plane`, and a Node.
fn install(cluster: &Cluster) -> Release<'_> {
    create_namespace(cluster, "dns", "restricted");
    let release = Release { cluster, namespace: "dns" };
    release.install(&["--set=backfill.enabled=true,backfill.grace=0"]);
    cluster.create(namespace("plane"));
    cluster.create(json!({ "apiVersion": "v1", "kind": "Node", "metadata": { "name": NODE } }));
    release
}

fn arguments_of(deployment: &Value) -> Vec<String> {
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    serde_json::from_value(container["args"].clone()).unwrap()
}

fn create_service(cluster: &Cluster, name: &str, app: &str) {
    let mut service = Service::headless("plane", name).port("main", "TCP", 443);
    if !name.starts_with("etcd-discovery") {
        service = service.spec("clusterIP", Value::Null);
    }
    cluster.create(service.spec("selector", json!({ "app": app })));
}

/// With the two labels that these Pods have since HyperShift 4.14. The router of an older
/// one lacks `hypershift.openshift.io/control-plane-component`.
fn plane_pod(app: &str) -> Pod {
    let pod = Pod::member("plane", "none", app).label("app", app);
    pod.label("hypershift.openshift.io/hosted-control-plane", "plane")
}

fn create_ready(cluster: &Cluster, pod: Pod, node: &str, address: &str) -> Value {
    let mut pod = Value::from(pod);
    pod["spec"]["nodeName"] = node.into();
    cluster.patch_status(&cluster.create(pod), Pod::status("Running", &[address]))
}

/// One that the chart's schema misses lands in the built-in one for all ServiceAccounts.
fn expect_every_request_in_our_flow_schema(cluster: &Cluster) {
    let metrics = cluster.request(Method::GET, "/metrics", None).unwrap();
    let requests = |schema| {
        let name = "apiserver_flowcontrol_dispatched_requests_total";
        sum_series(&metrics, name, &[("flow_schema", schema)]).unwrap_or(0.0)
    };
    assert!(requests("slicedns.dns.slicedns") > 0.0);
    assert_eq!(requests("service-accounts"), 0.0);
}
