//! What `slicedns backfill` does: write what the controller would write, where it would write it.
//! The controller then has nothing to undo, and owns what we leave behind.
//!
//! ```text
//! watches ─▶ zone ─▶ plan ─▶ queue ─▶ job ─▶ correction ─▶ write
//! ```
//!
//! `plan` says from the zone's verdicts what a Service needs, and `queue` when that has waited long
//! enough. Our watches may be late, so a `job` first reads the objects afresh, and writes only what
//! they confirm. `lease` says whether this replica is the one to do it.

mod correction;
mod fresh;
mod job;
mod lease;
mod plan;
mod queue;
mod reconciler;
mod slice;
mod status;
#[cfg(test)]
mod tests;
mod withdraw;
mod write;

use std::time::Duration;

pub use lease::Lease;
pub use reconciler::Reconciler;
pub use status::BackfillRoutes;
pub use withdraw::withdraw;
pub use write::Sender;

use crate::model::object::{Selection, Slice};
use crate::model::scope::ServicePattern;
use crate::model::selector::Selector;

#[derive(Clone)]
pub struct Settings {
    /// An empty list means every Service, which only `--withdraw` allows.
    pub services: Vec<ServicePattern>,
    /// `None` only with `--withdraw`.
    pub pods: Option<Selector>,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    /// How long the controller may have an endpoint wrong before we correct it.
    pub grace: Duration,
    /// Writes a second.
    pub rate: u32,
    /// Whether a Service with no selector gets the watched Pods.
    pub selectorless: bool,
    pub dry_run: bool,
}

impl Settings {
    /// The `managed-by` label of our own slices. It differs with `--selectorless`, so that withdrawing
    /// a fleet's slices doesn't empty a Service that has no others.
    pub fn manager(&self) -> &'static str {
        if self.selectorless { Slice::SELECTORLESS } else { Slice::BACKFILL }
    }

    fn covers(&self, service: &str) -> bool {
        let matches = |pattern: &ServicePattern| pattern.matches(service.as_bytes());
        self.services.is_empty() || self.services.iter().any(matches)
    }

    /// Whether no controller writes the Service's slices, and it gets every watched Pod.
    fn is_ours_alone(&self, selection: &Selection) -> bool {
        self.selectorless && selection.selector.is_empty()
    }

    fn time_per_write(&self) -> Duration {
        Duration::from_secs(1) / self.rate
    }
}
