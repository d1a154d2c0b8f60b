//! One watch's way to the API server: its client, and the report of what goes wrong on it.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use http::header::CONNECTION;
use kube::Client;
use tokio::time::timeout;
use tracing::{info, warn};

use super::api::{self, Failure, Stream};
use super::{Connector, Watch};
use crate::ingest::feed::{Fault, Feed};

pub type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

pub struct Link {
    pub connector: Arc<Connector>,
    pub watch: Watch,
    pub feed: Feed,
    /// Made by the first request that needs it.
    client: RefCell<Option<Client>>,
}

impl Link {
    pub fn new(connector: Arc<Connector>, watch: Watch, feed: Feed) -> Self {
        Self { connector, watch, feed, client: RefCell::default() }
    }

    pub async fn open(&self, request: Request, patience: Duration) -> Result<Stream, Failure> {
        let known = self.client.borrow().clone();
        let client = match known {
            Some(client) => client,
            None => timeout(patience, self.connector.client())
                .await
                .map_err(|_| Failure::silent(patience))?
                .map_err(|error| Failure::new(Fault::Unauthorized, format!("{error:#}")))?,
        };
        self.client.replace(Some(client.clone()));
        let mut request = request.map_err(Failure::unreadable)?;
        api::ask_for_protobuf(&mut request);
        // HTTP/1 has no pings, so a connection that was kept for later could be dead unnoticed, and
        // with it the check that is to notice. HTTP/2 leaves this header out.
        request.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        api::open(&client, request, patience).await
    }

    /// Later requests get a new connection, which may reach a healthier server, and read the
    /// credentials again. Open ones are left alone.
    pub fn reconnect(&self) {
        self.client.take();
    }

    /// Counts and logs a failed request. Returns its cause, with the fix if there is one.
    pub fn report(&self, verb: &str, failure: &Failure, outlook: &str) -> String {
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
        let server = self.connector.server();
        warn!(%verb, watch = %name, %server, %cause, outlook, "a request to the API server failed");
        self.feed.status.count(failure.fault);
        cause
    }

    /// Reports a failure that leaves the feed without updates until the next try.
    pub fn report_outage(&self, verb: &str, failure: &Failure, wait: Duration) {
        let outlook = format!("trying again in {:.1} s", wait.as_secs_f64());
        let cause = self.report(verb, failure, &outlook);
        self.feed.status.mark_interrupted(cause);
    }

    pub fn report_delivering(&self) {
        if self.feed.status.mark_delivering() {
            info!(watch = %self.watch.name, "a watch delivers again");
        }
    }
}
