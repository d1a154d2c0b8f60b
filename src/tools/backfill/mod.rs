//! What `slicedns backfill` does: write the endpoints that the controller is late with.
//!
//! ```text
//! watches ─▶ inventory ─▶ plan ─▶ queue ─▶ write
//! ```
//!
//! `plan` says what a Service's slices lack, `queue` says when each change may go out, and `lease`
//! says whether this replica is the one to send it.
//!
//! What we hold may be out of date, so many changes wait for a *proof*: word from every watch that
//! it has brought all that happened up to some time. `proven_at` is the latest such time.

mod inventory;
mod lease;
mod objects;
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

use crate::model::object::Slice;
use crate::model::scope::ServicePattern;

#[derive(Clone)]
pub struct Settings {
    /// An empty list means every Service, which only `--withdraw` allows.
    pub services: Vec<ServicePattern>,
    /// `None` is every namespace.
    pub namespace: Option<String>,
    /// How long the controller may lack a ready Pod before we add it.
    pub grace: Duration,
    /// Writes a second.
    pub rate: u32,
    /// Whether a Service with no selector gets the watched Pods.
    pub selectorless: bool,
    pub dry_run: bool,
}

impl Settings {
    /// The `managed-by` label of our slices. It differs with `--selectorless`, so that withdrawing
    /// a fleet's slices doesn't empty a Service that has no others.
    pub fn manager(&self) -> &'static str {
        if self.selectorless { Slice::SELECTORLESS } else { Slice::BACKFILL }
    }

    fn covers(&self, service: &str) -> bool {
        let matches = |pattern: &ServicePattern| pattern.matches(service.as_bytes());
        self.services.is_empty() || self.services.iter().any(matches)
    }

    fn time_per_write(&self) -> Duration {
        Duration::from_secs(1) / self.rate
    }
}
