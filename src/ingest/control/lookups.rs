//! Makes the zone's lookups, at a pace that an overloaded API server can bear.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use leaky_bucket::RateLimiter;
use tokio::time::Instant;
use tracing::{debug, warn};

use crate::ingest::cluster::{Backoff, Failure, LookupClient};
use crate::model::event::{Finding, Lookup};
use crate::zone::{Namespace, Writer};

/// Twenty a second, after a burst that covers a controller's catching up with a hundred planes.
const INTERVAL: Duration = Duration::from_millis(50);
const BURST: usize = 128;
/// While a server queues requests, this keeps ours from piling up there.
const MAX_IN_FLIGHT: usize = 8;

type LookupResult = (Lookup, Result<Finding, Failure>);

pub struct Lookups {
    client: Arc<LookupClient>,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, LookupResult>>,
    pace: RateLimiter,
    /// When the server itself seems to fail, no lookup begins before this.
    paused_until: Instant,
    backoff: Backoff,
    last_failed: bool,
    /// The namespaces whose last lookup failed. Each backs off alone, and holds up no other.
    failing: HashMap<Namespace, Backoff>,
}

impl Lookups {
    pub fn new(client: LookupClient) -> Self {
        Self {
            client: Arc::new(client),
            in_flight: FuturesUnordered::new(),
            pace: RateLimiter::builder().interval(INTERVAL).max(BURST).initial(BURST).build(),
            paused_until: Instant::now(),
            backoff: Backoff::default(),
            last_failed: false,
            failing: HashMap::default(),
        }
    }

    /// Begins as many of the writer's lookups as the limits allow.
    pub fn begin(&mut self, writer: &mut Writer, now: Instant) {
        if !writer.has_doubt() {
            self.failing.clear();
        }
        while self.in_flight.len() < MAX_IN_FLIGHT
            && now >= self.paused_until
            && writer.has_a_lookup_due(now)
            && self.pace.try_acquire(1)
        {
            let Some(lookup) = writer.next_lookup(now) else { return };
            let client = self.client.clone();
            self.in_flight.push(Box::pin(async move {
                let result = client.look_up(&lookup).await;
                (lookup, result)
            }));
        }
    }

    /// Waits for a lookup to end, for ever if none is under way. If it failed, gives the time after
    /// which to make it again.
    pub async fn next_finding(&mut self) -> (Lookup, Result<Finding, Duration>) {
        let Some((lookup, result)) = self.in_flight.next().await else {
            return std::future::pending().await;
        };
        let namespace = &lookup.namespace;
        let result = result.map_err(|failure| self.note_failure(namespace, &failure));
        if let Ok(Finding { watched, unwatched, gone, .. }) = &result {
            let (watched, unwatched, gone) = (watched.len(), unwatched.len(), gone.len());
            debug!(%namespace, watched, unwatched, gone, "read a namespace's Pods");
            self.failing.remove(namespace);
            self.backoff = Backoff::default();
        }
        self.last_failed = result.is_err();
        (lookup, result)
    }

    fn note_failure(&mut self, namespace: &Namespace, failure: &Failure) -> Duration {
        let now = Instant::now();
        // Lookups that were under way together fail together, and count as one failure.
        if !self.failing.contains_key(namespace) && now >= self.paused_until {
            warn!(%namespace, cause = %failure, "can't read the Pods; the slices' word stands meanwhile");
            if self.last_failed {
                self.paused_until = now + self.backoff.next_wait().max(failure.retry_after);
            }
        }
        let backoff = self.failing.entry(namespace.clone()).or_default();
        backoff.next_wait().max(failure.least_wait())
    }
}
