//! `diff` beside CoreDNS, where a Pod's own slice is the stale one and the controller is right.

use serde_json::Value;

use super::scene::Scene;
use crate::support::coredns::CoreDns;
use crate::support::process::run;
use crate::support::slicedns::{self, Slicedns};

const OLD: &str = "10.4.30.1";
const LIVE: &str = "10.4.30.2";

/// The addresses that `diff` calls stale and hidden, once `change` has put the Pod at [`LIVE`].
fn called_stale(name: &str, watch_pods: bool, change: fn(&Scene, &Value) -> Value) -> Vec<String> {
    let scene = Scene::new(name);
    let first = scene.start_member(OLD);
    let mut arguments = scene.arguments();
    arguments.retain(|argument| watch_pods || !argument.starts_with("--pod-selector"));
    let replica = Slicedns::start(&mut scene.command(None, &arguments));
    let live = change(&scene, &first);
    scene.cluster.replace(scene.controller_slice(&live));
    scene.await_slices(&replica);
    if watch_pods {
        scene.await_pods(&replica);
    }
    let stock = CoreDns::watching(&scene.cluster);
    let host = scene.host("etcd-0");
    stock
        .udp()
        .eventually(&format!("{host} A"), &format!("{host} 5 IN A {OLD}\n{host} 5 IN A {LIVE}"));

    let mut diff = slicedns::command();
    diff.args(["diff", "--output=json"]).arg(format!("--against={}", stock.addr));
    diff.arg(format!("--server={}", replica.addr)).arg(format!("--admin={}", replica.admin));
    let finished = run(&mut diff);
    let report: Value =
        serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    let differences = report["differences"].as_array().unwrap();
    assert!(!differences.is_empty(), "{report}");

    let mut hidden = Vec::new();
    for difference in differences.iter().filter(|found| found["group"] == "stale_address_hidden") {
        let [ours, theirs] =
            ["slicedns", "against"].map(|side| difference[side]["records"].as_array().unwrap());
        let only_theirs = theirs.iter().filter(|record| !ours.contains(record));
        // A hidden PTR is a name, and its address is the question.
        hidden.extend(only_theirs.map(|record| match difference["type"].as_str() {
            Some("PTR") => difference["name"].as_str().unwrap().to_owned(),
            _ => record.as_str().unwrap().to_owned(),
        }));
    }
    hidden.sort();
    hidden.dedup();
    hidden
}

fn replaced(scene: &Scene, pod: &Value) -> Value {
    scene.replace_pod(pod, LIVE)
}

fn moved(scene: &Scene, pod: &Value) -> Value {
    scene.set_address(pod, LIVE)
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn with_pods_only_the_old_address_of_a_replaced_pod_is_called_stale() {
    assert_eq!(called_stale("diff-replaced", true, replaced), [OLD]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn with_pods_only_the_old_address_of_a_moved_pod_is_called_stale() {
    assert_eq!(called_stale("diff-moved", true, moved), [OLD]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn without_pods_the_live_address_of_a_replaced_pod_is_not_called_stale() {
    let hidden = called_stale("diff-replaced-unwatched", false, replaced);
    assert!(!hidden.contains(&LIVE.into()), "{hidden:?}");
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn without_pods_the_live_address_of_a_moved_pod_is_not_called_stale() {
    let hidden = called_stale("diff-moved-unwatched", false, moved);
    assert!(!hidden.contains(&LIVE.into()), "{hidden:?}");
}
