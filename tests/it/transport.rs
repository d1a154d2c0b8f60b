//! What differs between UDP and TCP.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::Shutdown;

use tempfile::TempDir;

use crate::fixtures::{BIG, big_json, save};
use crate::support::dns::{framed, query};
use crate::support::slicedns::Slicedns;
use crate::{ETCD_0, ETCD_0_ANSWER, serve_example};

const CLOSED: &str = "slicedns_tcp_connections_closed_total";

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

#[test]
fn an_answer_too_big_for_udp_is_truncated_there_and_whole_over_tcp() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "big.json", &big_json()), &[]);

    let [udp, tcp] = [server.udp(), server.tcp()].map(|dns| dns.ask(BIG).message);
    assert!(udp.metadata.truncation);
    assert!(!tcp.metadata.truncation);
    assert_eq!(tcp.answers.len(), 1000);
    server.await_metric("slicedns_truncated_total", &[("transport", "udp")], 1.0..=1.0);
    server.await_metric("slicedns_truncated_total", &[("transport", "tcp")], 0.0..=0.0);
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
