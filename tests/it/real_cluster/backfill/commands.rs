//! `--dry-run`, `--withdraw`, usage errors, probes and metrics.

use std::fs;

use http::Method;
use serde_json::Value;

use super::plane::{BACKFILL, MANAGED_BY, Plane, SELECTORLESS, spawn};
use crate::docs::words;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::objects::{CONTROLLER, Slice};
use crate::support::process::run;
use crate::support::{shipped, slicedns, wait};

fn page() -> String {
    fs::read_to_string(shipped("docs/operations.md")).unwrap()
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_dry_run_is_ready_once_synced_and_prints_each_write_once() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-dry");
    let relay = HttpRelay::start(&cluster);
    plane.service("api");
    plane.pod("api", "api-1", "10.1.0.1");
    relay.inject(|request| (request.resource == "pods").then_some(Fault::Status(403, "no role")));
    let backfill = spawn(plane.command(Some(&relay), "--service api* --grace 1s --dry-run"));
    backfill.await_status(wait::CHANGE, "/healthz", 200);
    assert!(backfill.await_status(wait::CHANGE, "/readyz", 503).contains("pods"));
    relay.heal();
    backfill.await_status(wait::CHANGE, "/readyz", 200);

    let printed = |address: &str| {
        wait::until("a line", || {
            let lines = backfill.process.stdout();
            (lines.contains(address) && lines.ends_with('\n')).then_some(lines).ok_or("none yet")
        })
    };
    printed("10.1.0.1");
    plane.service("api-b");
    plane.pod("api-b", "api-2", "10.1.0.2");
    let lines: Vec<Value> =
        printed("10.1.0.2").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.len(), 2);
    let named = ["verb", "namespace", "service"].map(|key| lines[0][key].as_str().unwrap());
    assert_eq!(named, ["create", plane.name, "api"]);
    assert!(relay.requests(|request| request.method != Method::GET).is_empty());
    cluster.create(lines[0]["object"].clone());
    plane.await_addresses(CONTROLLER, &["10.1.0.1"]);

    let own_metrics = |text: &str| -> Vec<String> {
        let names = words(text).into_iter().filter(|word| word.starts_with("slicedns_backfill_"));
        // A counter's family is named without its `_total`.
        names.filter(|name| *name != "slicedns_backfill_writes").map(Into::into).collect()
    };
    assert_eq!(own_metrics(&backfill.get("/metrics").body), own_metrics(&page()));
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_withdrawal_deletes_only_its_own_slices_and_fails_if_some_may_be_left() {
    let cluster = Cluster::shared();
    let plane = Plane::new(&cluster, "backfill-withdraw");
    let slices = [("api", BACKFILL), ("db", BACKFILL), ("api", CONTROLLER), ("api", SELECTORLESS)];
    for (index, (service, manager)) in slices.into_iter().enumerate() {
        let slice = Slice::hand_made(plane.name, service, &index.to_string());
        cluster.create(slice.label(MANAGED_BY, manager).address("10.1.0.1"));
    }
    let left =
        || [BACKFILL, CONTROLLER, SELECTORLESS].map(|manager| plane.slices_of(manager).len());
    let withdraw = |flags: &str| {
        let finished = run(plane.command(None, flags).arg("--withdraw"));
        assert!(finished.status.success(), "{}", finished.stderr);
        finished.stdout
    };

    // As from a proxy that answers in the API server's place.
    let relay = HttpRelay::start(&cluster);
    relay.inject(|_| Some(Fault::Status(200, "not a list")));
    let misled = run(&mut plane.command(Some(&relay), "--withdraw"));
    assert_eq!(misled.status.code(), Some(1), "{}", misled.stderr);

    assert_eq!(withdraw("--dry-run").lines().count(), 2);
    assert_eq!(left(), [2, 1, 1]);
    withdraw("--service db");
    assert_eq!(left(), [1, 1, 1]);
    withdraw("");
    assert_eq!(left(), [0, 1, 1]);
    withdraw("--selectorless");
    assert_eq!(left(), [0, 1, 0]);
}

#[test]
fn a_usage_error_names_its_flag() {
    let cases = [
        ("--pod-selector app", "--service"),
        ("--service api", "--pod-selector"),
        ("--service api --pod-selector app --selectorless", "--namespace"),
        ("--service api --pod-selector app --rate 0", "--rate"),
        ("--service api --pod-selector app --grace soon", "--grace"),
        ("--service api --pod-selector app --grace 9999999999999999999s", "--grace"),
        ("--service api --pod-selector app --namespace a/b", "--namespace"),
        ("--service api --pod-selector app --lease-name a/b", "--lease-name"),
        ("--service a*b --pod-selector app", "--service"),
    ];
    for (flags, named) in cases {
        let mut command = slicedns::command();
        let finished =
            run(command.args(["backfill", "--kubeconfig=absent"]).args(flags.split(' ')));
        assert_eq!(finished.status.code(), Some(2), "{flags}: {}", finished.stderr);
        assert!(finished.stderr.contains(named), "{flags}: {}", finished.stderr);
    }
}
