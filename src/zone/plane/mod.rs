//! One namespace's objects, and what events, lists and reads do to them.

mod endings;
mod verdicts;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tracing::warn;

use super::account::Account;
use super::judge::Flaw;
use super::published::Footprint;
use crate::model::event::Moment;
use crate::model::object::{
    Arrival, Key, Kind, Object, ObjectId, Pod, Selection, Service, Slice, Uid,
};
use crate::model::scope::Scope;

pub use verdicts::HeldSlice;
pub(super) use verdicts::is_listable;

/// A namespace, which in a management cluster holds one hosted control plane.
#[derive(Clone, Default)]
pub struct Plane {
    pub(super) judged: Judged,
    pub services: HashMap<Key, Arc<Service>>,
    pub slices: HashMap<Key, HeldSlice>,
    /// Those that `--pod-selector` matches.
    pub pods: HashMap<Key, Arc<Pod>>,
    /// Why each object can't be used, or only in part.
    pub(super) problems: HashMap<ObjectId, Box<str>>,
    /// How many of those are new since the writer last took this count.
    pub(super) new_problems: u64,

    endings: endings::Endings,
    /// The endpoints that the controller has taken out, by their Service and their Pod's name.
    withdrawals: HashMap<(Key, Key), (Uid, Moment)>,
    /// When the latest consistent read of the Pods began. They are newer than all that came before.
    read_began: Moment,
    /// The first Pods came from the API server's cache, and nothing has shown how old that was. So one
    /// that the controller doesn't list may be one that it withdrew before we started.
    pub(super) pods_may_be_old: bool,
    /// The Pods have every change up to this `resourceVersion`.
    pods_version: u64,
    /// When `pods_version` was set.
    pods_changed: Moment,

    /// What the last rebuild found, and what it published.
    pub account: Account,
    pub(super) footprint: Footprint,
}

/// The Services whose endpoints are judged.
///
/// A cluster IP's endpoints bear on no answer, but show whether the controller is late. In the whole
/// zone most of them name Pods that we don't watch, and each change to one would cost a read.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Judged {
    #[default]
    Headless,
    All,
}

impl Judged {
    pub(super) fn selection_of(self, service: &Service) -> Option<&Selection> {
        service.selection().filter(|_| self == Self::All || service.is_headless())
    }
}

impl Plane {
    pub(super) fn new(scope: &Scope, pods_may_be_old: bool) -> Box<Self> {
        let judged = if scope.is_whole_zone() { Judged::Headless } else { Judged::All };
        Box::new(Self { judged, pods_may_be_old, ..Self::default() })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids().next().is_none()
    }

    pub(super) fn object(&self, ObjectId { kind, key }: &ObjectId) -> Option<Object> {
        match kind {
            Kind::Service => self.services.get(key).cloned().map(Object::Service),
            Kind::EndpointSlice => self.slices.get(key).map(|h| Object::Slice(h.slice.clone())),
            Kind::Pod => self.pods.get(key).cloned().map(Object::Pod),
        }
    }

    fn ids(&self) -> impl Iterator<Item = ObjectId> {
        let id = |kind: Kind| move |key: &Key| ObjectId { kind, key: key.clone() };
        (self.services.keys().map(id(Kind::Service)))
            .chain(self.slices.keys().map(id(Kind::EndpointSlice)))
            .chain(self.pods.keys().map(id(Kind::Pod)))
            .chain(self.problems.keys().cloned())
    }

    /// Stores an object in the place of any with its name. An empty arrival removes that.
    pub(super) fn put(&mut self, arrival: Arrival, now: Moment) {
        let Arrival { id, object, problem, .. } = arrival;
        self.note_problem(&id, problem);
        match (object, id.kind) {
            (Some(Object::Service(service)), _) => self.put_service(service, now),
            (Some(Object::Slice(slice)), _) => self.put_slice(&id.key, Some(slice), now),
            (Some(Object::Pod(pod)), _) => self.put_pod(pod),
            (None, Kind::Service) => drop(self.services.remove(&id.key)),
            (None, Kind::EndpointSlice) => self.put_slice(&id.key, None, now),
            (None, Kind::Pod) => drop(self.pods.remove(&id.key)),
        }
    }

