//! Which differences from the controller's slices are the controller's fault. `status` and the
//! lag metrics both ask here, so that they agree.

use std::sync::Arc;

use tokio::time::Instant;

use crate::ingest::feed::FeedStatus;
use crate::model::object::Kind;
use crate::ops::explain::WatchHealth;
use crate::zone::Zone;

/// The time up to which a difference is surely the controller's fault. A later one may only be a
/// change that a late watch of ours has yet to bring.
///
/// `None` while a watch is so far behind that nothing is held against the controller.
pub fn sure_until(zone: &Zone, feeds: &[Arc<FeedStatus>]) -> Option<Instant> {
    if zone.read().is_behind() {
        return None;
    }
    // The zone's verdicts already allow for a late watch on Pods.
    let late =
        feeds.iter().filter(|feed| feed.kind != Some(Kind::Pod) && WatchHealth::of(feed).is_late());
    Some(late.map(|feed| feed.progress().current_at).min().unwrap_or_else(Instant::now))
}
