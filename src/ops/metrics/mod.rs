//! Prometheus metrics. Nothing is kept twice: a scrape reads each part's own
//! counts. No label value comes from a query or an object.

pub mod feeds;
mod histogram;
mod page;
mod process;
mod queries;
mod scrape;

use std::fmt;
use std::net::UdpSocket;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::dns::fallback::{Ending, Fallback};
use crate::dns::server::connections::Connections;
use crate::dns::server::sys;
use crate::dns::wire::Transport;
use crate::ingest::feed::FeedStatus;
use crate::ops::blame;
use crate::zone::Zone;
use crate::zone::precedence::Source;

pub use histogram::Histogram;
pub use page::Page;
pub use queries::{Closed, QueryCounters};
pub use scrape::{Subject, scrape};

pub struct Metrics {
    zone: Arc<Zone>,
    feeds: Vec<Arc<FeedStatus>>,
    pub update_delay: Arc<Histogram>,
    workers: Mutex<Vec<Arc<QueryCounters>>>,
    udp_sockets: Mutex<Vec<Arc<UdpSocket>>>,
    tcp_connections: OnceLock<Arc<Connections>>,
    fallback: OnceLock<Arc<Fallback>>,
    canary_reached: Mutex<Option<bool>>,
}

impl Metrics {
    pub fn new(zone: Arc<Zone>, feeds: Vec<Arc<FeedStatus>>) -> Arc<Self> {
        Arc::new(Self {
            zone,
            feeds,
            update_delay: Arc::default(),
            workers: Mutex::default(),
            udp_sockets: Mutex::default(),
            tcp_connections: OnceLock::new(),
            fallback: OnceLock::new(),
            canary_reached: Mutex::default(),
        })
    }

    pub fn add_udp(&self, socket: Arc<UdpSocket>) -> Arc<QueryCounters> {
        self.udp_sockets.lock().unwrap_or_else(PoisonError::into_inner).push(socket);
        self.add_worker(Transport::Udp)
    }

    pub fn add_tcp(&self, connections: Arc<Connections>) -> Arc<QueryCounters> {
        self.tcp_connections.get_or_init(|| connections);
        self.add_worker(Transport::Tcp)
    }

    pub fn add_fallback(&self, fallback: Arc<Fallback>) {
        self.fallback.get_or_init(|| fallback);
    }

    /// Returns the result before this one.
    pub fn set_canary(&self, reached: bool) -> Option<bool> {
        self.canary_reached.lock().unwrap_or_else(PoisonError::into_inner).replace(reached)
    }

    fn add_worker(&self, transport: Transport) -> Arc<QueryCounters> {
        let counters = Arc::new(QueryCounters::new(transport));
        self.workers.lock().unwrap_or_else(PoisonError::into_inner).push(counters.clone());
        counters
    }

    fn write_server(&self, page: &mut Page<'_>) -> fmt::Result {
        let workers = self.workers.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let sockets = self.udp_sockets.lock().unwrap_or_else(PoisonError::into_inner).clone();
        queries::write(
            page,
            &workers,
            sockets.iter().map(|socket| sys::receive_drops(socket)).sum(),
        )?;
        let tcp = self.tcp_connections.get();
        let serving = f64::from(u8::from(tcp.is_some()));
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
        let fallback = self.fallback.get();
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
            [([], fallback.map_or(0, |fallback| fallback.usable()) as f64)],
        )
    }

    /// There is no series until a check has ended, since 0 would read as a bypass.
    fn write_canary(&self, page: &mut Page<'_>) -> fmt::Result {
        let reached = *self.canary_reached.lock().unwrap_or_else(PoisonError::into_inner);
        page.gauge(
            "slicedns_canary_reached",
            "1 if the cluster's DNS reached slicedns at the last check.",
            reached.map(|reached| ([], f64::from(u8::from(reached)))),
        )
    }

    fn write_zone(&self, page: &mut Page<'_>) -> fmt::Result {
        let census = self.zone.census();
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
                .map(|source| ([("source", source.label())], census.members.won_by(source) as f64)),
        )?;
        page.gauge(
            "slicedns_members_overridden",
            "Members for which an address in the controller's slice is hidden.",
            [([], census.members.overridden as f64)],
        )?;
        page.gauge(
            "slicedns_pod_reads_waiting",
            "Pods that must be read before the endpoints that name them can be judged.",
            [([], census.waiting_reads as f64)],
        )?;
        let sure_until = blame::sure_until(&self.zone, &self.feeds);
        let lagging = sure_until.map_or(0, |until| self.zone.lag().members_late_by(until));
        let lagging_since = census.lagging_since.filter(|_| lagging > 0);
        page.gauge(
            "slicedns_controller_lag_members",
            "Members that the EndpointSlice controller has wrong or lacks.",
            [([], lagging as f64)],
        )?;
        page.gauge(
            "slicedns_controller_lag_seconds",
            "For how long this process has seen the oldest of those.",
            [([], lagging_since.map_or(0.0, |since| since.elapsed().as_secs_f64()))],
        )?;
        page.histogram(
            "slicedns_update_delay_seconds",
            "Time from reading an event to answering with it.",
            [([], vec![&*self.update_delay])],
        )
    }
}

impl Subject for Metrics {
    fn write(&self, page: &mut Page<'_>) -> fmt::Result {
        self.write_server(page)?;
        self.write_fallback(page)?;
        self.write_canary(page)?;
        self.write_zone(page)?;
        feeds::write(page, &self.feeds)
    }
}
