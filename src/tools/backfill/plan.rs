//! What one Service needs. This is a pure function of a plane and its verdicts.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;

use super::Settings;
use crate::model::object::{Key, Pod, Port, Selection, Slice, Uid, sorted_set};
use crate::zone::{Flaw, HeldSlice, Plane, Sources, Verdict, why_not_ready};

/// It copies the Endpoints object of a Service with no selector into slices.
const MIRRORING_CONTROLLER: &str = "endpointslicemirroring-controller.k8s.io";

/// How a controller that is on time lists one address of a Pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    pub ready: bool,
    pub ports: Arc<[Port]>,
}

impl Listing {
    /// `None` if it doesn't list it.
    pub fn of(
        pod: &Pod,
        address: IpAddr,
        selection: &Selection,
        settings: &Settings,
    ) -> Option<Self> {
        let is_listed = match why_not_ready(pod, address, selection) {
            None | Some(Flaw::NotReady) => true,
            Some(Flaw::NotSelected) => {
                settings.is_ours_alone(selection) && selection.has_family_of(address)
            }
            Some(_) => false,
        };
        (is_listed && pod.addresses.contains(&address))
            .then(|| Self { ready: selection.takes_as_ready(pod), ports: selection.ports_of(pod) })
    }
}

/// One endpoint that the controller's slices have wrong or lack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    pub pod: (Key, Uid),
    pub address: IpAddr,
    /// `None` takes it out.
    pub listing: Option<Listing>,
}

impl Edit {
    pub fn makes_ready(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.ready)
    }
}

/// A slice's name, and its resource version.
pub type Revision = (Key, u64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Edit(Edit),
    /// A slice of our own, whose Pod shouldn't be routed.
    Withdraw(Revision),
    /// The same, as far as we know: the slice may be newer than our Pods.
    Doubted(Revision),
    /// A slice of our own, whose Pod the controller's slices have too.
    HandOver(Revision),
    /// A slice that the controller left behind when the Service lost its selector.
    ClearLeftover(Revision),
    /// A slice that was mirrored from Endpoints, which may be such a leftover too.
    ClearMirrored(Revision),
}

#[derive(Default)]
pub struct Plan {
    pub needs: HashSet<Need>,
    /// The edits whose Pod a slice of our own routes already.
    pub backed: HashSet<Edit>,
    /// The addresses that should be routed, going by the Pods that we hold.
    pub ready: HashSet<(Uid, IpAddr)>,
    /// The controller's slices that the plan rests on, sorted.
    pub revisions: Vec<Revision>,
    pub is_ours_alone: bool,
}

pub fn revision(slice: &Slice) -> Revision {
    (slice.key.clone(), slice.version)
}

