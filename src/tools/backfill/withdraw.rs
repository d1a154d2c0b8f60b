//! Deletes every slice that backfill wrote.

use std::cell::Cell;

use anyhow::{Result, bail};
use futures_util::stream::{self, StreamExt};
use kube::api::ListParams;
use kube::core::Request;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::plan::{Action, Change};
use super::queue::LEAST_PAUSE;
use super::write::Delivery;
use super::{Sender, Settings};
use crate::ingest::cluster::{Backoff, Failure, ListItems};
use crate::ingest::decode::{MANAGED_BY_LABEL, decode};
use crate::ingest::feed::Fault;
use crate::model::object::{Kind, Object};

/// Rounds that may pass with nothing deleted before we give up.
const FRUITLESS_ROUNDS: u32 = 5;
/// A replica that is still running writes the slices again, and could otherwise keep us going for
/// ever.
const MAX_ROUNDS: u32 = 30;
const IN_FLIGHT: usize = 16;

/// Lists and deletes until a list finds nothing.
pub async fn withdraw(sender: &Sender, settings: &Settings) -> Result<()> {
    let mut backoff = Backoff::default();
    let mut deleted = 0;
    let mut fruitless = 0;
    let mut cause = String::from("they keep changing or coming back; stop backfill first");
    for _ in 0..MAX_ROUNDS {
        let round = match list(sender, settings).await {
            Ok(changes) if changes.is_empty() => {
                info!("withdrew {deleted} EndpointSlices, and none is left");
                return Ok(());
            }
            Ok(changes) if settings.dry_run => {
                for change in &changes {
                    sender.send(change).await?;
                }
                return Ok(());
            }
            Ok(changes) => delete(sender, settings, &changes).await,
            Err(failure) => {
                warn!("can't list EndpointSlices: {failure}");
                Round { deleted: 0, failure: Some(failure) }
            }
        };
        deleted += round.deleted;
        fruitless = if round.deleted == 0 { fruitless + 1 } else { 0 };
        let retry_after = round.failure.as_ref().map(Failure::least_wait);
        cause = round.failure.map_or(cause, |failure| failure.cause);
        if fruitless == FRUITLESS_ROUNDS {
            break;
        }
        if let Some(retry_after) = retry_after {
            sleep(backoff.next_wait().max(retry_after)).await;
        }
    }
    bail!("withdrew {deleted} EndpointSlices, but some may be left: {cause}")
}

struct Round {
    deleted: usize,
    failure: Option<Failure>,
}

async fn list(sender: &Sender, settings: &Settings) -> Result<Vec<Change>, Failure> {
    let namespace = settings.namespace.as_ref().map(|name| format!("/namespaces/{name}"));
    let path = format!("/apis/discovery.k8s.io/v1{}/endpointslices", namespace.unwrap_or_default());
    let ours = ListParams::default().labels(&format!("{MANAGED_BY_LABEL}={}", settings.manager()));
    let mut changes = Vec::new();
    let mut plan_deletion = |json: &[u8]| {
        if let Some(Object::Slice(slice)) = decode(Kind::EndpointSlice, json).object {
            changes.push(Change {
                service: slice.service.clone(),
                slice: slice.key.name().into(),
                action: Action::Delete(slice.version),
                wait: None,
            });
        }
    };
    let mut items = ListItems::default();
    let request = Request::new(path).list(&ours);
    sender.caller.stream(request, |chunk| items.push(chunk, &mut plan_deletion)).await?;
    // A reply that is no list, such as a proxy's page, has no items either. It must not pass for
    // "none is left".
    items.check_is_a_list()?;
    changes.retain(|change| settings.covers(change.service.name()));
    Ok(changes)
}

async fn delete(sender: &Sender, settings: &Settings, changes: &[Change]) -> Round {
    let next_write_at = Cell::new(Instant::now());
    let paced = async |change: &Change| {
        // The wait can grow meanwhile, when another write gets a 429.
        while Instant::now() < next_write_at.get() {
            sleep_until(next_write_at.get()).await;
        }
        next_write_at.set(Instant::now() + settings.time_per_write());
        let result = sender.send(change).await;
        if let Err(failure) = &result
            && failure.fault == Fault::Throttled
        {
            next_write_at.set(Instant::now() + failure.least_wait().max(LEAST_PAUSE));
        }
        result
    };
    let mut round = Round { deleted: 0, failure: None };
    let mut results = stream::iter(changes).map(&paced).buffer_unordered(IN_FLIGHT);
    while let Some(result) = results.next().await {
        match result {
            Ok(delivery) => round.deleted += usize::from(delivery == Delivery::Written),
            Err(failure) => round.failure = Some(failure),
        }
    }
    round
}
