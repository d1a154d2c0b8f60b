//! `explain` and `diff` on a real cluster, beside CoreDNS's `kubernetes` plugin.

use std::net::SocketAddr;
use std::process::Command;

use nix::sys::signal::Signal::SIGTERM;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::explain::{json_of, verdicts};
use crate::fixtures::{list, save};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::objects::{CONTROLLER, Pod, Service, Slice, namespace};
use crate::support::process::{Process, run};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, wait};

pub(super) fn diff(slicedns: &Slicedns, against: SocketAddr) -> Command {
    let mut command = slicedns::command();
    command.args(["diff", &format!("--against={against}"), &format!("--server={}", slicedns.addr)]);
    command.arg(format!("--admin={}", slicedns.admin));
    command
}

/// The exit code, and `GROUP NAME TYPE` for each difference.
pub(super) fn findings(diff: &mut Command) -> (Option<i32>, Vec<String>) {
    let end = run(diff.arg("--output=json"));
    let report: Value = serde_json::from_str(&end.stdout).unwrap_or_else(|_| panic!("{end:?}"));
    let line = |d: &Value| ["group", "name", "type"].map(|key| d[key].as_str().unwrap()).join(" ");
    let lines = report["differences"]
        .as_array()
        .unwrap()
        .iter()
        .map(|d| line(d).replace(".svc.cluster.local", ""));
    (end.status.code(), lines.collect())
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn explain_names_the_winning_and_the_losing_slice_and_the_watches() {
    let cluster = Cluster::shared();
    cluster.create(Service::headless("default", "why"));
    cluster.create(Slice::controller("default", "why", "old").member("m", "10.210.0.1"));
    cluster.create(Slice::self_registered("default", "why", "m", "10.210.0.2"));
    let slicedns = Slicedns::watching(&cluster, &["--service=why"]);
    slicedns.await_metric("slicedns_members_overridden", &[], 1.0..);
    let mut explain = slicedns::command();
    explain.args([
        "explain",
        "M.why.default",
        &format!("--admin=localhost:{}", slicedns.admin.port()),
    ]);

    let table = run(&mut explain).stdout;
    for part in
        ["slice/why-self-m", CONTROLLER, "lost: a self-registered slice", "services/why", "s ago"]
    {
        assert!(table.contains(part), "{part} is not in\n{table}");
    }
    let explanation = json_of(&mut explain);
    assert_eq!(verdicts(&explanation), ["why-self-m 10.210.0.2 won", "why-old 10.210.0.1 lost"]);
    assert!(explanation["sources"][0]["age_seconds"].as_u64().unwrap() < 300);
    assert_eq!(explanation["watches"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn diff_finds_exactly_the_planted_differences() {
    let cluster = Cluster::shared();
    cluster.create(namespace("cmp"));
    let headless = |name| {
        Service::headless("cmp", name)
            .spec("selector", json!({"service": name}))
            .port("p", "TCP", 1)
    };
    let slice = |service| Slice::controller("cmp", service, "a").port("p", "TCP", 1);
    for name in ["cmp-same", "cmp-stale", "cmp-pods", "cmp-alias", "unserved"] {
        cluster.create(headless(name));
    }
    cluster.create(Service::cluster_ip("cmp", "cmp-web", &["172.16.210.1"]).port("p", "TCP", 1));
    cluster.create(Service::external_name("cmp", "cmp-out", "example.com"));
    cluster.create(
        slice("cmp-same")
            .member("a", "10.211.0.1")
            .member("b", "10.211.0.2")
            .member("c", "10.211.0.6"),
    );
    cluster.create(slice("cmp-alias").address("10.211.0.1"));
    cluster.create(slice("unserved").member("u", "10.211.0.2"));
    cluster.create(slice("cmp-stale").member("m", "10.211.0.3"));
    cluster
        .create(Slice::self_registered("cmp", "cmp-stale", "m", "10.211.0.4").port("p", "TCP", 1));
    let pod = Pod::member("cmp", "cmp-pods", "m").label("app", "cmp").label("service", "cmp-pods");
    let pod = cluster.create(pod);
    cluster.patch_status(&pod, Pod::status("Running", &["10.211.0.5"]));
    let flags = ["--service=cmp-*", "--pod-selector=app=cmp"];
    let slicedns = Slicedns::start(
        slicedns::serve().arg("--kubeconfig").arg(cluster.kubeconfig()).args(flags),
    );
    let stock = CoreDns::watching(&cluster);
    slicedns.await_metric("slicedns_members", &[], 6.0..=6.0);
    slicedns.await_metric("slicedns_members_overridden", &[], 1.0..);

    let (code, differences) = findings(&mut diff(&slicedns, stock.addr));
    let planted = [
        "documented_difference 10.211.0.1 PTR",
        "documented_difference 10.211.0.2 PTR",
        "documented_difference 10.211.0.3 PTR",
        "missing_name_supplied 10.211.0.5 PTR",
        "missing_name_supplied _p._tcp.cmp-pods.cmp SRV",
        "missing_name_supplied cmp-pods.cmp A",
        "stale_address_hidden cmp-stale.cmp A",
        "missing_name_supplied m.cmp-pods.cmp A",
        "stale_address_hidden m.cmp-stale.cmp A",
    ];
    assert_eq!((differences, code), (planted.map(String::from).into(), Some(0)));
    let table = run(&mut diff(&slicedns, stock.addr)).stdout;
    assert!(table.starts_with("stale address hidden: the controller's"), "{table}");
    assert!(table.contains("\n2      PTR") && !table.contains("10.211.0.2"), "{table}");
    assert!(table.contains("0 unexplained, 2 stale address hidden, 4 missing name supplied, 3 documented difference"), "{table}");
}

fn serving(address: &str, dir: &TempDir) -> Slicedns {
    let objects = list([
        Service::headless("n", "db").into(),
        Slice::controller("n", "db", "a").member("m", address).into(),
    ]);
    Slicedns::reading(save(dir.path(), "objects.json", &objects), &["--ttl=1", "--lameduck=0"])
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn diff_exits_1_against_a_server_that_is_wrong_and_2_against_none() {
    let dir = TempDir::new().unwrap();
    let addr = ports::free();
    let slicedns = serving("10.0.0.1", &dir);
    let hosts = "10.0.0.1 m.db.n.svc.cluster.local\n10.6.6.6 db.n.svc.cluster.local\n10.0.0.1 db.n.svc.cluster.local\nttl 1";
    let wrong = CoreDns::start(
        addr,
        &format!(".:{} {{\nbind 127.0.0.1\nhosts /dev/null {{\n{hosts}\n}}\n}}", addr.port()),
    );
    let expected = vec!["unexplained 10.0.0.1 PTR".into(), "unexplained db.n A".into()];
    assert_eq!(findings(&mut diff(&slicedns, addr)), (Some(1), expected));

    let end = run(&mut diff(&slicedns, ports::free()));
    assert!(end.status.code() == Some(2) && end.stderr.contains("check --against"), "{end:?}");
    slicedns.process.signal(SIGTERM);
    slicedns.process.finish();
    let end = run(&mut diff(&slicedns, wrong.addr));
    assert!(end.status.code() == Some(2) && end.stderr.contains("check --admin"), "{end:?}");
}

#[test]
fn a_difference_that_is_gone_when_asked_again_is_not_reported() {
    let dirs = [(); 2].map(|()| TempDir::new().unwrap());
    let slicedns = serving("10.0.0.1", &dirs[0]);
    let late = serving("10.0.0.2", &dirs[1]);
    let comparing = Process::spawn(diff(&slicedns, late.addr).arg("--rate=2"));
    // The first question is asked twice, to see that both servers answer.
    late.await_metric("slicedns_queries_total", &[], 4.0..);
    std::fs::copy(dirs[0].path().join("objects.json"), dirs[1].path().join("objects.json"))
        .unwrap();
    let status = wait::until("diff to end", || comparing.exit_status().ok_or("it is running"));
    assert!(
        status.success() && comparing.stdout().starts_with("3 questions: 0 would break"),
        "{}",
        comparing.stdout()
    );
    late.await_metric("slicedns_queries_total", &[], 7.0..);
}

#[test]
fn a_stale_slice_excuses_neither_another_port_nor_a_withdrawn_address_nor_a_refusal() {
    let serve = |slices: Vec<Slice>, flags: &[&str]| {
        let dir = TempDir::new().unwrap();
        let objects =
            slices.into_iter().map(Value::from).chain([Service::headless("n", "db").into()]);
        let path = save(dir.path(), "objects.json", &list(objects));
        (Slicedns::reading(path, &[&["--ttl=0", "--negative-ttl=0"], flags].concat()), dir)
    };
    let slice =
        |name| Slice::controller("n", "db", name).member("a", "10.0.0.1").member("b", "10.0.0.2");
    let own = Slice::self_registered("n", "db", "a", "10.0.0.1").unready_member("b", "10.0.0.2");
    let sources = vec![slice("x").port("p", "TCP", 1), own.port("p", "TCP", 1)];
    let ours = serve(sources.clone(), &[]);
    let closed = serve(sources, &["--allow=10.0.0.0/8"]);
    let only_a = |name, port| {
        Slice::controller("n", "db", name).member("a", "10.0.0.1").port("p", "TCP", port)
    };
    let portless_b = Slice::controller("n", "db", "z").member("b", "10.0.0.2");
    let theirs = serve(vec![only_a("x", 1), only_a("y", 9), portless_b], &[]);

    let expected = [
        "documented_difference 10.0.0.2 PTR",
        "unexplained _p._tcp.db.n SRV",
        "unexplained b.db.n A",
        "unexplained db.n A",
    ];
    assert_eq!(
        findings(&mut diff(&ours.0, theirs.0.addr)),
        (Some(1), expected.map(String::from).into())
    );
    let end = run(&mut diff(&closed.0, theirs.0.addr));
    assert!(end.status.code() == Some(2) && end.stderr.contains("--allow"), "{end:?}");
    let end = run(&mut diff(&ours.0, closed.0.addr));
    assert!(end.status.code() == Some(2) && end.stderr.contains("--against"), "{end:?}");
}

#[test]
fn the_table_has_every_unexplained_difference_and_the_record_that_differs() {
    // The last member of each Service is in this subnet.
    let serve = |subnet: u8| {
        let dir = TempDir::new().unwrap();
        let objects = (1..=30).flat_map(|number| {
            let name = format!("db{number}");
            let mut slice = Slice::controller("n", &name, "a");
            for host in 1..=5 {
                slice = slice.address(&format!("10.0.{number}.{host}"));
            }
            let slice = slice.member("last", &format!("10.{subnet}.{number}.6"));
            [Value::from(Service::headless("n", &name)), slice.into()]
        });
        let file = save(dir.path(), "objects.json", &list(objects));
        (Slicedns::reading(file, &["--ttl=0", "--negative-ttl=0"]), dir)
    };
    let (ours, theirs) = (serve(1), serve(2));

    let table = run(diff(&ours.0, theirs.0.addr).arg("--rate=1000")).stdout;
    let rows = |start| table.lines().filter(|line| line.starts_with(start)).count();
    assert!(table.starts_with("unexplained:"), "{table}");
    assert_eq!((rows("db"), rows("last.db")), (30, 30), "{table}");
    assert!(table.contains("10.2.30.6, and 5 in common"), "{table}");
}
