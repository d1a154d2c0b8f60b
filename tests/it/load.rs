//! Clients that are many, slow or deaf, and a lack of file descriptors.
#![cfg(target_os = "linux")] // For prlimit and the memory metric.

use std::io::Write;
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};
use tempfile::TempDir;

use crate::fixtures::{BIG, WEB, big_json, save, web_answer, web_yaml};
use crate::support::dns::query;
use crate::support::slicedns::Slicedns;
use crate::support::wait;
use crate::{ETCD_0, ETCD_0_ANSWER, serve_example};

const CLOSED: &str = "slicedns_tcp_connections_closed_total";

fn allow_many_open_files() {
    let limit = getrlimit(Resource::Nofile);
    assert!(limit.maximum.is_none_or(|files| files >= 8192), "raise `ulimit -Hn` to 8192");
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}

#[test]
fn thousands_of_idle_or_slow_clients_lock_out_neither_a_new_client_nor_a_busy_one() {
    allow_many_open_files();
    let server = serve_example(&[]);
    let mut busy = server.tcp().connect().unwrap();
    let mut crowd = Vec::new();
    for _ in 0..10 {
        for n in 0..500 {
            let mut stream = TcpStream::connect(server.addr).unwrap();
            stream.write_all(&[0, 40, 0][..n % 4]).unwrap();
            crowd.push(stream);
        }
        server.tcp().expect(ETCD_0, ETCD_0_ANSWER);
        busy.send(&[query(ETCD_0)]).unwrap();
        assert_eq!(busy.receive().unwrap().to_string(), ETCD_0_ANSWER);
    }
    server.await_metric("slicedns_tcp_connections", &[], ..=4096.0);
    server.await_metric(CLOSED, &[("reason", "limit")], 1.0..);
    server.process.wait_for_log("closing the quietest");

    drop((busy, crowd));
    server.await_metric("slicedns_tcp_connections", &[], 0.0..=0.0);
}

#[test]
fn thousands_of_idle_or_slow_clients_do_not_lock_out_a_probe() {
    allow_many_open_files();
    let server = serve_example(&[]);
    let mut crowd = Vec::new();
    for _ in 0..20 {
        for n in 0..100 {
            let mut stream = TcpStream::connect(server.admin).unwrap();
            stream.write_all(&b"GET /"[..n % 6]).unwrap();
            crowd.push(stream);
        }
        let asked = Instant::now();
        assert_eq!(server.get("/healthz").status, 200);
        assert!(asked.elapsed() < Duration::from_secs(8), "it waited for the others to time out");
    }
}

/// One test, so that the cases share the 15 s.
#[test]
fn clients_that_idle_or_dribble_or_never_read_hold_little_memory_and_time_out() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "big.json", &big_json()), &[]);
    let memory = || server.metric("process_resident_memory_bytes", &[]).unwrap();
    let before = memory();
    let started = Instant::now();
    let [_idle, mut dribbling, mut deaf] = [(); 3].map(|()| server.tcp().connect().unwrap());
    // Replies to all would take 80 MB. The write fails if the kernel can't hold the queries.
    let _ = deaf.send(&vec![query(BIG); 5000]);
    assert_eq!(server.tcp().ask(BIG).message.answers.len(), 1000);

    wait::within(wait::STARTUP, "three timeouts", || {
        // These start a message of 3,855 bytes.
        let _ = dribbling.0.write_all(&[0x0f]);
        assert!(memory() - before < 16e6, "memory grew from {before} to {}", memory());
        let closed = server.metric(CLOSED, &[("reason", "timeout")]).unwrap();
        assert!(closed == 0.0 || started.elapsed() >= Duration::from_secs(15));
        (closed == 3.0).then_some(()).ok_or(closed)
    });
    server.await_metric("slicedns_tcp_connections", &[], 0.0..=0.0);
    server.await_metric("slicedns_queries_total", &[], ..5000.0);
}

#[test]
fn with_no_file_descriptors_it_answers_udp_without_spinning_and_then_catches_up() {
    let dir = TempDir::new().unwrap();
    let server = Slicedns::reading(save(dir.path(), "web.yaml", &web_yaml("172.16.0.1")), &[]);
    let id = Some(Pid::from_raw(server.process.id() as i32).unwrap());
    let no_files = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(id, Resource::Nofile, no_files).unwrap();

    let connected = Instant::now();
    let mut waiting = server.tcp().connect().unwrap();
    waiting.send(&[query(WEB)]).unwrap();
    wait::until("twenty attempts to accept", || {
        let attempts = server.process.stderr().matches("can't accept").count();
        (attempts >= 20).then_some(()).ok_or(attempts)
    });
    assert!(connected.elapsed() > Duration::from_millis(500), "it didn't pause between attempts");
    save(dir.path(), "web.yaml", &web_yaml("172.16.0.2"));
    server.process.wait_for_log("keeping the last good state");
    server.udp().expect(WEB, &web_answer("172.16.0.1"));

    prlimit(id, Resource::Nofile, usual).unwrap();
    assert_eq!(waiting.receive().unwrap().message.answers.len(), 1);
    server.tcp().eventually(WEB, &web_answer("172.16.0.2"));
    assert_eq!(server.get("/readyz").status, 200);
}
