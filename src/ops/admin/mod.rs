//! The admin port: probes, metrics and explanations, over HTTP.

pub mod client;
mod inspection;
pub mod port;

use std::net::IpAddr;
use std::sync::Arc;

use http::{Response, StatusCode, Uri};

use crate::ingest::feed::{self, FeedStatus};
use crate::ops::metrics::{Metrics, scrape};
use crate::util::health::{Health, Phase};

pub use inspection::Inspection;
use port::{Routes, probe, respond, text};

/// The routes of `serve`'s admin port.
pub struct Admin {
    pub health: Arc<Health>,
    pub metrics: Arc<Metrics>,
    pub feeds: Vec<Arc<FeedStatus>>,
    pub inspection: Inspection,
}

impl Routes for Admin {
    async fn get(&self, uri: Uri, client: IpAddr) -> Response<String> {
        let stuck = || self.health.stuck().map(|thread| format!("the {thread} thread is stuck"));
        let syncing = || feed::first_sync_note(&self.feeds);
        match uri.path() {
            "/healthz" => probe(stuck()),
            "/readyz" => probe(match self.health.phase() {
                Phase::Syncing => Some(syncing()),
                Phase::Serving => stuck(),
                Phase::Stopping => Some("shutting down".into()),
            }),
            "/status" | "/explain" | "/names" => match self.health.phase() {
                _ if !self.inspection.allows(client) => text(
                    StatusCode::FORBIDDEN,
                    "this client is outside --admin-allow; use kubectl exec or port-forward",
                ),
                Phase::Syncing => probe(Some(syncing())),
                _ => self.inspection.route(uri).await,
            },
            "/metrics" => port::metrics(scrape(self.metrics.clone())),
            _ => text(
                StatusCode::NOT_FOUND,
                "try /healthz, /readyz, /metrics, /status or /explain?name=NAME",
            ),
        }
    }
}
