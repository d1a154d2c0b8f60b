//! Takes each feed's events and lists to the planes that they belong in.

use std::sync::Arc;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Writer;
use crate::model::event::{Batch, Coverage, Event, Moment};
use crate::model::object::{Arrival, Kind, Object};
use crate::model::scope::Scope;
use crate::zone::Namespace;

pub struct FeedState {
    coverage: Coverage,
    /// Whether its first list is complete.
    pub is_listed: bool,
    /// The list under way. It waits for its end, since half a list can lack an endpoint that only
    /// moved from one slice to another.
    list: Option<List>,
    /// When its last list began, if that may have been old and the feed has yet to catch up.
    unproven: Option<Moment>,
}

struct List {
    began: Moment,
    is_from_cache: bool,
    objects: HashMap<Namespace, Vec<Arrival>>,
}

impl FeedState {
    pub fn new(coverage: Coverage) -> Self {
        Self { coverage, is_listed: false, list: None, unproven: None }
    }
}

impl Writer {
    pub fn apply(&mut self, Batch { feed, events, received }: Batch) {
        for event in events {
            match event {
                Event::Reset => {
                    let list = List {
                        began: self.clock.tick(),
                        is_from_cache: false,
                        objects: HashMap::default(),
                    };
                    self.feeds[feed].list = Some(list);
                }
                Event::FromCache => {
                    self.feeds[feed].list.iter_mut().for_each(|list| list.is_from_cache = true);
                }
                Event::CaughtUp => self.catch_up(feed, received),
                Event::Apply(arrival) if self.feeds[feed].list.is_some() => {
                    self.stage(feed, arrival)
                }
                Event::Apply(mut arrival) => {
                    let exists = is_in_scope(&arrival, &self.rules.scope);
                    if exists {
                        shrink(&mut arrival, &self.rules.scope);
                    }
                    self.change(feed, arrival, exists, received);
                }
                Event::Delete(arrival) => self.change(feed, arrival, false, received),
                Event::Listed { version } => self.finish_list(feed, version, received),
            }
        }
    }

    /// Unless the object `exists` in our scope, `arrival` is its last state.
    fn change(&mut self, feed: usize, arrival: Arrival, exists: bool, received: Instant) {
        let key = arrival.id.key.clone();
        let is_of_pod_watch = self.feeds[feed].coverage == Coverage::Kind(Kind::Pod);
        // With a pattern that the API server can't filter by, most events are of this kind.
        let is_held = || {
            let plane = self.zone.planes.get(key.namespace());
            plane.is_some_and(|p| {
                p.object(&arrival.id).is_some() || p.problems.contains_key(&arrival.id)
            })
        };
        if !exists && !is_of_pod_watch && !is_held() {
            return;
        }
        self.edit(key.namespace(), received, |plane, now| {
            if let (false, Some(Object::Pod(pod))) = (exists, &arrival.object) {
                plane.note_departure(pod);
            }
            if !is_of_pod_watch || plane.admit_pod_event(arrival.version, now) {
                plane.put(if exists { arrival } else { Arrival::empty(arrival.id) }, now);
            }
        });
    }

    fn stage(&mut self, feed: usize, mut arrival: Arrival) {
        let Some(list) = &mut self.feeds[feed].list else { return };
        if !is_in_scope(&arrival, &self.rules.scope) {
            return;
        }
        shrink(&mut arrival, &self.rules.scope);
        // Most of a relist is what we hold already, and to share that keeps memory from doubling.
        let plane = self.zone.planes.get(arrival.id.key.namespace());
        let held = plane.and_then(|plane| plane.object(&arrival.id));
        if held == arrival.object {
            arrival.object = held;
        }
        list.objects.entry(arrival.id.key.namespace().into()).or_default().push(arrival);
    }

    fn finish_list(&mut self, feed: usize, version: u64, received: Instant) {
        let is_first = !std::mem::replace(&mut self.feeds[feed].is_listed, true);
        let Some(List { began, is_from_cache, mut objects }) = self.feeds[feed].list.take() else {
            return;
        };
        if self.feeds[feed].coverage == Coverage::Kind(Kind::Pod) {
            self.feeds[feed].unproven = is_from_cache.then_some(began);
            // A later list is no older than what we held, and so is like a late watch.
            self.pods_may_be_old = is_from_cache && (is_first || self.pods_may_be_old);
        }
        for plane in &self.zone.planes {
            objects.entry(plane.key().clone()).or_default();
        }
        let coverage = self.feeds[feed].coverage.clone();
        for (namespace, list) in objects {
            self.edit(&namespace, received, |plane, now| match &coverage {
                Coverage::Kind(Kind::Pod) if is_from_cache => {
                    plane.put_cached_pods(list, version, now);
                    plane.pods_may_be_old |= is_first;
                }
                Coverage::Kind(Kind::Pod) => plane.put_pods(list, began, version, now),
                Coverage::Snapshot => {
                    plane.put_list(list, |_| true, now);
                    plane.take_as_snapshot(now);
                }
                _ => plane.put_list(list, |id| coverage.covers(id), now),
            });
        }
    }

    /// The Pods are now as new as a consistent list would have been.
    fn catch_up(&mut self, feed: usize, received: Instant) {
        let Some(began) = self.feeds[feed].unproven.take() else { return };
        self.pods_may_be_old = false;
        for mut plane in self.zone.planes.iter_mut() {
            plane.note_read(began);
            if plane.account.doubted_pods > 0 {
                self.rebuilds.ask(plane.key(), received);
            }
        }
    }
}

fn is_in_scope(arrival: &Arrival, scope: &Scope) -> bool {
    match &arrival.object {
        Some(Object::Service(service)) => scope.serves(service.key.name_bytes()),
        Some(Object::Slice(slice)) => scope.serves(slice.service.name_bytes()),
        Some(Object::Pod(pod)) => scope.pods.as_ref().is_some_and(|s| s.matches(&pod.labels)),
        // An unusable object is kept so that it is counted, unless we take none of its kind.
        None => arrival.id.kind != Kind::Pod || scope.pods.is_some(),
    }
}

/// Readies a new object for keeping. Keys repeat from one object to the next, and in a relist. The
/// decoder doesn't share them, since with a prefix most of what it decodes is never kept.
fn shrink(arrival: &mut Arrival, scope: &Scope) -> Option<()> {
    arrival.id.key.share();
    match arrival.object.as_mut()? {
        Object::Service(service) => Arc::get_mut(service)?.key.share(),
        Object::Pod(pod) => {
            let pod = Arc::get_mut(pod)?;
            pod.key.share();
            pod.member.iter_mut().for_each(|(service, _)| service.share());
        }
        Object::Slice(slice) => {
            let slice = Arc::get_mut(slice)?;
            slice.key.share();
            slice.service.share();
            for endpoint in &mut slice.endpoints {
                // With no Pods to judge it by, nothing reads which Pod it names.
                endpoint.pod.take_if(|_| scope.pods.is_none());
                endpoint.pod.iter_mut().for_each(|(pod, _)| pod.share());
            }
        }
    }
    Some(())
}
