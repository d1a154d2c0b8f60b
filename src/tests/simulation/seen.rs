//! What the API server has told one replica. The oracle knows a replica by this alone.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::objects::{Endpoint, Key, Member, Place, Resource, Uid};
use super::store::{Position, Store};

/// How far a replica has got in one resource.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// It holds this: it read so far on a long watch, or asked to watch from here.
    pub held: Position,
    /// It may hold this, from a probe or from a list that it hasn't acted on yet.
    pub offered: Position,
}

/// What one slice says of one member, in the version that the replica holds.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    /// `None` if the slice has withdrawn the member.
    pub place: Option<Place>,
    /// What the replica saw it say before.
    pub replaced: Option<Place>,
    /// When it began to say this. Rewrites for other members don't count.
    pub written: Position,
    pub arrived: Instant,
    pub in_first_list: bool,
    /// How far the Pod watch had got when it arrived.
    pub pods_held: Position,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub began: Instant,
    pub position: Position,
}

#[derive(Default)]
pub struct Seen {
    reach: [Reach; 3],
    statements: BTreeMap<(Key, Member), Statement>,
    uids_in_pods: BTreeMap<Member, BTreeSet<Uid>>,
    /// Pods seen to finish, be deleted or have a successor. One that a list merely lacks may
    /// only have lost its labels.
    pub ended: BTreeSet<Uid>,
    pub places_in_pods: BTreeSet<Place>,
    pub places_in_controller_slices: BTreeSet<Place>,
    /// The answered reads of each Pod.
    pub reads: BTreeMap<Member, Vec<Read>>,
    /// The replica has had its chance to read the Pod of any statement that arrived by then.
    pub could_read_until: Option<Instant>,
}

impl Seen {
    pub fn reach(&self, resource: Resource) -> Reach {
        self.reach[resource as usize]
    }

    pub fn statement(&self, slice: Key, member: Member) -> Option<Statement> {
        self.statements.get(&(slice, member)).copied()
    }

    pub fn offer(&mut self, resource: Resource, position: Position) {
        let reach = &mut self.reach[resource as usize];
        reach.offered = reach.offered.max(position);
    }

    pub fn hold(&mut self, store: &Store, resource: Resource, position: Position) {
        let before = self.reach(resource).held;
        if position <= before {
            return;
        }
        self.offer(resource, position);
        self.reach[resource as usize].held = position;
        for member in Member::ALL {
            match resource {
                Resource::Services => {}
                Resource::Slices => self.hold_slices(store, member, position, before == 0),
                Resource::Pods => self.hold_pod(store, member, position),
            }
        }
    }

    fn hold_pod(&mut self, store: &Store, member: Member, at: Position) {
        let uids = self.uids_in_pods.entry(member).or_default();
        let Some(pod) = store.pod(member, at) else { return };
        uids.insert(pod.uid);
        self.ended.extend(uids.iter().filter(|uid| pod.finished || **uid != pod.uid));
        self.places_in_pods.extend(pod.place());
    }

    fn hold_slices(&mut self, store: &Store, member: Member, at: Position, in_first_list: bool) {
        for slice in [Key::OwnSlice(member), Key::ControllerSlice(member.service())] {
            let place_at = |at| store.endpoint(slice, member, at).map(|e: Endpoint| e.place);
            let place = place_at(at);
            let replaced = self.statement(slice, member).and_then(|old| old.place);
            if place == replaced {
                continue;
            }
            let written = store.last_change(slice, at, place_at);
            let arrived = Instant::now();
            let pods_held = self.reach(Resource::Pods).held;
            let statement =
                Statement { place, replaced, written, arrived, in_first_list, pods_held };
            self.statements.insert((slice, member), statement);
            if matches!(slice, Key::ControllerSlice(_)) {
                self.places_in_controller_slices.extend(place);
            }
        }
    }
}
