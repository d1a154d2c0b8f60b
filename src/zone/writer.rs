//! The zone's one writer. It stores every event at once, and decides when each
//! Service is rebuilt, so that a large or busy one can't hold up the others.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::publisher::{MAX_ENDPOINTS, Publisher};
use super::store::Store;
use super::{Census, Rules, Zone};
use crate::model::event::Batch;
use crate::model::object::Key;
use crate::model::scope::Scope;

/// A Service with more endpoints than this rests between rebuilds.
const LARGE_SERVICE: usize = 100;
/// Far more than rebuilding costs for each endpoint, so the writer is mostly free.
const REST_PER_ENDPOINT: Duration = Duration::from_micros(25);
/// Bounds the scratch memory of a first sync.
const SERVICES_PER_PASS: usize = 4096;

pub struct Writer {
    zone: Arc<Zone>,
    store: Store,
    publisher: Publisher,
    /// When the oldest unpublished change to each Service was received.
    changed: HashMap<Key, Instant>,
    resting_until: HashMap<Key, Instant>,
    serving: bool,
}

impl Writer {
    pub fn new(zone: Arc<Zone>, scope: Scope, rules: Rules, feeds: usize) -> Self {
        Self {
            store: Store::new(zone.clone(), scope, feeds),
            publisher: Publisher::new(zone.clone(), rules),
            zone,
            changed: HashMap::default(),
            resting_until: HashMap::default(),
            serving: false,
        }
    }

    pub fn apply(&mut self, batch: Batch) {
        for event in batch.events {
            self.store.handle(batch.feed, event, batch.received);
        }
        for key in std::mem::take(&mut self.store.index.touched) {
            self.changed.entry(key).or_insert(batch.received);
        }
    }

    /// Rebuilds the Services with a slice that the Pods can now judge, or no longer can.
    pub fn set_pods_blind_since(&mut self, since: Option<Instant>) {
        let mut stored = self.zone.pods_blind_since.lock().unwrap_or_else(PoisonError::into_inner);
        let before = std::mem::replace(&mut *stored, since);
        drop(stored);
        let Some(earlier) = before.into_iter().chain(since).min().filter(|_| before != since)
        else {
            return;
        };
        for sources in self.zone.sources.iter() {
            if sources.slices.iter().any(|received| received.at > earlier) {
                self.changed.entry(sources.key().clone()).or_insert_with(Instant::now);
            }
        }
    }

    /// Whether every feed has been listed and published.
    pub fn is_serving(&self) -> bool {
        self.serving
    }

    /// Publishes every small Service that changed, and one large one that has
    /// rested. Returns when their changes were received; the first sync has no such time.
    pub fn publish(&mut self, now: Instant) -> Vec<Instant> {
        let mut received = Vec::new();
        if self.store.is_synced() {
            let due = self.take_due(now);
            for pass in due.chunks(SERVICES_PER_PASS) {
                let services: Vec<Key> = pass.iter().map(|(key, _)| key.clone()).collect();
                self.publisher.publish(&services, std::mem::take(&mut self.store.index.moved), now);
            }
            self.publisher.publish(&[], std::mem::take(&mut self.store.index.moved), now);
            if std::mem::replace(&mut self.serving, true) {
                received.extend(due.iter().map(|(_, at)| at));
            }
        }
        *self.zone.census.lock().unwrap_or_else(PoisonError::into_inner) = Census {
            members: self.publisher.members,
            lagging: self.publisher.lag.members,
            lagging_since: self.publisher.lag.oldest(),
            unusable: self.store.census.unusable + self.publisher.oversized(),
            ..self.store.census
        };
        received
    }

    /// When `publish` next has work to do, if no event comes first.
    pub fn next_due(&self) -> Option<Instant> {
        let waiting = self.serving.then_some(&self.changed)?;
        waiting.iter().map(|(key, at)| *self.resting_until.get(key).unwrap_or(at)).min()
    }

    fn take_due(&mut self, now: Instant) -> Vec<(Key, Instant)> {
        let mut due: Vec<_> = std::mem::take(&mut self.changed).into_iter().collect();
        if !self.serving {
            return due;
        }
        self.resting_until.retain(|_, until| *until > now);
        let size = |key: &Key| self.zone.sources.get(key).map_or(0, |s| s.endpoint_count());
        self.changed.extend(due.extract_if(.., |(key, _)| size(key) > LARGE_SERVICE));
        // Small Services go first, and alone. The longest wait overrides that, so none starves.
        let rested = self.changed.iter().filter(|(key, _)| !self.resting_until.contains_key(*key));
        if let Some((key, at)) = rested.min_by_key(|(_, at)| **at).map(|(k, at)| (k.clone(), *at)) {
            let rest = REST_PER_ENDPOINT * size(&key).min(MAX_ENDPOINTS) as u32;
            if due.is_empty() || now > at + rest {
                self.changed.remove(&key);
                self.resting_until.insert(key.clone(), now + rest);
                due.push((key, at));
            }
        }
        due
    }
}
