//! The zone's one writer. It stores every event at once, and publishes in short turns.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::addresses::Addresses;
use super::publisher::Publisher;
use super::schedule::{ENDPOINTS_PER_TURN, PendingRebuild, Schedule};
use super::store::Store;
use super::unlabelled::Searches;
use super::{Census, Rules, Sources, Zone, lookups};
use crate::model::event::{Batch, Finding, Lookup};
use crate::model::object::Key;
use crate::model::scope::Scope;
use crate::model::selector::Selector;

/// Bounds the scratch memory of a first sync.
const SERVICES_PER_PASS: usize = 512;
const FREE_OLD_VIEWS_EVERY: Duration = Duration::from_secs(1);

pub struct Writer {
    zone: Arc<Zone>,
    store: Store,
    publisher: Publisher,
    addresses: Addresses,
    schedule: Schedule,
    free_old_views_at: Option<Instant>,
    serving: bool,
}

impl Writer {
    pub fn new(zone: Arc<Zone>, scope: Scope, rules: Rules, feeds: usize) -> Self {
        Self {
            store: Store::new(zone.clone(), scope, rules.clone(), feeds),
            publisher: Publisher::new(zone.clone(), rules),
            addresses: Addresses::new(zone.clone()),
            zone,
            schedule: Schedule::default(),
            free_old_views_at: None,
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

    /// The next read that would end a doubt. Answer it with [`Self::conclude`].
    pub fn next_lookup(&mut self, now: Instant) -> Option<Lookup> {
        // A list that is still under way may answer the question, and spare the lookup.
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
            self.schedule.note(key, received);
        }
    }

    /// Whether every feed has been listed.
    pub fn is_listed(&self) -> bool {
        self.store.is_listed()
    }

    /// Whether every feed has been listed and published.
    pub fn is_serving(&self) -> bool {
        self.serving
    }

    /// Takes one turn at publishing, or does all of the first sync. Returns when the changes
    /// that it published were received; the first sync has no such time.
    pub fn publish(&mut self, now: Instant) -> Vec<Instant> {
        let mut received = Vec::new();
        if self.serving {
            received = self.take_turn(now);
        } else if self.store.is_listed() {
            self.publish_everything(now);
            self.serving = true;
        }
        self.take_census();
        received
    }

    /// When `publish` next has work to do, if no event comes first.
    pub fn next_due(&self) -> Option<Instant> {
        // The first sync has every Service waiting, and to go through them all after each event
        // would make it quadratic.
        if !self.serving {
            return None;
        }
        [self.schedule.next_due(), self.addresses.waiting_since()].into_iter().flatten().min()
    }

    fn publish_everything(&mut self, now: Instant) {
        // Every address is about to be settled anyway.
        self.store.index.moved = Default::default();
        let mut services = self.schedule.take_all();
        // Most addresses are claimed in one namespace only. With a namespace's Services in the same
        // pass, such an address is settled once.
        services.sort_unstable_by(|a, b| a.namespace_bytes().cmp(b.namespace_bytes()));
        for pass in services.chunks(SERVICES_PER_PASS) {
            self.rebuild(pass.iter().cloned().collect(), now);
            self.addresses.work(usize::MAX);
        }
    }

    fn take_turn(&mut self, now: Instant) -> Vec<Instant> {
        let turn = self.schedule.take_turn(now, |service| {
            let size = self.zone.sources.read(service, Sources::weight);
            (!self.addresses.is_busy(service)).then_some(size)
        });
        for group in &turn {
            self.rebuild(group.iter().map(|change| change.service.clone()).collect(), now);
        }
        self.addresses.work(ENDPOINTS_PER_TURN);
        self.addresses.settle_again(std::mem::take(&mut self.store.index.moved));

        let has_large = turn.iter().flatten().any(PendingRebuild::is_large);
        if has_large || self.free_old_views_at.is_none_or(|due| due <= now) {
            self.zone.free_old_views();
            self.free_old_views_at = Some(now + FREE_OLD_VIEWS_EVERY);
        }
        turn.iter().flatten().map(|change| change.received).collect()
    }

    fn rebuild(&mut self, services: HashSet<Key>, now: Instant) {
        let claims = self.publisher.publish(&services, now);
        self.addresses.queue(services, claims, now);
    }

    fn take_census(&self) {
        let waiting_reads = self.zone.evidence().waiting_reads();
        let lag = self.zone.lag();
        *self.zone.census.lock().unwrap_or_else(PoisonError::into_inner) = Census {
            waiting_reads,
            members: self.publisher.members,
            lagging: lag.members,
            lagging_since: lag.oldest(),
            unusable: self.store.census.unusable + self.publisher.past_a_limit(),
            ..self.store.census
        };
    }
}
