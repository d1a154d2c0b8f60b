//! Makes the zone's lookups, at a pace that an overloaded API server can bear.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::Instant;
use tracing::{debug, warn};

use crate::ingest::cluster::{Backoff, Failure, LookupClient};
use crate::model::event::{Finding, Lookup};
use crate::zone::{Namespace, Writer};

/// Twenty a second, after a burst that covers a controller's catching up with a hundred planes.
const INTERVAL: Duration = Duration::from_millis(50);
const BURST: u32 = 128;
/// While a server queues requests, this keeps ours from piling up there.
const MAX_IN_FLIGHT: usize = 8;

type LookupResult = (Lookup, Result<Finding, Failure>);

pub struct Lookups {
    client: Arc<LookupClient>,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, LookupResult>>,
    /// The rate limit. Each lookup moves this on by [`INTERVAL`], and it may run at most [`BURST`]
    /// intervals ahead of the clock.
    paid_until: Instant,
    /// After a failure, no lookup begins before this.
    paused_until: Instant,
    backoff: Backoff,
    /// The namespace of the last lookup, if that failed.
    last_failed: Option<Namespace>,
}

impl Lookups {
    pub fn new(client: LookupClient) -> Self {
        Self {
            client: Arc::new(client),
            in_flight: FuturesUnordered::new(),
            paid_until: Instant::now(),
            paused_until: Instant::now(),
            backoff: Backoff::default(),
            last_failed: None,
        }
    }

    /// Begins as many of the writer's lookups as the limits allow.
    pub fn begin(&mut self, writer: &mut Writer, now: Instant) {
        while self.in_flight.len() < MAX_IN_FLIGHT
            && now >= self.paused_until
            && self.paid_until < now + INTERVAL * BURST
        {
            let Some(lookup) = writer.next_lookup(now) else { return };
            self.paid_until = self.paid_until.max(now) + INTERVAL;
            let client = self.client.clone();
            self.in_flight.push(Box::pin(async move {
                let result = client.look_up(&lookup).await;
                (lookup, result)
            }));
        }
    }

    /// Waits for a lookup to end, for ever if none is under way. Its finding is `None` if it failed.
    pub async fn next_finding(&mut self) -> (Lookup, Option<Finding>) {
        let Some((lookup, result)) = self.in_flight.next().await else {
            return std::future::pending().await;
        };
        match &result {
            Ok(finding) => {
                debug!(
                    namespace = %lookup.namespace,
                    watched = finding.watched.len(),
                    unwatched = finding.unwatched.len(),
                    gone = finding.gone.len(),
                    "read a namespace's Pods"
                );
                self.last_failed = None;
                self.backoff = Backoff::default();
            }
            Err(failure) => self.pause(&lookup, failure),
        }
        (lookup, result.ok())
    }

    fn pause(&mut self, lookup: &Lookup, failure: &Failure) {
        let now = Instant::now();
        let namespace = &lookup.namespace;
        // One namespace whose reads keep failing must not hold up the others.
        let previous = self.last_failed.replace(namespace.clone());
        let is_repeat = previous.as_ref() == Some(namespace);
        // Lookups that were under way together fail together, and count as one failure.
        if now >= self.paused_until && !is_repeat {
            warn!(%namespace, cause = %failure, "can't read the Pods; the slices' word stands meanwhile");
            if previous.is_some() {
                self.paused_until = now + self.backoff.next_wait();
            }
        }
        self.paused_until = self.paused_until.max(now + failure.retry_after);
    }
}
