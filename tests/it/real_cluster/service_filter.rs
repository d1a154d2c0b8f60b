//! `--service` narrows what is answered, and what the API server sends.

use std::collections::BTreeSet;

use crate::support::cluster::Cluster;
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

fn cluster_with_three_services() -> Cluster {
    let cluster = Cluster::start();
    for (service, address) in
        [("etcd", "10.0.0.1"), ("etcd-events", "10.0.0.2"), ("db", "10.0.0.3")]
    {
        cluster.create(Service::headless("default", service));
        cluster.create(Slice::controller("default", service, "abc").address(address));
    }
    cluster
}

/// The names of the objects that slicedns has asked for, found by listing with its selectors.
fn objects_requested(cluster: &Cluster) -> BTreeSet<String> {
    let requests = wait::until("a watch of each resource", || {
        let requests = cluster.reader_requests();
        let watched =
            |resource| requests.iter().any(|uri| uri.contains(resource) && uri.contains("watch="));
        if watched("/services") && watched("/endpointslices") {
            Ok(requests)
        } else {
            Err(requests.join("\n"))
        }
    });
    let mut names = BTreeSet::new();
    for uri in &requests {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let selectors: Vec<_> =
            query.split('&').filter(|pair| pair.contains("Selector=")).collect();
        let list = cluster.get(&format!("{path}?{}", selectors.join("&")));
        let items = list["items"].as_array().into_iter().flatten();
        names.extend(items.map(|item| item["metadata"]["name"].as_str().unwrap().to_owned()));
    }
    names
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn a_name_narrows_the_answers_and_the_watches_and_a_prefix_only_the_answers() {
    let cluster = cluster_with_three_services();
    let slicedns = Slicedns::watching(&cluster, &["--service", "etcd"]);
    let dns = slicedns.udp();
    cluster.create(Slice::self_registered("default", "etcd", "etcd-0", "10.0.0.4"));

    dns.eventually(
        "etcd.default.svc.cluster.local A",
        "etcd.default.svc.cluster.local. 5 IN A 10.0.0.1
         etcd.default.svc.cluster.local. 5 IN A 10.0.0.4",
    );
    dns.expect("etcd.elsewhere.svc.cluster.local A", "NXDOMAIN");
    dns.expect("etcd-events.default.svc.cluster.local A", "REFUSED");
    dns.expect("absent.default.svc.cluster.local A", "REFUSED");
    dns.expect("10.0.0.3 PTR", "REFUSED");
    assert_eq!(
        Vec::from_iter(objects_requested(&cluster)),
        ["etcd", "etcd-abc", "etcd-self-etcd-0"]
    );

    // No selector can express a prefix.
    let slicedns = Slicedns::watching(&cluster, &["--service", "etcd*"]);
    let dns = slicedns.udp();

    dns.expect(
        "etcd-0.etcd.default.svc.cluster.local A",
        "etcd-0.etcd.default.svc.cluster.local. 5 IN A 10.0.0.4",
    );
    dns.expect(
        "etcd-events.default.svc.cluster.local A",
        "etcd-events.default.svc.cluster.local. 5 IN A 10.0.0.2",
    );
    dns.expect("etcd-absent.default.svc.cluster.local A", "NXDOMAIN");
    dns.expect("db.default.svc.cluster.local A", "REFUSED");
    dns.expect("10.0.0.3 PTR", "REFUSED");
}
