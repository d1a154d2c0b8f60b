//! Keeps one feed current: list, then watch until only another list will do.

use std::sync::Arc;

use tokio::time::{Instant, sleep};

use super::api::Failure;
use super::backoff::Backoff;
use super::link::Link;
use super::list::list;
use super::watching::{LASTED_AFTER, follow_list};
use super::{Connector, Watch};
use crate::ingest::feed::{Fault, Feed};

/// Never returns.
pub async fn follow(connector: Arc<Connector>, watch: Watch, feed: Feed) {
    let mut restores = connector.restores.subscribe();
    let link = Link::new(connector, watch, feed);
    let mut reached = Some(0);
    // Relists have a backoff of their own. If they shared that of failed requests, the relist after
    // an outage would wait as long as the outage's last retry.
    let mut relists = Backoff::default();
    loop {
        let failure = tokio::select! {
            biased;
            _ = restores.changed() => {
                reached = None;
                Failure::new(Fault::Expired, &*restores.borrow_and_update())
            }
            failure = list_and_watch(&link, &mut reached, &mut relists) => failure,
        };
        let wait = relists.next_wait().max(failure.least_wait());
        link.report_outage("watch", &failure, wait);
        sleep(wait).await;
    }
}

/// Returns why another list is needed, and leaves the feed's version in `reached`.
async fn list_and_watch(link: &Link, reached: &mut Option<u64>, relists: &mut Backoff) -> Failure {
    let events = list(link, *reached, relists).await;
    let listed_at = Instant::now();
    let failure = follow_list(&events).await;
    *reached = Some(events.version.get());
    // A list alone doesn't reset the backoff: a server that lists well and fails every watch
    // would be listed in a tight loop.
    if listed_at.elapsed() >= LASTED_AFTER {
        *relists = Backoff::default();
    }
    failure
}
