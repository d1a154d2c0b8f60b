//! The API server is lost after the first sync.

use std::time::{Duration, Instant};

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::slicedns::{self, Slicedns};
use crate::support::tcp_relay::{Network, TcpRelay};
use crate::support::wait;

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn after_a_minute_without_the_server_only_what_may_be_new_is_no_longer_denied() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "outage", &[1, 2]);
    let mut relay = TcpRelay::start(cluster.addr, Network::Up);
    let kubeconfig = kubeconfig_through(&relay, &cluster);
    let started = Instant::now();
    let whole_zone = Slicedns::start(slicedns::serve().arg("--kubeconfig").arg(&kubeconfig));
    let narrow = Slicedns::start(&mut service.serve(&kubeconfig));
    let servers = [&whole_zone, &narrow];
    let new_member = service.question(3);
    servers.iter().for_each(|slicedns| service.wait_for(slicedns, &[1, 2], wait::CHANGE));

    relay.set(Network::Refusing);
    cluster.create(service.slice(3));
    cluster.delete(&service.slice(2).into());
    let deadline = Instant::now() + Duration::from_secs(70);
    for slicedns in servers {
        wait::within(deadline - Instant::now(), "the denial to end", || {
            service.expect(slicedns, 1);
            match slicedns.udp().ask(&new_member).to_string().as_str() {
                "NXDOMAIN" => Err("still denied"),
                _ => Ok(()),
            }
        });
        assert!(started.elapsed().as_secs() >= 65, "it ended after {:?}", started.elapsed());
        slicedns.udp().expect(&new_member, "SERVFAIL");
        service.expect(slicedns, 2);
        assert_eq!([slicedns.get("/readyz").status, slicedns.get("/healthz").status], [200; 2]);
    }
    whole_zone.udp().expect("absent.default.svc.cluster.local A", "NXDOMAIN");
    whole_zone.udp().expect("example.com.svc.cluster.local A", "NXDOMAIN");
    narrow.udp().expect("outage.elsewhere.svc.cluster.local A", "SERVFAIL");
    wait_for_metric(60.0, || staleness(&narrow));
    let tries = errors(&narrow, "unreachable");
    println!("{tries} tries in the outage");
    assert!((8.0..=22.0).contains(&tries), "{tries} tries");

    relay.set(Network::Up);
    let deadline = Instant::now() + CATCH_UP;
    for slicedns in servers {
        service.wait_for(slicedns, &[1, 3], deadline - Instant::now());
    }
    for slicedns in servers {
        slicedns.udp().eventually(&service.question(2), "NXDOMAIN");
    }
    wait_until_current(&narrow);
    // Other tests' writes may have pushed our version out of the server's cache.
    assert_eq!(relists(&narrow), errors(&narrow, "expired"));
    narrow.process.wait_for_log("a watch delivers again watch=endpointslices");
}
