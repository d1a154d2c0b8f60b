//! The zone's one writer. It stores every event at once, and decides when each
//! Service is rebuilt, so that a large or busy one can't hold up the others.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::publisher::{MAX_ENDPOINTS, Publisher};
use super::store::Store;
use super::unlabelled::Searches;
use super::{Census, Rules, Zone, lookups};
use crate::model::event::{Batch, Finding, Lookup};
use crate::model::object::Key;
use crate::model::scope::Scope;
use crate::model::selector::Selector;

/// A Service with more endpoints than this rests between rebuilds.
const LARGE_SERVICE: usize = 100;
/// Far more than rebuilding costs for each endpoint, so the writer is mostly free.
const REST_PER_ENDPOINT: Duration = Duration::from_micros(25);
/// Bounds the scratch memory of a first sync.
const SERVICES_PER_PASS: usize = 512;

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
            store: Store::new(zone.clone(), scope, rules.clone(), feeds),
            publisher: Publisher::new(zone.clone(), rules),
            zone,
            changed: HashMap::default(),
            resting_until: HashMap::default(),
            serving: false,
        }
    }

    /// Says that a feed watches Pods, and that each of its lists is a consistent read which
    /// begins after its `Reset`.
    pub fn set_pod_feed(&mut self, feed: usize) {
        self.store.pod_feed = Some(feed);
    }

    /// Says that the feeds skip the controller's slices that lack the headless label.
    pub fn expect_unlabelled_slices(&mut self) {
        self.store.index.searches = Some(Searches::default());
    }

    pub fn watched_pods(&self) -> Option<&Selector> {
        self.store.scope.pods.as_ref()
    }

    pub fn apply(&mut self, batch: Batch) {
        for event in batch.events {
            self.store.handle(batch.feed, event, batch.received);
        }
        self.note_changes(batch.received);
    }

    /// The next read that would settle a doubt. Answer it with [`Self::conclude`].
    pub fn next_lookup(&mut self, now: Instant) -> Option<Lookup> {
        // Until then, the lists may yet settle it.
        if !self.is_listed() {
            return None;
        }
        let watched = self.store.scope.pods.as_ref();
        let lookup = lookups::next(&self.zone, &mut self.store.index, watched, now);
        self.note_changes(now);
        lookup
    }

    /// `finding` is `None` if the lookup failed.
    pub fn conclude(&mut self, lookup: Lookup, finding: Option<Finding>, now: Instant) {
        lookups::conclude(&self.zone, &mut self.store.index, lookup, finding, now);
        self.note_changes(now);
    }

    pub fn wants_lookups(&self, now: Instant) -> bool {
        let searches = self.store.index.searches.as_ref();
        self.zone.evidence().waiting_reads() > 0 || searches.is_some_and(|s| s.is_any_due(now))
    }

    fn note_changes(&mut self, received: Instant) {
        self.store.index.follow_evidence();
        for key in std::mem::take(&mut self.store.index.touched) {
            self.changed.entry(key).or_insert(received);
        }
    }

    /// Whether every feed has been listed.
    pub fn is_listed(&self) -> bool {
        self.store.is_synced()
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
        let waiting_reads = self.zone.evidence().waiting_reads();
        let lag = self.zone.lag();
        *self.zone.census.lock().unwrap_or_else(PoisonError::into_inner) = Census {
            waiting_reads,
            members: self.publisher.members,
            lagging: lag.members,
            lagging_since: lag.oldest(),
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
