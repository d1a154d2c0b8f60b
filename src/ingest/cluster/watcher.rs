//! Keeps one watch current.
//!
//! ```text
//! list ─▶ watch, 10 s at a time ─┬─ version expired ─▶ list
//!           ▲                    └─ any other end ───▶ check the version
//!           └──────────────────────────────────────────────┘
//! ```
//!
//! Every step is one request, and every failed one is followed by a backoff.

use std::sync::Arc;
use std::time::Duration;

use kube::api::{ListParams, VersionMatch, WatchParams};
use kube::core::Request;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tracing::{info, warn};

use super::api::{self, Failure, Stream};
use super::backoff::Backoff;
use super::list_items::{ListItems, check_size};
use super::{Connector, Watch};
use crate::ingest::decode::decode;
use crate::ingest::feed::{Fault, Feed};
use crate::model::event::Event;

/// The server ends each watch after this long. That is our heartbeat: it tells a
/// quiet cluster from a dead connection, and brings a bookmark to resume from.
const WATCH_SECONDS: u32 = 10;
const WATCH_SILENCE: Duration = Duration::from_secs(13);
/// A watch that has been open this long was not refused, and has sent its backlog.
const WATCH_SETTLES: Duration = Duration::from_secs(1);
/// It doubles with each timeout, so that a slow server isn't asked to start over for ever.
const FIRST_LIST_SILENCE: Duration = Duration::from_secs(15);
const LONGEST_LIST_SILENCE: Duration = Duration::from_secs(60);
/// For a restore that no failed request gave away.
const CHECK_VERSION_EVERY: Duration = Duration::from_secs(300);
const RETRY_CHECK_AFTER: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;

#[derive(Clone)]
enum Step {
    /// From the server's cache, which is cheapest, but never older than what we hold.
    ListCached,
    /// From etcd, when the cache can't serve our version.
    ListPage {
        token: Option<String>,
    },
    /// A server whose etcd was restored would accept our watch and send nothing.
    CheckVersion,
    Watch,
}

struct Watcher {
    connector: Arc<Connector>,
    client: Option<kube::Client>,
    watch: Watch,
    feed: Feed,
    step: Step,
    version: Option<String>,
    /// When to check `version` against the server's next.
    check_due: Instant,
    backoff: Backoff,
    /// Its own, so that the relist after an outage doesn't wait as long as the outage's retries.
    relist_backoff: Backoff,
    list_silence: Duration,
    /// After a watch that went silent, merely opening the next proves nothing.
    went_silent: bool,
    /// A first list counts only once a watch has opened, or we would start with a frozen zone.
    has_watched: bool,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Position,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: Option<String>,
}

fn position(json: &[u8]) -> Result<Position, Failure> {
    serde_json::from_slice::<Versioned>(json).map(|v| v.metadata).map_err(Failure::unreadable)
}

/// Never returns.
pub async fn follow(connector: Arc<Connector>, watch: Watch, feed: Feed) {
    let mut watcher = Watcher {
        connector,
        client: None,
        watch,
        feed,
        step: Step::ListCached,
        version: None,
        check_due: Instant::now() + CHECK_VERSION_EVERY,
        backoff: Backoff::default(),
        relist_backoff: Backoff::default(),
        list_silence: FIRST_LIST_SILENCE,
        went_silent: false,
        has_watched: false,
    };
    loop {
        let started = Instant::now();
        let result = match watcher.step.clone() {
            Step::ListCached => watcher.list_cached().await,
            Step::ListPage { token } => watcher.list_page(token).await,
            Step::CheckVersion => watcher.check_version().await,
            Step::Watch => watcher.watch().await,
        };
        if let Err(failure) = result {
            tokio::time::sleep(watcher.recover(failure, started.elapsed())).await;
        }
    }
}

impl Watcher {
    async fn list_cached(&mut self) -> Result<(), Failure> {
        let params = self.list_params().at(self.version.as_deref().unwrap_or("0"));
        self.list(params.matching(VersionMatch::NotOlderThan)).await
    }

    async fn list_page(&mut self, token: Option<String>) -> Result<(), Failure> {
        self.list(ListParams { continue_token: token, ..self.list_params().limit(PAGE_SIZE) }).await
    }

