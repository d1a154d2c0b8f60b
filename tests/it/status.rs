//! Which planes need attention: `slicedns status`, `explain NAMESPACE` and the log, on files.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::explain::{json_of, verdicts};
use crate::fixtures::{list, save};
use crate::support::objects::{Pod, Service, Slice};
use crate::support::process::run;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, shipped};
use crate::{EXAMPLE, serve_example};

const OLD: &str = "10.0.0.1";
const NEW: &str = "10.0.0.2";

pub fn status(server: &Slicedns) -> Command {
    let mut command = slicedns::command();
    command.arg("status").arg(format!("--admin={}", server.admin));
    command
}

/// The output's lines, with single spaces between the columns.
fn lines_of(command: &mut Command) -> Vec<String> {
    let line = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    run(command).stdout.lines().map(line).collect()
}

fn service(namespace: &str) -> Value {
    Service::headless(namespace, "db").spec("selector", json!({"app": "db"})).into()
}

/// Its one member is at [`NEW`], and the controller says `stated`.
fn plane(namespace: &str, stated: Option<&str>) -> Vec<Value> {
    let controller = stated.map(|at| Slice::controller(namespace, "db", "a").member("db-0", at));
    let own = Slice::self_registered(namespace, "db", "db-0", NEW);
    [service(namespace), own.into()].into_iter().chain(controller.map(Value::from)).collect()
}

/// The first `late` planes have a stale slice.
fn fleet(size: usize, late: usize) -> String {
    list((0..size).flat_map(|n| plane(&format!("p{n:04}"), Some(if n < late { OLD } else { NEW }))))
}

#[test]
fn the_oldest_lag_comes_first_and_healthy_planes_are_only_counted() {
    let dir = TempDir::new().unwrap();
    let mut objects =
        [plane("well", Some(NEW)), plane("wrong", Some(OLD)), vec![service("down")]].concat();
    let server = Slicedns::reading(save(dir.path(), "dump.json", &list(objects.clone())), &[]);
    server.process.wait_for_log("namespace=wrong");
    objects.extend(plane("lacking", None));
    save(dir.path(), "dump.json", &list(objects));
    server.await_metric("slicedns_controller_lag_members", &[], 2.0..=2.0);

    let report = json_of(&mut status(&server));
    let planes = report["planes"].as_array().unwrap().iter();
    let planes =
        planes.map(|p| json!([p["namespace"], p["wrong"], p["missing"], p["no_ready_member"]]));
    assert_eq!(
        Value::from_iter(planes),
        json!([["wrong", 1, 0, []], ["lacking", 0, 1, []], ["down", 0, 0, ["db"]]])
    );
    assert!(report["planes"][0]["age_seconds"].as_u64() >= Some(1), "{report}");
    let table = lines_of(&mut status(&server));
    for start in [
        "WATCH LAST CURRENT STATE",
        "Planes: 1 healthy, 2 with a late controller, 1 with no ready member",
        "wrong db-0.db 10.0.0.1 10.0.0.2 ",
        "lacking db-0.db missing 10.0.0.2 ",
        "down db",
    ] {
        assert!(table.iter().any(|line| line.starts_with(start)), "{start} in {table:#?}");
    }
}

#[test]
fn a_plane_whose_names_are_refused_is_not_called_healthy() {
    let dir = TempDir::new().unwrap();
    let unreadable = Service::headless("unreadable", "db").spec("clusterIP", json!("bad"));
    let by_name = Slice::hand_made("by-name", "db", "a").address("db.example.com");
    let objects = [unreadable.into(), service("by-name"), by_name.into()];
    let server = Slicedns::reading(save(dir.path(), "dump.json", &list(objects)), &[]);

    let table = lines_of(&mut status(&server));
    for line in ["NAMESPACE LEFT TO STOCK COREDNS", "by-name db", "unreadable db"] {
        assert!(table.iter().any(|other| other == line), "{line} in {table:#?}");
    }
    assert_eq!(json_of(&mut status(&server))["healthy_planes"], 0);
}

#[test]
fn an_own_slice_with_no_uid_is_flagged_only_if_it_contradicts_a_live_pod() {
    let with_pod_at = |namespace, address| {
        let mut pod = Value::from(Pod::member(namespace, "db", "db-0").label("app", "db"));
        pod["metadata"]["uid"] = json!(namespace);
        pod["status"] = Pod::status("Running", &[address]);
        [plane(namespace, Some(address)), vec![pod]].concat()
    };
    let dir = TempDir::new().unwrap();
    let dump = list([with_pod_at("agrees", NEW), with_pod_at("differs", OLD)].concat());
    let server = Slicedns::reading(save(dir.path(), "dump.json", &dump), &["--pod-selector=app"]);

    let report = json_of(&mut status(&server));
    assert_eq!(report["healthy_planes"], 1, "{report}");
    assert_eq!(report["planes"][0]["unchecked_slices"], json!(["db-self-db-0"]), "{report}");
    let table = lines_of(&mut status(&server));
    let head = "NAMESPACE OWN SLICE WITH NO UID THAT CONTRADICTS ITS LIVE POD";
    assert_eq!(table[table.len() - 2..], [head, "differs db-self-db-0"]);
}