pub fn plan(plane: &Plane, service: &Key, settings: &Settings) -> Plan {
    let is_own = |held: &&HeldSlice| held.slice.manager == settings.manager();
    let own = plane.slices_of(service).filter(is_own).filter(|held| !held.slice.is_being_deleted);
    let is_refused = plane.account.is_refused(service);
    let Some(sources) = plane.sources_of(service).filter(|_| !is_refused) else {
        let needs = own.map(|held| Need::Withdraw(revision(&held.slice))).collect();
        return Plan { needs, ..Plan::default() };
    };
    let planner =
        Planner { plane, settings, is_headless: plane.services[service].is_headless(), sources };
    let mut plan = Plan {
        is_ours_alone: settings.is_ours_alone(planner.sources.selection),
        ..Plan::default()
    };
    let controllers: Vec<&HeldSlice> =
        plane.slices_of(service).filter(|held| held.slice.is_controllers()).collect();
    plan.revisions = sorted_set(controllers.iter().map(|held| revision(&held.slice)));

    let counted = if plan.is_ours_alone { &[] } else { &controllers[..] };
    let routed: HashSet<Edit> = counted.iter().flat_map(|held| planner.routed_by(held)).collect();
    plan.ready = planner.ready_pods().map(|edit| (edit.pod.1, edit.address)).collect();
    let doubted = &planner.sources.doubted;
    let lacking = planner
        .ready_pods()
        .filter(|edit| !routed.contains(edit) && !doubted.contains(&edit.pod.0));
    plan.needs.extend(
        lacking.chain(counted.iter().flat_map(|held| planner.refuted_in(held))).map(Need::Edit),
    );

    for held in own {
        let is_due = planner.due_in(held).all(|edit| edit.is_some_and(|edit| edit.makes_ready()));
        if !is_due && held.endpoints().all(|(_, verdict)| verdict != Verdict::InDoubt) {
            plan.needs.insert(Need::Withdraw(revision(&held.slice)));
        } else if !is_due {
            // Beside the controller's slices ours can always go. Without any, it may be all there is.
            plan.needs.extend((!plan.is_ours_alone).then(|| Need::Doubted(revision(&held.slice))));
        } else if planner.due_in(held).all(|edit| edit.is_some_and(|edit| routed.contains(&edit))) {
            plan.needs.insert(Need::HandOver(revision(&held.slice)));
        } else {
            plan.backed.extend(planner.routed_by(held));
        }
    }
    // Leftovers stay until our own slices are there, so that the Service is never empty.
    if plan.is_ours_alone && !plan.backed.is_empty() {
        plan.needs.extend(plan.revisions.iter().cloned().map(Need::ClearLeftover));
        // Mirrored slices come last. Someone else's stay for good, and would hold up the others.
        if plan.revisions.is_empty() {
            let slices = planner.sources.slices.iter().map(|held| &held.slice);
            let mirrored = slices.filter(|slice| slice.manager == MIRRORING_CONTROLLER);
            plan.needs.extend(mirrored.map(|slice| Need::ClearMirrored(revision(slice))));
        }
    }
    plan
}

struct Planner<'a> {
    plane: &'a Plane,
    settings: &'a Settings,
    sources: Sources<'a>,
    is_headless: bool,
}

impl Planner<'_> {
    /// What an endpoint should be, going by the Pods that we hold.
    fn due(&self, (name, uid): &(Key, Uid), address: IpAddr) -> Edit {
        let pod = self.plane.pods.get(name).filter(|pod| pod.uid == Some(*uid));
        let listing =
            pod.and_then(|pod| Listing::of(pod, address, self.sources.selection, self.settings));
        Edit { pod: (name.clone(), *uid), address, listing }
    }

    fn due_in(&self, held: &HeldSlice) -> impl Iterator<Item = Option<Edit>> {
        held.endpoints()
            .map(|(endpoint, _)| Some(self.due(endpoint.pod.as_ref()?, endpoint.address)))
    }

    /// Each address that should be routed.
    fn ready_pods(&self) -> impl Iterator<Item = Edit> {
        let named = self
            .plane
            .pods
            .values()
            .filter_map(|pod| Some(((pod.key.clone(), pod.uid?), &pod.addresses)));
        let each = named
            .flat_map(move |(pod, addresses)| addresses.iter().map(move |at| self.due(&pod, *at)));
        each.filter(Edit::makes_ready)
    }

    fn refuted_in(&self, held: &HeldSlice) -> impl Iterator<Item = Edit> {
        let refuted = held.endpoints().filter(|(_, verdict)| verdict.is_refuted());
        refuted.filter_map(|(endpoint, _)| Some(self.due(endpoint.pod.as_ref()?, endpoint.address)))
    }

    /// The ready endpoints of a slice. One whose headless label doesn't match its Service has none,
    /// since service proxies go by that label.
    fn routed_by(&self, held: &HeldSlice) -> impl Iterator<Item = Edit> {
        let slice = &held.slice;
        let ready =
            slice.endpoints.iter().filter(|e| e.ready && slice.is_headless == self.is_headless);
        ready.filter_map(|endpoint| {
            let listing = Some(Listing { ready: true, ports: slice.ports.clone() });
            Some(Edit { pod: endpoint.pod.clone()?, address: endpoint.address, listing })
        })
    }
}
