//! `--fallback`, with another slicedns as the fallback. Stock CoreDNS is one in
//! `real_cluster/openshift`.

use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};

use tempfile::TempDir;

use crate::fixtures::{BIG, WEB, big_json, list, save, web_answer, web_yaml};
use crate::support::dns::{Dns, query};
use crate::support::objects::{Service, Slice};
use crate::support::process::Process;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, shipped, wait};
use crate::transport::UDP_LISTENERS;

const OURS: &str = "m.etcd.n.svc.cluster.local A";
const OUR_ANSWER: &str = "m.etcd.n.svc.cluster.local. 5 IN A 10.0.9.1";
const QUERIES: &str = "slicedns_fallback_queries_total";

fn serve(dir: &TempDir, fallbacks: &[SocketAddr]) -> std::process::Command {
    let objects = list([
        Service::headless("n", "etcd").into(),
        Slice::controller("n", "etcd", "a").member("m", "10.0.9.1").into(),
    ]);
    let mut serve = slicedns::serve();
    serve.arg("--from-file").arg(save(dir.path(), "ours.json", &objects)).arg("--service=etcd");
    serve.args(fallbacks.iter().map(|address| format!("--fallback={address}")));
    serve
}

fn stock() -> (Slicedns, TempDir) {
    let dir = TempDir::new().unwrap();
    save(dir.path(), "web.yaml", &web_yaml("172.30.0.9"));
    save(dir.path(), "big.json", &big_json());
    (Slicedns::reading(dir.path(), &[]), dir)
}

/// Takes queries over both transports, and answers none.
fn hung() -> (SocketAddr, UdpSocket, TcpListener) {
    let address = ports::free();
    (address, UdpSocket::bind(address).unwrap(), TcpListener::bind(address).unwrap())
}

#[test]
fn what_is_not_ours_is_relayed_and_nothing_else() {
    let (dir, (stock, _files)) = (TempDir::new().unwrap(), stock());
    for listener in UDP_LISTENERS {
        let ours =
            Slicedns::start(serve(&dir, &[stock.addr]).arg("--allow=127.0.0.1").args(listener));
        for dns in [ours.udp(), ours.tcp()] {
            dns.expect(OURS, OUR_ANSWER);
            dns.expect("absent.etcd.n.svc.cluster.local A", "NXDOMAIN");
            dns.expect(WEB, &web_answer("172.30.0.9"));
            dns.expect("absent.default.svc.cluster.local A", "NXDOMAIN");
            dns.expect(
                "172.30.0.9 PTR",
                "9.0.30.172.in-addr.arpa. 5 IN PTR web.default.svc.cluster.local.",
            );
            dns.expect("example.com A", "REFUSED");
            dns.expect("cluster.local AXFR", "REFUSED");
            dns.sending_from(Ipv4Addr::new(127, 0, 0, 2)).expect(WEB, "REFUSED");
        }
        assert!(ours.udp().ask(BIG).message.metadata.truncation);
        assert_eq!(ours.tcp().ask(BIG).message.answers.len(), 1000);
        assert_eq!(ours.metric(QUERIES, &[("result", "relayed")]), Some(8.0));
        ours.await_metric("slicedns_queries_total", &[("rcode", "REFUSED")], 6.0..=6.0);

        // A client may close its side as soon as it has asked.
        let mut connection = ours.tcp().connect().unwrap();
        connection.send(&[query(WEB)]).unwrap();
        connection.0.shutdown(std::net::Shutdown::Write).unwrap();
        assert_eq!(connection.receive().unwrap().to_string(), web_answer("172.30.0.9"));
    }
}

#[test]
fn a_relayed_reply_leaves_a_wildcard_socket_from_the_address_that_was_asked() {
    let (dir, (stock, _files)) = (TempDir::new().unwrap(), stock());
    let port = ports::free().port();
    let mut serve = serve(&dir, &[stock.addr]);
    serve.args([format!("--listen=0.0.0.0:{port}"), format!("--admin-listen={}", ports::free())]);
    let _ours = Process::spawn(&mut serve);
    Dns::udp(([127, 0, 0, 7], port).into()).eventually(WEB, &web_answer("172.30.0.9"));
}

