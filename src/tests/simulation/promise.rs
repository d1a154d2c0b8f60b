//! What a replica owes for one member of one Service, from the truth and from what the replica was
//! told. It uses nothing of the product.

use super::objects::{Address, Endpoint, Key, Member, Pod, Resource, Service};
use super::seen::Seen;
use super::store::Store;
use super::world::Truth;

pub struct Case<'a> {
    pub service: Service,
    pub member: Member,
    pub truth: Truth,
    pub store: &'a Store,
    pub seen: &'a Seen,
    /// The replica has had time to read the Pods since it last had a reason to.
    pub could_read: bool,
    /// Until then, a Pod that no slice lists may be one that was withdrawn before the start.
    pub could_date_first_pods: bool,
}

impl Case<'_> {
    /// The addresses that the answer must have.
    pub fn required(&self) -> Vec<Address> {
        if self.holds_uncertain_slices() {
            return Vec::new();
        }
        let unjudged = self.held(Key::OtherSlice(self.service)).map(|e| e.place.address);
        let known = self.due().filter(|_| self.is_known());
        unjudged.into_iter().chain(known).chain(self.right_in_stock()).collect()
    }

    /// The addresses that the answer may have.
    pub fn allowed(&self) -> Vec<Address> {
        if self.is_known() {
            let unjudged = self.held(Key::OtherSlice(self.service)).map(|e| e.place.address);
            return [self.due(), unjudged, self.own_that_may_lead()]
                .into_iter()
                .flatten()
                .collect();
        }
        // Anything that it may have been told, except of a Pod that it saw deleted.
        let slices = self.seen.reach(Resource::Slices);
        let mut endpoints = Vec::new();
        for slice in Key::slices(self.service, self.member) {
            let is_judged = !matches!(slice, Key::OtherSlice(_));
            let states = self.store.changes(slice, slices.held, slices.offered);
            let listed = states.filter_map(|at| self.store.endpoint(slice, self.member, at));
            endpoints
                .extend(listed.filter(|e| !is_judged || !self.seen.deleted.contains(&e.place.uid)));
        }
        let pods = self.pods_since(self.seen.reach(Resource::Pods).held);
        endpoints.extend(pods.filter_map(|pod| pod.endpoint(self.service)));
        endpoints.iter().filter(|e| e.ready).map(|endpoint| endpoint.place.address).collect()
    }

    /// Whether the replica knows the Pod, and that no slice is newer.
    pub fn is_known(&self) -> bool {
        let was_ever_listed = || {
            Key::slices(self.service, self.member).any(|slice| {
                let mut states = self.store.changes(slice, 0, self.store.head());
                states.any(|at| self.store.endpoint(slice, self.member, at).is_some())
            })
        };
        self.member.is_watched()
            && self.holds_current_pod()
            && !self.holds_uncertain_slices()
            && (self.could_read || (self.could_date_first_pods && !was_ever_listed()))
    }

    /// What a controller that is on time would have in the answer.
    pub fn due(&self) -> Option<Address> {
        ready_address(self.pod()?.endpoint(self.service))
    }

    /// What the controller's slice has in the answer.
    pub fn stated(&self) -> Option<Address> {
        ready_address(self.held(Key::ControllerSlice(self.service)))
    }

    /// Whether any state of the Pod that the replica may hold differs from the controller's slice.
    pub fn controller_may_seem_late(&self) -> bool {
        let mut states = self.store.changes(
            Key::Pod(self.member),
            self.seen.reach(Resource::Pods).held,
            self.store.head(),
        );
        let due_at = |at| ready_address(self.store.pod(self.member, at)?.endpoint(self.service));
        let has_own_slice = self.held(Key::OwnSlice(self.member)).is_some();
        self.holds_uncertain_slices()
            || (has_own_slice && !self.member.is_watched())
            || states.any(|at| due_at(at) != self.stated())
    }

    pub fn holds_current_pod(&self) -> bool {
        let held = self.seen.reach(Resource::Pods).held;
        self.store.changes(Key::Pod(self.member), held, self.store.head()).count() == 1
    }

    pub fn pod(&self) -> Option<Pod> {
        self.store.pod(self.member, self.store.head())
    }

    /// The model of stock CoreDNS is every ready endpoint of the slices that the replica holds.
    /// This is the member's true address if stock gives it, less the promise's exceptions.
    fn right_in_stock(&self) -> Option<Address> {
        let place = self.truth.place?;
        let pod = self.pod()?;
        let is_due = self.service.publishes_not_ready() || pod.ready;
        let right = Some(Endpoint { place, ready: true });
        let is_in_stock =
            Key::slices(self.service, self.member).any(|slice| self.held(slice) == right);
        let own = self.held(Key::OwnSlice(self.member));
        let is_beaten_by_own_slice = !self.member.is_watched() && own.is_some() && own != right;
        let has_current_status = self.holds_current_pod() && pod.place() == Some(place);
        let knowledge_is_late =
            !has_current_status && (self.status_was_late() || self.has_returned_to_ready());
        (is_due && is_in_stock && !is_beaten_by_own_slice && !knowledge_is_late)
            .then_some(place.address)
    }

    /// The kubelet still called the Pod ready at an old address, after it had registered the next.
    fn status_was_late(&self) -> bool {
        self.pods_since(self.truth.since).any(|pod| pod.ready && pod.place() != self.truth.place)
    }

    fn has_returned_to_ready(&self) -> bool {
        let here = self.pods_since(0).filter(|pod| pod.place() == self.truth.place);
        !self.service.publishes_not_ready() && here.skip_while(|pod| !pod.ready).any(|p| !p.ready)
    }

    /// An own slice of a Pod that isn't ready may be ahead of its status, or behind it.
    fn own_that_may_lead(&self) -> Option<Address> {
        let own = self.held(Key::OwnSlice(self.member))?;
        let pod = self.pod()?;
        (pod.uid == own.place.uid && !pod.ready && !pod.finished).then_some(own.place.address)
    }

    fn held(&self, slice: Key) -> Option<Endpoint> {
        let held = self.seen.reach(Resource::Slices).held;
        self.store.endpoint(slice, self.member, held).filter(|_| slice.service() == self.service)
    }

    /// It was offered news of this member, and may or may not have applied it.
    fn holds_uncertain_slices(&self) -> bool {
        let reach = self.seen.reach(Resource::Slices);
        Key::slices(self.service, self.member)
            .any(|slice| self.store.changes(slice, reach.held, reach.offered).count() > 1)
    }

    fn pods_since(&self, position: usize) -> impl Iterator<Item = Pod> {
        let states = self.store.changes(Key::Pod(self.member), position, self.store.head());
        states.filter_map(|at| self.store.pod(self.member, at))
    }
}

fn ready_address(endpoint: Option<Endpoint>) -> Option<Address> {
    endpoint.filter(|endpoint| endpoint.ready).map(|endpoint| endpoint.place.address)
}