    async fn list(&mut self, params: ListParams) -> Result<(), Failure> {
        let started = Instant::now();
        let mut body =
            self.open(Request::new(self.watch.path(None)).list(&params), self.list_silence).await?;
        if params.continue_token.is_none() {
            self.feed.send(vec![Event::Reset]).await;
        }
        let mut items = ListItems::default();
        while let Some(chunk) = body.next(self.list_silence).await? {
            let mut events = Vec::new();
            items.push(&chunk, |item| events.push(Event::Apply(decode(self.watch.kind, item))))?;
            self.feed.send(events).await;
            // A long list must not hold up the other watches.
            tokio::task::yield_now().await;
        }
        let position = position(items.envelope())?;
        if let Some(token) = position.r#continue.filter(|token| !token.is_empty()) {
            self.step = Step::ListPage { token: Some(token) };
            return Ok(());
        }
        self.step = Step::Watch;
        self.version = Some(position.resource_version);
        if self.has_watched {
            self.announce_list().await;
        }
        self.list_silence = FIRST_LIST_SILENCE;
        self.mark_current(started);
        Ok(())
    }

    async fn announce_list(&self) {
        let version = self.version.as_deref().and_then(|text| text.parse().ok()).unwrap_or(0);
        self.feed.send(vec![Event::Listed { version }]).await;
    }

    /// Asks etcd for its version, with a list that is as small as can be.
    async fn check_version(&mut self) -> Result<(), Failure> {
        let request =
            Request::new(self.watch.path(Some("default"))).list(&self.list_params().limit(1));
        let mut body = self.open(request, WATCH_SILENCE).await?;
        let mut items = ListItems::default();
        while let Some(chunk) = body.next(WATCH_SILENCE).await? {
            items.push(&chunk, |_| {})?;
        }
        self.refuse_going_back(&position(items.envelope())?.resource_version)?;
        (self.step, self.check_due) = (Step::Watch, Instant::now() + CHECK_VERSION_EVERY);
        Ok(())
    }

    fn refuse_going_back(&self, version: &str) -> Result<(), Failure> {
        match (version.parse::<u64>(), self.version.as_deref().map(str::parse::<u64>)) {
            (Ok(theirs), Some(Ok(ours))) if theirs < ours => Err(Failure::new(
                Fault::Expired,
                format!("the server went back from version {ours} to {theirs}"),
            )),
            _ => Ok(()),
        }
    }

    async fn watch(&mut self) -> Result<(), Failure> {
        let params = WatchParams {
            label_selector: self.watch.labels.clone(),
            field_selector: self.watch.fields.clone(),
            ..WatchParams::default().timeout(WATCH_SECONDS)
        };
        let request = Request::new(self.watch.path(None))
            .watch(&params, self.version.as_deref().unwrap_or("0"));
        let mut body = self.open(request, WATCH_SILENCE).await?;
        if !std::mem::replace(&mut self.has_watched, true) {
            self.announce_list().await;
        }
        let (opened, mut unfinished) = (Instant::now(), Vec::new());
        let mut settling = !self.went_silent;
        loop {
            let patience = if settling { WATCH_SETTLES } else { WATCH_SILENCE };
            match body.next(patience).await {
                Ok(Some(chunk)) => self.take_lines(&mut unfinished, &chunk).await?,
                Ok(None) => break,
                Err(failure) if failure.fault == Fault::Timeout && settling => {
                    settling = false;
                    self.mark_current(opened);
                }
                Err(failure) => {
                    self.went_silent = failure.fault == Fault::Timeout;
                    return Err(failure);
                }
            }
        }
        // A server that is shutting down ends its watches early.
        if opened.elapsed().as_secs() + 1 < WATCH_SECONDS.into() {
            return Err(Failure::new(Fault::Server, "the server ended the watch early"));
        }
        // Only now, so that a list which always ends in a failed watch slows down.
        (self.backoff, self.relist_backoff) = Default::default();
        if self.check_due <= Instant::now() {
            self.step = Step::CheckVersion;
        }
        self.went_silent = false;
        self.mark_current(Instant::now());
        Ok(())
    }

    /// Events come one to a line.
    async fn take_lines(&mut self, unfinished: &mut Vec<u8>, chunk: &[u8]) -> Result<(), Failure> {
        let Some(last) = memchr::memrchr(b'\n', chunk) else {
            unfinished.extend_from_slice(chunk);
            return check_size(unfinished.len());
        };
        let mut lines = std::mem::replace(unfinished, chunk[last + 1..].to_vec());
        lines.extend_from_slice(&chunk[..last]);
        let mut events = Vec::new();
        let result =
            (lines.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()))
                .try_for_each(|line| self.read_event(line, &mut events));
        // What came before an error still counts, since `version` has moved past it.
        self.feed.send(events).await;
        result.inspect(|()| self.mark_current(Instant::now()))
    }

    fn read_event(&mut self, line: &[u8], events: &mut Vec<Event>) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct WatchEvent<'a> {
            r#type: &'a str,
            #[serde(borrow)]
            object: &'a RawValue,
        }

        let event: WatchEvent<'_> = serde_json::from_slice(line).map_err(Failure::unreadable)?;
        let json = event.object.get().as_bytes();
        match event.r#type {
            "ERROR" => return Err(Failure::from_status(500, json)),
            "BOOKMARK" => {
                let version = position(json)?.resource_version;
                self.refuse_going_back(&version)?;
                self.version = Some(version);
            }
            "ADDED" | "MODIFIED" | "DELETED" => {
                let arrival = decode(self.watch.kind, json);
                if arrival.version > 0 {
                    self.version = Some(arrival.version.to_string());
                }
                events.push(if event.r#type == "DELETED" {
                    Event::Delete(arrival)
                } else {
                    Event::Apply(arrival)
                });
            }
            other => return Err(Failure::unreadable(format_args!("unknown event type '{other}'"))),
        }
        Ok(())
    }

    /// Reports a failure, chooses the next step, and returns how long to wait before it.
    fn recover(&mut self, failure: Failure, spent: Duration) -> Duration {
        let Failure { fault, mut cause, retry_after } = failure;
        let verb = if matches!(self.step, Step::Watch) { "watch" } else { "list" };
        let is_lost = matches!(fault, Fault::Unreachable | Fault::Timeout);
        // Time spent on a dead connection has been a backoff already, unless the server spent it listing.
        let is_list = matches!(self.step, Step::ListCached | Step::ListPage { .. });
        let served = if is_lost && !is_list { spent / 2 } else { Duration::ZERO };
        match (fault, &self.step) {
            // Resuming would only bring the unreadable event again.
            (Fault::Expired | Fault::Unreadable, Step::Watch) => self.step = Step::ListCached,
            (Fault::Expired, _) => self.step = Step::ListPage { token: None },
            (Fault::Throttled | Fault::Forbidden, Step::Watch) => {}
            (_, Step::Watch) => self.step = Step::CheckVersion,
            // The server's cache can serve a watch while its etcd is slow, so check again later.
            (Fault::Throttled | Fault::Server | Fault::Timeout, Step::CheckVersion) => {
                (self.step, self.check_due) = (Step::Watch, Instant::now() + RETRY_CHECK_AFTER);
            }
            (Fault::Timeout, Step::ListCached | Step::ListPage { .. }) => {
                self.list_silence = (self.list_silence * 2).min(LONGEST_LIST_SILENCE);
            }
            _ => {}
        }
        // A new connection may reach a healthier server, and reads the credentials again.
        if is_lost || matches!(fault, Fault::Unauthorized | Fault::Server) {
            self.client = None;
        }
        if fault == Fault::Forbidden {
            let Watch { resource, group, .. } = self.watch;
            cause = format!(
                "grant \"{verb}\" on \"{resource}\" in API group \"{group}\" with a ClusterRole: {cause}"
            );
        }
        let backoff =
            if fault == Fault::Expired { &mut self.relist_backoff } else { &mut self.backoff };
        let backoff = backoff.next_wait().saturating_sub(served);
        let wait = backoff.max(retry_after.mul_f64(1.0 + fastrand::f64() / 4.0));
        let (name, server) = (&self.watch.name, self.connector.server());
        warn!(
            "can't {verb} {name} at {server}: {cause}; trying again in {:.1} s",
            wait.as_secs_f64()
        );
        self.feed.status.mark_failed(fault, cause);
        wait
    }

    fn mark_current(&self, at: Instant) {
        if self.feed.status.mark_current(at) {
            info!("the watch on {} is current again", self.watch.name);
        }
    }

    fn list_params(&self) -> ListParams {
        let Watch { labels, fields, .. } = self.watch.clone();
        ListParams { label_selector: labels, field_selector: fields, ..ListParams::default() }
    }

    async fn open(
        &mut self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
        patience: Duration,
    ) -> Result<Stream, Failure> {
        let client = match &self.client {
            Some(client) => client,
            None => {
                let client = tokio::time::timeout(patience, self.connector.client()).await;
                let client = client.map_err(|_| Failure::silent(patience))?;
                self.client.insert(
                    client.map_err(|e| Failure::new(Fault::Unauthorized, format!("{e:#}")))?,
                )
            }
        };
        api::open(client, request.map_err(Failure::unreadable)?, patience).await
    }
}
