//! `verify` and the canary, through a real CoreDNS that runs the printed wiring.

use std::net::{Ipv6Addr, SocketAddr, UdpSocket};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::explain::json_of;
use crate::fixtures::{list, save};
use crate::serve_example;
use crate::support::coredns::CoreDns;
use crate::support::objects::{Service, Slice};
use crate::support::process::run;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, wait};

const SERVED: &str = "--service=etcd-discovery,etcd-discovery-*";
const SUFFIX: [&str; 2] = ["--suffix", "--namespace=clusters-demo"];
const CANARY: &str = "slicedns_canary_reached";
const MEMBER: &str = "etcd-0.etcd-discovery.clusters-demo.svc.cluster.local";

/// Stands in for the `kubernetes` plugin, of which only the denials matter here.
const DENIAL: &str = "template ANY ANY {
    rcode NXDOMAIN
    authority \"cluster.local. 30 IN SOA ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 30\"
}";

fn block(zones: &str, port: u16, plugins: &str) -> String {
    format!("{zones}:{port} {{\nbind 127.0.0.1 ::1\n{plugins}\n}}\n")
}

/// A view leaves a client at 127.0.0.1 to the stock block.
fn over_ipv6(addr: SocketAddr) -> SocketAddr {
    (Ipv6Addr::LOCALHOST, addr.port()).into()
}

fn wired(addr: SocketAddr, server: SocketAddr, form: &[&str]) -> CoreDns {
    let fallback_port = ports::free().port();
    let printed = run(slicedns::command()
        .args([
            "wiring",
            "coredns",
            &format!("--server={server}"),
            &format!("--port={}", addr.port()),
        ])
        .arg(format!("--fallback-port={fallback_port}"))
        .args(form));
    assert!(printed.status.success(), "{}", printed.stderr);
    let ours = printed.stdout.split(&format!("\n.:{fallback_port} ")).next().unwrap();
    let ours = ours.replace("    errors\n", "    bind 127.0.0.1 ::1\n");
    let stock = block(".", addr.port(), DENIAL) + &block(".", fallback_port, DENIAL);
    CoreDns::start(addr, &format!("{ours}\n{stock}"))
}

/// Shaped like OpenShift's blocks, but with a cache that keeps everything for minutes.
fn cached(addr: SocketAddr, server: SocketAddr) -> [CoreDns; 2] {
    let standby = ports::free();
    let plugins = format!(
        "cache {{\nsuccess 999 900 300\ndenial 999 900 300\n}}\nforward . {server} {standby} {{\npolicy sequential\nmax_fails 1\n}}"
    );
    [
        CoreDns::start(standby, &block(".", standby.port(), DENIAL)),
        CoreDns::start(addr, &block(".", addr.port(), &plugins)),
    ]
}

/// Serves one member in each of these namespaces.
fn serve_planes(planes: &[impl AsRef<str>], dir: &TempDir) -> Slicedns {
    let objects = planes.iter().zip(1..).flat_map(|(plane, host)| {
        let slice = Slice::controller(plane.as_ref(), "etcd-discovery", "a");
        [
            Value::from(Service::headless(plane.as_ref(), "etcd-discovery")),
            slice.member("etcd-0", &format!("10.128.0.{host}")).into(),
        ]
    });
    let file = save(dir.path(), &format!("{}.json", planes.len()), &list(objects));
    Slicedns::reading(file, &["--service=etcd-discovery"])
}

struct Verdict {
    code: i32,
    json: Value,
    stderr: String,
}

fn verify(server: &Slicedns, against: SocketAddr, flags: &[&str]) -> Verdict {
    let end = run(slicedns::command()
        .args(["verify", "--output=json", &format!("--against={against}")])
        .arg(format!("--admin={}", server.admin))
        .args(flags));
    let json = serde_json::from_str(&end.stdout).unwrap_or_default();
    Verdict { code: end.status.code().unwrap(), json, stderr: end.stderr }
}

fn status(server: &Slicedns) -> Value {
    json_of(slicedns::command().args(["status", &format!("--admin={}", server.admin)]))
}

