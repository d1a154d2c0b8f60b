//! What a run measured. It is saved as JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::load::Outcome;
use crate::servers::Kind;

#[derive(Default, Serialize)]
pub struct Results {
    pub versions: Vec<String>,
    /// By the number of planes.
    pub fleets: BTreeMap<usize, Table>,
    pub api_cost: Option<crate::api_cost::Outcome>,
    pub price: Vec<crate::price::Row>,
    pub incident: Vec<crate::incident::Row>,
    pub scale: Vec<crate::scale::Row>,
    pub new_planes: Vec<crate::new_planes::Burst>,
    pub backfill_memory: Option<crate::backfill_memory::Outcome>,
    pub neighbours: Vec<crate::neighbours::Row>,
}

pub type Table = BTreeMap<Kind, Row>;

#[derive(Default, Serialize)]
pub struct Row {
    pub udp_per_second: Samples,
    pub udp_cpu_us: Samples,
    pub tcp_per_second: Samples,
    pub dnsperf_per_second: Samples,
    pub dnsperf_cpu_us: Samples,
    pub light_cpu_us: Samples,
    pub sync_seconds: Samples,
    pub api_mib: Samples,
    pub api_cpu_seconds: Samples,
    pub steady_mib: Samples,
    pub peak_mib: Samples,
    pub write_to_answer_ms: Samples,
    /// The upper bound of the histogram's bucket.
    pub event_to_answer_p99_ms: Samples,
    pub replacement_seconds: Samples,
    /// Each run on a fixed schedule.
    pub paced: BTreeMap<&'static str, Outcome>,
    pub answered: u64,
    pub lost: u64,
    pub wrong: u64,
}

impl Row {
    pub fn count(&mut self, outcome: &Outcome) {
        self.answered += outcome.answered;
        self.lost += outcome.lost;
        self.wrong += outcome.wrong;
    }

    pub fn add_paced(&mut self, name: &'static str, outcome: Outcome) {
        self.count(&outcome);
        self.paced.insert(name, outcome);
    }
}

/// Sorted.
#[derive(Default, Serialize)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, value: f64) {
        self.0.insert(self.0.partition_point(|other| *other < value), (value * 1e3).round() / 1e3);
    }

    /// NaN if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = (self.0.len() as f64 * share).ceil() as usize;
        self.0.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().sum::<f64>() / self.0.len() as f64
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }
}
