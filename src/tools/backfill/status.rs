//! What a backfill replica says of itself: its probes and its metrics.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::{Response, StatusCode, Uri};
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::info;

use crate::ingest::feed::{self, FeedStatus};
use crate::ops::admin::port::{self, Routes, probe, text};
use crate::ops::metrics::{MetricSource, Page, feeds, scrape};

const VERBS: [&str; 3] = ["create", "update", "delete"];
const RESULTS: [&str; 4] = ["written", "overtaken", "throttled", "failed"];

pub struct ReplicaStatus {
    pub(super) feeds: Vec<Arc<FeedStatus>>,
    /// Whether the watches are fit to write from.
    pub(super) is_current: watch::Sender<bool>,
    figures: Mutex<Figures>,
}

#[derive(Default)]
struct Figures {
    holds_lease_until: Option<Instant>,
    slices: usize,
    overdue: usize,
    /// By verb and result.
    writes: BTreeMap<(&'static str, &'static str), u64>,
}

impl ReplicaStatus {
    pub(super) fn new(feeds: Vec<Arc<FeedStatus>>) -> Arc<Self> {
        Arc::new(Self { feeds, is_current: watch::Sender::new(false), figures: Mutex::default() })
    }

    pub(super) fn holds_the_lease(&self) -> bool {
        self.figures().holds_lease_until.is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn hold_lease_until(&self, until: Option<Instant>) {
        let before = std::mem::replace(&mut self.figures().holds_lease_until, until);
        match (before, until) {
            (None, Some(_)) => info!("holding the Lease: this replica writes"),
            (Some(_), None) => info!("no longer holding the Lease"),
            _ => {}
        }
    }

    pub(super) fn set_counts(&self, slices: usize, overdue: usize) {
        let mut figures = self.figures();
        figures.slices = slices;
        figures.overdue = overdue;
    }

    pub(super) fn count_write(&self, verb: &'static str, result: &'static str) {
        *self.figures().writes.entry((verb, result)).or_default() += 1;
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MetricSource for ReplicaStatus {
    fn write(&self, page: &mut Page<'_>) -> fmt::Result {
        let is_active = self.holds_the_lease() && *self.is_current.borrow();
        page.gauge(
            "slicedns_backfill_active",
            "1 while this replica holds the Lease and its watches are current.",
            [([], f64::from(is_active))],
        )?;
        let figures = self.figures();
        page.gauge(
            "slicedns_backfill_slices",
            "EndpointSlices that backfill has in the cluster.",
            [([], figures.slices as f64)],
        )?;
        page.gauge(
            "slicedns_backfill_overdue",
            "Writes that are past their grace, and not yet seen on the watch.",
            [([], figures.overdue as f64)],
        )?;
        let series = VERBS.into_iter().flat_map(|verb| RESULTS.map(|result| (verb, result)));
        page.counter(
            "slicedns_backfill_writes",
            "Writes of EndpointSlices, by how they ended.",
            series.map(|(verb, result)| {
                let count = figures.writes.get(&(verb, result)).copied().unwrap_or(0);
                ([("verb", verb), ("result", result)], count)
            }),
        )?;
        feeds::write(page, &self.feeds)
    }
}

/// The routes of backfill's admin port.
pub struct BackfillRoutes(pub Arc<ReplicaStatus>);

impl Routes for BackfillRoutes {
    async fn get(&self, uri: Uri, _: IpAddr) -> Response<String> {
        match uri.path() {
            // All of backfill runs on the thread that answers this, so any answer shows that it is
            // alive.
            "/healthz" => probe(None),
            "/readyz" => {
                let awaited = feed::awaited(&self.0.feeds);
                let is_syncing = !awaited.is_empty();
                probe(is_syncing.then(|| format!("waiting for the first sync: {awaited}")))
            }
            "/metrics" => port::metrics(scrape(self.0.clone())),
            _ => text(StatusCode::NOT_FOUND, "try /healthz, /readyz or /metrics"),
        }
    }
}
