//! What differs between UDP and TCP, and what may not differ between the two UDP listeners.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::{Shutdown, UdpSocket};

use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::DNSClass;
use tempfile::TempDir;

use crate::fixtures::{BIG, WEB, big_json, save, web_yaml};
use crate::support::dns::{framed, query};
use crate::support::slicedns::Slicedns;
use crate::support::wait;
use crate::{ETCD_0, ETCD_0_ANSWER, serve_example};

const CLOSED: &str = "slicedns_tcp_connections_closed_total";

/// The flags for the default UDP listener, and for hickory-server's.
pub const UDP_LISTENERS: [&[&str]; 2] = [&[], &["--hickory-udp"]];

#[test]
fn pipelined_tcp_queries_each_get_their_own_answer() {
    let cases = [
        (ETCD_0, ETCD_0_ANSWER),
        ("absent.cluster.local A", "NXDOMAIN"),
        ("example.com A", "REFUSED"),
    ];
    let mut queries = Vec::new();
    let mut expected = BTreeMap::new();
    for (id, (question, answer)) in (0..100).zip(cases.into_iter().cycle()) {
        let mut message = query(question);
        message.metadata.id = id;
        queries.push(message);
        expected.insert(id, answer.to_owned());
    }

    let server = serve_example(&[]);
    let mut connection = server.tcp().connect().unwrap();
    connection.send(&queries).unwrap();
    let replies = queries.iter().map(|_| connection.receive().unwrap());
    let answers: BTreeMap<_, _> =
        replies.map(|reply| (reply.message.metadata.id, reply.to_string())).collect();
    assert_eq!(answers, expected);
}

/// A server with each UDP listener, for `WEB` and `BIG`.
fn on_both_listeners(dir: &TempDir) -> [Slicedns; 2] {
    save(dir.path(), "web.yaml", &web_yaml("172.30.0.9"));
    save(dir.path(), "big.json", &big_json());
    UDP_LISTENERS.map(|flags| Slicedns::reading(dir.path(), flags))
}

fn reply_bytes(server: &Slicedns, packet: &[u8]) -> Vec<u8> {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(wait::CHANGE)).unwrap();
    socket.send_to(packet, server.addr).unwrap();
    let mut reply = [0; 4096];
    let length = socket.recv(&mut reply).unwrap();
    reply[..length].to_vec()
}

#[test]
fn an_answer_too_big_for_udp_is_truncated_there_and_whole_over_tcp() {
    for server in on_both_listeners(&TempDir::new().unwrap()) {
        let [udp, tcp] = [server.udp(), server.tcp()].map(|dns| dns.ask(BIG).message);
        assert!(udp.metadata.truncation);
        assert!(!tcp.metadata.truncation);
        assert_eq!(tcp.answers.len(), 1000);
        server.await_metric("slicedns_truncated_total", &[("transport", "udp")], 1.0..=1.0);
        server.await_metric("slicedns_truncated_total", &[("transport", "tcp")], 0.0..=0.0);
    }
}

/// What each of these replies should be is in `src/tests/wire.rs`.
#[test]
fn both_udp_listeners_give_the_same_bytes_and_counts() {
    let dir = TempDir::new().unwrap();
    let servers = on_both_listeners(&dir);
    let questions = [
        WEB,
        BIG,
        &BIG.replace(" A", " SRV"),
        &WEB.to_uppercase(),
        "172.30.0.9 PTR",
        "absent.cluster.local A",
        "example.com A",
    ];
    let changes: [fn(&mut Message); 9] = [
        |_| {},
        |q| q.edns = None,
        |q| _ = q.edns.as_mut().unwrap().set_max_payload(706),
        |q| _ = q.edns.as_mut().unwrap().set_max_payload(4096).set_dnssec_ok(true),
        |q| _ = q.edns.as_mut().unwrap().set_version(1),
        |q| q.metadata.op_code = OpCode::Notify,
        |q| q.queries[0].query_class = DNSClass::CH,
        |q| q.queries.clear(),
        |q| q.queries.push(q.queries[0].clone()),
    ];
    for question in questions {
        for change in changes {
            let mut message = query(question);
            change(&mut message);
            let packet = message.to_vec().unwrap();
            let [ours, hickorys] = servers.each_ref().map(|server| reply_bytes(server, &packet));
            assert_eq!(ours, hickorys, "{message}");
        }
    }
    let [ours, hickorys] = servers.each_ref().map(|server| {
        assert_eq!(server.metric("slicedns_queries_total", &[]), Some(63.0));
        let scrape = server.get("/metrics").body;
        let counts = scrape.lines().filter(|line| {
            line.starts_with("slicedns_queries_total") || line.starts_with("slicedns_truncated")
        });
        counts.map(str::to_owned).collect::<BTreeSet<_>>()
    });
    assert_eq!(ours, hickorys);
}

#[test]
fn hickory_gives_its_own_formerr_for_what_it_cannot_decode() {
    let whole = query(WEB).to_vec().unwrap();
    let server = serve_example(&["--hickory-udp"]);
    let reply = Message::from_vec(&reply_bytes(&server, &whole[..whole.len() - 4])).unwrap();
    assert_eq!(reply.metadata.response_code, ResponseCode::FormErr);
    // Our own would repeat the question, so this also shows that the flag took effect.
    assert_eq!(reply.queries, []);
}

#[test]
fn a_tcp_query_may_have_4096_bytes_and_a_longer_one_ends_the_connection() {
    let server = serve_example(&[]);
    let mut longest = framed(&query(ETCD_0));
    longest.resize(2 + 4096, 0);
    longest[..2].copy_from_slice(&4096u16.to_be_bytes());
    let mut connection = server.tcp().connect().unwrap();
    connection.0.write_all(&longest).unwrap();
    assert_eq!(connection.receive().unwrap().to_string(), ETCD_0_ANSWER);

    connection.0.write_all(&4097u16.to_be_bytes()).unwrap();
    assert_eq!(connection.0.read(&mut [0]).unwrap(), 0);
    server.await_metric(CLOSED, &[("reason", "bad_length")], 1.0..=1.0);
}

#[test]
fn a_client_that_reads_late_gets_every_reply_even_after_it_has_stopped_sending() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "big.json", &big_json()), &[]);
    let mut late = server.tcp().connect().unwrap();
    late.send(&vec![query(BIG); 60]).unwrap();
    late.0.shutdown(Shutdown::Write).unwrap();
    assert_eq!(server.tcp().ask(BIG).message.answers.len(), 1000);

    for _ in 0..60 {
        assert_eq!(late.receive().unwrap().message.answers.len(), 1000);
    }
    assert_eq!(late.0.read(&mut [0]).unwrap(), 0);
    server.await_metric("slicedns_tcp_connections", &[], 0.0..=0.0);
}

#[test]
fn clients_that_never_read_are_closed_for_memory_and_the_others_are_not() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "big.json", &big_json()), &[]);
    let mut reader = server.tcp().connect().unwrap();
    let queries = vec![query(BIG); 40];
    let mut stalled = Vec::new();
    for _ in 0..150 {
        let mut connection = server.tcp().connect().unwrap();
        connection.send(&queries).unwrap();
        stalled.push(connection);
        reader.send(&queries[..1]).unwrap();
        assert_eq!(reader.receive().unwrap().message.answers.len(), 1000);
    }
    server.await_metric(CLOSED, &[("reason", "memory")], 1.0..=100.0);

    reader.send(&queries[..1]).unwrap();
    assert_eq!(reader.receive().unwrap().message.answers.len(), 1000);
}
