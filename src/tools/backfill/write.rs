//! Sends one change to the API server, or prints it.

use std::io::{self, Write};

use k8s_openapi::api::core::v1::Endpoints;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{DeleteParams, GetParams, PostParams, Preconditions};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::json;
use tracing::{info, warn};

use super::plan::{Action, Change};
use crate::ingest::cluster::{Caller, Failure};
use crate::ingest::feed::Fault;
use crate::model::object::Key;

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    Written,
    /// Someone else wrote or deleted the slice first. The watch will bring it as it is now.
    Overtaken,
    Printed,
}

pub struct Sender {
    pub caller: Caller,
    pub dry_run: bool,
}

impl Sender {
    pub(super) async fn send(&self, change: &Change) -> Result<Delivery, Failure> {
        if self.dry_run {
            print(change);
            return Ok(Delivery::Printed);
        }
        let verb = change.verb();
        let slice = change.slice_key();
        match self.write(change).await {
            Ok(()) => {
                info!("{verb}d EndpointSlice {slice}");
                Ok(Delivery::Written)
            }
            Err(failure) if is_a_lost_race(&failure) => Ok(Delivery::Overtaken),
            Err(failure) => {
                let fix = match failure.fault {
                    Fault::Forbidden => "; check the role, and the namespace's quota and policies",
                    _ => "",
                };
                warn!("can't {verb} EndpointSlice {slice}: {failure}{fix}");
                Err(failure)
            }
        }
    }

    async fn write(&self, change: &Change) -> Result<(), Failure> {
        let namespace = change.service.namespace();
        let slices = Request::new(format!(
            "/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices"
        ));
        let params = PostParams { field_manager: Some("slicedns".into()), dry_run: false };
        let body = |slice: &EndpointSlice| serde_json::to_vec(slice).map_err(Failure::unreadable);
        let request = match &change.action {
            Action::Create(slice) => slices.create(&params, body(slice)?),
            Action::Update(slice) => slices.replace(&change.slice, &params, body(slice)?),
            Action::Delete(version) => {
                slices.delete(&change.slice, &if_still_at(version.to_string()))
            }
            Action::ClearLeftover(version) => {
                // The Endpoints object goes first, or the mirroring controller would copy it into
                // new slices.
                self.delete_endpoints(&change.service).await?;
                slices.delete(&change.slice, &if_still_at(version.to_string()))
            }
        };
        self.caller.call::<IgnoredAny>(request).await.map(drop)
    }

    /// Deletes the Service's Endpoints object, unless a person wrote it. That shows in an address
    /// that is no Pod's.
    async fn delete_endpoints(&self, service: &Key) -> Result<(), Failure> {
        let collection =
            Request::new(format!("/api/v1/namespaces/{}/endpoints", service.namespace()));
        let read = collection.get(service.name(), &GetParams::default());
        let endpoints: Endpoints = match self.caller.call(read).await {
            Err(failure) if failure.code == Some(404) => return Ok(()),
            result => result?,
        };
        let subsets = endpoints.subsets.iter().flatten();
        let lists = subsets.flat_map(|subset| [&subset.addresses, &subset.not_ready_addresses]);
        let mut addresses = lists.flatten().flatten();
        if addresses.any(|address| address.target_ref.is_none()) {
            warn!(
                "keeping Endpoints {service}, which no controller wrote; delete it if it is stale"
            );
            return Ok(());
        }
        let unchanged = if_still_at(endpoints.metadata.resource_version.unwrap_or_default());
        self.caller.call::<IgnoredAny>(collection.delete(service.name(), &unchanged)).await?;
        info!("deleted Endpoints {service}");
        Ok(())
    }
}

fn if_still_at(version: String) -> DeleteParams {
    DeleteParams::default()
        .preconditions(Preconditions { uid: None, resource_version: Some(version) })
}

fn is_a_lost_race(failure: &Failure) -> bool {
    matches!(failure.code, Some(404 | 409))
}

/// Prints the change as one line of JSON, for `--dry-run`.
fn print(change: &Change) {
    let object = match &change.action {
        Action::Create(slice) | Action::Update(slice) => Some(slice),
        Action::Delete(_) | Action::ClearLeftover(_) => None,
    };
    let line = json!({
        "verb": change.verb(),
        "namespace": change.service.namespace(),
        "service": change.service.name(),
        "name": change.slice,
        "object": object,
    });
    // A reader that has had enough, like `head`, is no error.
    let _ = writeln!(io::stdout(), "{line}");
}
