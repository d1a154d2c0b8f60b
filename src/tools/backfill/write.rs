//! Sends one change to the API server at the allowed rate, or prints it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Resource;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::Request;
use leaky_bucket::RateLimiter;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::Settings;
use super::plan::Revision;
use crate::ingest::cluster::{Caller, Failure};
use crate::ingest::feed::Fault;
use crate::model::object::{Key, Slice};

/// The shortest pause after a 429, which may come with no Retry-After.
pub const LEAST_PAUSE: Duration = Duration::from_secs(1);

/// An update or a deletion holds only if the slice still has the version that we saw.
pub enum Change {
    /// Updates the slice if it has a `resourceVersion`, and else creates it.
    Put(Value),
    Delete(Revision),
}

impl Change {
    fn verb(&self) -> &'static str {
        match self {
            Self::Put(slice) if slice["metadata"]["resourceVersion"].is_null() => "create",
            Self::Put(_) => "update",
            Self::Delete(_) => "delete",
        }
    }

    fn name(&self) -> &str {
        match self {
            Self::Put(slice) => slice["metadata"]["name"].as_str().unwrap_or_default(),
            Self::Delete((slice, _)) => slice.name(),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Written,
    /// Someone else wrote or deleted the slice first. The watch will bring it as it is now.
    Overtaken,
    Printed,
}

pub type WriteCounts = Arc<Mutex<Writes>>;

#[derive(Clone, Default)]
pub struct Writes {
    pub by_verb_and_result: BTreeMap<(&'static str, &'static str), u64>,
    pub last_written: Timestamp,
}

pub struct Sender {
    pub(super) caller: Caller,
    pub(super) counts: WriteCounts,
    dry_run: bool,
    pace: RateLimiter,
    paused_until: Cell<Instant>,
}

impl Sender {
    pub fn new(caller: Caller, settings: &Settings) -> Self {
        Self {
            caller,
            counts: WriteCounts::default(),
            dry_run: settings.dry_run,
            // It counts in whole milliseconds.
            pace: RateLimiter::builder()
                .interval(Duration::from_millis(1000_u32.div_ceil(settings.rate).into()))
                .max(1)
                .initial(1)
                .build(),
            paused_until: Cell::new(Instant::now()),
        }
    }

    pub(super) async fn send(&self, service: &Key, change: &Change) -> Result<Delivery, Failure> {
        if self.dry_run {
            print(service, change);
            return Ok(Delivery::Printed);
        }
        self.wait_for_turn().await;
        let (verb, slice) = (change.verb(), Key::new(service.namespace(), change.name()));
        let (label, result) = match self.write(service.namespace(), change).await {
            Ok(()) => {
                info!(verb, %slice, "wrote an EndpointSlice");
                ("written", Ok(Delivery::Written))
            }
            Err(failure) if matches!(failure.code, Some(404 | 409)) => {
                ("overtaken", Ok(Delivery::Overtaken))
            }
            Err(failure) => {
                let fix = (failure.fault == Fault::Forbidden)
                    .then_some("check the role, and the namespace's quota and policies");
                warn!(verb, %slice, cause = %failure, fix, "can't write an EndpointSlice");
                self.heed(&failure);
                (
                    if failure.fault == Fault::Throttled { "throttled" } else { "failed" },
                    Err(failure),
                )
            }
        };
        let mut writes = self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        *writes.by_verb_and_result.entry((verb, label)).or_default() += 1;
        if matches!(result, Ok(Delivery::Written)) {
            writes.last_written = Timestamp::now();
        }
        result
    }

    /// A 429 pauses every write, since the API server limits us as one user.
    fn heed(&self, failure: &Failure) {
        if failure.fault == Fault::Throttled {
            let until = Instant::now() + failure.least_wait().max(LEAST_PAUSE);
            self.paused_until.set(self.paused_until.get().max(until));
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        Instant::now() < self.paused_until.get()
    }

    async fn wait_for_turn(&self) {
        // A pause may begin meanwhile.
        loop {
            sleep_until(self.paused_until.get()).await;
            self.pace.acquire_one().await;
            if !self.is_paused() {
                return;
            }
        }
    }

    async fn write(&self, namespace: &str, change: &Change) -> Result<(), Failure> {
        let slices = Request::new(EndpointSlice::url_path(&(), Some(namespace)));
        let params =
            PostParams { field_manager: Some(Slice::FIELD_MANAGER.into()), dry_run: false };
        let request = match change {
            Change::Put(slice) if change.verb() == "create" => {
                slices.create(&params, slice.to_string().into())
            }
            Change::Put(slice) => slices.replace(change.name(), &params, slice.to_string().into()),
            Change::Delete((_, version)) => {
                slices.delete(change.name(), &if_still_at(version.to_string()))
            }
        };
        self.caller.call::<IgnoredAny>(request).await.map(drop)
    }

    pub(super) async fn delete_endpoints(
        &self,
        service: &Key,
        version: &str,
    ) -> Result<(), Failure> {
        if !self.dry_run {
            self.wait_for_turn().await;
            let all = Request::new(format!("/api/v1/namespaces/{}/endpoints", service.namespace()));
            self.caller
                .call::<IgnoredAny>(all.delete(service.name(), &if_still_at(version.into())))
                .await?;
            info!(%service, "deleted the Endpoints that a controller left behind");
        }
        Ok(())
    }
}

fn if_still_at(version: String) -> DeleteParams {
    DeleteParams::default()
        .preconditions(Preconditions { uid: None, resource_version: Some(version) })
}

/// Prints the change as one line of JSON, for `--dry-run`.
fn print(service: &Key, change: &Change) {
    let mut object = Value::Null;
    if let Change::Put(slice) = change {
        // A request needs no type, and a list's items have none, but kubectl asks for one.
        object = slice.clone();
        object["apiVersion"] = EndpointSlice::api_version(&()).into();
        object["kind"] = EndpointSlice::kind(&()).into();
    }
    let line = json!({
        "verb": change.verb(),
        "namespace": service.namespace(),
        "service": service.name(),
        "name": change.name(),
        "object": object,
    });
    // A reader that has had enough, like `head`, is no error.
    let _ = writeln!(io::stdout(), "{line}");
}