impl Verdict {
    /// `misses` has the part of each check that isn't ok, and `cause` is among their causes.
    #[track_caller]
    fn expect(&self, code: i32, misses: &str, cause: &str) {
        let all = format!("{:#}\n{}", self.json, self.stderr);
        assert_eq!(self.code, code, "{all}");
        let checks = self.json["checks"].as_array().into_iter().flatten();
        let parts: Vec<_> = checks
            .filter(|check| check["result"] != "ok")
            .map(|check| check["part"].as_str().unwrap())
            .collect();
        assert_eq!(parts.join(" "), misses, "{all}");
        assert!(all.contains(cause), "{all}");
    }
}

#[test]
fn the_marker_names_the_replica_for_served_names_only() {
    let mut serve = slicedns::serve();
    serve.arg("--from-file").arg(crate::support::shipped(crate::EXAMPLE));
    let server = Slicedns::start(serve.arg(SERVED).env("POD_NAME", "one"));
    for name in [
        "_slicedns.etcd-discovery.clusters-demo.svc.cluster.local",
        "x._slicedns.etcd-discovery-a.absent.svc.cluster.local",
        "x._slicedns.17.4.128.10.in-addr.arpa",
    ] {
        let reply = server.udp().ask(&format!("{name} TXT"));
        assert_eq!(reply.message.answers[0].ttl, 0);
        assert_eq!(reply.message.answers[0].data.to_string(), "replica=one");
        assert!(server.udp().ask(&format!("{name} A")).message.answers.is_empty());
    }
    server.udp().expect("y.x._slicedns.etcd-discovery.a.svc.cluster.local TXT", "NXDOMAIN");
    server.udp().expect("_slicedns.other.a.svc.cluster.local TXT", "REFUSED");
    server.udp().expect("_slicedns.18.4.128.10.in-addr.arpa TXT", "REFUSED");
    assert_eq!(server.metric(CANARY, &[]), None);
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn verify_tells_what_a_wiring_by_suffix_routes() {
    let server = serve_example(&[SERVED]);
    let addr = ports::free();
    verify(&server, addr, &[]).expect(2, "", "can't ask");

    let coredns = wired(addr, server.addr, &[&SUFFIX[..], &["--pod-cidr=10.128.0.0/14"]].concat());
    verify(&server, addr, &[]).expect(0, "marker marker", "limited to some namespaces");
    let exact = ["--namespace=clusters-demo", "--service=etcd-discovery", "--require-reverse"];
    verify(&server, addr, &exact).expect(0, "", MEMBER);
    verify(&server, addr, &["--namespace=clusters-demo,new"]).expect(
        1,
        "marker marker",
        "routes other names",
    );
    verify(&server, addr, &["--service=db"]).expect(2, "", "doesn't serve db");
    drop(coredns);

    let _coredns = wired(addr, server.addr, &SUFFIX);
    verify(&server, addr, &exact[..2]).expect(0, "reverse reverse ptr ptr", "aren't wired");
    verify(&server, addr, &exact).expect(1, "reverse reverse ptr ptr", "aren't wired");
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn verify_names_the_likely_cause_of_a_bypass() {
    let server = serve_example(&[SERVED]);
    let addr = ports::free();
    let overwritten = CoreDns::start(addr, &block(".", addr.port(), DENIAL));
    verify(&server, over_ipv6(addr), &[]).expect(1, "marker marker", "Corefile was overwritten");
    verify(&server, addr, &[]).expect(1, "marker marker", "came from 127.0.0.1");
    drop(overwritten);

    let silent_addr = ports::free();
    let _silent = UdpSocket::bind(silent_addr).unwrap();
    let _coredns = wired(addr, silent_addr, &SUFFIX);
    verify(&server, addr, &[]).expect(1, "marker marker", "NetworkPolicy drops");
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn a_cache_neither_fakes_a_bypass_nor_hides_one() {
    let addr = ports::free();
    let routed = ports::free();
    let coredns = cached(addr, routed);
    let watcher = serve_example(&[SERVED, &format!("--canary={addr}")]);
    watcher.await_metric(CANARY, &[], 0.0..=0.0);
    verify(&watcher, addr, &[]).expect(1, "marker marker", "bypasses slicedns");
    coredns[1].udp().expect(&format!("{MEMBER} A"), "NXDOMAIN");
    assert_eq!(watcher.get("/readyz").status, 200);
    assert!(status(&watcher)["canary"]["failure"].is_string());

    let mut serve = slicedns::serve();
    serve.arg("--from-file").arg(crate::support::shipped(crate::EXAMPLE));
    serve.arg(format!("--fallback={}", coredns[0].addr));
    let replica = Slicedns::start_at(routed, serve.arg(SERVED));
    watcher.await_metric(CANARY, &[], 1.0..=1.0);
    assert_eq!(status(&watcher)["canary"], json!({ "address": addr, "failure": null }));
    verify(&watcher, addr, &[]).expect(0, "member member", "a cache holds");

    drop(replica);
    verify(&watcher, addr, &[]).expect(1, "marker marker", "bypasses slicedns");
    watcher.await_metric(CANARY, &[], 0.0..=0.0);
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn verify_fails_when_the_standby_is_dead_or_missing() {
    // As on OpenShift, every Service's name goes to slicedns.
    let all_to = |server: &Slicedns| {
        let addr = ports::free();
        let forward = format!("forward . {}", server.addr);
        let ours = block("svc.cluster.local", addr.port(), &forward)
            + &block("in-addr.arpa", addr.port(), &forward);
        CoreDns::start(addr, &(ours + &block(".", addr.port(), DENIAL)))
    };
    let addr = ports::free();
    let standby = CoreDns::start(addr, &block(".", addr.port(), DENIAL));
    let server = serve_example(&[SERVED, &format!("--fallback={addr}")]);
    let coredns = all_to(&server);
    verify(&server, coredns.addr, &[]).expect(0, "", "kubernetes.default");

    drop(standby);
    server.await_metric("slicedns_fallback_usable", &[], 0.0..=0.0);
    assert!(status(&server)["fallback"][0]["failure"].is_string());
    let verdict = verify(&server, coredns.addr, &[]);
    verdict.expect(1, "fallback fallback fallback", "standby");
    assert!(verdict.stderr.contains(&addr.to_string()), "{}", verdict.stderr);
    assert!(verdict.json["reached"] == true && !verdict.stderr.contains("bypasses"));

    let alone = serve_example(&[SERVED]);
    verify(&alone, all_to(&alone).addr, &[]).expect(1, "fallback fallback", "has no --fallback");
}

#[test]
#[ignore = "needs CoreDNS 1.11.3 or later: run scripts/test"]
fn the_view_form_is_verified_with_or_without_reverse_zones() {
    let server = serve_example(&[SERVED]);
    let addr = ports::free();
    let version = CoreDns::version();
    let form = ["--pod-cidr=10.128.0.0/14", "--coredns-version", &version];
    let coredns = wired(addr, server.addr, &form);
    let misses = if version == "1.11.3" { "reverse reverse ptr ptr" } else { "" };
    verify(&server, over_ipv6(addr), &[]).expect(0, misses, MEMBER);
    verify(&server, addr, &[]).expect(1, "marker marker", "came from 127.0.0.1");
    drop(coredns);

    let _coredns = wired(addr, server.addr, &[&form[..], &["--namespace=other"]].concat());
    verify(&server, over_ipv6(addr), &[]).expect(1, "marker marker", "doesn't route this name");
    verify(&server, over_ipv6(addr), &["--namespace=other"]).expect(0, "member", "answered by");
    let canary = format!("--canary={}", over_ipv6(addr));
    serve_example(&[&canary, "--canary-name=etcd-discovery.other"]).await_metric(
        CANARY,
        &[],
        1.0..=1.0,
    );
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn a_required_reverse_lookup_is_asked_even_if_the_namespace_has_no_member() {
    let dir = TempDir::new().unwrap();
    let addr = ports::free();
    let server = serve_planes(&["a"], &dir);
    let required = ["--namespace=new", "--require-reverse"];

    let coredns = wired(addr, server.addr, &["--suffix", "--namespace=new"]);
    verify(&server, addr, &required).expect(1, "reverse reverse ptr ptr member", "aren't wired");
    verify(&server, addr, &required[..1]).expect(0, "member", "no member was checked");
    drop(coredns);

    let form = ["--suffix", "--namespace=new", "--pod-cidr=10.128.0.0/14"];
    let _coredns = wired(addr, server.addr, &form);
    verify(&server, addr, &required).expect(0, "member", "1.0.128.10.in-addr.arpa");
    let empty = serve_planes(&[""; 0], &dir);
    verify(&empty, addr, &required).expect(2, "", "no member with a PTR");
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn unrouted_namespaces_are_named_whatever_their_order() {
    let dir = TempDir::new().unwrap();
    let addr = ports::free();
    let server = serve_planes(&["a", "b", "c"], &dir);
    for (routed, unrouted) in
        [("a", &["b", "c"][..]), ("b,c", &["a"]), ("c", &["a", "b"]), ("a,b,c", &[])]
    {
        let _coredns = wired(addr, server.addr, &["--suffix", "--namespace", routed]);
        let Verdict { code, json, stderr } = verify(&server, addr, &[]);
        assert_eq!(code, i32::from(!unrouted.is_empty()), "{json:#}");
        assert_eq!(json["unrouted"], json!(unrouted), "{json:#}");
        let failure = format!("in {}; likely the wiring is limited", unrouted.join(", "));
        assert_eq!(stderr.contains(&failure), code == 1, "{stderr}");
        assert_eq!(verify(&server, addr, &["--namespace", routed]).code, 0);
    }
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn only_some_namespaces_of_a_large_fleet_are_asked() {
    let dir = TempDir::new().unwrap();
    let addr = ports::free();
    let planes: Vec<_> = (100..229).map(|number| format!("plane-{number}")).collect();
    let server = serve_planes(&planes, &dir);
    let _coredns = wired(addr, server.addr, &["--suffix", "--namespace=plane-100"]);
    let verdict = verify(&server, addr, &[]);
    verdict.expect(1, &["marker"; 66].join(" "), "64 namespaces weren't asked");
    assert_eq!(verdict.json["unrouted"][63], "plane-227");
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn a_bypass_by_one_of_two_dns_pods_is_found_every_time() {
    let server = serve_example(&[SERVED]);
    let addr = ports::free();
    // CoreDNS shares its port, so the kernel spreads the clients over both.
    let _unwired = CoreDns::start(addr, &block(".", addr.port(), DENIAL));
    let coredns = wired(addr, server.addr, &SUFFIX);
    for client in [CoreDns::udp, CoreDns::tcp] {
        wait::until("the wired CoreDNS to answer", || {
            let reply = client(&coredns).ask(&format!("{MEMBER} A"));
            if reply.message.answers.is_empty() { Err(reply.to_string()) } else { Ok(()) }
        });
    }

    for _ in 0..10 {
        let verdict = verify(&server, addr, &["--namespace=clusters-demo"]);
        assert_eq!(verdict.code, 1, "{:#}", verdict.json);
        assert!(verdict.json.to_string().contains("some DNS Pods bypass"), "{:#}", verdict.json);
    }
    let canary = format!("--canary={addr}");
    let watcher = serve_example(&[&canary, "--canary-name=etcd-discovery.clusters-demo"]);
    watcher.process.wait_for_log("some DNS Pods bypass");
}

#[test]
#[ignore = "needs CoreDNS: run scripts/test"]
fn verify_fails_for_a_replica_that_is_reached_but_learns_of_no_change() {
    let dir = TempDir::new().unwrap();
    let server = serve_planes(&["clusters-demo"], &dir);
    let coredns = wired(ports::free(), server.addr, &SUFFIX);

    save(dir.path(), "1.json", "broken: [");
    wait::until("a failure", || {
        status(&server)["watches"][0]["failure"].as_str().map(drop).ok_or("none")
    });
    verify(&server, coredns.addr, &SUFFIX[1..]).expect(
        1,
        "reverse reverse ptr ptr watch",
        "a watch is down",
    );
}
