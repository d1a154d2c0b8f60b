//! The priority that the API server gives to the chart's ServiceAccount.

use std::path::Path;

use super::{helm_template, object, objects, output};
use crate::support::cluster::Cluster;
use crate::support::objects::namespace;
use crate::support::process::run;
use crate::support::{programs, shipped, wait};

const API: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

/// `helm upgrade --install` of the release `slicedns`. Returns what the release then holds.
fn install(cluster: &Cluster, namespace: &str, flags: &[&str]) -> String {
    let helm = || {
        let mut helm = programs::command("helm");
        helm.arg("--kubeconfig").arg(cluster.kubeconfig()).args(["--namespace", namespace]);
        helm
    };
    let chart = shipped("deploy/helm/slicedns");
    output(helm().args(["upgrade", "--install", "slicedns"]).arg(chart).args(flags));
    output(helm().args(["get", "manifest", "slicedns"]))
}

fn has_flow_schema(manifest: &str) -> bool {
    objects(manifest).iter().any(|object| object["kind"] == "FlowSchema")
}

/// Waits until the API server's response headers put a request in this schema and level.
#[track_caller]
fn await_priority(cluster: &Cluster, kubeconfig: &Path, request: &str, schema: &str, level: &str) {
    let header = |name: &str, path: String| {
        let stored = cluster.get(&format!("{API}/{path}"));
        format!("x-kubernetes-pf-{name}-uid: {}", stored["metadata"]["uid"].as_str().unwrap())
    };
    let headers = [
        header("flowschema", format!("flowschemas/{schema}")),
        header("prioritylevel", format!("prioritylevelconfigurations/{level}")),
    ];
    wait::until(&format!("{request} to land in {schema} and {level}"), || {
        let mut kubectl = programs::command("kubectl");
        kubectl.arg("--kubeconfig").arg(kubeconfig).args(["get", "-v=8", "--raw", request]);
        let finished = run(&mut kubectl);
        let log = finished.stderr.to_lowercase();
        let landed = finished.status.success() && headers.iter().all(|line| log.contains(line));
        landed.then_some(()).ok_or(log)
    });
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn the_accounts_requests_land_in_workload_high_unless_that_is_turned_off() {
    let cluster = Cluster::shared();
    cluster.create(namespace("chart-flow"));
    install(&cluster, "chart-flow", &[]);
    let token = cluster.token("chart-flow", "slicedns");
    let account = cluster.write_kubeconfig("chart-flow", cluster.addr, &token);

    for request in [
        "/api/v1/services?limit=1",
        "/apis/discovery.k8s.io/v1/endpointslices?limit=1",
        "/api/v1/pods?watch=true&timeoutSeconds=1&labelSelector=app%3Dchart-flow",
        "/api/v1/namespaces/chart-flow/pods?fieldSelector=metadata.name%3Detcd-0",
    ] {
        let schema = "slicedns.chart-flow.slicedns";
        await_priority(&cluster, &account, request, schema, "workload-high");
    }

    install(&cluster, "chart-flow", &["--set=flowSchema.enabled=false"]);
    let request = "/api/v1/services?limit=1";
    await_priority(&cluster, &account, request, "service-accounts", "workload-low");
}

#[test]
#[ignore = "needs a control plane, helm and kustomize: run scripts/test"]
fn the_chart_installs_on_a_cluster_without_the_api() {
    let flags = &[
        "--enable-priority-and-fairness=false",
        "--runtime-config=flowcontrol.apiserver.k8s.io/v1=false",
    ];
    let cluster = Cluster::start_from(None, flags);
    assert!(!has_flow_schema(&install(&cluster, "default", &[])));
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn a_cluster_before_1_29_gets_the_beta_api() {
    let manifest = output(helm_template("slicedns", "slicedns", &[]).arg("--kube-version=1.28.9"));
    let schema = object(&manifest, "FlowSchema");
    assert_eq!(schema["apiVersion"], "flowcontrol.apiserver.k8s.io/v1beta3");
}
