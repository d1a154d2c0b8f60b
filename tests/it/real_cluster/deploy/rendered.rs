//! What the chart renders, and what it refuses.

use serde_json::json;

use super::{arguments, base, chart, helm_template, object, objects, output};
use crate::support::process::run;

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn the_base_is_the_chart_with_its_defaults() {
    let mut base = objects(&base());
    base.retain(|object| object["kind"] != "Namespace");
    assert_eq!(base, objects(&chart("slicedns", &[])), "run scripts/render-base");
    for name in base.iter().map(|object| &object["metadata"]["name"]) {
        assert!(name == "slicedns" || name == "slicedns-selectorless", "{name}");
    }
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn releases_do_not_share_cluster_scoped_names() {
    for kind in ["ClusterRole", "ClusterRoleBinding", "FlowSchema"] {
        let [one, other] = [("a", "b-c"), ("c-a", "b")].map(|(release, namespace)| {
            object(&output(&mut helm_template(release, namespace, &[])), kind)
        });
        assert_ne!(one["metadata"]["name"], other["metadata"]["name"]);
    }
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn without_the_witness_there_is_no_access_to_pods() {
    let manifest = chart("slicedns", &[r#"podSelector="""#]);
    assert!(!object(&manifest, "ClusterRole").to_string().contains("pods"));
    assert!(!arguments(&manifest).concat().contains("--pod-selector"));
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn the_grace_period_outlasts_the_drain() {
    let manifest = chart("slicedns", &["lameduck=60"]);
    assert!(arguments(&manifest).contains(&"--lameduck=60s".into()));
    let pod = &object(&manifest, "Deployment")["spec"]["template"]["spec"];
    assert_eq!(pod["terminationGracePeriodSeconds"], 70);
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn an_empty_list_of_peers_admits_nobody() {
    let policy = object(&chart("slicedns", &["networkPolicy.adminFrom=[]"]), "NetworkPolicy");
    assert!(!policy["spec"]["ingress"].to_string().contains("9153"), "{policy}");
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn the_network_policy_has_the_containers_ports_by_number() {
    let host = r#"hostNetwork={"enabled":true,"dnsPort":9053,"adminPort":9253}"#;
    for (settings, dns, admin) in [(&[][..], 1053, 9153), (&[host], 9053, 9253)] {
        let rules = &object(&chart("slicedns", settings), "NetworkPolicy")["spec"]["ingress"];
        let both = json!([{ "port": dns, "protocol": "UDP" }, { "port": dns, "protocol": "TCP" }]);
        assert_eq!(rules[0]["ports"], both);
        assert_eq!(rules[1]["ports"], json!([{ "port": admin, "protocol": "TCP" }]));
    }
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn the_pod_monitor_takes_labels_and_scrapes_the_admin_port() {
    let settings = ["podMonitor.enabled=true", r#"podMonitor.labels.team="dns""#];
    let monitor = object(&chart("slicedns", &settings), "PodMonitor");
    assert_eq!(monitor["metadata"]["labels"]["team"], "dns");
    let endpoints = json!([{ "port": "admin", "path": "/metrics" }]);
    assert_eq!(monitor["spec"]["podMetricsEndpoints"], endpoints);
}

#[test]
#[ignore = "needs helm and kustomize: run scripts/test"]
fn a_bad_value_is_refused_by_name() {
    for (setting, name) in [
        ("replicaCount=2", "replicaCount"),
        ("replicas=-1", "replicas"),
        (r#"lameduck="5s""#, "lameduck"),
        (r#"services=["hcp/etcd"]"#, "services"),
        (r#"service.clusterIP="None""#, "clusterIP"),
        (r#"flowSchema.enabled="no""#, "flowSchema"),
        (r#"service.selectorless="no""#, "selectorless"),
        ("backfill.services=[]", "services"),
        (r#"backfill.podSelector="""#, "podSelector"),
        ("backfill.rate=0", "rate"),
        (r#"canary="kube-dns""#, "canary"),
        (r#"canaryName="etcd-client.a""#, "without canary"),
        (r#"fullnameOverride="a.b""#, "fullnameOverride"),
        (r#"nameOverride="DNS""#, "nameOverride"),
        (r#"podLabels={"app.kubernetes.io/name":"dns"}"#, "podLabels"),
        (r#"podAnnotations={"scrape":["a"]}"#, "podAnnotations"),
        (r#"service.ipFamilyPolicy="Dual""#, "ipFamilyPolicy"),
        (r#"podMonitor.apiGroup="azure""#, "apiGroup"),
        ("enabled=false", "condition"),
        ("hostNetwork.dnsPort=53", "dnsPort"),
        (r#"hostNetwork={"enabled":true,"dnsPort":9153}"#, "must differ"),
    ] {
        let helm = run(&mut helm_template("slicedns", "slicedns", &[setting]));
        assert!(!helm.status.success() && helm.stderr.contains(name), "{setting}: {helm:?}");
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_canarys_service_must_be_served() {
    for (services, is_served) in [
        (r#"["db-a"]"#, true),
        (r#"["etcd","db-*"]"#, true),
        ("[]", true),
        (r#"["db"]"#, false),
        (r#"["db-a-*"]"#, false),
    ] {
        let services = format!("services={services}");
        let settings = [r#"canary="192.0.2.10""#, r#"canaryName="db-a.plane""#, &services];
        let helm = run(&mut helm_template("slicedns", "slicedns", &settings));
        assert_eq!(helm.stdout.contains("--canary-name=db-a.plane"), is_served, "{helm:?}");
        assert_eq!(helm.stderr.contains("db-a isn't in services"), !is_served, "{helm:?}");
    }
}