#[test]
fn a_hung_fallback_delays_none_of_our_names_even_on_the_same_connection() {
    let (dir, (hung, _udp, _tcp)) = (TempDir::new().unwrap(), hung());
    let ours = Slicedns::start(&mut serve(&dir, &[hung]));
    let mut connection = ours.tcp().connect().unwrap();
    connection.send(&[query(WEB), query(OURS)]).unwrap();
    assert_eq!(connection.receive().unwrap().to_string(), OUR_ANSWER);
    assert_eq!(connection.receive().unwrap().to_string(), "SERVFAIL");
    assert_eq!(ours.metric(QUERIES, &[("result", "failed")]), Some(1.0));

    let flood = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut sent = 0;
    wait::until("the bound on queries in flight", || {
        for _ in 0..100 {
            sent += 1;
            let question = query(&format!("s{sent}.n.svc.cluster.local A"));
            flood.send_to(&question.to_vec().unwrap(), ours.addr).unwrap();
        }
        ours.udp().expect(OURS, OUR_ANSWER);
        assert!(ours.metric("slicedns_fallback_in_flight", &[]) <= Some(1024.0));
        let refused = ours.metric(QUERIES, &[("result", "overloaded")]);
        (refused > Some(0.0)).then_some(()).ok_or("none was turned away")
    });
    ours.await_metric("slicedns_fallback_in_flight", &[], 0.0..=0.0);
}

#[test]
fn the_next_fallback_answers_for_one_that_hangs() {
    let (dir, (hung, _udp, _tcp), (stock, _files)) = (TempDir::new().unwrap(), hung(), stock());
    let ours = Slicedns::start(&mut serve(&dir, &[hung, stock.addr]));
    ours.udp().expect(WEB, &web_answer("172.30.0.9"));
    ours.await_metric("slicedns_fallback_usable", &[], 1.0..=1.0);
    let warning = ours.process.wait_for_log("the fallback doesn't answer");
    assert!(warning.contains(&format!("server={hung}")), "{warning}");
}

fn await_a_loop(server: &Slicedns) {
    wait::until("a loop for Services' names in the log", || {
        let log = server.process.stderr();
        let mut loops = log.lines().filter(|line| line.contains("which is a loop"));
        let is_named = loops.any(|line| line.ends_with("under=svc.cluster.local"));
        is_named.then_some(()).ok_or(log)
    });
}

#[test]
fn a_loop_through_another_replica_is_named_and_gets_no_queries() {
    let dir = TempDir::new().unwrap();
    let addresses = [ports::free(), ports::free()];
    let first = Slicedns::start_at(addresses[0], &mut serve(&dir, &[addresses[1]]));
    let _second = Slicedns::start_at(addresses[1], &mut serve(&dir, &[addresses[0]]));
    await_a_loop(&first);
    first.udp().expect(WEB, "SERVFAIL");
    first.udp().expect(OURS, OUR_ANSWER);
    assert_eq!(first.metric(QUERIES, &[("result", "loop")]), Some(1.0));
    assert_eq!(first.metric("slicedns_fallback_usable", &[]), Some(0.0));
}

#[test]
fn a_loop_is_found_by_a_server_of_the_whole_zone_too() {
    let addresses = [ports::free(), ports::free()];
    let replicas = [[0, 1], [1, 0]].map(|[own, other]| {
        let mut serve = slicedns::serve();
        serve.arg("--from-file").arg(shipped("config/example-cluster.yaml"));
        Slicedns::start_at(addresses[own], serve.arg(format!("--fallback={}", addresses[other])))
    });
    await_a_loop(&replicas[0]);
}

#[test]
fn a_burst_of_one_question_is_answered_whole() {
    let (dir, (stock, _files)) = (TempDir::new().unwrap(), stock());
    let ours = Slicedns::start(&mut serve(&dir, &[stock.addr]));
    let mut connection = ours.tcp().connect().unwrap();
    connection.send(&vec![query(WEB); 300]).unwrap();
    for _ in 0..300 {
        assert_eq!(connection.receive().unwrap().to_string(), web_answer("172.30.0.9"));
    }
}

#[test]
fn hung_reverse_lookups_leave_places_for_other_names() {
    let (dir, (hung, _udp, _tcp)) = (TempDir::new().unwrap(), hung());
    let ours = Slicedns::start(&mut serve(&dir, &[hung]));
    let mut connection = ours.tcp().connect().unwrap();
    let lookups = (0..1100).map(|n| query(&format!("10.9.{}.{} PTR", n / 250, n % 250)));
    connection.send(&lookups.collect::<Vec<_>>()).unwrap();
    ours.await_metric(QUERIES, &[("result", "overloaded")], 1.0..=1100.0);
    assert!(ours.metric("slicedns_fallback_in_flight", &[]) <= Some(256.0));
}
