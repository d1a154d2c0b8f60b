//! Full load, and memory. Every server is up at once, and they take turns round by round,
//! so that the machine's moods fall on all alike.

use std::fs;

use tempfile::NamedTempFile;

use crate::Options;
use crate::fleet::Fleet;
use crate::link::{Tcp, Udp};
use crate::load::Load;
use crate::machine;
use crate::questions::{self, Question};
use crate::results::{Row, Table};
use crate::servers::{CLIENT, Kind, Server};
use crate::support::objects::{Service, Slice, namespace};
use crate::support::{process, programs, wait};

pub fn measure(fleet: &mut Fleet, options: &Options, table: &mut Table) {
    let questions = questions::mix(fleet);
    let start = |kind: &Kind| {
        eprintln!("starting {}", kind.label());
        let server = Server::start(*kind, fleet);
        table.entry(*kind).or_default().note_start(&server, fleet);
        server
    };
    let mut servers: Vec<Server> = options.servers().iter().map(start).collect();
    for round in 1..=options.rounds {
        eprintln!("full load, round {round} of {}", options.rounds);
        fastrand::Rng::with_seed(round.into()).shuffle(&mut servers);
        for server in &servers {
            full_load(server, &questions, options, table.entry(server.kind).or_default());
        }
    }
    eprintln!("dnsperf");
    for server in &servers {
        let row = table.entry(server.kind).or_default();
        dnsperf(server, &questions, options, row);
        row.steady_mib.add(server.total(|id| machine::memory_mib(id, "VmRSS")));
        row.peak_mib.add(server.total(|id| machine::memory_mib(id, "VmHWM")));
    }
    servers.retain(|server| server.kind.watches());
    crate::freshness::measure(fleet, &servers, options.writes, table);
    relist(fleet, &servers);
    for server in &servers {
        let peak = server.total(|id| machine::memory_mib(id, "VmHWM"));
        table.entry(server.kind).or_default().peak_mib.add(peak);
    }
}

impl Row {
    pub fn note_start(&mut self, server: &Server, fleet: &Fleet) {
        self.sync_seconds.add(server.sync_seconds);
        if server.kind.watches() {
            self.api_cpu_seconds.add(server.api_cpu_seconds);
            self.api_mib.add(server.total(|id| machine::received_mib(id, fleet.cluster.addr)));
        }
    }
}

fn full_load(server: &Server, questions: &[Question], options: &Options, row: &mut Row) {
    let check = server.kind.check();
    let length = options.length() / 2;
    let load = Load::new(Udp::connect(server.addr), questions, check);
    let (udp, cpu) = server.using_cpu(|| load.at_full_speed(length));
    row.count(&udp);
    row.udp_per_second.add(udp.answered as f64 / udp.seconds);
    row.udp_cpu_us.add(cpu * 1e6 / udp.answered as f64);
    if server.kind != Kind::Echo {
        let tcp = Load::new(Tcp::connect(server.addr), questions, check).at_full_speed(length / 2);
        row.count(&tcp);
        row.tcp_per_second.add(tcp.answered as f64 / tcp.seconds);
    }
}

/// The outside witness.
fn dnsperf(server: &Server, questions: &[Question], options: &Options, row: &mut Row) {
    let input = NamedTempFile::new().unwrap();
    fs::write(&input, questions.iter().map(|q| format!("{}\n", q.text)).collect::<String>())
        .unwrap();
    let flags = format!(
        "-e -a {CLIENT} -s 127.0.0.1 -p {} -l {} -d",
        server.addr.port(),
        options.seconds * 3.0
    );
    let mut command = programs::command("dnsperf");
    let (report, cpu) =
        server.using_cpu(|| process::run(command.args(flags.split(' ')).arg(input.path())));
    let figure = |label: &str| -> f64 {
        let value =
            report.stdout.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
        value
            .and_then(|value| value.parse().ok())
            .unwrap_or_else(|| panic!("dnsperf said {report:?}"))
    };
    row.dnsperf_per_second.add(figure("Queries per second:"));
    row.dnsperf_cpu_us.add(cpu * 1e6 / figure("Queries completed:"));
}

/// A restarted API server has no history to resume from, so every watcher lists again.
fn relist(fleet: &mut Fleet, servers: &[Server]) {
    eprintln!("restarting the API server, for a relist");
    // A watch that had seen the very last write could resume.
    fleet.cluster.create(namespace("unwatched"));
    fleet.cluster.restart_apiserver();
    machine::take_generator_core(&fleet.cluster.process_ids());
    fleet.cluster.create(Service::headless("default", "etcd-discovery"));
    fleet.cluster.create(Slice::controller("default", "etcd-discovery", "a").address("10.255.0.1"));
    for server in servers {
        wait::within(wait::STARTUP, &format!("{} to relist", server.kind.label()), || {
            std::thread::sleep(std::time::Duration::from_millis(100));
            let reply = server.dns().try_ask("etcd-discovery.default.svc.cluster.local A");
            let is_behind = server.slicedns.as_ref().is_some_and(|slicedns| {
                let metrics = slicedns.get("/metrics").body;
                metrics
                    .lines()
                    .any(|line| line.starts_with("slicedns_watch_relists") && line.ends_with(" 0"))
            });
            let has_relisted =
                reply.is_ok_and(|reply| !reply.message.answers.is_empty()) && !is_behind;
            has_relisted.then_some(()).ok_or("it hasn't")
        });
    }
}
