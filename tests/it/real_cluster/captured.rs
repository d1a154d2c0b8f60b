//! `diff` on names that slicedns doesn't hold, but that a wiring would send to it.

use std::sync::Arc;

use super::compare::{diff, findings};
use crate::explain::json_of;
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::objects::{Service, Slice, namespace};
use crate::support::process::run;
use crate::support::slicedns::Slicedns;

/// A control plane with one served Service, SPACE-etcd, whose member has moved from .1 to .2.
/// slicedns doesn't serve its shard, at .3, or the Service `web`, which has .4 and also .2.
struct Plane {
    cluster: Arc<Cluster>,
    stock: CoreDns,
    space: &'static str,
}

impl Plane {
    fn start(space: &'static str, network: u8) -> Self {
        let cluster = Cluster::shared();
        let at = |host: u8| format!("10.{network}.0.{host}");
        let etcd = format!("{space}-etcd");
        cluster.create(namespace(space));
        for (service, host) in [(&*etcd, 1), ("shard", 3), ("web", 4)] {
            cluster.create(Service::headless(space, service));
            cluster.create(Slice::controller(space, service, "a").member("m", &at(host)));
        }
        cluster.create(Slice::self_registered(space, &etcd, "m", &at(2)));
        cluster.create(Slice::controller(space, "web", "b").member("n", &at(2)));
        let stock = CoreDns::watching(&cluster);
        Self { cluster, stock, space }
    }

    fn serve(&self, flags: &[&str]) -> Slicedns {
        let service = format!("--service={}-etcd", self.space);
        let slicedns = Slicedns::watching(&self.cluster, &[&[&*service], flags].concat());
        slicedns.await_metric("slicedns_members_overridden", &[], 1.0..);
        slicedns
    }

    /// The exit code must follow from `broken`, which lists `NAME TYPE`.
    #[track_caller]
    fn expect(&self, slicedns: &Slicedns, wiring: &[&str], broken: &[&str]) {
        let (code, differences) = findings(diff(slicedns, self.stock.addr).args(wiring));
        let found: Vec<_> =
            differences.iter().filter_map(|line| line.strip_prefix("would_break ")).collect();
        let expected_code = Some(i32::from(!broken.is_empty()));
        assert_eq!((&found[..], code), (broken, expected_code), "{differences:#?}");
    }
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn diff_finds_the_ptrs_that_the_servers_reverse_cidr_denies() {
    let plane = Plane::start("denied", 231);
    let slicedns = plane.serve(&["--reverse-cidr=10.231.0.0/28"]);
    plane.expect(&slicedns, &[], &["10.231.0.3 PTR", "10.231.0.4 PTR"]);
    plane.expect(&slicedns, &["--falls-back"], &[]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn diff_follows_ptrs_to_the_names_that_a_wiring_captures() {
    let plane = Plane::start("followed", 232);
    let slicedns = plane.serve(&[]);
    let wiring = ["--pod-cidr=10.232.0.0/28", "--service=shard"];
    let broken = ["10.232.0.3 PTR", "10.232.0.4 PTR", "m.shard.followed A", "shard.followed A"];
    plane.expect(&slicedns, &wiring, &broken);
    plane.expect(&slicedns, &[], &[]);
    plane.expect(&slicedns, &["--service=shard", "--namespace=another"], &[]);
    // This version's view takes no reverse lookups, and doesn't fall back on a refusal.
    plane.expect(&slicedns, &[wiring[0], wiring[1], "--coredns-version=1.11.3"], &broken[2..]);
    plane.expect(&slicedns, &[wiring[0], wiring[1], "--coredns-version=1.13.1"], &[]);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn diff_finds_every_services_names_in_a_range_that_is_only_searched() {
    let plane = Plane::start("searched", 233);
    let slicedns = plane.serve(&[]);
    let mut command = diff(&slicedns, plane.stock.addr);
    let (code, differences) =
        findings(command.args(["--all-services", "--search-cidr=10.233.0.4/32"]));
    let has = |line: &str| differences.contains(&format!("would_break {line}"));
    assert!(has("m.web.searched A") && has("kubernetes.default A"), "{differences:#?}");
    assert!(!has("10.233.0.4 PTR") && code == Some(1), "{differences:#?}");
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn diff_samples_a_large_range_beside_known_addresses_and_says_so() {
    let plane = Plane::start("sampled", 234);
    let slicedns = plane.serve(&[]);
    let wiring = ["--pod-cidr=10.224.0.0/12,fd77::/48", "--sweep-limit=16"];
    let end = run(diff(&slicedns, plane.stock.addr).args(wiring));
    for part in ["would break:", "m.shard.sampled", "only 16 addresses of 10.224.0.0/12"] {
        assert!(end.stdout.contains(part), "{part} is not in {end:?}");
    }
    assert!(end.status.code() == Some(1) && end.stderr.contains("would break"), "{end:?}");

    let report = json_of(diff(&slicedns, plane.stock.addr).args(wiring).arg("--falls-back"));
    let expected = serde_json::json!({"range": "fd77::/48", "asked": 16, "complete": false});
    assert_eq!(report["sweeps"][1], expected);
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn diff_passes_what_is_relayed_unless_the_fallback_lacks_it() {
    let plane = Plane::start("relayed", 235);
    let relaying = plane.serve(&[&format!("--fallback={}", plane.stock.addr)]);
    let mut command = diff(&relaying, plane.stock.addr);
    let expected = [
        "documented_difference 10.235.0.2 PTR",
        "stale_address_hidden m.relayed-etcd.relayed A",
        "stale_address_hidden relayed-etcd.relayed A",
    ];
    assert_eq!(
        findings(command.args(["--all-services", "--pod-cidr=10.235.0.0/28"])),
        (Some(0), expected.map(String::from).into())
    );

    // This fallback refuses every client on loopback.
    let closed = plane.serve(&["--allow=10.0.0.0/8"]);
    let stranded = plane.serve(&[&format!("--fallback={}", closed.addr)]);
    plane.expect(&stranded, &["--pod-cidr=10.235.0.3/32"], &["10.235.0.3 PTR"]);
}
