//! Small consistent reads, for what the watches can't tell. They are lists, so they need no
//! permission that the watches don't.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use tokio::time::timeout;

use super::api::{self, Failure};
use super::list_items::ListItems;
use super::{Connector, Watch};
use crate::ingest::decode::decode;
use crate::ingest::feed::Fault;
use crate::model::event::{Finding, FoundPod, Subject};
use crate::model::object::{Arrival, Key, Object};
use crate::model::selector::Selector;

/// Longer than the 15 s for which an overloaded server may queue a request.
const PATIENCE: Duration = Duration::from_secs(20);

pub struct LookupClient {
    connector: Arc<Connector>,
    watched: Option<Selector>,
    client: Mutex<Option<Client>>,
}

impl LookupClient {
    pub fn new(connector: Arc<Connector>, watched: Option<Selector>) -> Self {
        Self { connector, watched, client: Mutex::default() }
    }

    pub async fn look_up(&self, subject: &Subject) -> Result<Finding, Failure> {
        let result = timeout(PATIENCE, self.ask(subject)).await;
        let result = result.unwrap_or_else(|_| Err(Failure::silent(PATIENCE)));
        if result.as_ref().is_err_and(|failure| failure.fault != Fault::Throttled) {
            // A new connection may reach a healthier server, and reads the credentials again.
            *self.cached_client() = None;
        }
        result
    }

    async fn ask(&self, subject: &Subject) -> Result<Finding, Failure> {
        match subject {
            Subject::Pod(pod) => {
                let (version, first) = self.list(&Watch::one_pod(pod), pod).await?;
                Ok(Finding::Pod { version, found: self.classify(first) })
            }
            Subject::UnlabelledSlices(service) => {
                let (_, first) = self.list(&Watch::unlabelled_slices(service), service).await?;
                Ok(Finding::Slices { any: first.is_some() })
            }
        }
    }

    fn classify(&self, arrival: Option<Arrival>) -> FoundPod {
        let Some(arrival) = arrival else { return FoundPod::Absent };
        let Some(Object::Pod(pod)) = arrival.object else { return FoundPod::Unwatched(None) };
        if self.watched.as_ref().is_some_and(|selector| selector.matches(&pod.labels)) {
            FoundPod::Watched(pod)
        } else {
            FoundPod::Unwatched(pod.uid)
        }
    }

    /// The list's version and its first item, in the namespace of `object`.
    async fn list(&self, what: &Watch, object: &Key) -> Result<(u64, Option<Arrival>), Failure> {
        #[derive(Deserialize)]
        struct List {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: String,
        }

        let params = ListParams {
            label_selector: what.labels.clone(),
            field_selector: what.fields.clone(),
            ..ListParams::default()
        };
        let request = Request::new(what.path(Some(object.namespace()))).list(&params);
        let request = request.map_err(Failure::unreadable)?;
        let mut body = api::open(&self.client().await?, request, PATIENCE).await?;
        let mut items = ListItems::default();
        let mut first = None;
        while let Some(chunk) = body.next(PATIENCE).await? {
            items.push(&chunk, |item| {
                first.get_or_insert_with(|| decode(what.kind, item));
            })?;
        }
        let list: List = serde_json::from_slice(items.envelope()).map_err(Failure::unreadable)?;
        Ok((list.metadata.resource_version.parse().unwrap_or(0), first))
    }

    async fn client(&self) -> Result<Client, Failure> {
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
