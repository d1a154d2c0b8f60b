//! The chart's standby CoreDNS: what is rendered, and what a real API server and CoreDNS make of it.

use std::net::SocketAddr;

use serde_json::json;

use super::installed::{apply, create_namespace, create_pod_of};
use super::{chart, helm_template, named};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::ports;
use crate::support::process::run;

pub const STANDBY_IP: &str = "172.16.0.154";
pub const ENABLED: [&str; 3] = [
    "standby.enabled=true",
    r#"standby.image="example.invalid/coredns:1""#,
    r#"standby.clusterIP="172.16.0.154""#,
];
const STANDBY: &str = "slicedns-standby";

pub fn with_standby(namespace: &str, settings: &[&str]) -> String {
    chart(namespace, &[&ENABLED, settings].concat())
}

pub fn slicedns_arguments(manifest: &str) -> Vec<String> {
    let pod = &named(manifest, "Deployment", "slicedns")["spec"]["template"]["spec"];
    serde_json::from_value(pod["containers"][0]["args"].clone()).unwrap()
}

/// Runs an applied manifest's Corefile under the standby's account, on loopback, until it has synced.
/// `resolver` stands in for the node's.
pub fn start_standby(cluster: &Cluster, manifest: &str, resolver: SocketAddr) -> CoreDns {
    let deployment = named(manifest, "Deployment", STANDBY);
    let namespace = deployment["metadata"]["namespace"].as_str().unwrap();
    let account = deployment["spec"]["template"]["spec"]["serviceAccountName"].as_str().unwrap();
    let token = cluster.token(namespace, account);
    let kubeconfig = cluster.write_kubeconfig(namespace, cluster.addr, &token);

    let addr = ports::free();
    let config_map = named(manifest, "ConfigMap", STANDBY);
    let mut corefile = config_map["data"]["Corefile"].as_str().unwrap().to_owned();
    for (in_a_pod, in_a_test) in [
        (":5353 {", format!(":{} {{\nbind 127.0.0.1", addr.port())),
        (":8080", ports::free().to_string()),
        (":8181", ports::free().to_string()),
        (":9153", ports::free().to_string()),
        ("/etc/resolv.conf", resolver.to_string()),
        ("pods insecure", format!("pods insecure\nkubeconfig {kubeconfig:?} test")),
    ] {
        // Otherwise the test would use this machine's own ports or resolvers.
        assert!(corefile.contains(in_a_pod), "no {in_a_pod} in {corefile}");
        corefile = corefile.replace(in_a_pod, &in_a_test);
    }
    let standby = CoreDns::start(addr, &corefile);
    standby.udp().eventually("absent.default.svc.cluster.local A", "NXDOMAIN");
    standby
}

/// A resolver outside the cluster. Every name has `address`, and every address is `host.example`.
pub fn outside_resolver(address: &str) -> CoreDns {
    let addr = ports::free();
    let port = addr.port();
    let corefile = format!(
        r#".:{port} {{
            bind 127.0.0.1
            template IN A {{
                answer "{{{{ .Name }}}} 5 IN A {address}"
            }}
            template IN PTR {{
                answer "{{{{ .Name }}}} 5 IN PTR host.example."
            }}
            template IN ANY {{
                rcode NOERROR
            }}
        }}"#
    );
    CoreDns::start(addr, &corefile)
}

