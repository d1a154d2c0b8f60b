//! What a backfill replica says of itself: its probes and its metrics.

use std::fmt;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::{Response, StatusCode, Uri};
use tokio::time::Instant;
use tracing::info;

use super::lease;
use super::write::WriteCounts;
use crate::ingest::feed::{self, FeedStatus};
use crate::ops::admin::port::{self, Routes, probe, text};
use crate::ops::metrics::{MetricSource, Page, feeds, scrape};
use crate::zone::Zone;

const VERBS: [&str; 3] = ["create", "update", "delete"];
const RESULTS: [&str; 4] = ["written", "overtaken", "throttled", "failed"];

pub struct ReplicaStatus {
    pub(super) feeds: Vec<Arc<FeedStatus>>,
    zone: Arc<Zone>,
    writes: WriteCounts,
    /// The `managed-by` label of our own slices.
    manager: &'static str,
    figures: Mutex<Figures>,
}

#[derive(Default)]
struct Figures {
    /// Whether every watch delivers.
    is_current: bool,
    holds_lease_until: Option<Instant>,
    /// The same for another replica, as far as we have seen.
    yields_lease_until: Option<Instant>,
    overdue: usize,
}

impl ReplicaStatus {
    pub(super) fn new(
        zone: Arc<Zone>,
        feeds: Vec<Arc<FeedStatus>>,
        writes: WriteCounts,
        manager: &'static str,
    ) -> Arc<Self> {
        // Until we have read the Lease, another may have just renewed it.
        let figures = Figures {
            yields_lease_until: Some(Instant::now() + lease::DURATION),
            ..Figures::default()
        };
        Arc::new(Self { feeds, zone, writes, manager, figures: figures.into() })
    }

    pub(super) fn is_current(&self) -> bool {
        self.figures().is_current
    }

    /// Returns whether that is a change.
    pub(super) fn set_current(&self, is_current: bool) -> bool {
        std::mem::replace(&mut self.figures().is_current, is_current) != is_current
    }

    pub(super) fn lease_is_anothers(&self) -> bool {
        self.figures().yields_lease_until.is_some_and(|until| Instant::now() < until)
    }

    pub(super) fn yield_lease_until(&self, until: Option<Instant>) {
        self.figures().yields_lease_until = until;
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

    pub(super) fn set_overdue(&self, overdue: usize) {
        self.figures().overdue = overdue;
    }

    pub(super) fn own_slices(&self) -> usize {
        let mut count = 0;
        self.zone.each_plane(|_, plane| {
            count +=
                plane.slices.values().filter(|held| held.slice.manager == self.manager).count();
        });
        count
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MetricSource for ReplicaStatus {
    fn write(&self, page: &mut Page<'_>) -> fmt::Result {
        let is_active = self.holds_the_lease() && self.is_current();
        page.gauge(
            "slicedns_backfill_active",
            "1 while this replica holds the Lease and its watches are current.",
            [([], f64::from(is_active))],
        )?;
        page.gauge(
            "slicedns_backfill_slices",
            "EndpointSlices of backfill's own, beside those of the controller's that it corrects.",
            [([], self.own_slices() as f64)],
        )?;
        page.gauge(
            "slicedns_backfill_overdue",
            "Corrections that are past their grace, and not yet written.",
            [([], self.figures().overdue as f64)],
        )?;
        let writes = self.writes.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let series = VERBS.into_iter().flat_map(|verb| RESULTS.map(|result| (verb, result)));
        page.counter(
            "slicedns_backfill_writes",
            "Writes of EndpointSlices, by how they ended.",
            series.map(|(verb, result)| {
                let count = writes.by_verb_and_result.get(&(verb, result)).copied().unwrap_or(0);
                ([("verb", verb), ("result", result)], count)
            }),
        )?;
        page.gauge(
            "slicedns_backfill_last_write_timestamp_seconds",
            "When this replica last wrote an EndpointSlice, or 0.",
            [([], writes.last_written.as_second() as f64)],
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
