//! Checks whether a feed is current.
//!
//! A watch's events and bookmarks show that it is alive, but not that they are recent. It comes from
//! the API server's cache, too, which may be stuck, or hold what a restored etcd no longer has. So a
//! check reads etcd's version, and makes a *probe*: a short watch that ends with a bookmark. The feed
//! is current if that reaches the version.

use std::time::Duration;

use kube::api::ListParams;
use kube::core::Request;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::debug;

use super::api::{Failure, LONGEST_QUEUE};
use super::envelope::version_of;
use super::events::{Awaited, Events, Response, Seen};
use super::link::Link;
use super::list::{cached_version, current_version, version_of_list};
use crate::ingest::feed::CHECK_EVERY;

/// How late an end or an event may be on a sound connection.
pub const GRACE: Duration = Duration::from_secs(3);
/// The server sends a bookmark 2 s before the end, so a shorter watch would get none.
const PROBE: Duration = Duration::from_secs(3);
/// The server keeps to its timeout even in the middle of a backlog, but sends this many events in
/// well under a probe's time.
const SMALL_BACKLOG: usize = 1000;
/// A server whose cache serves consistent reads waits 3 s for it, before it turns to etcd.
const WAIT_FOR_CACHE: Duration = Duration::from_millis(2500);
const SAMPLE: u32 = 25;

pub struct Check {
    pub probe: Seen,
    /// The server's cache can serve a watch while its etcd is slow, so a failure here stops nothing.
    /// `None` if etcd wasn't asked.
    pub is_current: Option<Result<bool, Failure>>,
}

/// Records in the feed's status what it finds. It fails if the probe does. Until `no_lists_until` it
/// only probes, which still shows that the watch is alive.
pub async fn check(events: &Events<'_>, no_lists_until: Instant) -> Result<Check, Failure> {
    let (link, asked) = (events.link, Instant::now());
    if asked < no_lists_until {
        return Ok(Check { probe: probe(events).await?, is_current: None });
    }
    // An etcd that hangs must not hold up the next probe, which shows that the watch is alive.
    let next_due = asked + CHECK_EVERY;
    let (etcd, probe) = tokio::join!(until(next_due, etcds_version(events)), probe(events));
    let probe = probe?;
    let is_current = until(next_due, is_current(events, etcd, probe)).await;
    debug!(watch = %link.watch.name, ?is_current, events = probe.events, "checked a watch");
    match is_current {
        Ok(true) => link.feed.status.advance(asked),
        Ok(false) => link.feed.status.mark_behind(),
        Err(_) => {}
    }
    Ok(Check { probe, is_current: Some(is_current) })
}

async fn until<T>(
    deadline: Instant,
    request: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    timeout_at(deadline, request).await.map_err(|_| Failure::silent(CHECK_EVERY))?
}

/// With the time at which it came. Announces a restore if etcd is behind the feed.
async fn etcds_version(events: &Events<'_>) -> Result<(u64, Instant), Failure> {
    let reached = events.version.get();
    let version = current_version(events.link, LONGEST_QUEUE).await?;
    if version < reached {
        events.link.connector.restores.announce(reached, version).await;
    }
    if events.awaited.get() == Awaited::Unknown {
        events.awaited.set(Awaited::Version(version));
    }
    Ok((version, Instant::now()))
}

async fn probe(events: &Events<'_>) -> Result<Seen, Failure> {
    let Response { mut body, seen } = events.open(PROBE).await?;
    let ended = timeout(PROBE + GRACE, events.deliver(&mut body, &seen)).await;
    ended.map_err(|_| Failure::silent(PROBE + GRACE))??;
    events.link.feed.status.mark_alive();
    Ok(seen.get())
}

async fn is_current(
    events: &Events<'_>,
    etcd: Result<(u64, Instant), Failure>,
    probe: Seen,
) -> Result<bool, Failure> {
    let (version, came) = etcd?;
    if events.version.get() >= version {
        return Ok(true);
    }
    if probe.events >= SMALL_BACKLOG || came > probe.opened + WAIT_FOR_CACHE {
        return Ok(false);
    }
    // Before etcd 3.5.13 a cache learns etcd's version only from a write to its own resource, so
    // a quiet one never gets there. But it must have every object of a sample.
    let newest = newest_in_sample(events.link).await?;
    if newest <= events.version.get() {
        return Ok(true);
    }
    // A watch gets no bookmark for changes from before it opened that its selector left out. If the
    // probe brought nothing at all, we have whatever the cache has.
    Ok(probe.heard.is_none() && newest <= cached_version(events.link).await?)
}

/// The sample has no selector, which could make the server go through all of etcd to fill it.
async fn newest_in_sample(link: &Link) -> Result<u64, Failure> {
    let request = Request::new(link.watch.path()).list(&ListParams::default().limit(SAMPLE));
    let mut newest = 0;
    let note = |format, item: &[u8]| newest = newest.max(version_of(format, item).unwrap_or(0));
    version_of_list(link.open(request, LONGEST_QUEUE).await?, LONGEST_QUEUE, note).await?;
    Ok(newest)
}