#[test]
#[ignore = "needs a control plane, CoreDNS and helm: run scripts/test"]
fn the_standby_is_admitted_as_restricted_and_its_corefile_runs_under_its_role() {
    let cluster = Cluster::shared();
    create_namespace(&cluster, "chart-standby", "restricted");
    let manifest = with_standby("chart-standby", &["standby.runAsUser=1000650000"]);
    apply(&cluster, "chart-standby", &manifest);
    let deployment = named(&manifest, "Deployment", STANDBY);
    create_pod_of(&cluster, "chart-standby", &deployment).unwrap();
    assert_eq!(deployment["spec"]["template"]["spec"]["dnsPolicy"], "Default");

    let resolver = outside_resolver("192.0.2.1");
    let standby = start_standby(&cluster, &manifest, resolver.addr);
    let name = "slicedns-standby.chart-standby.svc.cluster.local.";
    standby.udp().eventually(&format!("{name} A"), &format!("{name} 5 IN A {STANDBY_IP}"));
    standby.tcp().expect("192.0.2.9 PTR", "9.2.0.192.in-addr.arpa. 5 IN PTR host.example.");
    let log = standby.process.stdout() + &standby.process.stderr();
    assert!(!log.contains("forbidden"), "{log}");
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn slicedns_falls_back_on_the_standby_and_then_on_the_list() {
    let manifest = with_standby("slicedns", &[r#"fallback=["192.0.2.1:5353","fd00::1"]"#]);
    let arguments = slicedns_arguments(&manifest);
    let fallbacks: Vec<_> =
        arguments.iter().filter_map(|flag| flag.strip_prefix("--fallback=")).collect();
    assert_eq!(fallbacks, [STANDBY_IP, "192.0.2.1:5353", "fd00::1"]);
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn each_selector_takes_only_its_own_pods() {
    let manifest = with_standby("slicedns", &["podMonitor.enabled=true", "backfill.enabled=true"]);
    let plain = with_standby("slicedns", &["service.selectorless=false"]);
    let owners = ["slicedns", STANDBY, "slicedns-backfill", "slicedns-selectorless"];
    let mut selectors = Vec::new();
    for owner in owners {
        if ["slicedns", STANDBY].contains(&owner) {
            selectors.push(("Service", owner, "/spec/selector"));
        }
        if owner != STANDBY {
            selectors.push(("PodMonitor", owner, "/spec/selector/matchLabels"));
        }
        selectors.extend([
            ("Deployment", owner, "/spec/selector/matchLabels"),
            ("PodDisruptionBudget", owner, "/spec/selector/matchLabels"),
            ("NetworkPolicy", owner, "/spec/podSelector/matchLabels"),
        ]);
    }
    for (kind, owner, path) in selectors {
        let object = named(if kind == "Service" { &plain } else { &manifest }, kind, owner);
        let selector = object.pointer(path).unwrap().as_object().unwrap();
        for pods in owners {
            let pod = &named(&manifest, "Deployment", pods)["spec"]["template"]["metadata"];
            let is_selected = selector.iter().all(|(key, value)| pod["labels"][key] == *value);
            assert_eq!(is_selected, pods == owner, "{kind} {owner}, and the Pods of {pods}");
        }
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_standby_admits_slicedns_and_the_clusters_dns() {
    let manifest = with_standby("slicedns", &[]);
    let ours = &named(&manifest, "NetworkPolicy", "slicedns")["spec"];
    let peers = json!([{ "podSelector": ours["podSelector"] }, ours["ingress"][0]["from"][0]]);
    assert_eq!(named(&manifest, "NetworkPolicy", STANDBY)["spec"]["ingress"][0]["from"], peers);
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_standby_that_could_not_work_is_refused_by_name() {
    for (setting, name) in [
        (r#"standby.image="""#, "standby.image"),
        (r#"standby.clusterIP="""#, "standby.clusterIP"),
        (r#"service.clusterIP="172.16.0.154""#, "must differ"),
        ("hostNetwork.enabled=true", "standby.relayFrom"),
        ("standby.replicas=-1", "replicas"),
        ("standby.upstreams=[]", "upstreams"),
        (r#"standby.servers=[{"zones":["a {"],"upstreams":["192.0.2.1"]}]"#, "zones"),
        (r#"fallback=["dns.example"]"#, "fallback"),
    ] {
        let settings = [&ENABLED[..], &[setting]].concat();
        let helm = run(&mut helm_template("slicedns", "slicedns", &settings));
        assert!(!helm.status.success() && helm.stderr.contains(name), "{setting}: {helm:?}");
    }
}
