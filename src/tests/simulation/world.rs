//! The truth, and those who write it down: kubelets, Pods, the controller and the garbage
//! collector. Each acts only when a step says so, and is late for as long as none does.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::{
    ADDRESSES, Address, Endpoint, Key, Member, Object, Place, Pod, SECONDARY, Service, Uid,
};
use super::store::{Position, Store};

/// Something that happens to one member. Where it makes no sense, nothing happens.
#[derive(Clone, Copy, Debug)]
pub enum Act {
    /// A new Pod replaces any old one, at this address or the next free one. Its status is empty.
    Start(Address),
    /// The Pod gets another address under the same UID, and nobody is told yet.
    Move(Address),
    /// Its sandbox stops, and the kubelet takes the address out of its status.
    Lose,
    /// The kubelet writes the Pod's address into its status.
    Report,
    /// The Pod writes its own slice.
    Register,
    /// Its own slice names an address where it isn't: one that it has left, or another's.
    Claim(Address),
    Ready(bool),
    /// A write to the Pod that changes nothing of interest.
    Touch,
    Finish,
    Delete,
    /// The controller's cache catches up with this Pod.
    Observe,
    /// The controller's cache has the Pod as it was so many writes ago.
    Replay(usize),
    /// The controller writes the whole slices of this member's Services, from its cache.
    Reconcile,
    DeleteClientSlice,
    /// The member's subdomain gets a port that no slice has.
    AddPort,
    /// The member's subdomain is deleted and made anew.
    Recreate,
    /// The garbage collector deletes the member's own slice, if its Pod is gone.
    Collect,
}

/// Where a member is, as last told to the API server by its kubelet or by its own slice.
#[derive(Clone, Copy, Default)]
pub struct Truth {
    pub place: Option<Place>,
    /// The last write that told where it is, or that a Pod came or went.
    pub since: Position,
}

#[derive(Default)]
pub struct World {
    truths: BTreeMap<Member, Truth>,
    running: BTreeMap<Member, Place>,
    visited: BTreeSet<Place>,
    controller_cache: BTreeMap<Member, Pod>,
    last_uid: Uid,
}

impl World {
    pub fn new(store: &mut Store) -> Self {
        for service in Service::all() {
            store.write(Key::Service(service), Some(Object::Service { has_metrics_port: false }));
        }
        Self::default()
    }

    pub fn truth(&self, member: Member) -> Truth {
        self.truths.get(&member).copied().unwrap_or_default()
    }

