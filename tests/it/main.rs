//! slicedns from the outside: the built binary, real sockets and real peers.
//!
//! A test that needs another program is `#[ignore]`d, and `scripts/test` includes it.
//! The script goes by name: such a test is in `real_cluster`, or has `with_dig` in its name.

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod bad_input;
mod compatibility;
mod docs;
mod explain;
mod fallback;
mod files;
mod fixtures;
mod layout;
mod lifecycle;
mod load;
mod logs;
mod metrics;
mod openshift_patch;
mod real_cluster;
mod register;
mod saved_text;
mod security;
mod settings;
mod soak;
mod status;
#[cfg(all(target_os = "linux", target_env = "gnu"))] // For ptrace.
mod stuck_threads;
mod transport;
mod usage;
mod wiring;
mod wiring_corefile;

use support::slicedns::Slicedns;

const EXAMPLE: &str = "config/example-cluster.yaml";
/// A question that the example answers, and its answer.
const ETCD_0: &str = "etcd-0.etcd-discovery.clusters-demo.svc.cluster.local A";
const ETCD_0_ANSWER: &str =
    "etcd-0.etcd-discovery.clusters-demo.svc.cluster.local. 5 IN A 10.128.4.17";

fn serve_example(flags: &[&str]) -> Slicedns {
    Slicedns::reading(support::shipped(EXAMPLE), flags)
}
