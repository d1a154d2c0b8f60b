//! Brings a member's slices to what they should be, with no write that isn't needed.

use std::net::IpAddr;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{DeleteParams, ObjectMeta, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use tracing::info;

use super::offer::Offer;
use super::{Registrant, slice};
use crate::ingest::cluster::Failure;
use crate::ingest::decode::SERVICE_NAME_LABEL;

/// How often one slice is tried. Each try reads it afresh, so only another writer that keeps racing
/// us uses them up.
const TRIES: usize = 5;

struct SliceWriter<'a> {
    slices: Api<EndpointSlice>,
    member: &'a Registrant,
    offer: Offer,
}

/// An error that came from the API server holds a [`Failure`].
pub async fn write_slices(client: Client, member: &Registrant, addresses: &[IpAddr]) -> Result<()> {
    let offer = Offer::read(&client, member).await?;
    let writer = SliceWriter { slices: Api::namespaced(client, &member.namespace), member, offer };
    let name = slice::name(member);
    writer.reconcile(&name, addresses.first().copied()).await?;
    // Both names of a second slice are visited, since an earlier Pod of this name may have left one
    // for a family that we don't have.
    for (suffix, is_ipv6) in slice::SECOND_SUFFIXES.into_iter().zip([false, true]) {
        let second = addresses.get(1).copied().filter(|address| address.is_ipv6() == is_ipv6);
        writer.reconcile(&format!("{name}{suffix}"), second).await?;
    }
    Ok(())
}

impl SliceWriter<'_> {
    /// Makes the named slice hold `address`, or not exist.
    async fn reconcile(&self, name: &str, address: Option<IpAddr>) -> Result<()> {
        for _ in 0..TRIES {
            let current = match self.slices.get(name).await {
                Ok(slice) => Some(slice),
                Err(kube::Error::Api(status)) if status.code == 404 => None,
                Err(error) => {
                    return Err(failure(error)).context(format!("can't get EndpointSlice {name}"));
                }
            };
            let label = current.as_ref().and_then(|slice| slice.labels().get(SERVICE_NAME_LABEL));
            if let Some(other) = label.filter(|service| **service != self.member.service) {
                bail!(
                    "EndpointSlice {name} belongs to Service {other}; rename one of the Services"
                );
            }
            let existed = current.is_some();
            match self.write_once(name, address, current).await {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                // Someone else wrote or deleted it since we read it.
                Err(kube::Error::Api(status))
                    if status.code == 409 || (status.code == 404 && existed) => {}
                Err(error) => {
                    return Err(failure(error))
                        .context(format!("can't write EndpointSlice {name}"));
                }
            }
        }
        Err(Failure::from_status(409, b"another writer keeps changing it"))
            .context(format!("can't write EndpointSlice {name}"))
    }

    /// Makes at most one write, and returns whether the slice is then right.
    async fn write_once(
        &self,
        name: &str,
        address: Option<IpAddr>,
        current: Option<EndpointSlice>,
    ) -> kube::Result<bool> {
        let new = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        let metadata = current.as_ref().map_or(&new, |slice| &slice.metadata);
        let desired =
            address.map(|address| slice::desired(metadata, self.member, address, &self.offer));
        let params = PostParams { field_manager: Some("slicedns".into()), dry_run: false };
        match (current, desired) {
            (None, None) => {}
            (None, Some(desired)) => {
                self.slices.create(&params, &desired).await?;
                info!(slice = name, "created an EndpointSlice");
            }
            (Some(current), Some(desired)) if current == desired => {
                info!(slice = name, "the EndpointSlice is already right");
            }
            (Some(current), Some(desired)) if current.address_type == desired.address_type => {
                self.slices.replace(name, &params, &desired).await?;
                info!(slice = name, "updated an EndpointSlice");
            }
            // The slice isn't wanted, or has the wrong address type, which can't be changed in
            // place. In that case the next try creates it anew.
            (Some(current), desired) => {
                let as_read = Preconditions {
                    uid: current.uid(),
                    resource_version: current.resource_version(),
                };
                self.slices.delete(name, &DeleteParams::default().preconditions(as_read)).await?;
                info!(slice = name, "deleted an EndpointSlice that held another family's address");
                return Ok(desired.is_none());
            }
        }
        Ok(true)
    }
}

fn failure(error: kube::Error) -> Failure {
    Failure::from_kube(&error)
}
