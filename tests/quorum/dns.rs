//! The cluster's DNS: stock CoreDNS, alone or wired to slicedns as the product ships.

use std::net::SocketAddr;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use crate::host::{HUB, POD_NETWORK, succeed};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::Dns;
use crate::support::slicedns::Slicedns;
use crate::support::{programs, shipped};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setup {
    Slicedns,
    Stock,
}

pub struct Servers {
    coredns: CoreDns,
    _slicedns: Option<Slicedns>,
}

impl Servers {
    pub fn start(cluster: &Cluster, setup: Setup) -> Self {
        let slicedns = (setup == Setup::Slicedns).then(|| {
            let mut serve = slicedns_command();
            serve.args(chart_arguments()).arg("--kubeconfig").arg(cluster.kubeconfig());
            Slicedns::start_at((HUB, 1053).into(), &mut serve)
        });
        let wiring = slicedns.as_ref().map(|server| default_wiring(server.addr));
        let corefile = wiring.unwrap_or_default() + &stock_block(cluster);
        let coredns = CoreDns::start((HUB, 53).into(), &corefile);
        // It turns denials into SERVFAIL until its watches have synced.
        coredns.udp().eventually("absent.default.svc.cluster.local A", "NXDOMAIN");
        Self { coredns, _slicedns: slicedns }
    }

    /// It doesn't send from 127.0.0.1, which the wiring leaves to the stock block.
    pub fn client(&self) -> Dns {
        self.coredns.udp().sending_from(HUB)
    }
}

/// The build that `scripts/quorum` chose.
pub fn slicedns_command() -> Command {
    programs::isolated(env::var_os("QUORUM_SLICEDNS").expect("run scripts/quorum"))
}

/// `serve` and its flags in the rendered chart, without the addresses that the harness sets.
pub fn chart_arguments() -> Vec<String> {
    let manifest = fs::read_to_string(shipped("deploy/base/slicedns.yaml")).unwrap();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
    let deployment = objects.iter().find(|object| object["kind"] == "Deployment");
    let container = &deployment.expect("a Deployment")["spec"]["template"]["spec"]["containers"][0];
    let mut arguments: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
    arguments.retain(|flag| !flag.starts_with("--listen=") && !flag.starts_with("--admin-listen="));
    arguments
}

fn default_wiring(slicedns: SocketAddr) -> String {
    let flags = ["--server", &slicedns.to_string(), "--pod-cidr", POD_NETWORK];
    succeed(slicedns_command().args(["wiring", "coredns"]).args(flags))
}

/// As kubeadm configures it, but with no upstream.
fn stock_block(cluster: &Cluster) -> String {
    format!(
        ".:53 {{
            kubernetes cluster.local in-addr.arpa {{
                kubeconfig \"{}\" test
                pods insecure
                ttl 30
            }}
            cache 30
            loadbalance
        }}",
        cluster.kubeconfig().display()
    )
}
