//! From a kubeconfig alone to a working installation, by the next steps that `check` prints.

use crate::harness::plane::{NAMESPACE, Plane, Shape};
use crate::harness::shell::{kubeconfig, sh, try_sh};
use crate::harness::{cluster_dns, manual};
use crate::support::shipped;

#[test]
#[ignore = "needs the node: run scripts/test as root"]
fn five_commands_lead_from_an_incident_to_a_quorum() {
    if manual::is_installed() {
        manual::unwire();
        manual::uninstall();
        sh("kubectl -n slicedns wait --for delete --timeout 90s pods --all");
    }
    // The controller is stopped, so each member waits for its own name.
    let plane = Plane::create(Shape::OLD);
    plane.addresses();

    let install =
        check(&[NAMESPACE, "etcd-0.etcd-discovery", "not installed", "canary=10.96.0.10"]);
    let install = install.replace("=IMAGE", "=example.invalid/slicedns,image.tag=test");
    // The other tests keep this installation, and expect it at the manual's address, with no backfill.
    let install = install.replace("FREE_IP", manual::ADDRESS) + " --set backfill.enabled=false";
    sh(&format!("cd '{}' && {install}", shipped("").display()));

    let wire = check(&["3 of 3", "isn't wired"]);
    let unstated = manual::flags_that_wiring_asks_for();
    cluster_dns::reloading(|| drop(sh(&wire.replace(" | ", &format!(" {unstated} | ")))));

    check(&["is wired to it", "slicedns is in working order"]);
    plane.store("first");
}

/// Returns the last line, which is the next step. The controller stays late, so it exits with 1.
#[track_caller]
fn check(parts: &[&str]) -> String {
    let end = try_sh(&format!("slicedns check --kubeconfig '{}'", kubeconfig().display()));
    let all = format!("{}{}", end.stdout, end.stderr);
    assert_eq!(end.status.code(), Some(1), "{all}");
    for part in parts {
        assert!(all.contains(part), "{part:?} is not in\n{all}");
    }
    end.stdout.lines().last().unwrap().trim().to_owned()
}
