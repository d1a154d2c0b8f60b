//! OpenShift's DNS with the printed patch, in front of the chart's slicedns and standby.

use std::fs;
use std::net::SocketAddr;

use nix::sys::signal::Signal::{SIGCONT, SIGSTOP};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::installed::apply;
use super::output;
use super::standby::{
    STANDBY_IP, outside_resolver, slicedns_arguments, start_standby, with_standby,
};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::{Dns, Reply};
use crate::support::objects::{Service, Slice, namespace};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, wait};

/// Names that aren't etcd's, each with a part of its answer, so that two failures don't pass as equal.
const OTHER_NAMES: [(&str, &str); 21] = [
    ("web.shop.svc.cluster.local A", "172.16.1.1"),
    ("web.shop.svc.cluster.local AAAA", "fd02::11"),
    ("web.shop.svc.cluster.local TXT", "NODATA"),
    ("_http._tcp.web.shop.svc.cluster.local SRV", "80 web.shop"),
    ("db.shop.svc.cluster.local A", "10.128.1.2"),
    ("db-0.db.shop.svc.cluster.local A", "10.128.1.1"),
    ("_sql._tcp.db.shop.svc.cluster.local SRV", "5432 db-1.db"),
    ("alias.shop.svc.cluster.local A", "172.16.1.1"),
    ("outside.shop.svc.cluster.local A", "192.0.2.1"),
    ("office.shop.svc.cluster.local A", "192.0.2.2"),
    ("10-128-1-1.shop.pod.cluster.local A", "10.128.1.1"),
    ("172.16.1.1 PTR", "web.shop"),
    ("fd02::11 PTR", "web.shop"),
    ("10.128.1.1 PTR", "db-0.db.shop"),
    ("10.128.9.9 PTR", "host.example"),
    ("shop.svc.cluster.local A", "NODATA"),
    ("absent.shop.svc.cluster.local A", "NXDOMAIN"),
    ("web.absent.svc.cluster.local A", "NXDOMAIN"),
    ("www.example.svc.cluster.local AAAA", "NXDOMAIN"),
    ("www.example A", "192.0.2.1"),
    ("wiki.corp.example A", "192.0.2.2"),
];

#[test]
#[ignore = "needs a control plane, CoreDNS and helm: run scripts/test"]
fn one_entry_serves_every_plane_keeps_other_names_and_fails_open() {
    let cluster = Cluster::start();
    create_other_services(&cluster);
    create_plane(&cluster, 1);
    let node_resolver = outside_resolver("192.0.2.1");
    let office_resolver = outside_resolver("192.0.2.2");
    let zones = json!(["corp.example"]);
    let upstreams = json!([office_resolver.addr.to_string()]);

    let servers = json!([{ "zones": zones, "upstreams": upstreams }]);
    let manifest = with_standby("slicedns", &[&format!("standby.servers={servers}")]);
    cluster.create(namespace("slicedns"));
    apply(&cluster, "slicedns", &manifest);
    let standby = start_standby(&cluster, &manifest, node_resolver.addr);
    let replica = start_slicedns(&cluster, &manifest, &standby);

    let forward = json!({ "policy": "Random", "upstreams": upstreams });
    let before =
        json!({ "servers": [{ "name": "office", "zones": zones, "forwardPlugin": forward }] });
    let after = patched(&before, &replica, &standby);
    let stock = start_openshift_dns(ports::free(), &cluster, &before, &node_resolver);
    // One for each transport, or the second query would be answered from the first one's cache.
    let wired =
        [(); 2].map(|()| start_openshift_dns(ports::free(), &cluster, &after, &node_resolver));
    let clients = [wired[0].udp(), wired[1].tcp()];

    let (member, fresh) = member_of(1, &[2]);
    let (_, stale) = member_of(1, &[1, 2]);
    await_answer(&[stock.udp()], &member, &stale);
    await_answer(&clients, &member, &fresh);
    let ttl = clients[0].ask(&member).message.answers[0].ttl;
    assert!(ttl <= 1, "a member's address may be cached for {ttl} s");
    let pointer = "2.1.129.10.in-addr.arpa. PTR etcd-0.etcd-discovery.plane-1.svc.cluster.local.";
    await_answer(&clients, "10.129.1.2 PTR", pointer);
    expect_other_names_as_stock(&clients, &stock);
    replica.await_metric("slicedns_fallback_queries_total", &[("result", "relayed")], 30.0..);

    create_plane(&cluster, 2);
    let (new_member, new_fresh) = member_of(2, &[2]);
    await_answer(&clients, &new_member, &new_fresh);

    replica.process.signal(SIGSTOP);
    await_answer(&clients, &member, &stale);
    expect_other_names_as_stock(&clients, &stock);
    replica.process.signal(SIGCONT);
    await_answer(&clients, &member, &fresh);

    drop(replica);
    expect_other_names_as_stock(&clients, &stock);
    await_answer(&clients, &member, &stale);
}

fn create_other_services(cluster: &Cluster) {
    cluster.create(namespace("shop"));
    for service in [
        Service::cluster_ip("shop", "web", &["172.16.1.1", "fd02::11"]).port("http", "TCP", 80),
        Service::headless("shop", "db"),
        Service::external_name("shop", "alias", "web.shop.svc.cluster.local"),
        Service::external_name("shop", "outside", "www.example"),
        Service::external_name("shop", "office", "wiki.corp.example"),
    ] {
        cluster.create(service);
    }
    let slice = Slice::controller("shop", "db", "a").port("sql", "TCP", 5432);
    cluster.create(slice.member("db-0", "10.128.1.1").member("db-1", "10.128.1.2"));
}

