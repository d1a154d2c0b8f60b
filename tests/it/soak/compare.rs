//! Holds each replica's answers against stock CoreDNS's, and against the truth.

use std::collections::BTreeSet;

use super::churn::Truth;
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::{Dns, Reply};
use crate::support::etcd_plane::{self, CLIENT};
use crate::support::objects::Slice;
use crate::support::slicedns::Slicedns;
use crate::support::wait;

/// Has no Pods, only a slice whose changes show how far a slice watch has come.
const MARKERS: &str = "markers";

pub struct Replica {
    pub label: &'static str,
    pub server: Slicedns,
    pub tally: Tally,
    pub resident_kib: Vec<u64>,
}

#[derive(Debug, Default)]
pub struct Tally {
    /// Answers that weren't exactly the truth when first asked.
    pub wrong: u64,
    /// Those that lacked a right record of stock's, and were asked again.
    pub asked_again: u64,
    /// Those that still lacked it with every slice that stock had. Each breaks the promise.
    pub missing: u64,
}

impl Replica {
    pub fn new(label: &'static str, server: Slicedns) -> Self {
        Self { label, server, tally: Tally::default(), resident_kib: Vec::new() }
    }

    /// Waits until every answer is exactly the truth, with no SERVFAIL or REFUSED for a denial.
    #[track_caller]
    pub fn await_truth(&self, truths: &[Truth]) {
        wait::within(wait::STARTUP, &format!("the {} replica to be right", self.label), || {
            truths.iter().try_for_each(|Truth { question, records }| {
                let reply = self.server.udp().ask(question);
                let denial = if question.ends_with("PTR") { "REFUSED" } else { "NXDOMAIN" };
                let is_right = data_of(&reply) == *records
                    && (!records.is_empty() || reply.to_string() == denial);
                if is_right {
                    Ok(())
                } else {
                    Err(format!("{question} gave {reply}, not {records:?}"))
                }
            })
        });
    }
}

pub struct Comparison {
    stock: CoreDns,
    pub replicas: [Replica; 2],
    pub compared: u64,
    pub stock_wrong: u64,
    markers: u64,
}

impl Comparison {
    pub fn new(cluster: &Cluster, replicas: [Replica; 2]) -> Self {
        etcd_plane::create(cluster, MARKERS);
        cluster.create(Slice::hand_made(MARKERS, CLIENT, "marker"));
        Self {
            stock: CoreDns::watching(cluster),
            replicas,
            compared: 0,
            stock_wrong: 0,
            markers: 0,
        }
    }

    /// Waits until stock is right about each `etcd-client`, whose slices only the controller
    /// writes. That also shows that both work, without which nothing would be compared.
    pub fn await_controller(&self, truths: &[Truth]) {
        for Truth { question, records } in truths.iter().filter(|t| t.question.starts_with(CLIENT))
        {
            wait::within(wait::STARTUP, &format!("stock's answer to {question}"), || {
                let given = self.ask_stock(question);
                if given == *records { Ok(()) } else { Err(format!("{given:?}")) }
            });
        }
    }

    /// No Pod changes while this runs, so `truth` holds for every answer that it gets.
    pub fn compare(&mut self, cluster: &Cluster, truth: &Truth) {
        let Truth { question, records } = truth;
        let stock = self.ask_stock(question);
        self.compared += 1;
        self.stock_wrong += u64::from(stock != *records);
        let owed = &stock & records;
        let transport = if self.compared.is_multiple_of(100) { Dns::tcp } else { Dns::udp };
        for index in 0..self.replicas.len() {
            let dns = transport(self.replicas[index].server.addr);
            let given = data_of(&dns.ask(question));
            self.replicas[index].tally.wrong += u64::from(given != *records);
            if given.is_superset(&owed) {
                continue;
            }
            // Stock's watch may only have been the quicker. The Pod watch gets no such allowance.
            self.await_slices(cluster, index);
            let reply = dns.ask(question);
            let still_owed = &owed & &self.ask_stock(question);
            let Replica { label, tally, .. } = &mut self.replicas[index];
            tally.asked_again += 1;
            if !data_of(&reply).is_superset(&still_owed) {
                tally.missing += 1;
                println!("{label}: {question} gave {reply}, and stock has {still_owed:?}");
            }
        }
    }

    /// Waits until a replica has every slice written so far, by writing one more.
    pub fn await_slices(&mut self, cluster: &Cluster, index: usize) {
        self.markers += 1;
        let hostname = format!("marker-{}", self.markers);
        cluster.replace(Slice::hand_made(MARKERS, CLIENT, "marker").member(&hostname, "10.2.0.1"));
        let question = format!("{} A", etcd_plane::name(&format!("{hostname}.{CLIENT}"), MARKERS));
        wait::within(wait::STARTUP, &question, || {
            let reply = self.replicas[index].server.udp().ask(&question);
            if reply.message.answers.is_empty() { Err(reply.to_string()) } else { Ok(()) }
        });
    }

    /// Stock's PTR has a dashed name beside the real one. That is neither wrong nor owed.
    fn ask_stock(&self, question: &str) -> BTreeSet<String> {
        let mut given = data_of(&self.stock.udp().ask(question));
        given.retain(|data| !data.contains(CLIENT));
        given
    }
}

pub fn data_of(reply: &Reply) -> BTreeSet<String> {
    reply.message.answers.iter().map(|record| record.data.to_string()).collect()
}
