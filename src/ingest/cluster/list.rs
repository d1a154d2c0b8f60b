//! Lists: of everything that a watch covers, or of next to nothing, to learn the server's version.

use std::time::Duration;

use kube::api::{ListParams, VersionMatch};
use kube::core::Request;
use tokio::time::{Instant, sleep, timeout};

use super::Watch;
use super::api::{Failure, Stream};
use super::backoff::Backoff;
use super::events::{Awaited, Events};
use super::framing::ListReader;
use super::link::Link;
use crate::ingest::decode::{Format, decode_as};
use crate::ingest::feed::Fault;
use crate::model::event::Event;
use crate::model::object::Kind;

/// How long a list may send nothing, at first: longer than the 15 s for which the server may queue
/// a request. It doubles with each timeout, so that a slow server isn't asked to start over for
/// ever.
const FIRST_SILENCE: Duration = Duration::from_secs(20);
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;
/// A list of Pods waits this long to learn etcd's version. Past that, the first check learns it.
const WAIT_FOR_ETCD: Duration = Duration::from_secs(1);

enum PageRequest {
    /// The whole list from the server's cache, as stock CoreDNS reads it, but not older than this.
    Cached(u64),
    /// The start of a consistent read from etcd, which costs the server many times as much.
    FromEtcd,
    /// The next page of a read from etcd, by its continue token.
    Next(String),
}

/// Sends a whole list to the feed, all but its `Listed`. It retries until it succeeds.
///
/// `reached` is the version that the feed has: 0 at first, and `None` after a restore. `expiries` paces the retries after an
/// expired version. It is the caller's, so that it keeps growing from one list to the next.
pub async fn list<'a>(link: &'a Link, reached: Option<u64>, expiries: &mut Backoff) -> Events<'a> {
    let mut page = reached.map_or(PageRequest::FromEtcd, PageRequest::Cached);
    let mut backoff = Backoff::default();
    let mut silence = FIRST_SILENCE;
    let mut began = Instant::now();
    loop {
        if !matches!(page, PageRequest::Next(_)) {
            link.feed.send(vec![Event::Reset]).await;
            began = Instant::now();
        }
        let is_cached = matches!(page, PageRequest::Cached(_));
        let mut awaited = Awaited::Nothing;
        // Pods are evidence against the slices only once they are known to be the newer. Where the
        // cache serves consistent reads, this one brings it up to date, and the list shows that.
        if is_cached && link.watch.kind == Kind::Pod {
            link.feed.send(vec![Event::FromCache]).await;
            let version = timeout(WAIT_FOR_ETCD, current_version(link, WAIT_FOR_ETCD)).await;
            awaited = version.ok().and_then(Result::ok).map_or(Awaited::Unknown, Awaited::Version);
        }
        match read_page(link, &page, silence).await {
            Ok((version, token)) => {
                if let Some(reached) = reached.filter(|&reached| version < reached) {
                    link.connector.restores.announce(reached, version).await;
                }
                if token.is_empty() {
                    if !is_cached {
                        link.feed.status.advance(began);
                    }
                    link.feed.status.mark_alive();
                    link.report_delivering();
                    return Events { link, version: version.into(), awaited: awaited.into() };
                }
                page = PageRequest::Next(token);
            }
            Err(failure) => {
                if failure.fault == Fault::Timeout {
                    silence = (silence * 2).min(LONGEST_SILENCE);
                }
                let wait = if failure.fault == Fault::Expired {
                    page = PageRequest::FromEtcd;
                    expiries.next_wait()
                } else {
                    backoff.next_wait()
                };
                let wait = wait.max(failure.least_wait());
                link.report_outage("list", &failure, wait);
                sleep(wait).await;
            }
        }
    }
}

/// Returns the version, and the token for the next page, which is empty after the last.
async fn read_page(
    link: &Link,
    page: &PageRequest,
    silence: Duration,
) -> Result<(u64, String), Failure> {
    let params = selectors(&link.watch);
    let params = match page {
        PageRequest::Cached(oldest) => {
            params.at(&oldest.to_string()).matching(VersionMatch::NotOlderThan)
        }
        PageRequest::FromEtcd => params.limit(PAGE_SIZE),
        PageRequest::Next(token) => params.limit(PAGE_SIZE).continue_token(token),
    };
    let mut body = link.open(Request::new(link.watch.path()).list(&params), silence).await?;
    let mut items = ListReader::new(body.format);
    while let Some(chunk) = body.next(silence).await? {
        let mut events = Vec::new();
        let decode = |item: &[u8]| decode_as(link.watch.kind, body.format, item);
        items.push(&chunk, |item| events.push(Event::Apply(decode(item))))?;
        link.feed.send(events).await;
        // A long list must not hold up the other watches.
        tokio::task::yield_now().await;
    }
    let position = items.position()?;
    Ok((position.version()?, position.r#continue))
}

/// etcd's version, from a consistent read of at most one object.
pub async fn current_version(link: &Link, patience: Duration) -> Result<u64, Failure> {
    version_in_one_namespace(link, selectors(&link.watch).limit(1), patience).await
}

/// The version of the API server's cache.
pub async fn cached_version(link: &Link) -> Result<u64, Failure> {
    version_in_one_namespace(link, selectors(&link.watch).match_any(), FIRST_SILENCE).await
}

/// One namespace keeps the list small, and its version is that of the whole resource.
async fn version_in_one_namespace(
    link: &Link,
    params: ListParams,
    patience: Duration,
) -> Result<u64, Failure> {
    let namespace = link.watch.namespace.as_deref().unwrap_or("default");
    let request = Request::new(link.watch.path_in(Some(namespace))).list(&params);
    version_of_list(link.open(request, patience).await?, FIRST_SILENCE, |_, _| {}).await
}

/// Gives each item of a list to `take`, and returns the list's version.
pub async fn version_of_list(
    mut body: Stream,
    patience: Duration,
    mut take: impl FnMut(Format, &[u8]),
) -> Result<u64, Failure> {
    let mut items = ListReader::new(body.format);
    while let Some(chunk) = body.next(patience).await? {
        items.push(&chunk, |item| take(body.format, item))?;
    }
    items.position()?.version()
}

fn selectors(watch: &Watch) -> ListParams {
    ListParams {
        label_selector: watch.labels.clone(),
        field_selector: watch.fields.clone(),
        ..ListParams::default()
    }
}