/// The member has moved from host 1 to host 2, and the controller's slice hasn't followed.
fn create_plane(cluster: &Cluster, number: u8) {
    let plane = format!("plane-{number}");
    let [old, new] = [1, 2].map(|host| format!("10.129.{number}.{host}"));
    cluster.create(namespace(&plane));
    cluster.create(Service::headless(&plane, "etcd-discovery"));
    cluster.create(Slice::controller(&plane, "etcd-discovery", "a").member("etcd-0", &old));
    cluster.create(Slice::self_registered(&plane, "etcd-discovery", "etcd-0", &new));
}

/// The question for a plane's member, and the answer that has these hosts.
fn member_of(plane: u8, hosts: &[u8]) -> (String, String) {
    let name = format!("etcd-0.etcd-discovery.plane-{plane}.svc.cluster.local.");
    let records: Vec<_> =
        hosts.iter().map(|host| format!("{name} A 10.129.{plane}.{host}")).collect();
    (format!("{name} A"), records.join("\n"))
}

/// With the chart's flags and account. Only the addresses differ.
fn start_slicedns(cluster: &Cluster, manifest: &str, standby: &CoreDns) -> Slicedns {
    let token = cluster.token("slicedns", "slicedns");
    let kubeconfig = cluster.write_kubeconfig("replica", cluster.addr, &token);
    let flags = slicedns_arguments(manifest)
        .into_iter()
        .filter(|flag| !flag.starts_with("--listen=") && !flag.starts_with("--admin-listen="))
        .map(|flag| flag.replace(STANDBY_IP, &standby.addr.to_string()));
    Slicedns::start(slicedns::command().args(flags).arg("--kubeconfig").arg(kubeconfig))
}

/// The operator's `spec` after the printed patch.
fn patched(spec: &Value, replica: &Slicedns, standby: &CoreDns) -> Value {
    let current = NamedTempFile::new().unwrap();
    let object = json!({ "apiVersion": "operator.openshift.io/v1", "kind": "DNS", "spec": spec });
    fs::write(&current, object.to_string()).unwrap();
    let mut wiring = slicedns::command();
    wiring.args(["wiring", "openshift", "--current"]).arg(current.path());
    wiring.args([format!("--server={}", replica.addr), format!("--standby={}", standby.addr)]);
    let patch: Value = serde_saphyr::from_str(&output(&mut wiring)).unwrap();

    let mut spec = spec.clone();
    for (key, value) in patch["spec"].as_object().unwrap() {
        spec[key] = value.clone();
    }
    spec
}

/// Runs what the DNS operator makes of a `spec`: a forwarding block for each entry of `servers`,
/// and the stock block, all with one cache setting. Probes, metrics and logs are left out.
fn start_openshift_dns(
    addr: SocketAddr,
    cluster: &Cluster,
    spec: &Value,
    node_resolver: &CoreDns,
) -> CoreDns {
    let port = addr.port();
    let seconds = |key, default| spec["cache"][key].as_str().unwrap_or(default).replace('s', "");
    let positive = seconds("positiveTTL", "900s");
    let negative = seconds("negativeTTL", "30s");
    let shared = format!(
        "bind 127.0.0.1\nerrors\nbufsize 1232\ncache {positive} {{\ndenial 9984 {negative}\n}}"
    );
    let words = |list: &Value| serde_json::from_value::<Vec<String>>(list.clone()).unwrap();

    let mut corefile = String::new();
    for server in spec["servers"].as_array().unwrap() {
        let zones: Vec<_> =
            words(&server["zones"]).iter().map(|zone| format!("{zone}:{port}")).collect();
        let zones = zones.join(" ");
        let upstreams = words(&server["forwardPlugin"]["upstreams"]).join(" ");
        let policy = server["forwardPlugin"]["policy"].as_str().unwrap().to_lowercase();
        corefile +=
            &format!("{zones} {{\n{shared}\nforward . {upstreams} {{\npolicy {policy}\n}}\n}}\n");
    }
    let kubeconfig = cluster.kubeconfig();
    let resolver = node_resolver.addr;
    corefile += &format!(
        ".:{port} {{
            {shared}
            forward . {resolver}
            kubernetes cluster.local in-addr.arpa ip6.arpa {{
                kubeconfig {kubeconfig:?} test
                pods insecure
                fallthrough in-addr.arpa ip6.arpa
            }}
        }}"
    );
    let coredns = CoreDns::start(addr, &corefile);
    coredns.udp().eventually("synced.cluster.local A", "NXDOMAIN");
    coredns
}

/// Sorted records without their TTLs, which the patch's cache setting cuts, or else the status.
fn answer(reply: &Reply) -> String {
    if reply.message.answers.is_empty() {
        return reply.to_string();
    }
    let mut records: Vec<_> = (reply.message.answers.iter())
        .map(|record| format!("{} {} {}", record.name, record.record_type(), record.data))
        .collect();
    records.sort();
    records.join("\n")
}

#[track_caller]
fn await_answer(clients: &[Dns], question: &str, expected: &str) {
    for dns in clients {
        wait::until(&format!("{question} from {dns}"), || {
            let got = answer(&dns.try_ask(question).map_err(|error| error.to_string())?);
            if got == expected { Ok(()) } else { Err(format!("expected {expected}, got {got}")) }
        });
    }
}

#[track_caller]
fn expect_other_names_as_stock(clients: &[Dns], stock: &CoreDns) {
    for wired in clients {
        for (question, part) in OTHER_NAMES {
            let expected = answer(&stock.udp().ask(question));
            assert!(expected.contains(part), "{question} from stock CoreDNS: {expected}");
            assert_eq!(answer(&wired.ask(question)), expected, "{question} from {wired}");
        }
    }
}
