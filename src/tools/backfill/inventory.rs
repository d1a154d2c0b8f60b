//! The objects that the watches have brought, by namespace, and the Services that they changed.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::Settings;
use super::objects::{BackfillObject, BackfillPod, BackfillService, BackfillSlice, Watched};
use crate::model::event::{Batch, Event};
use crate::model::object::{Key, Kind, ObjectId};

#[derive(Default)]
pub struct Namespace {
    pub services: BTreeMap<Key, BackfillService>,
    pub pods: BTreeMap<Key, BackfillPod>,
    /// By their Service, and then by their own key.
    pub slices: BTreeMap<Key, BTreeMap<Key, BackfillSlice>>,
    service_of_slice: BTreeMap<Key, Key>,
}

/// Which objects one watch has brought.
#[derive(Default)]
struct FeedContents {
    held: HashSet<ObjectId>,
    /// During a list: the objects that we held before it, and that it hasn't brought yet. Those
    /// still here when it ends were deleted.
    unlisted: HashSet<ObjectId>,
    is_complete: bool,
}

pub struct Inventory {
    settings: Settings,
    namespaces: HashMap<String, Namespace>,
    feeds: Vec<FeedContents>,
    changed: HashSet<Key>,
    own_slices: usize,
    changed_own_slices: HashSet<Key>,
}

impl Inventory {
    pub fn new(settings: Settings, feeds: usize) -> Self {
        Self {
            settings,
            namespaces: HashMap::default(),
            feeds: (0..feeds).map(|_| FeedContents::default()).collect(),
            changed: HashSet::default(),
            own_slices: 0,
            changed_own_slices: HashSet::default(),
        }
    }

    /// Whether every feed has been listed, and none is in the middle of another list.
    pub fn is_complete(&self) -> bool {
        self.feeds.iter().all(|feed| feed.is_complete)
    }

    pub fn own_slices(&self) -> usize {
        self.own_slices
    }

    pub fn namespace(&self, name: &str) -> Option<&Namespace> {
        self.namespaces.get(name)
    }

    /// The Services that need a new plan since the last call.
    pub fn take_changed(&mut self) -> HashSet<Key> {
        std::mem::take(&mut self.changed)
    }

    /// The slices of ours that came, changed or went since the last call.
    pub fn take_changed_own_slices(&mut self) -> HashSet<Key> {
        std::mem::take(&mut self.changed_own_slices)
    }

    pub fn apply(&mut self, batch: Batch<Watched>) {
        for event in batch.events {
            let contents = &mut self.feeds[batch.feed];
            match event {
                Event::Reset => {
                    contents.is_complete = false;
                    contents.unlisted = contents.held.clone();
                }
                Event::Listed { .. } => {
                    contents.is_complete = true;
                    for id in std::mem::take(&mut contents.unlisted) {
                        self.replace(batch.feed, id, None);
                    }
                }
                Event::Apply(Watched { id, held, .. }) => self.replace(batch.feed, id, held),
                Event::Delete(Watched { id, .. }) => self.replace(batch.feed, id, None),
            }
        }
    }

    fn replace(&mut self, feed: usize, id: ObjectId, held: Option<BackfillObject>) {
        self.feeds[feed].unlisted.remove(&id);
        if self.feeds[feed].held.remove(&id) {
            self.remove(&id);
        }
        if let Some(held) = held.filter(|held| self.concerns_us(&id.key, held)) {
            self.insert(id.key.clone(), held);
            self.feeds[feed].held.insert(id);
        }
    }

    fn concerns_us(&self, key: &Key, held: &BackfillObject) -> bool {
        match held {
            BackfillObject::Service(_) => self.settings.covers(key.name()),
            BackfillObject::Slice(slice) => self.settings.covers(slice.slim.service.name()),
            BackfillObject::Pod(_) => true,
        }
    }

    fn insert(&mut self, key: Key, held: BackfillObject) {
        let namespace = self.namespaces.entry(key.namespace().into()).or_default();
        match held {
            BackfillObject::Service(service) => {
                self.changed.insert(key.clone());
                namespace.services.insert(key, service);
            }
            BackfillObject::Pod(pod) => {
                self.changed.extend(namespace.services_that_may_take(&pod));
                namespace.pods.insert(key, pod);
            }
            BackfillObject::Slice(slice) => {
                let service = slice.slim.service.clone();
                if slice.slim.manager == self.settings.manager() {
                    self.own_slices += 1;
                    self.changed_own_slices.insert(key.clone());
                }
                self.changed.insert(service.clone());
                namespace.service_of_slice.insert(key.clone(), service.clone());
                namespace.slices.entry(service).or_default().insert(key, slice);
            }
        }
    }

    fn remove(&mut self, ObjectId { kind, key }: &ObjectId) {
        let Some(namespace) = self.namespaces.get_mut(key.namespace()) else { return };
        match kind {
            Kind::Service => {
                namespace.services.remove(key);
                self.changed.insert(key.clone());
            }
            Kind::Pod => {
                if let Some(pod) = namespace.pods.remove(key) {
                    self.changed.extend(namespace.services_that_may_take(&pod));
                }
            }
            Kind::EndpointSlice => {
                if let Some(slice) = namespace.remove_slice(key) {
                    if slice.slim.manager == self.settings.manager() {
                        self.own_slices -= 1;
                        self.changed_own_slices.insert(key.clone());
                    }
                    self.changed.insert(slice.slim.service.clone());
                }
            }
        }
        if namespace.is_empty() {
            self.namespaces.remove(key.namespace());
        }
    }
}

impl Namespace {
    /// The Services whose plan may depend on this Pod. One with no selector counts, since
    /// `--selectorless` gives it every watched Pod.
    fn services_that_may_take(&self, pod: &BackfillPod) -> impl Iterator<Item = Key> {
        let may_take = |service: &BackfillService| {
            service.selection.selector.is_empty() || service.selection.selects(&pod.slim)
        };
        self.services
            .iter()
            .filter(move |(_, service)| may_take(service))
            .map(|(key, _)| key.clone())
    }

    fn remove_slice(&mut self, key: &Key) -> Option<BackfillSlice> {
        let service = self.service_of_slice.remove(key)?;
        let siblings = self.slices.get_mut(&service)?;
        let slice = siblings.remove(key);
        if siblings.is_empty() {
            self.slices.remove(&service);
        }
        slice
    }

    fn is_empty(&self) -> bool {
        self.services.is_empty() && self.pods.is_empty() && self.slices.is_empty()
    }
}
