//! A real CoreDNS runs an owner's Corefile as `wiring --corefile` prints it for that version.

use std::net::SocketAddr;

use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::Dns;
use crate::support::objects::{Service, Slice, namespace};
use crate::support::ports;
use crate::support::slicedns::{self, Slicedns};
use crate::wiring_corefile::wiring;

fn member(service: &str, hosts: &[u8]) -> (String, String) {
    let name = format!("m.{service}.owned.svc.cluster.local");
    let records = hosts.iter().map(|host| format!("{name}. 5 IN A 10.212.0.{host}\n"));
    (format!("{name} A"), records.collect())
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_owners_listener_and_rules_hold_and_the_fallback_reaches_them() {
    let cluster = Cluster::shared();
    cluster.create(namespace("owned"));
    for service in ["etcd-discovery", "db"] {
        cluster.create(Service::headless("owned", service));
        cluster.create(Slice::controller("owned", service, "a").member("m", "10.212.0.1"));
        cluster.create(Slice::self_registered("owned", service, "m", "10.212.0.2"));
    }
    let version = CoreDns::version();
    let minor: u32 = version.split('.').nth(1).unwrap().parse().unwrap();
    let sockets = if minor >= 12 { "multisocket 4" } else { "" };
    let (etcd, fresh) = member("etcd-discovery", &[2]);
    let (_, stale) = member("etcd-discovery", &[1, 2]);
    let (other, stock) = member("db", &[1, 2]);

    for (bind, host) in [("0.0.0.0", 1), ("127.0.0.1", 1), ("127.0.0.7", 7), ("lo", 1)] {
        let mut serve = slicedns::serve();
        serve.arg("--kubeconfig").arg(cluster.reader_kubeconfig());
        let replica = Slicedns::start_at(ports::free(), serve.arg("--service=etcd-discovery"));
        replica.udp().eventually(&etcd, &fresh);
        // The count of sockets below is for one address.
        let except = if bind == "lo" { "{\nexcept ::1\n}" } else { "" };
        let addr = SocketAddr::from(([127, 0, 0, host], ports::free().port()));
        let original = format!(
            "(listener) {{\nbind {bind} {except}\n{sockets}\n}}\n.:{} {{\nimport listener\n\
             acl {{\nblock net 127.0.0.3\n}}\n\
             hosts /dev/null {{\n10.212.0.9 pin.etcd-discovery.owned.svc.cluster.local\nttl 5\nfallthrough\n}}\n\
             kubernetes cluster.local in-addr.arpa {{\nkubeconfig {:?} test\n}}\n}}\n",
            addr.port(),
            cluster.kubeconfig()
        );
        let args = format!(
            "coredns --server {} --coredns-version {version} --namespace owned \
             --pod-cidr 10.212.0.0/23 --fallback-port {}",
            replica.addr,
            ports::free().port()
        );
        let wired = wiring(&args, &original);
        assert!(wired.status.success(), "{wired:?}");
        let _coredns = CoreDns::start(addr, &wired.stdout);
        let clients = [Dns::udp(addr), Dns::tcp(addr)].map(|dns| dns.sending_from([127, 0, 0, 2]));
        clients[0].eventually(&other, &stock);

        // Each query has its own source port, so a socket with only some blocks would be met.
        for dns in clients.iter().cycle().take(40) {
            dns.expect(&etcd, &fresh);
            dns.expect(&other, &stock);
        }
        let pinned = "pin.etcd-discovery.owned.svc.cluster.local";
        clients[0].expect(&format!("{pinned} A"), &format!("{pinned}. 5 IN A 10.212.0.9"));
        Dns::udp(addr).sending_from([127, 0, 0, 3]).expect(&etcd, "REFUSED");
        #[cfg(target_os = "linux")]
        assert_eq!(listening_sockets(addr), if sockets.is_empty() { 1 } else { 4 });

        drop(replica);
        clients.iter().for_each(|dns| dns.eventually(&etcd, &stale));
    }
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn the_view_form_keeps_a_type_rewrite_and_a_wider_reverse_stub_zone() {
    let cluster = Cluster::shared();
    cluster.create(namespace("stubbed"));
    cluster.create(Service::headless("stubbed", "etcd-discovery"));
    cluster.create(Slice::controller("stubbed", "etcd-discovery", "a").member("m", "10.213.0.1"));
    cluster.create(Slice::self_registered("stubbed", "etcd-discovery", "m", "10.213.0.2"));
    let replica = Slicedns::watching(&cluster, &["--service=etcd-discovery"]);
    let addr = ports::free();
    let port = addr.port();
    let original = format!(
        ".:{port} {{\nbind 127.0.0.1\nrewrite stop type AAAA A\n\
         kubernetes cluster.local in-addr.arpa {{\nkubeconfig {:?} test\n}}\n}}\n\
         10.in-addr.arpa:{port} {{\nbind 127.0.0.1\n\
         template IN PTR {{\nanswer \"{{{{ .Name }}}} 5 IN PTR stub.example.\"\n}}\n}}\n",
        cluster.kubeconfig()
    );
    let args = format!("coredns --server {} --pod-cidr 10.213.0.0/16", replica.addr);
    let wired = wiring(&args, &original);
    assert!(wired.status.success(), "{wired:?}");
    let _coredns = CoreDns::start(addr, &wired.stdout);
    let dns = Dns::udp(addr).sending_from([127, 0, 0, 2]);

    let member = "m.etcd-discovery.stubbed.svc.cluster.local";
    dns.eventually(&format!("{member} AAAA"), &format!("{member}. 5 IN A 10.213.0.2"));
    dns.expect("10.213.0.2 PTR", &format!("2.0.213.10.in-addr.arpa. 5 IN PTR {member}."));
    dns.expect("10.213.0.9 PTR", "9.0.213.10.in-addr.arpa. 5 IN PTR stub.example.");
    dns.expect("10.1.0.9 PTR", "9.0.1.10.in-addr.arpa. 5 IN PTR stub.example.");
}

#[cfg(target_os = "linux")]
fn listening_sockets(addr: SocketAddr) -> usize {
    // Go opens 0.0.0.0 as an IPv6 socket where it can.
    let tables = ["/proc/net/udp", "/proc/net/udp6"].map(std::fs::read_to_string);
    let unconnected = format!(":{:04X} 00000000", addr.port());
    tables.iter().flatten().map(|table| table.matches(&unconnected).count()).sum()
}
