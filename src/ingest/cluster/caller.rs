//! Single requests to the API server, beside the watches.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::Client;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Connector;
use super::api::{self, Failure, Stream};
use super::link::Request;
use super::list::version_of_list;
use super::list_items::check_size;
use crate::ingest::decode::Format;
use crate::ingest::feed::Fault;

/// Longer than the 15 s for which an overloaded server may queue a request.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct Caller {
    connector: Arc<Connector>,
    client: Mutex<Option<Client>>,
}

impl Caller {
    pub fn new(connector: Arc<Connector>) -> Self {
        Self { connector, client: Mutex::default() }
    }

    /// For a reply that is small enough to be held whole.
    pub async fn call<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        let mut reply = Vec::new();
        let append = |chunk: &[u8]| {
            reply.extend_from_slice(chunk);
            check_size(reply.len())
        };
        self.stream(request, append).await?;
        serde_json::from_slice(&reply).map_err(Failure::unreadable)
    }

    /// Gives the reply to `take`, piece by piece.
    pub async fn stream(
        &self,
        request: Request,
        mut take: impl FnMut(&[u8]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.exchange(request, async |mut body| {
            while let Some(chunk) = body.next(PATIENCE).await? {
                take(&chunk)?;
            }
            Ok(())
        })
        .await
    }

    /// Gives each item of a list to `take`, and returns the list's version.
    pub async fn list(
        &self,
        mut request: Request,
        take: impl FnMut(Format, &[u8]),
    ) -> Result<u64, Failure> {
        request.iter_mut().for_each(api::ask_for_protobuf);
        self.exchange(request, async |body| version_of_list(body, PATIENCE, take).await).await
    }

    async fn exchange<T>(
        &self,
        request: Request,
        read: impl AsyncFnOnce(Stream) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let exchange = async {
            let request = request.map_err(Failure::unreadable)?;
            read(api::open(&self.client().await?, request, PATIENCE).await?).await
        };
        let result = timeout(PATIENCE, exchange).await;
        let result = result.unwrap_or_else(|_| Err(Failure::silent(PATIENCE)));
        // A 4xx other than 401 faults the request, and not the connection or the credentials.
        let is_about_the_request =
            |failure: &Failure| matches!(failure.code, Some(400 | 402..=499));
        if result.as_ref().is_err_and(|failure| !is_about_the_request(failure)) {
            // A new connection may reach a healthier server, and reads the credentials again.
            *self.cached_client() = None;
        }
        result
    }

    pub async fn client(&self) -> Result<Client, Failure> {
        if let Some(client) = self.cached_client().clone() {
            return Ok(client);
        }
        let client = self.connector.client().await;
        let client = client.map_err(|e| Failure::new(Fault::Unauthorized, format!("{e:#}")))?;
        *self.cached_client() = Some(client.clone());
        Ok(client)
    }

    fn cached_client(&self) -> MutexGuard<'_, Option<Client>> {
        self.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
