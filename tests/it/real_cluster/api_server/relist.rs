//! A relist brings what was missed, all at once, and disturbs nothing else.

use serde_json::json;

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::dns::while_asking;
use crate::support::http_relay::{Fault, HttpRelay, Request, Verb};
use crate::support::objects::Service;
use crate::support::slicedns::Slicedns;
use crate::support::tcp_relay::{Network, TcpRelay};
use crate::support::wait;

/// Keeps slicedns from seeing the changes that follow, until the next rule.
fn cut_off(relay: &HttpRelay) {
    relay.inject(|request| (request.verb == Verb::Watch).then_some(Fault::Status(503, "down")));
    relay.disconnect();
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_relist_that_is_cut_off_changes_nothing_until_one_completes() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "cut", &[1, 2, 3, 5]);
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    service.wait_for(&slicedns, &[1, 2, 3, 5], wait::CHANGE);

    while_asking(&[slicedns.udp()], &service.question(5), &service.answer(5), || {
        cut_off(&relay);
        cluster.delete(&service.slice(2).into());
        cluster.replace(service.slice(1).member("m4", "10.0.0.4"));
        // m5 moves from a slice before the cut to one after it, so its answer must not change.
        cluster.create(service.slice(6).member("m5", "10.0.0.5"));
        cluster.patch(&service.slice(5).into(), json!({ "endpoints": [] }));
        relay.inject(|request| match request.verb {
            Verb::Watch if request.resource == SLICES => Some(Fault::Status(410, "too old")),
            Verb::List => Some(Fault::CutAt("cut-m6")),
            _ => None,
        });
        relay.wait_for(3, |request| request.is(Verb::List, SLICES) && request.fault.is_some());
        service.wait_for(&slicedns, &[1, 2, 3, 5], std::time::Duration::ZERO);

        relay.heal();
        service.wait_for(&slicedns, &[1, 3, 4, 5, 6], CATCH_UP);
    });
    assert_eq!((errors(&slicedns, "expired"), relists(&slicedns)), (1.0, 1.0));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_version_too_new_for_the_cache_is_listed_in_pages_that_may_be_cut_or_expire() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "paged", &[1, 2, 3, 4, 5, 6]);
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    service.wait_for(&slicedns, &[1, 2, 3, 4, 5, 6], wait::CHANGE);

    while_asking(&[slicedns.udp()], &service.question(6), &service.answer(6), || {
        cut_off(&relay);
        cluster.delete(&service.slice(2).into());
        let mut watch = Some(Fault::ErrorEvent(410));
        let mut later_pages = vec![Fault::Status(410, "token expired"), Fault::CutAt("paged-m5")];
        relay.inject(move |request| match request.verb {
            _ if request.resource != SLICES => None,
            Verb::Watch => watch.take(),
            Verb::Check => None,
            Verb::List if request.param("limit").is_none() => {
                Some(Fault::Status(504, "Timeout: Too large resource version: 9, current: 8"))
            }
            Verb::List => (request.param("continue").and_then(|_| later_pages.pop()))
                .or(Some(Fault::PageSize(2))),
        });
        service.wait_for(&slicedns, &[1, 3, 4, 5, 6], wait::CHANGE * 2);
    });

    let is_page = |r: &Request| r.is(Verb::List, SLICES) && r.param("limit").is_some();
    let pages = relay.requests(|request| is_page(request) && request.fault.is_some());
    let continued: Vec<_> = pages.iter().map(|page| page.param("continue").is_some()).collect();
    // The cut page is asked for again, and the expired one starts the list over.
    assert_eq!(continued[..6], [false, true, true, false, true, true]);
    assert_eq!(relists(&slicedns), 1.0);
    cluster.create(service.slice(7));
    service.wait_for(&slicedns, &[1, 3, 4, 5, 6, 7], wait::CHANGE);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn what_was_deleted_before_a_restart_of_the_server_is_removed() {
    let mut cluster = Cluster::start();
    let service = Headless::create(&cluster, "db", &[1, 2]);
    let gone = cluster.create(Service::external_name("default", "gone", "example.com"));
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let mut serve = service.serve(&kubeconfig_through(&relay, &cluster));
    let slicedns = Slicedns::start(serve.args(["--service", "gone"]));
    let dns = slicedns.udp();
    let alias = "gone.default.svc.cluster.local CNAME";
    service.wait_for(&slicedns, &[1, 2], wait::CHANGE);
    dns.eventually(alias, "gone.default.svc.cluster.local. 5 IN CNAME example.com.");

    while_asking(&[dns], &service.question(1), &service.answer(1), || {
        relay.set(Network::Refusing);
        cluster.delete(&service.slice(2).into());
        cluster.delete(&gone);
        // Its new cache starts after the deletions, so the 410 is its own.
        cluster.restart_apiserver();
        for path in ["/api/v1/services", "/apis/discovery.k8s.io/v1/endpointslices"] {
            let cached = format!("{path}?resourceVersion=0");
            wait::until("its cache", || cluster.request(http::Method::GET, &cached, None));
        }
        relay.set(Network::Up);

        service.wait_for(&slicedns, &[1], CATCH_UP);
        dns.eventually(alias, "NXDOMAIN");
    });
    assert_eq!((errors(&slicedns, "expired"), relists(&slicedns)), (1.0, 1.0));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_server_whose_etcd_went_back_in_version_is_listed_again() {
    let mut cluster = Cluster::start();
    let service = Headless::create(&cluster, "db", &[1]);
    // Far enough ahead that the restored cluster doesn't get there during the test.
    for change in 0..200 {
        let patch = json!({ "metadata": { "annotations": { "change": change.to_string() } } });
        cluster.patch(&service.slice(1).into(), patch);
    }
    cluster.create(service.slice(2));
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let slicedns = Slicedns::start(&mut service.serve(&kubeconfig_through(&relay, &cluster)));
    service.wait_for(&slicedns, &[1, 2], wait::CHANGE);

    while_asking(&[slicedns.udp()], &service.question(1), &service.answer(1), || {
        relay.set(Network::Refusing);
        cluster.restore_empty_etcd();
        Headless::create(&cluster, "db", &[1, 3]);
        relay.set(Network::Up);
        service.wait_for(&slicedns, &[1, 3], CATCH_UP);
    });
    slicedns.process.wait_for_log("the server went back from version");
    cluster.create(service.slice(4));
    service.wait_for(&slicedns, &[1, 3, 4], wait::CHANGE);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_restore_that_one_watch_finds_makes_all_list_again() {
    let mut cluster = Cluster::start();
    let service = Headless::create(&cluster, "db", &[1]);
    cluster.create(Service::external_name("default", "alias", "before.example.com"));
    for change in 0..200 {
        let patch = json!({ "metadata": { "annotations": { "change": change.to_string() } } });
        cluster.patch(&service.slice(1).into(), patch);
    }
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(service.serve(&relay.kubeconfig).args(["--service", "alias"]));

    relay.inject(|_| Some(Fault::Status(503, "down")));
    relay.disconnect();
    cluster.restore_empty_etcd();
    Headless::create(&cluster, "db", &[3]);
    cluster.create(Service::external_name("default", "alias", "after.example.com"));
    // Only the watch on slices can resume, and so learn the server's version.
    relay.inject(|request| {
        let is_blind = request.resource == "services" && request.verb == Verb::Watch;
        is_blind.then_some(Fault::Hang)
    });

    service.wait_for(&slicedns, &[3], wait::CHANGE);
    slicedns.udp().eventually(
        "alias.default.svc.cluster.local CNAME",
        "alias.default.svc.cluster.local. 5 IN CNAME after.example.com.",
    );
}
