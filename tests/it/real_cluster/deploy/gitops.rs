//! The values that a fleet's own conventions need: names, labels, and use as a subchart.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::installed::{apply, create_namespace};
use super::release::items;
use super::standby::with_standby;
use super::{named, object, objects, output};
use crate::support::cluster::Cluster;
use crate::support::{programs, shipped};

fn with_every_part(settings: &[&str]) -> String {
    let parts = ["backfill.enabled=true", "alerts.enabled=true", "podMonitor.enabled=true"];
    with_standby("dns", &[&parts, settings].concat())
}

fn of_kinds(manifest: &str, kinds: &[&str]) -> Vec<Value> {
    let mut objects = objects(manifest);
    objects.retain(|object| kinds.iter().any(|kind| object["kind"] == *kind));
    objects
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_overrides_reach_every_name_selector_and_reference() {
    let renamed = with_every_part(&[r#"nameOverride="app""#, r#"fullnameOverride="full""#]);
    // What is left once the uses that aren't an object's name or a Pod's label are taken out.
    let mut rest = Value::from(objects(&renamed)).to_string();
    for other_use in [
        r#"instance":"slicedns""#,
        "instance=slicedns",
        "slicedns:dns:full",
        "slicedns.dns.full",
        "example.invalid/slicedns",
        "slicedns/service",
        "slicedns_",
        "slicedns's",
        "bypasses slicedns",
        "reach slicedns",
        "bypasses-slicedns",
    ] {
        rest = rest.replace(other_use, "");
    }
    // The container's name, and the rule group's.
    assert_eq!(rest.matches("slicedns").count(), 2, "{rest}");

    let writer = named(&renamed, "Deployment", "full-selectorless").to_string();
    assert!(writer.contains("--service=full") && writer.contains("/name=app,"), "{writer}");
    let rules = object(&renamed, "PrometheusRule").to_string();
    assert!(rules.contains("full-[^-]+-[^-]+") && rules.contains("full-backfill-[^-]+"), "{rules}");
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn every_pod_takes_the_labels_and_annotations_and_no_selector_does() {
    let plain = with_every_part(&[]);
    let labelled = with_every_part(&[r#"podLabels.team="dns""#, r#"podAnnotations.cost="7""#]);
    let mut expected = of_kinds(&plain, &["Deployment"]);
    assert_eq!(expected.len(), 4);
    for workload in &mut expected {
        workload["spec"]["template"]["metadata"]["labels"]["team"] = "dns".into();
        workload["spec"]["template"]["metadata"]["annotations"]["cost"] = "7".into();
    }
    assert_eq!(of_kinds(&labelled, &["Deployment"]), expected);
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_part_with_no_replicas_stays_and_is_not_missed_by_an_alert() {
    let manifest = with_every_part(&["replicas=0", "backfill.replicas=0", "standby.replicas=0"]);
    for name in ["slicedns", "slicedns-backfill", "slicedns-standby"] {
        assert_eq!(named(&manifest, "Deployment", name)["spec"]["replicas"], 0, "{name}");
    }
    // It must take the last replicas out of the Service, or their addresses would drop queries.
    assert_eq!(named(&manifest, "Deployment", "slicedns-selectorless")["spec"]["replicas"], 2);
    let running = with_every_part(&[]);
    for alert in ["SlicednsTooFewReplicas", "SlicednsBackfillInactive"] {
        assert!(running.contains(alert) && !manifest.contains(alert), "{alert}");
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn helm_keeps_the_whole_standby_and_nothing_else() {
    for object in objects(&with_every_part(&[r#"service.annotations.owner="dns""#])) {
        let metadata = &object["metadata"];
        let is_standby = metadata["labels"]["app.kubernetes.io/name"] == "slicedns-standby";
        let is_kept = metadata["annotations"]["helm.sh/resource-policy"] == "keep";
        assert_eq!(is_kept, is_standby, "{object}");
    }
    assert!(!with_every_part(&["standby.keep=false"]).contains("resource-policy"));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_rendering_has_nothing_that_runs_once() {
    let manifest = with_every_part(&[]);
    assert_eq!(of_kinds(&manifest, &["Job", "Pod"]), [Value::Null; 0]);
    assert!(!manifest.contains("helm.sh/hook"));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn every_admin_port_admits_aro_hcps_prometheus() {
    let policies = of_kinds(&with_every_part(&[]), &["NetworkPolicy"]);
    assert_eq!(policies.len(), 4);
    for policy in policies {
        let admin_rule = items(&policy["spec"]["ingress"]).last().unwrap();
        let namespaces = &admin_rule["from"][0]["namespaceSelector"]["matchExpressions"][0];
        assert!(items(&namespaces["values"]).any(|name| name == "prometheus"), "{policy}");
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn every_pod_monitor_can_be_azures() {
    let manifest = with_every_part(&[r#"podMonitor.apiGroup="azmonitoring.coreos.com""#]);
    let monitors = of_kinds(&manifest, &["PodMonitor"]);
    let versions: Vec<_> = monitors.iter().map(|monitor| &monitor["apiVersion"]).collect();
    assert_eq!(versions, ["azmonitoring.coreos.com/v1"; 3]);
}

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn both_services_take_annotations_and_two_families() {
    let cluster = Cluster::shared();
    create_namespace(&cluster, "chart-dual", "restricted");
    let settings = [
        r#"service={"annotations":{"owner":"dns"},"ipFamilyPolicy":"RequireDualStack"}"#,
        r#"standby.clusterIP="172.16.0.164""#,
        r#"nameOverride="etcd""#,
    ];
    apply(&cluster, "chart-dual", &with_standby("chart-dual", &settings));
    for name in ["slicedns-etcd", "slicedns-etcd-standby"] {
        let service = cluster.get(&format!("/api/v1/namespaces/chart-dual/services/{name}"));
        assert_eq!(service["metadata"]["annotations"]["owner"], "dns");
        assert_eq!(items(&service["spec"]["clusterIPs"]).count(), 2);
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_parent_chart_can_turn_it_on_and_off() {
    let parent = TempDir::new().unwrap();
    let charts = parent.path().join("charts");
    fs::create_dir(&charts).unwrap();
    output(Command::new("cp").arg("-R").arg(shipped("deploy/helm/slicedns")).arg(charts));
    let dependency = json!({ "name": "slicedns", "version": "*", "condition": "slicedns.enabled" });
    let chart = json!({ "apiVersion": "v2", "name": "fleet", "version": "1.0.0", "dependencies": [dependency] });
    fs::write(parent.path().join("Chart.yaml"), chart.to_string()).unwrap();

    let render = |enabled: bool| {
        let mut helm = programs::command("helm");
        helm.args(["template", "fleet", "--kubeconfig=/dev/null"]).arg(parent.path());
        helm.arg("--set=global.region=north,slicedns.nameOverride=slicedns");
        output(helm.arg(format!("--set=slicedns.enabled={enabled}")))
    };
    assert_eq!(object(&render(true), "Service")["metadata"]["name"], "fleet-slicedns");
    assert_eq!(render(false).trim(), "");
}

/// Named templates are global, and a parent chart's would win.
#[test]
fn every_named_template_has_the_charts_prefix() {
    let mut grep = Command::new("grep");
    grep.args(["-rhoE", r#"define "[^"]*""#]).arg(shipped("deploy/helm/slicedns/templates"));
    for definition in output(&mut grep).lines() {
        assert!(definition.starts_with(r#"define "slicedns."#), "{definition}");
    }
}
