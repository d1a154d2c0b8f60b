//! The loop that takes in the watches' events, and sends the writes that are due.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::inventory::Inventory;
use super::objects::Watched;
use super::plan::{self, Change};
use super::queue::{Queue, TICK};
use super::status::ReplicaStatus;
use super::write::Delivery;
use super::{Sender, Settings};
use crate::ingest::cluster::{self, Connector, Failure, Watch};
use crate::ingest::feed::{Fault, Feed, FeedStatus};
use crate::model::event::Batch;

const BEHIND_AFTER: Duration = Duration::from_secs(60);
const QUEUED_BATCHES: usize = 32;
const IDLE_TICK: Duration = Duration::from_millis(250);

pub struct Reconciler {
    settings: Settings,
    status: Arc<ReplicaStatus>,
    inventory: Inventory,
    queue: Queue,
    batches: mpsc::Receiver<Batch<Watched>>,
    /// Dropping it ends the watches.
    _watches: JoinSet<()>,
}

impl Reconciler {
    /// Starts the watches. Call it inside a `LocalSet`.
    pub fn start(connector: &Arc<Connector>, watches: Vec<Watch>, settings: Settings) -> Self {
        let (writer, batches) = mpsc::channel(QUEUED_BATCHES);
        let mut tasks = JoinSet::new();
        let mut feeds = Vec::new();
        for (index, watch) in watches.into_iter().enumerate() {
            let status = FeedStatus::new(&watch.name, Some(watch.kind));
            feeds.push(status.clone());
            let feed = Feed { index, status, writer: writer.clone() };
            tasks.spawn_local(cluster::follow(connector.clone(), watch, feed));
        }
        Self {
            inventory: Inventory::new(settings.clone(), feeds.len()),
            queue: Queue::new(&settings, Instant::now()),
            status: ReplicaStatus::new(feeds),
            settings,
            batches,
            _watches: tasks,
        }
    }

    pub fn status(&self) -> Arc<ReplicaStatus> {
        self.status.clone()
    }

    pub async fn run(mut self, sender: &Sender) -> Infallible {
        let mut in_flight = FuturesUnordered::new();
        let mut ticked_at = Instant::now();
        loop {
            let tick = if self.queue.is_empty() { IDLE_TICK } else { TICK };
            tokio::select! {
                biased;
                () = sleep_until(ticked_at + tick) => {
                    for change in self.due_changes() {
                        in_flight.push(async move {
                            let result = sender.send(&change).await;
                            (change, result)
                        });
                    }
                    ticked_at = Instant::now();
                }
                Some((change, result)) = in_flight.next() => self.finish(&change, &result),
                Some(batch) = self.batches.recv() => self.inventory.apply(batch),
            }
        }
    }

    fn due_changes(&mut self) -> Vec<Change> {
        // Read the proof first, and then take in the queued events. A watch sends its events before
        // it reports that it is current, so every event that the proof covers is then applied.
        let proven_at = self.proven_at();
        while let Ok(batch) = self.batches.try_recv() {
            self.inventory.apply(batch);
        }
        let now = Instant::now();
        if self.inventory.is_complete() {
            self.plan(now);
        }
        self.queue.forget_old_failures(now);
        self.queue.forget_settled(proven_at);
        self.status.set_counts(self.inventory.own_slices(), self.queue.overdue(now));
        let may_write = self.settings.dry_run || self.status.holds_the_lease();
        if !(self.check_is_current(now) && may_write) {
            return Vec::new();
        }
        if self.queue.wants_proof(now, proven_at) {
            self.status.feeds.iter().for_each(|feed| feed.proof_wanted.notify_waiters());
        }
        std::iter::from_fn(|| self.queue.next(now, proven_at)).collect()
    }

    /// The time up to which every watch has brought every change.
    fn proven_at(&self) -> Instant {
        let each = self.status.feeds.iter().map(|feed| feed.progress().current_at);
        each.min().unwrap_or_else(Instant::now)
    }

    fn plan(&mut self, now: Instant) {
        for slice in self.inventory.take_changed_own_slices() {
            self.queue.note_seen(slice, now);
        }
        for service in self.inventory.take_changed() {
            let namespace = self.inventory.namespace(service.namespace());
            let changes = namespace.map(|held| plan::changes(&service, held, &self.settings));
            self.queue.plan(&service, changes.unwrap_or_default(), now);
        }
    }

    /// Whether the watches are fit to write from. A change in that is logged, and told to the
    /// Lease.
    fn check_is_current(&self, now: Instant) -> bool {
        let stale = self.status.feeds.iter().find(|feed| {
            let progress = feed.progress();
            progress.failure.is_some() || now - progress.current_at >= BEHIND_AFTER
        });
        let is_current = stale.is_none() && self.inventory.is_complete();
        if is_current != *self.status.is_current.borrow() {
            self.status.is_current.send_replace(is_current);
            match stale {
                Some(feed) => warn!("writing nothing while the watch on {} is stale", feed.name),
                None if is_current => info!("the watches are current"),
                None => info!("writing nothing until a new list is complete"),
            }
        }
        is_current
    }

    fn finish(&mut self, change: &Change, result: &Result<Delivery, Failure>) {
        self.queue.finish(change, result.as_ref().err(), Instant::now());
        let label = match result {
            Ok(Delivery::Printed) => return,
            Ok(Delivery::Written) => "written",
            Ok(Delivery::Overtaken) => "overtaken",
            Err(failure) if failure.fault == Fault::Throttled => "throttled",
            Err(_) => "failed",
        };
        self.status.count_write(change.verb(), label);
    }
}
