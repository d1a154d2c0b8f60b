//! The chart's backfill for the control planes, from its install to its uninstall hook.

use http::Method;
use serde_json::json;

use super::installed::{create_namespace, create_pod_of};
use super::output;
use super::release::{Release, await_endpoints};
use crate::support::cluster::Cluster;
use crate::support::objects::{Pod, Service, Slice, namespace};
use crate::support::process::Process;
use crate::support::slicedns::sum_series;

const JOB: &str = "/apis/batch/v1/namespaces/dns/jobs/slicedns-withdraw";
const HOOK_ROLE: &str =
    "/apis/rbac.authorization.k8s.io/v1/clusterroles/slicedns:dns:slicedns:withdraw";

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn backfill_works_under_its_role_and_the_uninstall_withdraws_its_slices() {
    // Not the shared one, where it would fill in other tests' Services.
    let cluster = Cluster::start();
    create_namespace(&cluster, "dns", "restricted");
    let release = Release { cluster: &cluster, namespace: "dns" };
    release.install(&["--set=backfill.enabled=true,backfill.grace=0"]);
    create_pod_of(&cluster, "dns", &release.deployment("slicedns-backfill")).unwrap();

    cluster.create(namespace("plane"));
    cluster.create(Slice::hand_made("plane", "etcd-client", "other").address("10.128.0.9"));
    let planes = [
        ("etcd-client", "etcd", "172.16.1.1", "10.128.0.1"),
        ("kube-apiserver", "kube-apiserver", "172.16.1.2", "10.128.0.2"),
    ];
    let [etcd, api_server] = planes.map(|(name, app, cluster_ip, address)| {
        let service = Service::cluster_ip("plane", name, &[cluster_ip]).port("main", "TCP", 443);
        cluster.create(service.spec("selector", json!({ "app": app })));
        let pod = cluster.create(Pod::member("plane", name, app).label("app", app));
        cluster.patch_status(&pod, Pod::status("Running", &[address]))
    });
    let writer = release.start_writer("slicedns-backfill");
    await_endpoints(&cluster, "plane", &["10.128.0.1", "10.128.0.2", "10.128.0.9"]);
    writer.await_metric("slicedns_backfill_active", &[], 1.0..);

    cluster.patch_status(&etcd, Pod::status("Running", &["10.128.0.3"]));
    cluster.patch_status(&api_server, Pod::status("Pending", &["10.128.0.2"]));
    await_endpoints(&cluster, "plane", &["10.128.0.3", "10.128.0.9"]);
    writer.await_metric("slicedns_backfill_writes_total", &[("result", "failed")], ..1.0);
    expect_every_request_in_our_flow_schema(&cluster);
    for (group, resource, verb) in [
        ("", "secrets", "list"),
        ("", "pods", "delete"),
        ("", "endpoints", "delete"),
        ("coordination.k8s.io", "leases", "patch"),
    ] {
        let asked =
            json!({ "namespace": "dns", "group": group, "resource": resource, "verb": verb });
        assert!(!release.may("slicedns-backfill", asked), "{verb} {resource}");
    }

    // The replica is left running, as one that is slow to stop would be.
    let uninstall = Process::spawn(&mut release.helm("uninstall"));
    uninstall.wait_until_ready(|| cluster.request(Method::GET, JOB, None));
    let job = cluster.get(JOB);
    cluster.request(Method::DELETE, "/api/v1/namespaces/dns/pods", None).unwrap();
    create_pod_of(&cluster, "dns", &job).unwrap();
    output(&mut release.command_of(&job));
    await_endpoints(&cluster, "plane", &["10.128.0.9"]);

    let time = &job["metadata"]["creationTimestamp"];
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|kind| json!({ "type": kind, "status": "True" }));
    let done = json!({ "startTime": time, "completionTime": time, "conditions": conditions });
    cluster.patch_status(&job, done);
    let finished = uninstall.finish();
    assert!(finished.status.success(), "{finished:?}");
    assert!(!release.exists(HOOK_ROLE));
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