#[test]
fn the_log_says_once_when_a_correction_starts_and_when_it_stops() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "dump.json", &fleet(2, 0)), &[]);
    save(dir.path(), "dump.json", &fleet(2, 1));
    let started = server.process.wait_for_log("started correcting");
    save(dir.path(), "dump.json", &fleet(2, 0));
    let stopped = server.process.wait_for_log("stopped correcting");
    for line in [started, stopped] {
        let fields = "namespace=p0000 member=db-0.db controller=10.0.0.1 served=10.0.0.2 seconds=";
        assert!(line.contains(fields) && !line.contains("before this replica"), "{line}");
    }
    assert_eq!(server.process.stderr().matches("correcting").count(), 2);
}

#[test]
fn a_replica_that_starts_in_a_fleet_wide_incident_gives_summaries_and_lists_every_plane() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "dump.json", &fleet(2500, 2400)), &[]);
    let summary = server.process.wait_for_log("correcting 2400 planes");
    assert!(summary.contains("since before this replica started"), "{summary}");

    let report = json_of(&mut status(&server));
    assert_eq!(report["planes"].as_array().unwrap().len(), 2400);
    assert_eq!(report["healthy_planes"], 100);
    let table = lines_of(&mut status(&server));
    assert_eq!(table.last().unwrap(), "and 2300 more planes; --output json lists them all");

    save(dir.path(), "dump.json", &fleet(2, 1));
    let end = server.process.wait_for_log("no longer correcting many planes");
    assert!(end.contains("planes=1 members=1 started=0 stopped=2399 oldest=p0000"), "{end}");
    save(dir.path(), "dump.json", &fleet(2, 0));
    server.process.wait_for_log("stopped correcting a plane");
    assert_eq!(server.process.stderr().matches("correcting").count(), 3);
}

#[test]
fn a_name_cannot_forge_a_debug_line_or_steer_a_terminal() {
    let dir = TempDir::new().unwrap();
    let dump = list(plane("x\x1b[2j\nforged", Some(OLD)));
    let server = Slicedns::reading(save(dir.path(), "dump.json", &dump), &["--log-level=debug"]);
    server.process.wait_for_log(r"received kind=Service object=x\u{1b}[2j\nforged/db");
    let log = server.process.stderr();
    assert!(!log.contains("\nforged") && !log.contains('\x1b'), "{log}");
}

#[test]
fn an_absent_server_ends_the_status_with_advice() {
    let end = run(slicedns::command().arg("status").arg(format!("--admin={}", ports::free())));
    assert_eq!(end.status.code(), Some(1));
    assert!(end.stderr.contains("check --admin"), "{end:?}");
}

#[test]
fn a_namespace_is_explained_alike_by_a_server_and_from_a_dump() {
    let server = serve_example(&[]);
    let origins = [
        format!("--admin={}", server.admin),
        format!("--from-file={}", shipped(EXAMPLE).display()),
    ];
    for origin in origins {
        let explain = |subject: &str| {
            let mut command = slicedns::command();
            command.args(["explain", subject, &origin]);
            command
        };
        assert_eq!(
            verdicts(&json_of(&mut explain("Clusters-Demo.svc"))),
            [
                "etcd-discovery-self-etcd-0 10.128.4.17 won",
                "etcd-discovery-x7k2p 10.128.0.5 lost",
                "etcd-discovery-x7k2p 10.128.1.6 won",
                "etcd-discovery-x7k2p 10.128.2.7 won",
            ]
        );
        let table = lines_of(&mut explain("clusters-demo"));
        for start in [
            "api external_name kube-apiserver.clusters-demo.svc.cluster.local",
            "etcd-discovery headless 10.128.1.6, 10.128.2.7, 10.128.4.17",
            "kube-apiserver cluster_ip 172.30.0.10, fd02::10",
            "etcd-0.etcd-discovery 10.128.4.17 yes",
        ] {
            assert!(table.iter().any(|line| line.starts_with(start)), "{start} in {table:#?}");
        }
        let notes = json_of(&mut explain("etcd-0"))["notes"].to_string();
        assert!(notes.contains("has no Service. For a member, give HOST.SERVICE"), "{notes}");
    }
}
