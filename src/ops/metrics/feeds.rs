//! How current each watch is.

use std::fmt;
use std::sync::Arc;

use super::page::Page;
use crate::ingest::feed::{Fault, FeedStatus};

pub fn write(page: &mut Page<'_>, feeds: &[Arc<FeedStatus>]) -> fmt::Result {
    let feeds: Vec<_> =
        feeds.iter().map(|feed| (("watch", &*feed.name), feed.progress())).collect();
    page.gauge(
        "slicedns_watch_staleness_seconds",
        "Time since the watch was last known to have every change. Up to 35 is normal.",
        feeds
            .iter()
            .map(|(watch, progress)| ([*watch], progress.current_at.elapsed().as_secs_f64())),
    )?;
    page.counter(
        "slicedns_watch_relists",
        "Full lists after the first.",
        feeds.iter().map(|(watch, progress)| ([*watch], progress.lists.saturating_sub(1))),
    )?;
    page.counter(
        "slicedns_watch_errors",
        "Failed lists and watches.",
        feeds.iter().flat_map(|(watch, progress)| {
            let counts = Fault::LABELS.into_iter().zip(progress.faults);
            counts.map(|(reason, count)| ([*watch, ("reason", reason)], count))
        }),
    )
}
