//! `explain` and `diff` on `etcd-client`, a Service that no Pod's subdomain names.

use serde_json::{Value, json};

use super::objects::label_map;
use super::stage::{Stage, WATCHED_LABEL, selected_pod};
use crate::explain::{json_of, verdicts};
use crate::support::coredns::CoreDns;
use crate::support::objects::{Pod, Service, namespace};
use crate::support::process::run;
use crate::support::slicedns::{self, Slicedns};

fn start_pod(stage: &Stage, name: &str, address: &str) -> Value {
    let mut pod = selected_pod("hcp", name);
    pod["metadata"]["labels"][WATCHED_LABEL] = json!(name);
    stage.cluster.patch_status(&stage.cluster.create(pod), Pod::status("Running", &[address]))
}

fn explain(replica: &Slicedns, name: &str) -> Value {
    json_of(slicedns::command().args(["explain", name]).arg(format!("--admin={}", replica.admin)))
}

/// `GROUP NAME TYPE` for each difference from CoreDNS. None may be unexplained.
fn differences(stage: &Stage, replica: &Slicedns) -> Vec<String> {
    stage.await_replica(replica);
    let coredns = CoreDns::watching(&stage.cluster);
    let mut diff = slicedns::command();
    diff.args(["diff", "--output=json"]).arg(format!("--against={}", coredns.addr));
    diff.arg(format!("--server={}", replica.addr)).arg(format!("--admin={}", replica.admin));
    let finished = run(&mut diff);
    assert!(finished.status.success(), "{}{}", finished.stdout, finished.stderr);
    let report: Value = serde_json::from_str(&finished.stdout).unwrap();
    let line = |found: &Value| {
        let words = ["group", "name", "type"].map(|key| found[key].as_str().unwrap());
        words.join(" ").replace(".hcp.svc.cluster.local", "")
    };
    let lines = report["differences"].as_array().unwrap().iter().map(line);
    lines.filter(|line| !line.contains(".markers.") && !line.contains(" 10.255.")).collect()
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn explain_and_diff_know_a_pod_as_a_source_of_every_service_that_selects_it() {
    let stage = Stage::new();
    let replica = stage.replica();
    let controller = stage.start_controller();
    stage.cluster.create(namespace("hcp"));
    for (name, publishes_unready) in [("etcd-discovery", true), ("etcd-client", false)] {
        stage.cluster.create(
            Service::headless("hcp", name)
                .port("client", "TCP", 2379)
                .spec("selector", label_map(&["etcd"]))
                .spec("publishNotReadyAddresses", json!(publishes_unready)),
        );
    }
    let falters = start_pod(&stage, "etcd-0", "10.1.0.1");
    start_pod(&stage, "etcd-1", "10.1.0.2");
    stage.await_controller();

    // CoreDNS has a second PTR for each address, from etcd-client.
    assert_eq!(
        differences(&stage, &replica),
        ["documented_difference 10.1.0.1 PTR", "documented_difference 10.1.0.2 PTR"]
    );

    drop(controller);
    stage.cluster.patch_status(&falters, Pod::status("Pending", &["10.1.0.1"]));
    start_pod(&stage, "etcd-2", "10.1.0.3");
    assert_eq!(
        differences(&stage, &replica),
        [
            "stale_address_hidden 10-1-0-1.etcd-client A",
            "missing_name_supplied 10-1-0-3.etcd-client A",
            "stale_address_hidden 10.1.0.1 PTR",
            "documented_difference 10.1.0.2 PTR",
            "missing_name_supplied 10.1.0.3 PTR",
            "stale_address_hidden _client._tcp.etcd-client SRV",
            "missing_name_supplied _client._tcp.etcd-discovery SRV",
            "missing_name_supplied etcd-2.etcd-discovery A",
            "stale_address_hidden etcd-client A",
            "missing_name_supplied etcd-discovery A",
        ]
    );

    let supplied = explain(&replica, "10-1-0-3.etcd-client.hcp");
    assert_eq!(verdicts(&supplied), ["etcd-2 10.1.0.3 won"]);
    assert_eq!(supplied["sources"][0]["kind"], "Pod");
    assert_eq!(supplied["sources"][0]["name"], "10-1-0-3.etcd-client.hcp.svc.cluster.local");

    let hidden = explain(&replica, "10-1-0-1.etcd-client.hcp");
    assert_eq!(hidden["answers"][0]["status"], "NXDOMAIN", "{hidden}");
    let rows = hidden["sources"].as_array().unwrap();
    let row_of = |kind: &str| rows.iter().find(|row| row["kind"] == kind);
    assert_eq!(row_of("Pod").expect("the Pod's row")["object"], "etcd-0");
    assert_ne!(row_of("EndpointSlice").expect("the slice's row")["verdict"], "won", "{hidden}");
}
