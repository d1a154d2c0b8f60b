//! The control thread: the feeds and the zone's writer, away from the query path.

mod rejoin;
mod witness;

use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result};
use futures_util::future::LocalBoxFuture;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{JoinSet, LocalSet};
use tokio::time::Instant;

use crate::ingest::cluster::{self, Connector, Watch};
use crate::ingest::feed::{BEHIND_AFTER, Feed, FeedStatus, Progress};
use crate::ingest::files::Files;
use crate::model::event::Batch;
use crate::model::object::Kind;
use crate::ops::health::{BEAT, Pulse};
use crate::ops::metrics::Histogram;
use crate::zone::{Writer, Zone};
use rejoin::Rejoin;

const QUEUED_BATCHES: usize = 32;

/// Where one feed's objects come from.
pub enum Origin {
    Files(Files),
    Cluster(Arc<Connector>, Watch),
}

impl Origin {
    pub fn status(&self) -> Arc<FeedStatus> {
        match self {
            Self::Files(_) => FeedStatus::new("files", None),
            Self::Cluster(_, watch) => FeedStatus::new(&watch.name, Some(watch.kind)),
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
    pub update_delay: Arc<Histogram>,
    pub pulse: Pulse,
}

impl Control {
    /// The receiver is told when the zone is first complete.
    pub fn start(self, origins: Vec<Origin>) -> Result<oneshot::Receiver<()>> {
        let (synced, first_sync) = oneshot::channel();
        let run = move || {
            // Built here so that it is never dropped inside the caller's runtime.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let Ok(runtime) = runtime else { return };
            LocalSet::new().block_on(&runtime, self.run(origins, synced));
        };
        thread::Builder::new().name("control".into()).spawn(run).context("can't start a thread")?;
        Ok(first_sync)
    }

    /// Follows `origins` and keeps the zone current. Never returns.
    pub async fn run(self, origins: Vec<Origin>, synced: oneshot::Sender<()>) {
        let (writer, batches) = mpsc::channel(QUEUED_BATCHES);
        // Dropping the set ends its tasks, so they don't outlive this future.
        let mut tasks = JoinSet::new();
        for (index, (origin, status)) in origins.into_iter().zip(&self.feeds).enumerate() {
            let feed = Feed { index, status: status.clone(), writer: writer.clone() };
            tasks.spawn_local(origin.follow(feed));
        }
        self.write(batches, synced).await;
    }

    fn progress_of(&self, kind: Kind) -> impl Iterator<Item = Progress> {
        self.feeds.iter().filter(move |feed| feed.kind == Some(kind)).map(|feed| feed.progress())
    }

    async fn write(mut self, mut batches: mpsc::Receiver<Batch>, synced: oneshot::Sender<()>) {
        let (mut synced, mut rejoin, mut is_waiting) = (Some(synced), Rejoin::default(), false);
        loop {
            self.pulse.beat();
            let tick = Instant::now() + BEAT / 4;
            let due = self.writer.next_due().filter(|_| !is_waiting);
            let wake = due.map_or(tick, |due| due.min(tick));
            let first = tokio::time::timeout_at(wake, batches.recv()).await.ok().flatten();
            let mut has_new_slices = false;
            for batch in first.into_iter().chain(std::iter::from_fn(|| batches.try_recv().ok())) {
                has_new_slices |= self.feeds[batch.feed].kind == Some(Kind::EndpointSlice);
                self.writer.apply(batch);
            }
            let slices: Vec<Progress> = self.progress_of(Kind::EndpointSlice).collect();
            let blind_since = self.progress_of(Kind::Pod).next().and_then(|pods| {
                witness::blind_since(&pods, &slices, self.zone.pods_blind_since())
            });
            self.writer.set_pods_blind_since(blind_since);
            let failing: Vec<bool> = slices.iter().map(|feed| feed.failure.is_some()).collect();
            is_waiting = rejoin.should_wait(&failing, has_new_slices, Instant::now());
            let received =
                if is_waiting { Vec::new() } else { self.writer.publish(Instant::now()) };
            let now = Instant::now();
            for at in received {
                self.update_delay.observe(now - at);
            }
            let is_behind =
                |feed: &Arc<FeedStatus>| now - feed.progress().current_at >= BEHIND_AFTER;
            self.zone.set_behind(self.feeds.iter().any(is_behind));
            if let Some(synced) = synced.take_if(|_| self.writer.is_serving()) {
                let _ = synced.send(());
            }
        }
    }
}
