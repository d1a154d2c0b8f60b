//! The objects that each feed has given us, and what its lists and events do to them.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;
use tracing::warn;

use super::index::Index;
use super::{Census, Zone};
use crate::model::event::Event;
use crate::model::object::{Arrival, Kind, Object, ObjectId};
use crate::model::scope::Scope;

struct Held {
    object: Option<Object>,
    problem: Option<Box<str>>,
    /// The last list that brought it.
    list: u32,
}

#[derive(Default)]
struct Feed {
    held: HashMap<ObjectId, Held>,
    list: u32,
    synced: bool,
    /// What a relist has changed so far. It waits for the list's end, since half
    /// a list can lack an endpoint that only moved from one slice to another.
    staged: Option<HashMap<ObjectId, Arrival>>,
}

pub struct Store {
    scope: Scope,
    feeds: Vec<Feed>,
    pub census: Census,
    pub index: Index,
}

impl Store {
    pub fn new(zone: Arc<Zone>, scope: Scope, feeds: usize) -> Self {
        let feeds = std::iter::repeat_with(Feed::default).take(feeds).collect();
        let index = Index::new(zone, scope.pods.is_some());
        Self { scope, feeds, census: Census::default(), index }
    }

    pub fn is_synced(&self) -> bool {
        self.feeds.iter().all(|feed| feed.synced)
    }

    pub fn handle(&mut self, index: usize, event: Event, at: Instant) {
        let feed = &mut self.feeds[index];
        match event {
            Event::Reset => {
                feed.list = feed.list.wrapping_add(1);
                feed.staged = feed.synced.then(HashMap::default);
            }
            Event::Apply(arrival) if !is_in_scope(&arrival, &self.scope) => {
                // A relist's sweep does this, all at once.
                if feed.staged.is_none() {
                    self.remove(index, &arrival.id);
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
            Event::Delete(arrival) => self.remove(index, &arrival.id),
            Event::Listed { .. } => self.finish_list(index, at),
        }
    }

    fn finish_list(&mut self, index: usize, at: Instant) {
        for (_, arrival) in self.feeds[index].staged.take().unwrap_or_default() {
            self.insert(index, arrival, at);
        }
        let feed = &mut self.feeds[index];
        feed.synced = true;
        let unlisted = feed.held.iter().filter(|(_, held)| held.list != feed.list);
        for id in unlisted.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove(index, &id);
        }
    }

    fn insert(&mut self, index: usize, Arrival { id, object, problem, .. }: Arrival, at: Instant) {
        let feed = &mut self.feeds[index];
        let held = Held { object: object.clone(), problem: problem.clone(), list: feed.list };
        let old = feed.held.insert(id.clone(), held);
        if let Some(cause) = &problem {
            self.census.unusable += 1;
            if old.as_ref().is_none_or(|old| old.problem != problem) {
                self.census.skipped += 1;
                warn!("skipping what can't be used of {:?} {}: {cause}", id.kind, id.key);
            }
        }
        if let Some(old) = old {
            self.unlink(old);
        }
        if let Some(object) = object {
            *self.census.count_of(&object) += 1;
            self.index.link(object, at);
        }
    }

    fn remove(&mut self, index: usize, id: &ObjectId) {
        if let Some(old) = self.feeds[index].held.remove(id) {
            self.unlink(old);
        }
    }

    fn unlink(&mut self, held: Held) {
        self.census.unusable -= usize::from(held.problem.is_some());
        if let Some(object) = held.object {
            *self.census.count_of(&object) -= 1;
            self.index.unlink(object);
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
