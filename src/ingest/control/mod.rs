//! The control thread: the feeds and the zone's writer, away from the query path.

mod correction_log;
mod event_log;
mod lookups;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::Instant;

use crate::ingest::cluster::{self, Connector, LookupClient, Watch};
use crate::ingest::feed::{self, Feed, FeedStatus};
use crate::ingest::files::Files;
use crate::model::event::{Batch, Coverage};
use crate::model::object::Kind;
use crate::model::scope::Scope;
use crate::util::health::{BEAT, Health, Pulse};
use crate::util::histogram::Histogram;
use crate::zone::{Rules, Writer, Zone};
use correction_log::CorrectionLog;
use lookups::Lookups;

const QUEUED_BATCHES: usize = 32;
/// How long the first sync waits for its lookups, so that a new replica starts with the answers
/// that the others give. Past that, the slices' word is better than no answer.
const FIRST_LOOKUPS_LIMIT: Duration = Duration::from_secs(3);

/// Where one feed's objects come from.
pub enum Origin {
    Files(Files),
    Cluster(Arc<Connector>, Watch),
}

impl Origin {
    /// The watches that bring what `scope` covers. With no `namespace`, they cover them all.
    pub fn watches(
        connector: &Arc<Connector>,
        scope: &Scope,
        namespace: Option<&str>,
    ) -> Vec<Self> {
        let watches = cluster::watches_for(&scope.services, scope.pods.as_ref(), namespace);
        watches.into_iter().map(|watch| Self::Cluster(connector.clone(), watch)).collect()
    }

    fn status(&self) -> Arc<FeedStatus> {
        match self {
            Self::Files(_) => FeedStatus::new("files", None),
            Self::Cluster(_, watch) => FeedStatus::new(&watch.name, Some(watch.kind)),
        }
    }

    fn coverage(&self) -> Coverage {
        match self {
            Self::Files(_) => Coverage::Snapshot,
            Self::Cluster(_, watch) => watch.coverage.clone(),
        }
    }

    fn follow(self, feed: Feed) -> LocalBoxFuture<'static, ()> {
        match self {
            Self::Files(files) => Box::pin(files.follow(feed)),
            Self::Cluster(connector, watch) => Box::pin(cluster::follow(connector, watch, feed)),
        }
    }
}

pub struct Control {
    pub zone: Arc<Zone>,
    pub writer: Writer,
    pub feeds: Vec<Arc<FeedStatus>>,
    /// The time from receiving a change to publishing it.
    pub update_delay: Arc<Histogram>,
    origins: Vec<Origin>,
    pulse: Pulse,
}

impl Control {
    pub fn new(origins: Vec<Origin>, rules: Rules, health: &Health) -> Self {
        let zone = Arc::new(Zone::default());
        Self {
            writer: Writer::new(
                zone.clone(),
                rules,
                origins.iter().map(Origin::coverage).collect(),
            ),
            zone,
            feeds: origins.iter().map(Origin::status).collect(),
            update_delay: Arc::default(),
            origins,
            pulse: health.pulse("control"),
        }
    }

    /// The receiver is told when the zone is first complete.
    pub fn start(self) -> Result<oneshot::Receiver<()>> {
        let (synced, first_sync) = oneshot::channel();
        let run = move || {
            // Built here so that it is never dropped inside the caller's runtime.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let Ok(runtime) = runtime else { return };
            LocalSet::new().block_on(&runtime, self.run(synced));
        };
        thread::Builder::new().name("control".into()).spawn(run).context("can't start a thread")?;
        Ok(first_sync)
    }

    /// Follows the origins and keeps the zone current. Never returns.
    pub async fn run(mut self, synced: oneshot::Sender<()>) {
        let origins = std::mem::take(&mut self.origins);
        let lookups = self.lookups_for(&origins);
        let (writer, batches) = mpsc::channel(QUEUED_BATCHES);
        // Dropping the set ends its tasks, so they don't outlive this future.
        let mut tasks = JoinSet::new();
        for (index, (origin, status)) in origins.into_iter().zip(&self.feeds).enumerate() {
            let feed = Feed { index, status: status.clone(), writer: writer.clone() };
            // A list of Pods can judge only the endpoints that we had when it began. So the Pods
            // are listed after the slices, which spares a read of each plane that they disagree on.
            let is_pods = status.kind == Some(Kind::Pod);
            let goes_after =
                if is_pods { self.slice_feeds().cloned().collect() } else { Vec::new() };
            tasks.spawn_local(async move {
                until_listed(&goes_after).await;
                origin.follow(feed).await;
            });
        }
        self.write(batches, lookups, synced).await;
    }

