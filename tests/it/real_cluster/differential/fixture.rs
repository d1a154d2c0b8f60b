//! A cluster with one of everything, and every name worth asking about it.
//!
//! differences.md names these objects, so keep the two in step.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::{Value, json};

use crate::support::objects::{Service, Slice, namespace};

pub fn objects() -> Vec<Value> {
    let db = |suffix| {
        Slice::controller("ns", "db", suffix).port("sql", "TCP", 5432).port("gossip", "UDP", 7946)
    };
    let twice = |suffix| {
        Slice::controller("ns", "twice", suffix).port("p", "TCP", 1).member("t-0", "10.0.4.1")
    };
    let services = [
        Service::cluster_ip("ns", "web", &["172.16.1.1"])
            .port("http", "TCP", 80)
            .port("quic", "UDP", 443),
        Service::cluster_ip("ns", "web6", &["fd02::11"]).port("", "TCP", 80),
        Service::cluster_ip("ns", "web46", &["172.16.1.2", "fd02::12"]).port("http", "TCP", 80),
        Service::cluster_ip("other", "web", &["172.16.1.3"])
            .port("sig", "SCTP", 9)
            .spec("type", json!("NodePort")),
        // The slices' ports are the ones that count.
        Service::headless("ns", "db").port("sql", "TCP", 1),
        Service::headless("ns", "twice"),
        Service::headless("ns", "dual"),
        Service::headless("ns", "dashed"),
        Service::headless("ns", "edge"),
        Service::headless("ns", "manual"),
        Service::headless("ns", "portless"),
        Service::headless("ns", "empty"),
        Service::headless("ns", "unready"),
        Service::headless("ns", "fqdn"),
        Service::headless("ns", "etcd"),
        Service::headless("ns", "client"),
        Service::headless("other", "reuse"),
        Service::external_name("ns", "alias", "web.ns.svc.cluster.local"),
        Service::external_name("ns", "alias2", "alias.ns.svc.cluster.local"),
        Service::external_name("ns", "dangling", "absent.ns.svc.cluster.local"),
        Service::external_name("ns", "loop", "loop.ns.svc.cluster.local"),
        Service::external_name("ns", "outside", "example.com"),
    ];
    let slices = [
        Slice::controller_for_cluster_ip("ns", "web", "a")
            .port("http", "TCP", 8080)
            .member("web-0", "10.0.1.1"),
        db("a")
            .member("db-0", "10.0.2.1")
            .member("db-1", "10.0.2.2")
            .unready_member("db-2", "10.0.2.3"),
        db("b")
            .endpoint(json!({ "hostname": "db-3", "addresses": ["10.0.2.4"] }))
            .address("10.0.2.5"),
        // One endpoint can be in two slices while the controller moves it.
        twice("a"),
        twice("b"),
        Slice::controller("ns", "dual", "v4").port("p", "TCP", 1).member("dual-0", "10.0.3.1"),
        Slice::controller("ns", "dual", "v6").port("p", "TCP", 1).member("dual-0", "fd01::31"),
        Slice::controller("ns", "dashed", "a").port("p", "TCP", 1).address("fd01::41"),
        Slice::controller("ns", "edge", "a").port("p", "TCP", 1).address("fd01:4::"),
        Slice::hand_made("ns", "manual", "a").port("p", "TCP", 1).member("m-0", "10.0.5.1"),
        Slice::hand_made("ns", "manual", "b").port("q", "TCP", 2).member("m-1", "10.0.5.2"),
        Slice::controller("ns", "portless", "a").member("p-0", "10.0.6.1"),
        Slice::controller("ns", "empty", "a"),
        Slice::controller("ns", "unready", "a")
            .port("p", "TCP", 1)
            .unready_member("u-0", "10.0.7.1"),
        Slice::hand_made("ns", "fqdn", "a")
            .port("p", "TCP", 1)
            .member("f-0", "web.ns.svc.cluster.local"),
        Slice::controller("ns", "orphan", "a").port("p", "TCP", 1).member("o-0", "10.0.8.1"),
        Slice::controller("ns", "etcd", "a")
            .port("p", "TCP", 1)
            .member("etcd-0", "10.0.9.1")
            .member("etcd-1", "10.0.9.2"),
        Slice::self_registered("ns", "etcd", "etcd-0", "10.0.9.9").port("p", "TCP", 1),
        Slice::controller("ns", "client", "a").port("p", "TCP", 1).address("10.0.9.2"),
        Slice::controller("other", "reuse", "a").port("p", "TCP", 1).member("r-0", "10.0.9.9"),
    ];
    let namespaces = ["ns", "other", "bare"].map(namespace);
    namespaces.into_iter().chain(services.map(Value::from)).chain(slices.map(Value::from)).collect()
}

/// Every name that the objects could give rise to, with near misses. Addresses stand for reverse names.
pub fn names(objects: &[Value]) -> BTreeSet<String> {
    let mut names = BTreeSet::from(
        [
            "cluster.local",
            "svc.cluster.local",
            "absent.cluster.local",
            "dns-version.cluster.local",
            "dns.cluster.local",
            "ns.dns.cluster.local",
            "pod.cluster.local",
            "ns.pod.cluster.local",
            "10-0-2-1.ns.pod.cluster.local",
            "10.in-addr.arpa",
            "10.9.9.9",
            "fd09::9",
        ]
        .map(String::from),
    );
    let mut below_svc = Vec::from(
        [
            "absent",
            "absent.ns",
            "web.absent",
            "any.ns",
            "a.b.c.db.ns",
            "db-0.db-0.db.ns",
            "sql.tcp.db.ns",
            "DB-0.Db.nS",
        ]
        .map(String::from),
    );

    for object in objects {
        let metadata = &object["metadata"];
        let Some(namespace) = metadata["namespace"].as_str() else {
            below_svc.push(text(&metadata["name"]).to_owned());
            continue;
        };
        let service = metadata["labels"]["kubernetes.io/service-name"]
            .as_str()
            .unwrap_or(text(&metadata["name"]));
        let mut labels = ["absent", "_tcp", "_udp", "_absent._tcp"].map(String::from).to_vec();

        for port in items(&object["ports"]).chain(items(&object["spec"]["ports"])) {
            if port["name"] != "" {
                labels.extend(
                    ["tcp", "udp", "sctp"]
                        .map(|protocol| format!("_{}._{protocol}", text(&port["name"]))),
                );
            }
        }
        names.extend(items(&object["spec"]["clusterIPs"]).map(|address| text(address).to_owned()));
        for endpoint in items(&object["endpoints"]) {
            labels.extend(endpoint["hostname"].as_str().map(String::from));
            let address = text(&endpoint["addresses"][0]);
            if address.parse::<IpAddr>().is_ok() {
                names.insert(address.to_owned());
                let dashed = address.replace(['.', ':'], "-");
                labels.extend(dashed.ends_with('-').then(|| format!("{dashed}0")));
                labels.push(dashed);
            }
        }

        below_svc.push(format!("{service}.{namespace}"));
        below_svc.extend(labels.iter().map(|label| format!("{label}.{service}.{namespace}")));
    }
    names.extend(below_svc.iter().map(|name| format!("{name}.svc.cluster.local")));
    names
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
