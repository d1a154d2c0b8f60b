//! Keeps a watch open, between one list and the next.
//!
//! ```text
//! watches ├────────────────────────────────────┤
//!                                            ├──────────────────────
//! checks  ├┤      ├┤      ├┤      ├┤      ├┤  ├┤      ├┤      ├┤
//! ```
//!
//! An overloaded API server queues or refuses new requests, and keeps serving open ones. So one long
//! watch brings the changes, and is dropped only once its successor works.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::api::Failure;
use super::backoff::Backoff;
use super::events::{Events, Response, Seen};
use super::proof::{self, Check, GRACE};
use crate::ingest::feed::{CHECK_EVERY, Fault, SILENCE};
use crate::model::event::Event;

/// Far past its renewal, so that it outlasts a server that admits no new request.
const LONG_WATCH: Duration = Duration::from_secs(3600);
/// Renewal spreads the watches over the API servers, and has the credentials checked again.
const RENEW_AFTER: Duration = Duration::from_secs(300);
/// A watch that has been open this long was not refused, and has sent any usual backlog.
const ESTABLISHED_AFTER: Duration = Duration::from_secs(1);
/// A watch that has been open this long ends a run of failures.
pub const LASTED_AFTER: Duration = Duration::from_secs(10);
const KEEPING: &str = "keeping the watch that is open";

/// Completes the list in the feed, and follows it. Returns why another list is needed.
pub async fn follow_list(events: &Events<'_>) -> Failure {
    if events.link.feed.status.progress().lists > 0 {
        announce_list(events).await;
    }
    let mut backoff = Backoff::default();
    loop {
        let began = Instant::now();
        let failure = match establish(events).await {
            Ok(watch) => {
                let failure = follow(events, watch).await;
                if began.elapsed() >= LASTED_AFTER {
                    backoff = Backoff::default();
                }
                failure
            }
            Err(failure) => failure,
        };
        if needs_list(&failure) {
            return failure;
        }
        let wait = backoff.next_wait().max(failure.least_wait());
        events.link.report_outage("watch", &failure, wait);
        sleep(wait).await;
    }
}

/// Resuming would only bring an unreadable event again.
fn needs_list(failure: &Failure) -> bool {
    matches!(failure.fault, Fault::Expired | Fault::Unreadable)
}

fn ended(result: Result<(), Failure>) -> Failure {
    result.err().unwrap_or_else(|| Failure::new(Fault::Server, "the server ended the watch"))
}

async fn announce_list(events: &Events<'_>) {
    let listed = Event::Listed { version: events.version.get() };
    events.link.feed.send([listed].into_iter().chain(events.caught_up()).collect()).await;
}

/// Opens a long watch, and reads it until it has shown that it works.
async fn establish(events: &Events<'_>) -> Result<Response, Failure> {
    let mut watch = events.open(LONG_WATCH).await?;
    // A first list counts only once a watch has opened, or a replica that may list but not watch
    // would start with a frozen zone.
    if events.link.feed.status.progress().lists == 0 {
        announce_list(events).await;
    }
    if let Ok(result) =
        timeout(ESTABLISHED_AFTER, events.deliver(&mut watch.body, &watch.seen)).await
    {
        return Err(ended(result));
    }
    events.link.report_delivering();
    Ok(watch)
}

/// Reads a watch and its successors, until one fails.
async fn follow(events: &Events<'_>, mut watch: Response) -> Failure {
    loop {
        let next = tokio::select! {
            biased;
            result = events.deliver(&mut watch.body, &watch.seen) => Err(ended(result)),
            next = successor(events, &watch.seen) => next,
        };
        match next {
            Ok(next) => watch = next,
            Err(failure) => return failure,
        }
    }
}

/// Keeps checking a watch, and returns another once it is old or suspect. The first check is at
/// once, since the watch may have reached another server than the last one did.
async fn successor(events: &Events<'_>, watch: &Cell<Seen>) -> Result<Response, Failure> {
    let link = events.link;
    let renew_at = Instant::now() + RENEW_AFTER.mul_f64(1.0 + fastrand::f64() / 10.0);
    let mut rechecks = Backoff::up_to(CHECK_EVERY);
    let mut no_lists_until = Instant::now();
    loop {
        let mut next_check = Instant::now() + CHECK_EVERY;
        // Returns when to make such a request again.
        let note = |verb, failure: &Failure| {
            link.report(verb, failure, KEEPING);
            Instant::now() + failure.least_wait()
        };
        let check = proof::check(events, no_lists_until).await;
        // A server that refused the probe would refuse a renewal.
        let should_renew = check.is_ok() && Instant::now() >= renew_at;
        let is_suspect = match check {
            Ok(Check { probe, is_current }) => {
                match is_current {
                    Some(Ok(true)) => rechecks = Backoff::up_to(CHECK_EVERY),
                    // A busy server can miss a probe's bookmark, so one such check says little.
                    Some(Ok(false)) => next_check = Instant::now() + rechecks.next_wait(),
                    Some(Err(failure)) => no_lists_until = note("list", &failure),
                    None => {}
                }
                lags_behind(probe, watch, events).await
            }
            Err(failure) => {
                next_check = next_check.max(note("watch", &failure));
                if failure.is_lost() {
                    link.feed.status.mark_behind();
                } else if watch.get().heard.is_none() {
                    // Before etcd 3.5.13 a watch gets no bookmarks until its resource has had a
                    // write. Such a one can't show that it is alive, and the server is.
                    link.feed.status.mark_alive();
                }
                failure.is_lost()
            }
        };
        let Seen { opened, heard, .. } = watch.get();
        let is_suspect = is_suspect || heard.unwrap_or(opened).elapsed() > SILENCE;
        if is_suspect || should_renew {
            link.reconnect();
            match establish(events).await {
                Ok(next) => return Ok(next),
                Err(failure) if is_suspect && needs_list(&failure) => return Err(failure),
                Err(failure) => next_check = next_check.max(note("watch", &failure)),
            }
        }
        sleep_until(next_check).await;
    }
}

/// Whether the watch still lacks an event that the probe brought, after a grace.
async fn lags_behind(probe: Seen, watch: &Cell<Seen>, events: &Events<'_>) -> bool {
    let lags = || watch.get().version < probe.last_event;
    if lags() {
        sleep(GRACE).await;
    }
    if lags() {
        let failure = Failure::new(Fault::Timeout, "it lacks changes that a newer request has");
        events.link.report("watch", &failure, "opening another");
    }
    lags()
}
