//! Lists: of everything that a watch covers, or of next to nothing, to learn the server's version.

use std::time::Duration;

use kube::api::{ListParams, VersionMatch};
use kube::core::Request;
use tokio::time::{Instant, sleep};

use super::Watch;
use super::api::{Failure, Stream};
use super::backoff::Backoff;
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

enum PageRequest {
    /// The whole list from the server's cache, which is cheapest, but not older than this.
    Cached(u64),
    /// The start of a consistent read, which has every change made before it was asked for. It
    /// comes from the cache if that is up to date, and else is the same as `FromEtcd`.
    Latest,
    /// The start of a consistent read from etcd, which costs the server many times as much.
    FromEtcd,
    /// The next page of a read from etcd, by its continue token.
    Next(String),
}

/// Sends a whole list to the feed, all but its `Listed`, and returns its version. It retries until
/// it succeeds.
///
/// `reached` is the version that the feed has, if any. `expiries` paces the retries after an
/// expired version. It is the caller's, so that it keeps growing from one list to the next.
pub async fn list(link: &Link, reached: Option<u64>, expiries: &mut Backoff) -> u64 {
    let mut page = match reached {
        // Pods are evidence against the slices stored before their list began, so a cache
        // that may be late won't do for them.
        Some(version) if link.watch.kind != Kind::Pod => PageRequest::Cached(version),
        _ => PageRequest::Latest,
    };
    let mut backoff = Backoff::default();
    let mut silence = FIRST_SILENCE;
    let mut began = Instant::now();
    loop {
        if !matches!(page, PageRequest::Next(_)) {
            link.feed.send(vec![Event::Reset]).await;
            began = Instant::now();
        }
        let is_cached = matches!(page, PageRequest::Cached(_));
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
                    return version;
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
    let cached = |oldest: u64| from_cache(&link.watch, oldest);
    let params = match page {
        PageRequest::Cached(reached) => cached(*reached),
        PageRequest::Latest => match version_of_a_current_cache(link, silence).await? {
            Some(version) => cached(version),
            None => params.limit(PAGE_SIZE),
        },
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

/// etcd's version, if the server's cache has reached it.
///
/// From Kubernetes 1.31 on, with an etcd that reports its progress, a consistent read brings the
/// cache up to date. On other servers the cache may stay older, and a list that asked it for etcd's
/// version would wait 3 s and fail. So we look before we ask.
async fn version_of_a_current_cache(
    link: &Link,
    patience: Duration,
) -> Result<Option<u64>, Failure> {
    let current = current_version(link, patience).await?;
    let cached = version_of_small_list(link, from_cache(&link.watch, 1), patience).await?;
    Ok((cached >= current).then_some(current))
}

/// etcd's version, from a consistent read of at most one object.
pub async fn current_version(link: &Link, patience: Duration) -> Result<u64, Failure> {
    version_of_small_list(link, selectors(&link.watch).limit(1), patience).await
}

/// Lists one namespace only, to keep it small. Its version is that of the whole resource.
async fn version_of_small_list(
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

fn from_cache(watch: &Watch, oldest: u64) -> ListParams {
    selectors(watch).at(&oldest.to_string()).matching(VersionMatch::NotOlderThan)
}

fn selectors(watch: &Watch) -> ListParams {
    ListParams {
        label_selector: watch.labels.clone(),
        field_selector: watch.fields.clone(),
        ..ListParams::default()
    }
}
