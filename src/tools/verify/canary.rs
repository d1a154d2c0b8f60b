//! `serve --canary`: keeps asking the cluster's DNS for the marker.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::HandBack;
use super::probe::{self, MADE_UP_NAMESPACE, MissKind};
use crate::dns::wire::Transport;
use crate::model::scope::Scope;
use crate::ops::metrics::Metrics;
use crate::ops::paths::Path;

const PAUSE: Duration = Duration::from_secs(5);
/// How many questions one check asks over each transport. It is fewer than `verify` asks, since the
/// alert averages over many checks.
const QUESTIONS: usize = 8;
/// The Service that every printed wiring routes, unless it was given others.
const USUAL_SERVICE: &str = "etcd-discovery";

pub struct Canary {
    against: SocketAddr,
    /// The full name of the Service below which the marker is asked for.
    parent: String,
}

impl Canary {
    /// `name` is `SERVICE.NAMESPACE`.
    pub fn new(against: SocketAddr, name: Option<&str>, scope: &Scope) -> anyhow::Result<Self> {
        let service = match scope.services.first() {
            Some(first) if !scope.serves(USUAL_SERVICE.as_bytes()) => probe::sample(first),
            _ => USUAL_SERVICE.into(),
        };
        let name = name.map_or_else(|| format!("{service}.{MADE_UP_NAMESPACE}"), String::from);
        anyhow::ensure!(
            name.split('.').next().is_some_and(|service| scope.serves(service.as_bytes())),
            "--canary-name {name} is outside --service; name a Service that is served"
        );
        Ok(Self { against, parent: format!("{name}.svc.{}", scope.zone) })
    }

    /// No failure of the cluster's DNS touches a replica whose watches work.
    pub async fn run(self, metrics: Arc<Metrics>, hand_back: HandBack) {
        let is_routed = || metrics.paths().canary.is_some_and(|path| path.failure.is_none());
        let reviews = hand_back.keep_reviewing(self.against, &self.parent, is_routed);
        tokio::join!(self.keep_checking(&metrics), reviews);
    }

    async fn keep_checking(&self, metrics: &Metrics) {
        let Self { against, parent } = self;
        loop {
            let result = self.check().await;
            let failure = result.as_ref().err().map(|why| format!("it bypasses slicedns {why}"));
            let was_reached = metrics.set_canary(Path { address: *against, failure });
            match result {
                _ if was_reached == Some(result.is_ok()) => {}
                Ok(()) => {
                    info!(dns = %against, name = %parent, "the cluster's DNS reaches slicedns")
                }
                Err(why) => {
                    warn!(dns = %against, name = %parent, %why, "the cluster's DNS doesn't reach slicedns")
                }
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn check(&self) -> Result<(), String> {
        let mut misses = Vec::new();
        for transport in [Transport::Udp, Transport::Tcp] {
            let result = probe::replica(self.against, &self.parent, transport, QUESTIONS).await;
            misses.extend(result.err().map(|miss| (transport.label(), miss)));
        }
        // A partial miss is reported first. If only some DNS Pods bypass us, all of one transport's
        // questions can go to those by chance, and its miss would name the wrong cause.
        let partial = misses.iter().find(|(_, miss)| miss.kind == MissKind::Partial);
        match partial.or(misses.first()) {
            Some((over, miss)) => {
                Err(format!("over {over} ({}); likely {}", miss.seen, miss.cause))
            }
            None => Ok(()),
        }
    }
}
