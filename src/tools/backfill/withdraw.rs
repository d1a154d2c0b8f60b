//! Deletes every slice of backfill's own.

use anyhow::{Result, bail};
use futures_util::stream::{self, StreamExt};
use tokio::time::sleep;
use tracing::{info, warn};

use super::plan::revision;
use super::write::{Change, Delivery};
use super::{Sender, Settings, fresh};
use crate::ingest::cluster::{Backoff, Failure};
use crate::ingest::decode::MANAGED_BY_LABEL;
use crate::model::object::Key;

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
                for (service, change) in &changes {
                    sender.send(service, change).await?;
                }
                return Ok(());
            }
            Ok(changes) => delete(sender, &changes).await,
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

/// A deletion for each of our slices, with its Service.
async fn list(sender: &Sender, settings: &Settings) -> Result<Vec<(Key, Change)>, Failure> {
    let ours = format!("{MANAGED_BY_LABEL}={}", settings.manager());
    let slices = fresh::slices(&sender.caller, settings.namespace.as_deref(), &ours).await?;
    let covered =
        slices.iter().map(|slice| &slice.slim).filter(|s| settings.covers(s.service.name()));
    Ok(covered.map(|slice| (slice.service.clone(), Change::Delete(revision(slice)))).collect())
}

async fn delete(sender: &Sender, changes: &[(Key, Change)]) -> Round {
    let mut round = Round { deleted: 0, failure: None };
    let deletions = stream::iter(changes).map(|(service, change)| sender.send(service, change));
    let mut results = deletions.buffer_unordered(IN_FLIGHT);
    while let Some(result) = results.next().await {
        match result {
            Ok(delivery) => round.deleted += usize::from(delivery == Delivery::Written),
            Err(failure) => round.failure = Some(failure),
        }
    }
    round
}