    pub fn act(&mut self, store: &mut Store, member: Member, act: Act) {
        let pod = store.pod(member, store.head());
        let running = self.running.get(&member).copied();
        let write_pod =
            |store: &mut Store, pod| store.write(Key::Pod(member), Some(Object::Pod(pod)));
        match (act, pod, running) {
            (Act::Start(address), ..) => {
                self.act(store, member, Act::Delete);
                self.last_uid += 1;
                let uid = self.last_uid;
                write_pod(store, Pod { uid, address: None, ready: false, finished: false });
                self.tell(store, member, None);
                self.run_at(member, uid, address);
            }
            (Act::Move(address), Some(pod), _) if !pod.finished => {
                self.run_at(member, pod.uid, address);
            }
            (Act::Lose, Some(pod), Some(_)) => {
                write_pod(store, Pod { address: None, ready: false, ..pod });
                self.stop(store, member);
            }
            (Act::Claim(address), Some(pod), _) => {
                let place = Place { uid: pod.uid, address };
                if running != Some(place) {
                    self.visited.insert(place);
                    register(store, member, place);
                }
            }
            (Act::Report, Some(pod), Some(place)) => {
                write_pod(store, Pod { address: Some(place.address), ..pod });
                self.tell(store, member, Some(place));
            }
            (Act::Register, _, Some(place)) => {
                register(store, member, place);
                self.tell(store, member, Some(place));
            }
            (Act::Ready(ready), Some(pod), Some(_)) if pod.address.is_some() => {
                write_pod(store, Pod { ready, ..pod });
            }
            (Act::Touch, Some(pod), _) => write_pod(store, pod),
            (Act::Finish, Some(pod), Some(_)) => {
                write_pod(store, Pod { finished: true, ready: false, ..pod });
                self.stop(store, member);
            }
            (Act::Delete, Some(_), _) => {
                store.write(Key::Pod(member), None);
                self.stop(store, member);
            }
            (Act::Observe, Some(pod), _) => drop(self.controller_cache.insert(member, pod)),
            (Act::Observe, None, _) => drop(self.controller_cache.remove(&member)),
            (Act::Replay(age), ..) => {
                let states: Vec<_> = store.changes(Key::Pod(member), 0, store.head()).collect();
                match store.pod(member, states[states.len().saturating_sub(1 + age)]) {
                    Some(pod) => self.controller_cache.insert(member, pod),
                    None => self.controller_cache.remove(&member),
                };
            }
            (Act::Reconcile, ..) => {
                member.services().into_iter().for_each(|service| self.reconcile(store, service));
            }
            (Act::DeleteClientSlice, ..) => {
                let slice = Key::ControllerSlice(member.client());
                if store.get(slice, store.head()).is_some() {
                    store.write(slice, None);
                }
            }
            (Act::AddPort, ..) => {
                let service = Object::Service { has_metrics_port: true };
                store.write(Key::Service(member.subdomain()), Some(service));
            }
            (Act::Recreate, ..) => {
                let key = Key::Service(member.subdomain());
                let service = store.get(key, store.head()).cloned();
                store.write(key, None);
                store.write(key, service);
            }
            (Act::Collect, ..) => {
                let own = store.endpoint(Key::OwnSlice(member), member, store.head());
                if own.is_some_and(|own| Some(own.place.uid) != pod.map(|pod| pod.uid)) {
                    store.write(Key::OwnSlice(member), None);
                }
            }
            _ => {}
        }
    }

    fn tell(&mut self, store: &Store, member: Member, place: Option<Place>) {
        if place.is_none() || place != self.truth(member).place {
            self.truths.insert(member, Truth { place, since: store.head() });
        }
    }

    fn stop(&mut self, store: &Store, member: Member) {
        self.running.remove(&member);
        self.tell(store, member, None);
    }

    /// A Pod never returns to an address that it left: no replica could tell a slice of its
    /// second stay from one of its first.
    fn run_at(&mut self, member: Member, uid: Uid, wanted: Address) {
        // An address may be given out while an old status still shows it.
        let taken: Vec<Place> = self.running.values().copied().collect();
        let free = (wanted..=*ADDRESSES.end())
            .chain(ADDRESSES)
            .filter(|address| taken.iter().all(|place| place.address != *address))
            .map(|address| Place { uid, address })
            .find(|place| !self.visited.contains(place));
        if let Some(place) = free {
            self.visited.insert(place);
            self.running.insert(member, place);
        }
    }

    fn reconcile(&self, store: &mut Store, service: Service) {
        let cached = service.members().filter_map(|m| Some((m, *self.controller_cache.get(&m)?)));
        let (key, endpoints) = if service.has_selector() {
            let endpoints =
                cached.filter_map(|(member, pod)| Some((member, pod.endpoint(service)?)));
            (Key::ControllerSlice(service), endpoints.collect())
        } else {
            let endpoints = cached.filter_map(|(member, pod)| {
                let place = Place { uid: pod.uid, address: pod.address? + SECONDARY };
                Some((member, Endpoint { place, ready: true }))
            });
            (Key::OtherSlice(service), endpoints.collect())
        };
        let slice = Object::Slice(endpoints);
        if store.get(key, store.head()) != Some(&slice) {
            store.write(key, Some(slice));
        }
    }
}

fn register(store: &mut Store, member: Member, place: Place) {
    let endpoints = [(member, Endpoint { place, ready: true })].into();
    store.write(Key::OwnSlice(member), Some(Object::Slice(endpoints)));
}
