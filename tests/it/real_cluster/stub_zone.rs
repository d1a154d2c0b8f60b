//! The main job: etcd's true address, through CoreDNS running the shipped Corefile.

use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::objects::{Service, Slice, namespace};
use crate::support::slicedns::Slicedns;

const ETCD_0: &str = "etcd-0.etcd.hcp.svc.cluster.local A";
const STALE: &str = "etcd-0.etcd.hcp.svc.cluster.local. 5 IN A 10.128.0.5";
const FRESH: &str = "etcd-0.etcd.hcp.svc.cluster.local. 5 IN A 10.128.4.17";

fn controller_slice(suffix: &str) -> Slice {
    Slice::controller("hcp", "etcd", suffix).port("peer", "TCP", 2380)
}

fn own_slice(address: &str) -> Slice {
    Slice::self_registered("hcp", "etcd", "etcd-0", address).port("peer", "TCP", 2380)
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_self_registered_slice_hides_its_members_stale_address_until_it_is_deleted() {
    let cluster = Cluster::start();
    cluster.create(namespace("hcp"));
    cluster.create(Service::headless("hcp", "etcd").port("peer", "TCP", 2380));
    cluster.create(
        controller_slice("v4").member("etcd-0", "10.128.0.5").member("etcd-1", "10.128.0.6"),
    );
    cluster.create(controller_slice("v6").member("etcd-0", "fd01::5"));
    let own = cluster.create(own_slice("10.128.4.17"));
    CoreDns::watching(&cluster).udp().expect(ETCD_0, &format!("{STALE}\n{FRESH}"));
    let slicedns = Slicedns::watching(&cluster, &[]);
    let forwarder = CoreDns::forwarding_to(slicedns.addr);

    for dns in [forwarder.udp(), forwarder.tcp()] {
        dns.expect(ETCD_0, FRESH);
        dns.expect(
            "etcd-1.etcd.hcp.svc.cluster.local A",
            "etcd-1.etcd.hcp.svc.cluster.local. 5 IN A 10.128.0.6",
        );
        dns.expect(
            "etcd-0.etcd.hcp.svc.cluster.local AAAA",
            "etcd-0.etcd.hcp.svc.cluster.local. 5 IN AAAA fd01::5",
        );
        dns.expect(
            "etcd.hcp.svc.cluster.local A",
            "etcd.hcp.svc.cluster.local. 5 IN A 10.128.0.6
             etcd.hcp.svc.cluster.local. 5 IN A 10.128.4.17",
        );
        dns.expect(
            "10.128.4.17 PTR",
            "17.4.128.10.in-addr.arpa. 5 IN PTR etcd-0.etcd.hcp.svc.cluster.local.",
        );
        dns.expect("10.128.0.5 PTR", "REFUSED");
    }

    cluster.delete(&own);
    for dns in [forwarder.udp(), forwarder.tcp()] {
        dns.eventually(ETCD_0, STALE);
        dns.eventually(
            "10.128.0.5 PTR",
            "5.0.128.10.in-addr.arpa. 5 IN PTR etcd-0.etcd.hcp.svc.cluster.local.",
        );
        dns.eventually("10.128.4.17 PTR", "REFUSED");
    }
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_name_asked_for_too_early_resolves_as_soon_as_its_slice_is_written() {
    let cluster = Cluster::shared();
    cluster.create(namespace("too-early"));
    cluster.create(Service::headless("too-early", "etcd"));
    let [question, stale, fresh] =
        [ETCD_0, STALE, FRESH].map(|text| text.replace("hcp", "too-early"));
    let slice_at = |address| Slice::self_registered("too-early", "etcd", "etcd-0", address);
    // A long negative TTL, so that a cache couldn't pass by expiring in time.
    let slicedns = Slicedns::watching(&cluster, &["--negative-ttl", "300"]);
    let forwarder = CoreDns::forwarding_to(slicedns.addr);
    let clients = [forwarder.udp(), forwarder.tcp()];
    for dns in clients {
        dns.expect(&question, "NXDOMAIN");
    }

    // Only slicedns gets time to catch up: the forwarder's very next answer must be right.
    cluster.create(slice_at("10.128.0.5"));
    slicedns.udp().eventually(&question, &stale);
    for dns in clients {
        dns.expect(&question, &stale);
    }

    cluster.replace(slice_at("10.128.4.17"));
    slicedns.udp().eventually(&question, &fresh);
    for dns in clients {
        dns.expect(&question, &fresh);
    }
}
