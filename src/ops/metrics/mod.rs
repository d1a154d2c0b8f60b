//! Prometheus metrics. Nothing is kept twice: a scrape reads each part's own
//! counts. No label value comes from a query or an object.

pub mod feeds;
mod page;
mod process;
mod queries;
mod scrape;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use super::paths::{Path, Paths};
use crate::dns::fallback::Ending;
use crate::dns::server::Activity;
use crate::dns::server::counters::Closed;
use crate::ingest::control::Control;
use crate::ingest::feed::{self, FeedStatus};
use crate::util::histogram::Histogram;
use crate::zone::{Census, Source, Zone};

pub use page::Page;
pub use scrape::{MetricSource, scrape};

pub struct Metrics {
    zone: Arc<Zone>,
    feeds: Vec<Arc<FeedStatus>>,
    update_delay: Arc<Histogram>,
    pub server: Activity,
    canary: Mutex<Option<Path>>,
}

impl Metrics {
    pub fn new(control: &Control) -> Arc<Self> {
        Arc::new(Self {
            zone: control.zone.clone(),
            feeds: control.feeds.clone(),
            update_delay: control.update_delay.clone(),
            server: Activity::default(),
            canary: Mutex::default(),
        })
    }

    /// Records the canary's check, and returns whether the one before reached us.
    pub fn set_canary(&self, check: Path) -> Option<bool> {
        let before = self.canary.lock().unwrap_or_else(PoisonError::into_inner).replace(check);
        before.map(|path| path.failure.is_none())
    }

    pub fn paths(&self) -> Paths {
        let servers = self.server.fallback().into_iter().flat_map(|fallback| fallback.servers());
        let path = |(address, failure): (_, Option<&str>)| Path {
            address,
            failure: failure.map(Into::into),
        };
        Paths {
            canary: self.canary.lock().unwrap_or_else(PoisonError::into_inner).clone(),
            fallback: servers.map(path).collect(),
        }
    }

    fn write_server(&self, page: &mut Page<'_>) -> fmt::Result {
        let workers = self.server.workers();
        queries::write(page, &workers, self.server.receive_drops())?;
        let tcp = self.server.tcp_connections();
        let serving = f64::from(tcp.is_some());
        page.gauge("slicedns_serving", "1 from the first sync on.", [([], serving)])?;
        let open = tcp.map_or(0, |tcp| tcp.open_count());
        page.gauge("slicedns_tcp_connections", "Open DNS connections.", [([], open as f64)])?;
        let closed = |reason| workers.iter().map(|worker| worker.closed(reason)).sum();
        page.counter(
            "slicedns_tcp_connections_closed",
            "DNS connections that we closed, to make room or because of what the client did.",
            [
                ([("reason", "limit")], tcp.map_or(0, |tcp| tcp.evicted_count())),
                ([("reason", "timeout")], closed(Closed::Timeout)),
                ([("reason", "memory")], closed(Closed::Memory)),
                ([("reason", "bad_length")], closed(Closed::BadLength)),
            ],
        )
    }

    fn write_fallback(&self, page: &mut Page<'_>) -> fmt::Result {
        let fallback = self.server.fallback();
        let endings = fallback.map(|fallback| fallback.endings()).unwrap_or_default();
        page.counter(
            "slicedns_fallback_queries",
            "Queries for the fallback, by how they ended.",
            Ending::LABELS.into_iter().zip(endings).map(|(result, n)| ([("result", result)], n)),
        )?;
        page.gauge(
            "slicedns_fallback_in_flight",
            "Queries that are waiting for the fallback.",
            [([], fallback.map_or(0, |fallback| fallback.in_flight()) as f64)],
        )?;
        page.gauge(
            "slicedns_fallback_usable",
            "Fallback servers that answer, and don't loop.",
            [(
                [],
                self.paths().fallback.iter().filter(|path| path.failure.is_none()).count() as f64,
            )],
        )
    }

    /// There is no series until a check has ended, since 0 would read as a bypass.
    fn write_canary(&self, page: &mut Page<'_>) -> fmt::Result {
        let reached = self.paths().canary.map(|path| path.failure.is_none());
        page.gauge(
            "slicedns_canary_reached",
            "1 if the cluster's DNS reached slicedns at the last check.",
            reached.map(|reached| ([], f64::from(reached))),
        )
    }

    fn write_zone(&self, page: &mut Page<'_>) -> fmt::Result {
        let census = self.zone.census();
        write_census(page, &census)?;
        let until = feed::blame_until(&self.feeds);
        let mut late_since = Vec::new();
        let mut headless = 0;
        self.zone.each_plane(|_, plane| {
            for member in plane.account.late.iter().filter(|member| Some(member.since) <= until) {
                late_since.push(member.since);
                headless += u32::from(member.is_headless);
            }
        });
        page.gauge(
            "slicedns_controller_lag_members",
            "Members that the EndpointSlice controller has wrong or lacks.",
            [([], late_since.len() as f64)],
        )?;
        page.gauge(
            "slicedns_controller_lag_headless_members",
            "Those of them that are in a headless Service, for which stock DNS is wrong.",
            [([], headless.into())],
        )?;
        page.gauge(
            "slicedns_controller_lag_seconds",
            "For how long this process has seen the oldest of those.",
            [([], late_since.iter().min().map_or(0.0, |since| since.elapsed().as_secs_f64()))],
        )?;
        page.histogram(
            "slicedns_update_delay_seconds",
            "Time from reading an event to answering with it.",
            [([], vec![&*self.update_delay])],
        )
    }
}

impl MetricSource for Metrics {
    fn write(&self, page: &mut Page<'_>) -> fmt::Result {
        self.write_server(page)?;
        self.write_fallback(page)?;
        self.write_canary(page)?;
        self.write_zone(page)?;
        feeds::write(page, &self.feeds)
    }
}

/// How many objects and members the zone holds.
fn write_census(page: &mut Page<'_>, census: &Census) -> fmt::Result {
    let held =
        [("service", census.services), ("endpointslice", census.slices), ("pod", census.pods)];
    page.gauge(
        "slicedns_objects",
        "Objects held.",
        held.map(|(kind, n)| ([("kind", kind)], n as f64)),
    )?;
    page.gauge(
        "slicedns_objects_unusable",
        "Objects held that can't be used, or only in part.",
        [([], census.unusable as f64)],
    )?;
    page.counter(
        "slicedns_objects_skipped",
        "Objects that arrived with a new problem.",
        [([], census.skipped)],
    )?;
    page.gauge(
        "slicedns_members",
        "Members of headless Services, by the source that won.",
        Source::ALL
            .map(|source| ([("source", source.label())], census.won_by[source as usize] as f64)),
    )?;
    page.gauge(
        "slicedns_members_overridden",
        "Members for which an address in the controller's slice is hidden.",
        [([], census.overridden as f64)],
    )?;
    page.gauge(
        "slicedns_pod_reads_waiting",
        "Pods that must be read before the endpoints that name them can be judged.",
        [([], census.doubted_pods as f64)],
    )
}