    /// `None` for files, which can't be asked, and if no Pods are watched.
    fn lookups_for(&self, origins: &[Origin]) -> Option<Lookups> {
        let Origin::Cluster(connector, _) = origins.first()? else { return None };
        let watched = self.writer.rules().scope.pods.clone()?;
        Some(Lookups::new(LookupClient::new(connector.clone(), watched)))
    }

    fn slice_feeds(&self) -> impl Iterator<Item = &Arc<FeedStatus>> {
        self.feeds.iter().filter(|feed| feed.kind == Some(Kind::EndpointSlice))
    }

    /// The writer's loop: take events, publish one turn, begin lookups, and report.
    async fn write(
        mut self,
        mut batches: mpsc::Receiver<Batch>,
        mut lookups: Option<Lookups>,
        synced: oneshot::Sender<()>,
    ) {
        let mut first_sync = FirstSync { signal: Some(synced), published_at: None };
        let mut corrections = CorrectionLog::default();
        loop {
            self.pulse.beat();
            let tick = Instant::now() + BEAT / 4;
            let wake = self.writer.next_due().map_or(tick, |due| due.min(tick));
            self.receive(&mut batches, lookups.as_mut(), wake).await;
            self.publish();
            if self.writer.next_due().is_some() {
                // The feeds share this thread. Let them run, so that a backlog of turns doesn't
                // keep a new change waiting.
                tokio::task::yield_now().await;
            }
            let now = Instant::now();
            if let Some(lookups) = &mut lookups {
                lookups.begin(&mut self.writer, now);
            }
            let is_cut_off = self.feeds.iter().any(|feed| feed.progress().is_cut_off());
            self.zone.set_cut_off(is_cut_off);
            if self.writer.rules().publishes
                && self.writer.is_serving()
                && let Some(until) = feed::blame_until(&self.feeds)
            {
                corrections.review(&self.zone, until, now);
            }
            let is_reading = lookups.is_some() && self.writer.has_doubt();
            first_sync.signal_if_complete(&self.writer, is_reading, now);
        }
    }

    /// Waits until `wake` for a batch or a lookup's finding. Gives the writer that, and every other
    /// batch that is waiting.
    async fn receive(
        &mut self,
        batches: &mut mpsc::Receiver<Batch>,
        lookups: Option<&mut Lookups>,
        wake: Instant,
    ) {
        let finding = async {
            match lookups {
                Some(lookups) => lookups.next_finding().await,
                None => std::future::pending().await,
            }
        };
        let first = tokio::select! {
            biased;
            (lookup, finding) = finding => {
                self.writer.conclude(lookup, finding, Instant::now());
                None
            }
            Some(batch) = batches.recv() => Some(batch),
            () = tokio::time::sleep_until(wake) => None,
        };
        for batch in first.into_iter().chain(std::iter::from_fn(|| batches.try_recv().ok())) {
            event_log::log(&self.feeds[batch.feed].name, &batch.events);
            self.writer.apply(batch);
        }
    }

    fn publish(&mut self) {
        let received = self.writer.publish(Instant::now());
        let now = Instant::now();
        for at in received {
            self.update_delay.observe(now - at);
        }
    }
}

/// Tells the server when it may open its ports.
struct FirstSync {
    /// `None` once it is sent.
    signal: Option<oneshot::Sender<()>>,
    /// When the first lists were published.
    published_at: Option<Instant>,
}

impl FirstSync {
    /// It is complete when the lists are published, and their lookups are done or out of time.
    fn signal_if_complete(&mut self, writer: &Writer, is_reading: bool, now: Instant) {
        if self.signal.is_none() || !writer.is_serving() {
            return;
        }
        let deadline = *self.published_at.get_or_insert(now) + FIRST_LOOKUPS_LIMIT;
        if is_reading && now < deadline {
            return;
        }
        if let Some(signal) = self.signal.take() {
            let _ = signal.send(());
        }
    }
}

async fn until_listed(feeds: &[Arc<FeedStatus>]) {
    while feeds.iter().any(|feed| feed.progress().lists == 0) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}