    /// Makes `list` all that we hold of what it `covers`.
    pub(super) fn put_list(
        &mut self,
        list: Vec<Arrival>,
        covers: impl Fn(&ObjectId) -> bool,
        now: Moment,
    ) {
        let listed: HashSet<&ObjectId> = list.iter().map(|arrival| &arrival.id).collect();
        let gone: Vec<_> = self.ids().filter(|id| covers(id) && !listed.contains(id)).collect();
        for arrival in gone.into_iter().map(Arrival::empty).chain(list) {
            self.put(arrival, now);
        }
    }

    /// Takes a consistent read of the Pods, or a list of them.
    pub(super) fn put_pods(
        &mut self,
        pods: Vec<Arrival>,
        began: Moment,
        version: u64,
        now: Moment,
    ) {
        // A lower version alone doesn't make the read the older, since etcd may have been restored.
        let is_overtaken = self.pods_changed > began && self.pods_version > version;
        if !is_overtaken {
            self.replace_pods(pods, version, now);
        }
        self.note_read(began);
    }

    /// Takes a list of Pods that may be old. A read may have got ahead of it.
    pub(super) fn put_cached_pods(&mut self, pods: Vec<Arrival>, version: u64, now: Moment) {
        if version >= self.pods_version {
            self.replace_pods(pods, version, now);
        }
    }

    fn replace_pods(&mut self, pods: Vec<Arrival>, version: u64, now: Moment) {
        self.put_list(pods, |id| id.kind == Kind::Pod, now);
        self.pods_version = version;
        self.pods_changed = now;
    }

    /// The Pods are newer than all that came before `began`.
    pub(super) fn note_read(&mut self, began: Moment) {
        self.read_began = self.read_began.max(began);
        self.pods_may_be_old = false;
    }

    /// Whether an event of the Pod watch is news. It isn't if a read has got ahead of the watch.
    pub(super) fn admit_pod_event(&mut self, version: u64, now: Moment) -> bool {
        let is_news = version > self.pods_version;
        if is_news {
            self.pods_version = version;
            self.pods_changed = now;
        }
        is_news
    }

    /// A Pod also leaves a watch by losing its labels, so only its last state can show an end.
    pub(super) fn note_departure(&mut self, last_state: &Pod) {
        if last_state.past_grace || last_state.finished {
            let flaw = if last_state.past_grace { Flaw::Deleted } else { Flaw::Finished };
            self.endings.note(last_state, None, flaw);
        }
    }

    fn put_pod(&mut self, pod: Arc<Pod>) {
        let Some(old) = self.pods.insert(pod.key.clone(), pod.clone()) else { return };
        if old.uid != pod.uid {
            return self.endings.note(&old, None, Flaw::Replaced);
        }
        for left in old.addresses.iter().filter(|address| !pod.addresses.contains(address)) {
            self.endings.note(&old, Some(*left), Flaw::Moved);
        }
    }

    fn put_service(&mut self, service: Arc<Service>, now: Moment) {
        let old = self.services.insert(service.key.clone(), service.clone());
        let criteria = |service: &Service| service.selection().map(Selection::criteria);
        if old.is_some_and(|old| criteria(&old) != criteria(&service)) {
            let slices = self.slices.values_mut().filter(|held| held.slice.service == service.key);
            slices.for_each(|held| held.reopen(now));
        }
    }

    fn put_slice(&mut self, key: &Key, slice: Option<Arc<Slice>>, now: Moment) {
        let old = self.slices.remove(key);
        let new = slice.map(|slice| HeldSlice::new(slice, old.as_ref(), now));
        if let Some(old) = old.filter(|old| old.slice.is_controllers()) {
            for (pod, uid) in old.withdrawn_by(new.as_ref()) {
                self.withdrawals.insert((old.slice.service.clone(), pod.clone()), (*uid, now));
            }
        }
        self.slices.extend(new.map(|held| (held.slice.key.clone(), held)));
    }

    fn note_problem(&mut self, id: &ObjectId, problem: Option<Box<str>>) {
        let Some(cause) = problem else {
            self.problems.remove(id);
            return;
        };
        if self.problems.get(id) != Some(&cause) {
            warn!(kind = ?id.kind, object = %id.key, %cause, "skipping what can't be used");
            self.new_problems += 1;
            self.problems.insert(id.clone(), cause);
        }
    }
}
