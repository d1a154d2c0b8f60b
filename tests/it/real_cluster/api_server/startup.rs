//! Before the first sync: alive, unready, and silent on the DNS port.

use std::io::ErrorKind;
use std::time::Instant;

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, HttpRelay, Verb};
use crate::support::slicedns::Slicedns;
use crate::support::tcp_relay::{Network, TcpRelay};

#[track_caller]
fn assert_alive_with_dns_closed(slicedns: &Slicedns) {
    assert_eq!(slicedns.get("/healthz").status, 200);
    for dns in [slicedns.udp(), slicedns.tcp()] {
        let error = dns.try_ask("cluster.local SOA").expect_err("no answer");
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused, "{dns}");
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn an_unreachable_server_is_explained_and_retried_with_backoff_until_it_syncs() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "unreachable", &[1]);
    let mut relay = TcpRelay::start(cluster.addr, Network::Refusing);
    let started = Instant::now();
    let slicedns = Slicedns::spawn(&mut service.serve(&kubeconfig_through(&relay, &cluster)));

    wait_until_unready_with(&slicedns, "endpointslices (the connection failed: Connection refused");
    slicedns
        .process
        .wait_for_log(&format!("verb=list watch=endpointslices server=https://{}", relay.addr));
    assert_alive_with_dns_closed(&slicedns);

    relay.set(Network::Resetting);
    wait_for_metric(4.0, || errors(&slicedns, "unreachable"));
    // Within the TLS handshake.
    relay.set(Network::CutAfter(500));
    wait_for_metric(5.0, || errors(&slicedns, "unreachable"));
    // The four shortest waits: 0.25, 0.5, 1 and 2 s.
    assert!(started.elapsed().as_secs_f64() >= 3.75, "5 tries in {:?}", started.elapsed());
    assert_alive_with_dns_closed(&slicedns);

    relay.set(Network::Up);
    service.wait_for(&slicedns, &[1], CATCH_UP);
    assert_eq!(relists(&slicedns), 0.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn nothing_is_answered_while_one_list_hangs_and_that_list_times_out() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "hung", &[1, 2]);
    // One hangs before its headers, and one after its first item.
    let runs = [Fault::Hang, Fault::HangAt("hung-m2")].map(|fault| {
        let relay = HttpRelay::start(&cluster);
        let mut fault = Some(fault);
        relay.inject(move |request| fault.take_if(|_| request.is(Verb::List, SLICES)));
        let slicedns = Slicedns::spawn(&mut service.serve(&relay.kubeconfig));
        wait_until_unready_with(&slicedns, "first sync: endpointslices\n");
        assert_alive_with_dns_closed(&slicedns);
        (relay, slicedns)
    });

    for (relay, slicedns) in &runs {
        let lists = relay.wait_for(2, |request| request.is(Verb::List, SLICES));
        let waited = (lists[1].at - lists[0].at).as_secs();
        assert!((19..25).contains(&waited), "listed again after {waited} s");
        service.wait_for(slicedns, &[1, 2], CATCH_UP);
        assert_eq!(errors(slicedns, "timeout"), 1.0);
    }
}
