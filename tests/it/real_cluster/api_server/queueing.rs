//! An overloaded API server queues or refuses new requests, and keeps serving open watches.

use std::time::{Duration, Instant};

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::dns::while_asking;
use crate::support::http_relay::{Fault, HttpRelay};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

/// Far below the wait of any new request in these tests.
const AT_ONCE: Duration = Duration::from_secs(5);

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_watch_opens_after_25_seconds_in_the_queue() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "long-queue", &[1]);
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    relay.inject(|_| Some(Fault::Delay(Duration::from_secs(25))));
    relay.disconnect();

    cluster.create(service.slice(2));
    service.wait_for(&slicedns, &[1, 2], wait::CHANGE * 2);
    cluster.create(service.slice(3));
    service.wait_for(&slicedns, &[1, 2, 3], AT_ONCE);
    assert_eq!(errors(&slicedns, "timeout"), 0.0);
    assert_eq!(errors(&slicedns, "server"), 0.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn changes_arrive_and_denials_hold_through_80_seconds_of_429_though_the_watch_is_stale() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "refused", &[1]);
    let relay = HttpRelay::start(&cluster);
    let slicedns = Slicedns::start(&mut service.serve(&relay.kubeconfig));
    relay.inject(|_| Some(Fault::RetryAfter(429, 1)));
    let started = Instant::now();

    // Longer than a watch may be down or silent before its denials end.
    while_asking(&[slicedns.udp()], &service.question(2), "NXDOMAIN", || {
        for seconds in [40.0, 80.0] {
            wait_for_metric(seconds, || staleness(&slicedns));
        }
    });
    cluster.create(service.slice(2));
    service.wait_for(&slicedns, &[1, 2], AT_ONCE);
    let refused = relay.requests(|request| request.resource == SLICES && request.fault.is_some());
    // A check and a successor every 30 s.
    let seconds = started.elapsed().as_secs();
    assert!(refused.len() as u64 <= 3 * (seconds / 30 + 1), "{refused:#?}");
    assert_eq!(relists(&slicedns), 0.0);
}
