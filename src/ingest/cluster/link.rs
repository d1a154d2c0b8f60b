//! One watch's way to the API server: its client, and the report of what goes wrong on it.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::api::{self, Failure, Stream};
use super::audit::Audit;
use super::{Connector, Watch};
use crate::ingest::decode::{Format, Item};
use crate::ingest::feed::{Fault, Feed};

pub type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub struct Link<T> {
    pub connector: Arc<Connector>,
    pub watch: Watch,
    pub feed: Feed<T>,
    pub audit: Audit,
    /// Made by the first request that needs it.
    client: Arc<OnceCell<Client>>,
}

impl<T: Item> Link<T> {
    pub fn new(connector: Arc<Connector>, watch: Watch, feed: Feed<T>) -> Self {
        Self { connector, watch, feed, audit: Audit::new(), client: Arc::default() }
    }

    /// Borrows nothing, so that several requests can wait at once.
    pub fn open(
        &self,
        request: Request,
        patience: Duration,
    ) -> impl Future<Output = Result<Stream, Failure>> + use<T> {
        let connector = self.connector.clone();
        let client = self.client.clone();
        async move {
            let client = timeout(patience, client.get_or_try_init(|| connector.client()))
                .await
                .map_err(|_| Failure::silent(patience))?
                .map_err(|error| Failure::new(Fault::Unauthorized, format!("{error:#}")))?;
            let mut request = request.map_err(Failure::unreadable)?;
            if T::BEST_FORMAT == Format::Protobuf {
                api::ask_for_protobuf(&mut request);
            }
            api::open(client, request, patience).await
        }
    }

    /// Later requests get a new connection, which may reach a healthier server, and read the
    /// credentials again. Open ones are left alone.
    pub fn reconnect(&mut self) {
        self.client = Arc::default();
    }

    /// Counts and logs a failed request. Returns its cause, with the fix if there is one.
    pub fn report(&mut self, verb: &str, failure: &Failure, outlook: &str) -> String {
        if failure.is_lost() || matches!(failure.fault, Fault::Unauthorized | Fault::Server) {
            self.reconnect();
        }
        let Watch { name, resource, group, .. } = &self.watch;
        let role = if self.watch.namespace.is_some() { "Role" } else { "ClusterRole" };
        let cause = match failure.fault {
            Fault::Forbidden => format!(
                "grant \"{verb}\" on \"{resource}\" in API group \"{group}\" with a {role}: {failure}"
            ),
            _ => failure.cause.clone(),
        };
        warn!("can't {verb} {name} at {}: {cause}; {outlook}", self.connector.server());
        self.feed.status.count(failure.fault);
        cause
    }

    /// Reports a failure that leaves the feed without updates until the next try.
    pub fn report_outage(&mut self, verb: &str, failure: &Failure, wait: Duration) {
        let outlook = format!("trying again in {:.1} s", wait.as_secs_f64());
        let cause = self.report(verb, failure, &outlook);
        self.feed.status.mark_interrupted(cause);
    }

    /// The server's cache has sent all that it had at `at`.
    pub fn note_proof(&mut self, at: Instant) {
        self.audit.note_cache_current(at);
        self.feed.status.advance(self.audit.current_at());
        self.feed.status.mark_alive();
    }

    /// The feed has every change up to `version`.
    pub fn note_reached(&mut self, version: u64) {
        self.audit.note_reached(version);
        self.feed.status.advance(self.audit.current_at());
    }

    pub fn report_delivering(&self) {
        if self.feed.status.mark_delivering() {
            info!("the watch on {} is current again", self.watch.name);
        }
    }
}
