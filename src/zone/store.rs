//! The objects that each feed has given us, and what its lists and events do to them.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;
use tracing::warn;

use super::index::Index;
use super::{Census, Rules, Zone};
use crate::model::event::{Event, Moment};
use crate::model::object::{Arrival, Kind, Object, ObjectId};
use crate::model::scope::Scope;

struct Stored {
    object: Option<Object>,
    problem: Option<Box<str>>,
    /// The number of the last list that had it.
    list: u32,
}

#[derive(Default)]
struct FeedObjects {
    objects: HashMap<ObjectId, Stored>,
    /// The number of the feed's latest list. At that list's end, objects with another are gone.
    list: u32,
    /// When that list began.
    list_began: Moment,
    /// Whether its first list is complete.
    is_listed: bool,
    /// What a relist has changed so far. It waits for the list's end, since half
    /// a list can lack an endpoint that only moved from one slice to another.
    staged: Option<HashMap<ObjectId, Arrival>>,
}

pub struct Store {
    zone: Arc<Zone>,
    pub scope: Scope,
    feeds: Vec<FeedObjects>,
    /// The feed that watches Pods. Without one, every list is a snapshot of everything.
    pub pod_feed: Option<usize>,
    pub census: Census,
    pub index: Index,
}

impl Store {
    pub fn new(zone: Arc<Zone>, scope: Scope, rules: Rules, feeds: usize) -> Self {
        let feeds = std::iter::repeat_with(FeedObjects::default).take(feeds).collect();
        let index = Index::new(zone.clone(), rules, scope.pods.is_some());
        Self { zone, scope, feeds, pod_feed: None, census: Census::default(), index }
    }

    pub fn is_listed(&self) -> bool {
        self.feeds.iter().all(|feed| feed.is_listed)
    }

    pub fn handle(&mut self, feed_index: usize, event: Event, at: Instant) {
        let feed = &mut self.feeds[feed_index];
        match event {
            Event::Reset => {
                feed.list = feed.list.wrapping_add(1);
                feed.list_began = self.zone.evidence().advance();
                feed.staged = feed.is_listed.then(HashMap::default);
            }
            Event::Apply(arrival) if !is_in_scope(&arrival, &self.scope) => {
                // It may have been in scope before. During a relist it is left for the list's end,
                // which removes it together with all else that the list lacked.
                if feed.staged.is_none() {
                    self.remove(feed_index, &arrival.id, Some(&arrival), at);
                }
            }
            Event::Apply(arrival) => match (feed.objects.get_mut(&arrival.id), &mut feed.staged) {
                (Some(stored), _)
                    if stored.object == arrival.object && stored.problem == arrival.problem =>
                {
                    stored.list = feed.list;
                }
                (_, Some(staged)) => drop(staged.insert(arrival.id.clone(), arrival)),
                (_, None) => self.insert(feed_index, arrival, at),
            },
            Event::Delete(arrival) => self.remove(feed_index, &arrival.id, Some(&arrival), at),
            Event::Listed { version } => self.finish_list(feed_index, version, at),
        }
    }

    fn finish_list(&mut self, feed_index: usize, version: u64, at: Instant) {
        for (_, arrival) in self.feeds[feed_index].staged.take().unwrap_or_default() {
            self.insert(feed_index, arrival, at);
        }
        let feed = &mut self.feeds[feed_index];
        feed.is_listed = true;
        let unlisted = feed.objects.iter().filter(|(_, stored)| stored.list != feed.list);
        let gone: Vec<ObjectId> = unlisted.map(|(id, _)| id.clone()).collect();
        for id in gone {
            self.remove(feed_index, &id, None, at);
        }
        match self.pod_feed {
            None => self.zone.evidence().take_as_snapshot(),
            Some(pod_feed) if pod_feed == feed_index => {
                self.zone.evidence().pods_listed(self.feeds[feed_index].list_began, version);
            }
            Some(_) => {}
        }
    }

    fn insert(&mut self, feed_index: usize, arrival: Arrival, at: Instant) {
        let Arrival { id, version, object, problem } = arrival;
        let feed = &mut self.feeds[feed_index];
        let stored = Stored { object: object.clone(), problem: problem.clone(), list: feed.list };
        let old = feed.objects.insert(id.clone(), stored);
        if let Some(cause) = &problem {
            self.census.unusable += 1;
            if old.as_ref().is_none_or(|old| old.problem != problem) {
                self.census.skipped += 1;
                warn!("skipping what can't be used of {:?} {}: {cause}", id.kind, id.key);
            }
        }
        let old = old.and_then(|old| self.uncount(old));
        if let Some(object) = &object {
            *self.census.count_of(object) += 1;
        }
        match (old, object) {
            (_, Some(Object::Pod(pod))) => self.zone.evidence().pod_seen(pod),
            (_, Some(Object::Service(new))) => self.index.replace_service(&id.key, Some(new), at),
            (Some(Object::Slice(old)), Some(Object::Slice(new))) => {
                self.index.replace_slice(Some(old), Some(new), at);
            }
            (_, Some(Object::Slice(new))) => self.index.replace_slice(None, Some(new), at),
            (Some(old), None) => {
                // It still exists, but can't be used any more.
                let is_deleted = false;
                self.unlink(old, version, is_deleted, at);
            }
            (None, None) => {}
        }
    }

    /// `last` is the object's last state, unless a list showed that it is gone.
    fn remove(&mut self, feed_index: usize, id: &ObjectId, last: Option<&Arrival>, at: Instant) {
        let objects = &mut self.feeds[feed_index].objects;
        let Some(stored) = objects.remove(id) else { return };
        if objects.len() < objects.capacity() / 4 {
            objects.shrink_to(objects.len() * 2);
        }
        let Some(old) = self.uncount(stored) else { return };
        let last_state = last.and_then(|arrival| arrival.object.as_ref());
        // A Pod also leaves a watch by losing its labels. Only one past its grace period is known
        // to have been deleted.
        let is_deleted = matches!(last_state.unwrap_or(&old), Object::Pod(pod) if pod.past_grace);
        self.unlink(old, last.map_or(0, |arrival| arrival.version), is_deleted, at);
    }

    /// Takes an entry out of the census, and returns its object.
    fn uncount(&mut self, stored: Stored) -> Option<Object> {
        self.census.unusable -= usize::from(stored.problem.is_some());
        stored.object.inspect(|object| *self.census.count_of(object) -= 1)
    }

    /// Tells the index or the evidence that an object is gone. Only a Pod needs `version` and
    /// `is_deleted`.
    fn unlink(&mut self, old: Object, version: u64, is_deleted: bool, at: Instant) {
        match old {
            Object::Service(service) => self.index.replace_service(&service.key, None, at),
            Object::Slice(slice) => self.index.replace_slice(Some(slice), None, at),
            Object::Pod(pod) => self.zone.evidence().pod_left(&pod.key, version, is_deleted),
        }
    }
}

fn is_in_scope(arrival: &Arrival, scope: &Scope) -> bool {
    match &arrival.object {
        Some(Object::Service(service)) => scope.serves(service.key.name().as_bytes()),
        Some(Object::Slice(slice)) => scope.serves(slice.service.name().as_bytes()),
        Some(Object::Pod(pod)) => scope.pods.as_ref().is_some_and(|s| s.matches(&pod.labels)),
        // An unusable object is kept so that it is counted, unless we take none of its kind.
        None => arrival.id.kind != Kind::Pod || scope.pods.is_some(),
    }
}
