//! What the wiring costs the queries that aren't etcd's: the CPU of a wired CoreDNS and its
//! slicedns, beside that of the same CoreDNS alone. They take turns, round by round.

use serde::Serialize;

use crate::Options;
use crate::fleet::Fleet;
use crate::link::Udp;
use crate::load::Load;
use crate::machine;
use crate::questions::{self, Check, Question};
use crate::results::Samples;
use crate::servers::{Kind, Server};

#[derive(Default, Serialize)]
pub struct Row {
    pub questions: &'static str,
    pub stock_cpu_us: Samples,
    pub wired_cpu_us: Samples,
    /// Of each round's two figures.
    pub ratio: Samples,
}

pub fn measure(planes: usize, options: &Options) -> Vec<Row> {
    let fleet = Fleet::open(planes);
    machine::take_generator_core(&fleet.cluster.process_ids());
    let stock = Server::start(Kind::CoreDnsCached, &fleet);
    let wired = Server::start(Kind::WholePath, &fleet);
    let sets = [
        ("another Service's name", questions::other_services(&fleet)),
        ("another Pod's PTR", questions::other_pods(&fleet)),
        ("a miss of the search path, outside svc.", questions::outside_misses(&fleet)),
    ];
    let mut rows = Vec::new();
    for (name, questions) in sets {
        eprintln!("asking for {name}");
        let mut row = Row { questions: name, ..Row::default() };
        for _ in 0..options.rounds {
            let stock_cpu_us = cpu_us(&stock, &questions, options);
            let wired_cpu_us = cpu_us(&wired, &questions, options);
            row.stock_cpu_us.add(stock_cpu_us);
            row.wired_cpu_us.add(wired_cpu_us);
            row.ratio.add(wired_cpu_us / stock_cpu_us);
        }
        rows.push(row);
    }
    rows
}

fn cpu_us(server: &Server, questions: &[Question], options: &Options) -> f64 {
    let load = Load::new(Udp::connect(server.addr), questions, Check::Strict);
    let (outcome, cpu) = server.using_cpu(|| load.at_full_speed(options.length() / 2));
    assert!(outcome.answered > 0 && outcome.wrong == 0, "{} was wrong", server.kind.label());
    cpu * 1e6 / outcome.answered as f64
}
