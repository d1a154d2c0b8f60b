//! A struggling API server must get few requests from us, and no lists that we can do without.

use std::time::Duration;

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay, Request, Verb};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

/// The seconds between the first `count` spoiled requests for slices.
fn gaps(relay: &HttpRelay, count: usize) -> Vec<f64> {
    let spoiled = |request: &Request| request.resource == SLICES && request.fault.is_some();
    let requests = relay.wait_for(count, spoiled);
    let gaps = requests.windows(2).map(|pair| (pair[1].at - pair[0].at).as_secs_f64()).collect();
    println!("gaps between requests: {gaps:.1?}");
    gaps
}

#[track_caller]
fn assert_backs_off(gaps: &[f64]) {
    let shortest = [0.25, 0.5, 1.0, 2.0, 4.0];
    assert!(gaps.iter().zip(shortest).all(|(gap, least)| *gap >= least), "{gaps:?}");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn retry_after_is_obeyed_for_lists_and_watches() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "throttled", &[1]);
    let relay = HttpRelay::start(&cluster);
    let mut list = Some(Fault::RetryAfter(429, 3));
    let mut watch = Some(Fault::RetryAfter(429, 3));
    let mut later = Some(Fault::RetryAfter(503, 3));
    relay.inject(move |request| match request.verb {
        _ if request.resource != SLICES => None,
        Verb::List => list.take(),
        Verb::Check => None,
        Verb::Watch => watch.take().or_else(|| later.take()),
    });
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    cluster.create(service.slice(2));

    service.wait_for(&slicedns, &[1, 2], wait::CHANGE);
    let requests = relay.requests(|request| request.resource == SLICES && !request.is_probe());
    assert_eq!(requests.iter().filter(|request| request.fault.is_some()).count(), 3);
    for pair in requests.windows(2).filter(|pair| pair[0].fault.is_some()) {
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(3), "{pair:#?}");
    }
    assert_eq!((errors(&slicedns, "throttled"), errors(&slicedns, "server")), (2.0, 1.0));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn server_errors_are_retried_ever_more_slowly_and_without_a_relist() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "failing", &[1]);
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    service.wait_for(&slicedns, &[1], wait::CHANGE);

    let mut codes = [500, 502, 503, 504, 429].into_iter().cycle();
    relay.inject(move |request| {
        (request.resource == SLICES).then(|| Fault::Status(codes.next().unwrap(), "overloaded"))
    });
    relay.disconnect();
    cluster.create(service.slice(2));
    assert_backs_off(&gaps(&relay, 5));
    service.expect(&slicedns, 1);
    assert_eq!(slicedns.get("/readyz").status, 200);

    relay.heal();
    service.wait_for(&slicedns, &[1, 2], CATCH_UP);
    assert_eq!(relay.requests(|request| request.verb == Verb::List).len(), 2);
    assert!(errors(&slicedns, "server") >= 4.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn lists_slow_down_when_every_watch_is_told_that_it_expired() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "expiring", &[1]);
    let relay = HttpRelay::start(&cluster);
    relay.inject(|request| request.is(Verb::Watch, SLICES).then_some(Fault::ErrorEvent(410)));
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));

    assert_backs_off(&gaps(&relay, 6));
    service.expect(&slicedns, 1);
    assert!(relists(&slicedns) >= 5.0 && errors(&slicedns, "expired") >= 5.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_relist_that_follows_an_outage_does_not_wait_out_a_second_long_backoff() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "returning", &[1]);
    let relay = HttpRelay::start(&cluster);
    let mut faults = vec![Fault::Status(503, "down"); 4];
    faults.insert(0, Fault::ErrorEvent(410));
    relay.inject(move |request| request.is(Verb::Watch, SLICES).then(|| faults.pop())?);
    let _slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));

    let relist = &relay.wait_for(2, |request| request.is(Verb::List, SLICES))[1];
    let expiry = &relay.requests(|request| request.is(Verb::Watch, SLICES))[4];
    // The outage's next wait would be 4 to 8 s, and two of those can pass 15 s.
    assert!(relist.at - expiry.at < Duration::from_secs(4), "{:?}", relist.at - expiry.at);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn watches_that_keep_ending_early_are_opened_ever_more_slowly() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "brief", &[1]);
    let relay = HttpRelay::start(&cluster);
    relay.inject(|request| {
        (request.is(Verb::Watch, SLICES) && !request.is_probe()).then_some(Fault::EndAfter(2))
    });
    let _slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));

    assert_backs_off(&gaps(&relay, 5).iter().map(|gap| gap - 2.0).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn probes_keep_their_pace_while_reads_of_etcd_hang_or_are_refused() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "unchecked", &[1]);
    let relay = HttpRelay::start(&cluster);
    relay.inject(|request| match (request.verb, request.resource == SLICES) {
        (Verb::Check, true) => Some(Fault::RetryAfter(429, 100)),
        (Verb::Check, false) => Some(Fault::Hang),
        _ => None,
    });
    let _slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));

    for resource in ["services", SLICES] {
        relay.wait_for(2, |request| request.resource == resource && request.is_probe());
    }
    assert_eq!(relay.requests(|request| request.is(Verb::Check, SLICES)).len(), 1);
}
