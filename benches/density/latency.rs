//! One server alone: latency on a fixed schedule, idle and while etcd Pods are replaced.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crate::Options;
use crate::fleet::Fleet;
use crate::link::{Tcp, Udp};
use crate::load::{Load, Outcome};
use crate::machine;
use crate::questions::{self, Check, Question};
use crate::results::Row;
use crate::servers::{Kind, Server};
use crate::support::slicedns::Slicedns;
use crate::support::wait;

/// A rate that every server can take.
const LIGHT_RATE: f64 = 5000.0;
const TCP_RATE: f64 = 1000.0;
const REPLACED_MEMBERS: usize = 300;

pub fn measure(kind: Kind, fleet: &Fleet, options: &Options, row: &mut Row) {
    eprintln!("{} alone", kind.label());
    let server = Server::start(kind, fleet);
    let questions = questions::mix(fleet);
    row.note_start(&server, fleet);
    let length = options.length();
    let half = row.udp_per_second.median() / 2.0;

    let load = Load::new(Udp::with_timestamps(server.addr), &questions, kind.check());
    let (light, cpu) = server.using_cpu(|| load.at_rate(LIGHT_RATE, |time| time > length * 3));
    row.light_cpu_us.add(cpu * 1e6 / light.answered as f64);
    row.add_paced("light", light);

    // Long enough to see the renewal of a watch.
    let (udp, tcp) = paced(&server, &questions, kind.check(), half, |time| time > length * 11);
    row.add_paced("idle", udp);
    tcp.into_iter().for_each(|tcp| row.add_paced("idle, TCP", tcp));
    // The echo sees nothing of it, and so shows how much is the busy machine's doing.
    if !kind.watches() && kind != Kind::Echo {
        return;
    }

    let questions = questions::mix(fleet);
    let is_done = AtomicBool::new(false);
    let check = if kind == Kind::Echo { Check::Echo } else { Check::Changing };
    let (udp, tcp) = thread::scope(|scope| {
        let load =
            scope.spawn(|| paced(&server, &questions, check, half, |_| is_done.load(Relaxed)));
        let replaced = scope.spawn(|| replace_pods(fleet)).join();
        is_done.store(true, Relaxed);
        replaced.and(load.join()).unwrap()
    });
    row.replacement_seconds.add(udp.seconds);
    row.add_paced("replacing", udp);
    tcp.into_iter().for_each(|tcp| row.add_paced("replacing, TCP", tcp));
    if let Some(slicedns) = &server.slicedns {
        row.event_to_answer_p99_ms.add(update_delay_p99(slicedns) * 1e3);
        for member in fleet.members() {
            wait::until("every new address", || {
                server.is_right_alone(fleet, member).then_some(()).ok_or("one is old")
            });
        }
    }
}

/// UDP at `rate`, and a trickle of TCP beside it.
fn paced(
    server: &Server,
    questions: &[Question],
    check: Check,
    rate: f64,
    is_over: impl Fn(Duration) -> bool + Sync,
) -> (Outcome, Option<Outcome>) {
    thread::scope(|scope| {
        let tcp =
            || Load::new(Tcp::connect(server.addr), questions, check).at_rate(TCP_RATE, &is_over);
        let tcp = (server.kind != Kind::Echo).then(|| scope.spawn(tcp));
        let udp =
            Load::new(Udp::with_timestamps(server.addr), questions, check).at_rate(rate, &is_over);
        (udp, tcp.map(|thread| thread.join().unwrap()))
    })
}

/// As fast as the API server can, and the same for every server.
fn replace_pods(fleet: &Fleet) {
    machine::yield_to_the_generator();
    let members = fleet.members().take(REPLACED_MEMBERS);
    fleet.for_each("replacing", members, |member| fleet.replace_member(member));
}

fn update_delay_p99(slicedns: &Slicedns) -> f64 {
    let metrics = slicedns.get("/metrics").body;
    let buckets = metrics.lines().filter_map(|line| {
        let (bound, count) =
            line.strip_prefix("slicedns_update_delay_seconds_bucket{le=\"")?.split_once("\"} ")?;
        Some((bound.parse::<f64>().ok()?, count.parse::<f64>().ok()?))
    });
    let buckets: Vec<_> = buckets.collect();
    let total = buckets[buckets.len() - 1].1;
    assert!(total > 0.0, "slicedns saw no update");
    buckets.iter().find(|(_, count)| *count >= total * 0.99).unwrap().0
}
