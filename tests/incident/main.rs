//! Times one plane behind stock CoreDNS and behind slicedns, for `scripts/incident`.

#[path = "../node/harness/mod.rs"]
mod harness;
#[path = "../support/mod.rs"]
mod support;

use std::env;
use std::time::Duration;

use harness::controller::Controller;
use harness::plane::{NAMESPACE, Plane, Shape};
use harness::{cluster_dns, manual};
use support::coredns::CoreDns;

fn main() {
    // `cargo test` builds this, so that it keeps compiling, and runs it with no limit.
    let Ok(limit) = env::var("INCIDENT_LIMIT") else { return };
    let limit = Duration::from_secs(limit.parse().expect("a number of seconds"));
    let _upstream = upstream_resolver();

    println!("A new plane has three etcd members and a client. How long until it stores a key?");
    println!("CoreDNS is {}. Each plane gets {limit:?}.\n", CoreDns::version());
    println!("{:<26}{:<12}a key is stored", "DNS", "controller");

    // Each has a namespace of its own, so that none meets a denial cached for the one before.
    time("stock CoreDNS, cache 30", true, "stock-late", limit);
    time("stock CoreDNS, cache 30", false, "stock-healthy", limit);
    cluster_dns::replace("cache 30", "# no cache");
    time("stock CoreDNS, no cache", false, "stock-uncached", limit);
    cluster_dns::replace("# no cache", "cache 30");

    manual::deploy();
    let stored = time("with slicedns", true, NAMESPACE, limit);
    assert!(stored, "the plane stored no key behind slicedns");
}

/// Prints a row, and returns whether a key was stored.
fn time(dns: &str, late: bool, namespace: &'static str, limit: Duration) -> bool {
    let controller = if late { Controller::late() } else { Controller::healthy() };
    let plane = Plane::create_in(namespace, Shape::OLD);
    let stored = plane.try_store("first", limit);
    if late {
        controller.expect_out_of_date(&format!("{namespace}/etcd-discovery"));
    }
    let outcome = match stored {
        Some(at) => format!("after {:.1} s", (at - plane.created).as_secs_f64()),
        None => format!("not within {} s", limit.as_secs()),
    };
    println!("{dns:<26}{:<12}{outcome}", if late { "late" } else { "healthy" });
    stored.is_some()
}

/// The node's own upstream is silent, so every lookup that misses would wait for it. That would
/// count against stock CoreDNS, which misses most. This one denies at once, as a real one does.
fn upstream_resolver() -> CoreDns {
    let node = cluster_dns::NODE;
    let corefile = format!(".:53 {{\nbind {node}\ntemplate ANY ANY {{\nrcode NXDOMAIN\n}}\n}}");
    let resolver = CoreDns::start((node, 53).into(), &corefile);
    cluster_dns::replace("/etc/resolv.conf", &node.to_string());
    resolver
}
