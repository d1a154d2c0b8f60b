//! A watch that brings events is not thereby current: they may be old.

use serde_json::json;

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

/// Makes 100 events, of over 1 KB each, that change no answer.
fn make_a_backlog(cluster: &Cluster, service: Headless) {
    for change in 0..100 {
        let annotations = json!({ "change": format!("{change:01000}") });
        let patch = json!({ "metadata": { "annotations": annotations } });
        cluster.patch(&service.slice(1).into(), patch);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_trickling_watch_is_stale_until_a_faster_connection_catches_up() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "trickle", &[1]);
    let relay = HttpRelay::start(&cluster);
    relay.inject(|request| request.is(Verb::Watch, SLICES).then_some(Fault::Trickle(2000)));
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    make_a_backlog(&cluster, service);
    cluster.create(service.slice(2));

    wait::within(wait::CHANGE * 2, "20 s of staleness", || {
        slicedns.udp().expect(&service.question(2), "NXDOMAIN");
        Some(staleness(&slicedns)).filter(|&seconds| seconds >= 20.0).ok_or("less")
    });

    // The open connections stay slow.
    relay.heal();
    service.wait_for(&slicedns, &[1, 2], NEXT_CHECK);
    wait_until_current(&slicedns);
    assert_eq!(relists(&slicedns), 0.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_resumed_watch_is_stale_until_its_backlog_is_through() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "backlog", &[1]);
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    relay.inject(|_| Some(Fault::Status(503, "down")));
    relay.disconnect();
    cluster.create(service.slice(2));
    cluster.create(service.slice(3));
    wait_for_metric(12.0, || staleness(&slicedns));

    let gate = Gate::held();
    let fault = Fault::Gate(gate.clone());
    relay.inject(move |request| request.is(Verb::Watch, SLICES).then(|| fault.clone()));
    gate.let_through(1);
    service.wait_for(&slicedns, &[1, 2], CATCH_UP);
    assert!(staleness(&slicedns) >= 12.0);

    gate.release();
    service.wait_for(&slicedns, &[1, 2, 3], CATCH_UP);
    wait_until_current(&slicedns);
}
