//! Telling a dead connection from a quiet cluster.

use serde_json::json;

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Request, Verb};
use crate::support::slicedns::Slicedns;
use crate::support::tcp_relay::{Network, TcpRelay};
use crate::support::wait;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn pings_find_a_silent_connection_and_its_watch_is_replaced() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "silent", &[1]);
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let slicedns = Slicedns::start(&mut service.serve(&kubeconfig_through(&relay, &cluster)));
    // An event just before the silence is the worst case.
    cluster.create(service.slice(2));
    service.wait_for(&slicedns, &[1, 2], wait::CHANGE);

    relay.set(Network::Silent);
    relay.set(Network::Up);
    cluster.delete(&service.slice(2).into());

    service.wait_for(&slicedns, &[1], NEXT_CHECK);
    wait_for_metric(1.0, || errors(&slicedns, "unreachable"));
    assert_eq!(relists(&slicedns), 0.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn changes_to_unwatched_objects_cause_no_relists_and_no_staleness() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "quiet", &[1]);
    let unwatched = Headless::create(&cluster, "noisy", &[1]).slice(1).into();
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));

    let is_probe = |request: &Request| request.is(Verb::Watch, SLICES) && request.is_probe();
    relay.wait_for(1, is_probe);
    for change in 0..10 {
        let annotations = json!({ "change": change.to_string() });
        cluster.patch(&unwatched, json!({ "metadata": { "annotations": annotations } }));
    }
    wait_for_metric(25.0, || staleness(&slicedns));
    wait_until_current(&slicedns);

    // Only a bookmark can have moved it, and without them it would expire in the end.
    let probes = relay.requests(is_probe);
    assert_ne!(probes[0].param("resourceVersion"), probes[1].param("resourceVersion"));
    assert_eq!(long_watches(&relay), 1);
    // They come from the server's cache, as stock CoreDNS's do.
    let lists = relay.requests(|request| request.verb == Verb::List);
    assert_eq!(Vec::from_iter(lists.iter().map(|it| it.param("resourceVersion"))), [Some("0"); 2]);
    assert_eq!(slicedns.metric("slicedns_watch_relists_total", &[]), Some(0.0));
    service.wait_for(&slicedns, &[1], wait::CHANGE);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_watch_that_alone_goes_silent_is_stood_in_for_and_replaced() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "stalled", &[1]);
    let relay = HttpRelay::start(&cluster);
    let mut stall = Some(Fault::Gate(Gate::held()));
    relay.inject(move |request| stall.take_if(|_| request.is(Verb::Watch, SLICES)));
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));

    cluster.create(service.slice(2));
    service.wait_for(&slicedns, &[1, 2], NEXT_CHECK);
    wait_for_metric(1.0, || errors(&slicedns, "timeout"));

    // With probes refused, only a successor can bring the next change.
    relay.inject(|request| request.is_probe().then_some(Fault::Status(429, "later")));
    cluster.create(service.slice(3));
    cluster.delete(&service.slice(2).into());
    service.wait_for(&slicedns, &[1, 3], CATCH_UP);
    assert_eq!(long_watches(&relay), 2);
    assert_eq!(relists(&slicedns), 0.0);
}
