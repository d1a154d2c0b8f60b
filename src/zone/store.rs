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
    /// The last list that brought it.
    list: u32,
}

#[derive(Default)]
struct FeedObjects {
    held: HashMap<ObjectId, Stored>,
    list: u32,
    /// When that list began.
    list_began: Moment,
    synced: bool,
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

    pub fn is_synced(&self) -> bool {
        self.feeds.iter().all(|feed| feed.synced)
    }

    pub fn handle(&mut self, index: usize, event: Event, at: Instant) {
        let feed = &mut self.feeds[index];
        match event {
            Event::Reset => {
                feed.list = feed.list.wrapping_add(1);
                feed.list_began = self.zone.evidence().advance();
                feed.staged = feed.synced.then(HashMap::default);
            }
            Event::Apply(arrival) if !is_in_scope(&arrival, &self.scope) => {
                // A relist's sweep does this, all at once.
                if feed.staged.is_none() {
                    self.remove(index, &arrival.id, Some(&arrival), at);
                }
            }
            Event::Apply(arrival) => match (feed.held.get_mut(&arrival.id), &mut feed.staged) {
                (Some(held), _)
                    if held.object == arrival.object && held.problem == arrival.problem =>
                {
                    held.list = feed.list;
                }
                (_, Some(staged)) => drop(staged.insert(arrival.id.clone(), arrival)),
                (_, None) => self.insert(index, arrival, at),
            },
            Event::Delete(arrival) => self.remove(index, &arrival.id, Some(&arrival), at),
            Event::Listed { version } => self.finish_list(index, version, at),
        }
    }

    fn finish_list(&mut self, index: usize, version: u64, at: Instant) {
        for (_, arrival) in self.feeds[index].staged.take().unwrap_or_default() {
            self.insert(index, arrival, at);
        }
        let feed = &mut self.feeds[index];
        feed.synced = true;
        let unlisted = feed.held.iter().filter(|(_, held)| held.list != feed.list);
        for id in unlisted.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove(index, &id, None, at);
        }
        match self.pod_feed {
            None => self.zone.evidence().take_as_snapshot(),
            Some(pod_feed) if pod_feed == index => {
                self.zone.evidence().pods_listed(self.feeds[index].list_began, version);
            }
            Some(_) => {}
        }
    }

    fn insert(&mut self, index: usize, arrival: Arrival, at: Instant) {
        let Arrival { id, version, object, problem } = arrival;
        let feed = &mut self.feeds[index];
        let held = Stored { object: object.clone(), problem: problem.clone(), list: feed.list };
        let old = feed.held.insert(id.clone(), held);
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
            (Some(old), None) => self.unlink(old, version, false, at),
            (None, None) => {}
        }
    }

    /// `last` is the object's last state, unless a list showed that it is gone.
    fn remove(&mut self, index: usize, id: &ObjectId, last: Option<&Arrival>, at: Instant) {
        let all_held = &mut self.feeds[index].held;
        let Some(held) = all_held.remove(id) else { return };
        if all_held.len() < all_held.capacity() / 4 {
            all_held.shrink_to(all_held.len() * 2);
        }
        let Some(old) = self.uncount(held) else { return };
        let last_state = last.and_then(|arrival| arrival.object.as_ref());
        let past_grace = matches!(last_state.unwrap_or(&old), Object::Pod(pod) if pod.past_grace);
        self.unlink(old, last.map_or(0, |arrival| arrival.version), past_grace, at);
    }

    fn uncount(&mut self, held: Stored) -> Option<Object> {
        self.census.unusable -= usize::from(held.problem.is_some());
        held.object.inspect(|object| *self.census.count_of(object) -= 1)
    }

    fn unlink(&mut self, old: Object, version: u64, past_grace: bool, at: Instant) {
        match old {
            Object::Service(service) => self.index.replace_service(&service.key, None, at),
            Object::Slice(slice) => self.index.replace_slice(Some(slice), None, at),
            Object::Pod(pod) => self.zone.evidence().pod_left(&pod.key, version, past_grace),
        }
    }
}

fn is_in_scope(arrival: &Arrival, scope: &Scope) -> bool {
    match &arrival.object {
        Some(Object::Service(service)) => scope.serves(service.key.name().as_bytes()),
        Some(Object::Slice(slice)) => scope.serves(slice.service.name().as_bytes()),
        Some(Object::Pod(pod)) => scope.pods.as_ref().is_some_and(|s| s.matches(&pod.labels)),
        None => arrival.id.kind != Kind::Pod || scope.pods.is_some(),
    }
}
