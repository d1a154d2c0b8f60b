//! The zone's one writer. It stores every event at once, and rebuilds the planes in short turns.

mod feeds;
mod rebuild;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::turns::Turns;
use super::{Namespace, Plane, Rules, Zone};
use crate::model::event::{Coverage, Finding, Lookup, Moment};
use feeds::FeedState;

/// Between two reads of one namespace, so that it gets at most a quarter of them.
const REST_AFTER_READ: Duration = Duration::from_millis(200);

pub struct Writer {
    zone: Arc<Zone>,
    rules: Rules,
    feeds: Vec<FeedState>,
    clock: Moment,
    /// What a new plane starts with. See [`Plane::pods_may_be_old`].
    pods_may_be_old: bool,
    rebuilds: Turns,
    large_rebuilds: Turns,
    large: Option<rebuild::LargeRebuild>,
    /// The planes that are in doubt.
    reads: Turns,
    being_read: HashSet<Namespace>,
    free_replaced_at: Instant,
    serving: bool,
    listener: Option<mpsc::UnboundedSender<Namespace>>,
}

impl Writer {
    pub fn new(zone: Arc<Zone>, rules: Rules, feeds: Vec<Coverage>) -> Self {
        Self {
            zone,
            rules,
            feeds: feeds.into_iter().map(FeedState::new).collect(),
            clock: Moment::default(),
            pods_may_be_old: false,
            rebuilds: Turns::default(),
            large_rebuilds: Turns::default(),
            large: None,
            reads: Turns::default(),
            being_read: HashSet::default(),
            free_replaced_at: Instant::now(),
            serving: false,
            listener: None,
        }
    }

    /// Gives the name of each plane as it is rebuilt.
    pub fn rebuilt_planes(&mut self) -> mpsc::UnboundedReceiver<Namespace> {
        let (listener, planes) = mpsc::unbounded_channel();
        self.listener = Some(listener);
        planes
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Whether every feed has been listed and published.
    pub fn is_serving(&self) -> bool {
        self.serving
    }

    pub fn has_a_lookup_due(&self, now: Instant) -> bool {
        self.reads.next_due().is_some_and(|due| due <= now)
    }

    /// The next read that would end a doubt. Answer it with [`Self::conclude`].
    pub fn next_lookup(&mut self, now: Instant) -> Option<Lookup> {
        loop {
            let (namespace, _) = self.reads.take(now)?;
            let began = self.clock.tick();
            let plane = self.zone.planes.get(&namespace);
            // The Pod watch may have ended the doubt while the plane waited.
            if let Some(plane) = plane.filter(|plane| plane.account.doubted_pods > 0) {
                self.being_read.insert(namespace.clone());
                return Some(Lookup { namespace, named: plane.named_pods(), began });
            }
        }
    }

    /// If the lookup failed, `finding` says after how long to make it again.
    pub fn conclude(&mut self, lookup: Lookup, finding: Result<Finding, Duration>, now: Instant) {
        let Lookup { namespace, began, .. } = lookup;
        let rest = *finding.as_ref().err().unwrap_or(&REST_AFTER_READ);
        self.being_read.remove(&namespace);
        self.reads.rest(namespace.clone(), now, now + rest);
        match finding {
            Ok(finding) => {
                self.edit(&namespace, now, |plane, moment| {
                    plane.put_finding(finding, began, moment)
                });
            }
            Err(_) => self.reads.ask(&namespace, now),
        }
    }

    /// Whether a plane is waiting for a read, or being read.
    pub fn has_doubt(&self) -> bool {
        self.reads.next_due().is_some() || !self.being_read.is_empty()
    }

    /// Changes a plane, which is made if need be, and queues its rebuild.
    fn edit(
        &mut self,
        namespace: &str,
        received: Instant,
        change: impl FnOnce(&mut Plane, Moment),
    ) {
        let planes = &self.zone.planes;
        let mut plane = planes.get_mut(namespace).unwrap_or_else(|| {
            planes
                .entry(namespace.into())
                .or_insert(Plane::new(&self.rules.scope, self.pods_may_be_old))
        });
        change(&mut plane, self.clock.tick());
        self.zone.skipped.fetch_add(std::mem::take(&mut plane.new_problems), Relaxed);
        self.rebuilds.ask(plane.key(), received);
    }
}
