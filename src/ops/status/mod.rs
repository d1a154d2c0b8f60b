//! Which control planes need attention. A plane is a namespace with a Service that we serve.
//!
//! The zone's writer has already found the members that the controller is late with, and the lag
//! metrics count the same ones, so nothing is worked out again here.

mod model;
mod table;

use std::cmp::Reverse;
use std::sync::Arc;

use tokio::time::Instant;

use crate::ingest::feed::FeedStatus;
use crate::model::object::Key;
use crate::ops::blame;
use crate::ops::explain::WatchHealth;
use crate::zone::{LateMember, LateMembers, View, Zone};

pub use model::{LateMemberRow, Plane, Status};
pub use table::render;

/// Every plane that needs attention is listed, but only so many with their members. That keeps
/// a fleet-wide incident from costing the server megabytes for each request.
const DETAILED_PLANES: usize = 100;
const MEMBERS_PER_PLANE: usize = 10;

/// One thing that is amiss with a Service. A Service can have several kinds at once.
#[derive(PartialEq)]
enum Trouble {
    Late(LateMembers),
    NoReadyMember,
    Refused,
}

/// The troubles of one namespace.
type Troubles = [(Key, Trouble)];

pub fn gather(zone: &Zone, feeds: &[Arc<FeedStatus>]) -> Status {
    let troubles = troubles_by_namespace(zone);
    let judge = Judge::new(zone, feeds);
    let mut planes = Vec::new();
    let mut unjudged_members = 0;
    let mut unjudged_planes = 0;
    for troubles in troubles.chunk_by(|(a, _), (b, _)| a.namespace() == b.namespace()) {
        let plane = judge.plane(troubles);
        unjudged_members += late_members(troubles).count() - plane.wrong - plane.missing;
        if plane.age_seconds.is_none() && plane.is_served() {
            unjudged_planes += 1;
        } else {
            planes.push((plane, troubles));
        }
    }
    // The worst come first: those with late members, then those with a Service that has no
    // answer, then the oldest lag, then the most late members. `false` sorts before `true`.
    planes.sort_by_key(|(plane, _)| {
        let count = plane.wrong + plane.missing;
        (count == 0, plane.is_served(), Reverse(plane.age_seconds), Reverse(count))
    });
    for (plane, troubles) in planes.iter_mut().take(DETAILED_PLANES) {
        plane.members = judge.members(troubles);
    }
    Status {
        watches: feeds.iter().map(|feed| WatchHealth::of(feed)).collect(),
        unjudged_members,
        unjudged_planes,
        healthy_planes: zone.namespace_count().saturating_sub(planes.len() + unjudged_planes),
        planes: planes.into_iter().map(|(plane, _)| plane).collect(),
    }
}

fn troubles_by_namespace(zone: &Zone) -> Vec<(Key, Trouble)> {
    let mut troubles = Vec::new();
    for (service, members) in zone.lag().services() {
        troubles.push((service.clone(), Trouble::Late(members.clone())));
    }
    let empty = zone.services_where(View::is_empty);
    troubles.extend(empty.into_iter().map(|service| (service, Trouble::NoReadyMember)));
    let refused = zone.services_where(View::is_refused);
    troubles.extend(refused.into_iter().map(|service| (service, Trouble::Refused)));
    troubles.sort_unstable_by(|(a, _), (b, _)| {
        a.namespace().cmp(b.namespace()).then_with(|| a.name().cmp(b.name()))
    });
    troubles
}

fn late_members(troubles: &Troubles) -> impl Iterator<Item = (&Key, &LateMember)> {
    troubles.iter().flat_map(|(service, trouble)| {
        let members = match trouble {
            Trouble::Late(members) => &**members,
            Trouble::NoReadyMember | Trouble::Refused => &[],
        };
        members.iter().map(move |member| (service, member))
    })
}

/// Holds against the controller only what no late watch of ours can account for.
struct Judge {
    now: Instant,
    sure_until: Option<Instant>,
}

impl Judge {
    fn new(zone: &Zone, feeds: &[Arc<FeedStatus>]) -> Self {
        Self { sure_until: blame::sure_until(zone, feeds), now: Instant::now() }
    }

    /// The late members that are the controller's fault. There are none while `sure_until` is `None`.
    fn blamed<'a>(&self, troubles: &'a Troubles) -> Vec<(&'a Key, &'a LateMember)> {
        let is_sure =
            |member: &LateMember| self.sure_until.is_some_and(|until| member.since <= until);
        late_members(troubles).filter(|(_, member)| is_sure(member)).collect()
    }

    fn age(&self, member: &LateMember) -> u64 {
        (self.now - member.since).as_secs()
    }

    fn plane(&self, troubles: &Troubles) -> Plane {
        let blamed = self.blamed(troubles);
        let wrong = blamed.iter().filter(|(_, member)| member.stated.is_some()).count();
        let services_with = |wanted: Trouble| {
            let troubled = troubles.iter().filter(|(_, trouble)| *trouble == wanted);
            troubled.map(|(service, _)| service.name().into()).collect()
        };
        Plane {
            namespace: troubles[0].0.namespace().into(),
            wrong,
            missing: blamed.len() - wrong,
            age_seconds: blamed.iter().map(|(_, member)| self.age(member)).max(),
            no_ready_member: services_with(Trouble::NoReadyMember),
            refused: services_with(Trouble::Refused),
            members: Vec::new(),
        }
    }

    fn members(&self, troubles: &Troubles) -> Vec<LateMemberRow> {
        let mut blamed = self.blamed(troubles);
        blamed.sort_by_key(|(_, member)| member.since);
        let oldest = blamed.into_iter().take(MEMBERS_PER_PLANE);
        oldest
            .map(|(service, member)| LateMemberRow {
                name: format!("{}.{}", member.host, service.name()),
                controller: member.stated,
                served: member.served,
                age_seconds: self.age(member),
            })
            .collect()
    }
}
