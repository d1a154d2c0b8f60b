//! What a replica owes for one member, from the truth and from what the replica was told.
//! It uses nothing of the product. docs/simulation.md has the same rules in words.

use super::objects::{Address, Key, Member, Place, Pod, Resource};
use super::seen::{Seen, Statement};
use super::store::{Position, Store};
use super::world::Truth;

/// A member's address, or `None` for no record.
pub type Answer = Option<Address>;

pub struct Case<'a> {
    pub member: Member,
    pub truth: Truth,
    pub store: &'a Store,
    pub seen: &'a Seen,
}

/// The right answer comes first, and then those that are excused.
pub struct Owed {
    pub because: &'static str,
    pub answers: Vec<Answer>,
}

fn address(place: Option<Place>) -> Answer {
    place.map(|place| place.address)
}

impl Case<'_> {
    /// `None` while both sources are wrong.
    pub fn owed(&self) -> Option<Owed> {
        let because = if self.holds_uncertain_slices() {
            return None;
        } else if self.pod_is_right() {
            "the Pod that it holds is right"
        } else if self.slice_is_right() {
            "the slice that it holds is right"
        } else {
            return None;
        };
        let mut answers = vec![address(self.truth.place)];
        answers.extend(self.unplaced());
        answers.extend(self.status_that_came_after_the_own_slice());
        answers.extend(self.own_address_that_may_lead_the_status());
        answers.extend(self.hidden_as_unready());
        Some(Owed { because, answers })
    }

    fn pod_is_right(&self) -> bool {
        self.holds_current_pod() && self.pod().and_then(Pod::place) == self.truth.place
    }

    /// The own slice counts even when it isn't the newest, since it would win with no witness.
    fn slice_is_right(&self) -> bool {
        let own = self.own().and_then(|own| own.place);
        let controller = self.controller().and_then(|controller| controller.place);
        if self.truth.place.is_some() {
            // A Pod registers only where it is, so a right endpoint is newer than a wrong own one.
            return own == self.truth.place || controller == self.truth.place;
        }
        let has_withdrawn = |slice| self.tells_of_absence(slice, self.truth.since);
        let withdraws_held_pod = self.controller().is_some_and(|controller| {
            controller.written > self.truth.since && self.withdraws_held_pod(controller)
        });
        has_withdrawn(self.controller())
            || (controller.is_none() && has_withdrawn(self.own()))
            || (own.is_none() && withdraws_held_pod)
    }

    /// Silence is no news. A withdrawal is, once the replica could read the Pod.
    fn tells_of_absence(&self, statement: Option<Statement>, since: Position) -> bool {
        statement.is_some_and(|s| s.place.is_none() && s.written > since && self.could_read(s))
    }

    fn withdraws_held_pod(&self, statement: Statement) -> bool {
        let held = self.seen.reach(Resource::Pods).held;
        let mut reads = self.seen.reads.get(&self.member).into_iter().flatten();
        statement.place.is_none()
            && statement.replaced == self.held_pod().and_then(Pod::place)
            && reads.all(|read| read.position <= held)
    }

    /// Excuse: a statement about a Pod whose past the replica didn't watch may be the newest
    /// news, until a read says otherwise.
    pub fn unplaced(&self) -> Vec<Answer> {
        let controller = self.controller().and_then(|controller| controller.place);
        // The controller said the same, and has moved on.
        let is_overtaken = |own: &Statement| {
            let was_said = |place| self.seen.places_in_controller_slices.contains(&place);
            own.place.is_some_and(was_said) && controller.is_some() && controller != own.place
        };
        let own = self.own().filter(|own| !is_overtaken(own));
        (own.into_iter().chain(self.controller()))
            .filter(|s| !s.place.or(s.replaced).is_some_and(|place| self.has_watched(place)))
            .filter(|statement| !self.could_read(*statement))
            .map(|statement| address(statement.place))
            .collect()
    }

    /// Excuse: an own slice that leads the status looks like one left behind, if the replica got
    /// the slice before that status. That takes a first list, or a late Pod watch.
    fn status_that_came_after_the_own_slice(&self) -> Option<Answer> {
        let own = self.own().filter(|own| own.place == self.truth.place)?;
        let reported = self.store.pod(self.member, own.written)?.place()?;
        let held = self.store.pod(self.member, own.pods_held).and_then(Pod::place);
        let came_after = own.in_first_list || held != Some(reported);
        (came_after && !self.pod_is_right()).then_some(Some(reported.address))
    }

    /// Excuse, the reverse: an own slice that arrives with an address that the replica never saw
    /// in the status looks like one that leads it, until the status changes after a read.
    fn own_address_that_may_lead_the_status(&self) -> Option<Answer> {
        let own = self.own().filter(|own| !own.in_first_list)?;
        let place = own.place.filter(|place| !self.seen.places_in_pods.contains(place))?;
        let pod = self.pod().filter(|pod| pod.uid == place.uid && !pod.finished)?;
        let mut reads = self.seen.reads.get(&self.member).into_iter().flatten();
        let has_changed_since_read = reads.any(|read| {
            let then = self.store.pod(self.member, read.position);
            read.began > own.arrived && then.and_then(Pod::place) != pod.place()
        });
        (!has_changed_since_read).then_some(Some(place.address))
    }

    /// A Service that publishes only ready addresses may lack a member that hasn't registered,
    /// unless the replica knows that it is ready.
    fn hidden_as_unready(&self) -> Option<Answer> {
        let is_registered = self.own().is_some_and(|own| own.place == self.truth.place);
        let is_known_ready = self.pod_is_right() && self.pod().is_some_and(|pod| pod.ready);
        let is_published = self.member.service().publishes_not_ready;
        (!is_published && !is_registered && !is_known_ready).then_some(None)
    }

    /// Whether the replica can know that the controller has written what the Pod's status asks.
    pub fn controller_is_right(&self) -> bool {
        let service = self.member.service();
        let due_at = |at| self.store.pod(self.member, at).and_then(|pod| pod.endpoint(service));
        let held = self.seen.reach(Resource::Slices).held;
        let written = self.store.endpoint(Key::ControllerSlice(service), self.member, held);
        let due_since = self.store.last_change(Key::Pod(self.member), self.store.head(), due_at);
        let is_news = |statement: Statement| match statement.place {
            Some(_) => service.publishes_not_ready || statement.written > due_since,
            None => self.tells_of_absence(Some(statement), due_since),
        };
        !self.holds_uncertain_slices()
            && written == due_at(self.store.head())
            && (self.holds_current_pod() || self.controller().is_some_and(is_news))
    }

    fn own(&self) -> Option<Statement> {
        self.seen.statement(Key::OwnSlice(self.member), self.member)
    }

    fn controller(&self) -> Option<Statement> {
        self.seen.statement(Key::ControllerSlice(self.member.service()), self.member)
    }

    fn pod(&self) -> Option<Pod> {
        self.store.pod(self.member, self.store.head())
    }

    fn held_pod(&self) -> Option<Pod> {
        self.store.pod(self.member, self.seen.reach(Resource::Pods).held)
    }

    fn holds_current_pod(&self) -> bool {
        let pod_at = |at| self.store.pod(self.member, at);
        let changed = self.store.last_change(Key::Pod(self.member), self.store.head(), pod_at);
        changed <= self.seen.reach(Resource::Pods).held
    }

    /// It was offered news of this member, and may or may not have applied it.
    fn holds_uncertain_slices(&self) -> bool {
        let reach = self.seen.reach(Resource::Slices);
        let slices = [Key::OwnSlice(self.member), Key::ControllerSlice(self.member.service())];
        slices.into_iter().any(|slice| {
            let endpoint_at = |at| self.store.endpoint(slice, self.member, at);
            self.store.last_change(slice, reach.offered, endpoint_at) > reach.held
        })
    }

    /// It saw the Pod end; or it holds the Pod, and saw it at that address.
    fn has_watched(&self, place: Place) -> bool {
        let is_held = self.held_pod().is_some_and(|pod| pod.uid == place.uid);
        self.seen.ended.contains(&place.uid)
            || (is_held && self.seen.places_in_pods.contains(&place))
    }

    fn could_read(&self, statement: Statement) -> bool {
        self.seen.could_read_until.is_some_and(|until| statement.arrived <= until)
    }
}
