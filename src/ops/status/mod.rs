//! Which control planes need attention. A plane is a namespace with a Service that we serve.
//!
//! The zone's writer has already found the members that the controller is late with, and the lag
//! metrics count the same ones, so nothing is worked out again here.

mod model;
mod table;

use std::cmp::Reverse;
use std::sync::Arc;

use tokio::time::Instant;

use crate::ingest::feed::{self, FeedStatus};
use crate::model::object::{Slice, sorted_set};
use crate::ops::explain::WatchHealth;
use crate::zone::{self, LateMember, View, Zone};

pub use model::{LateMemberRow, Plane, Status};
pub use table::render;

/// Every plane that needs attention is listed, but only so many with their members. That keeps
/// a fleet-wide incident from costing the server megabytes for each request.
const DETAILED_PLANES: usize = 100;
const MEMBERS_PER_PLANE: usize = 10;

pub fn gather(zone: &Zone, feeds: &[Arc<FeedStatus>]) -> Status {
    let blame_until = feed::blame_until(feeds);
    let watches = feeds.iter().map(|feed| WatchHealth::of(feed)).collect();
    let mut status = Status { watches, ..Status::default() };
    zone.each_plane(|namespace, plane| {
        let blamed = blamed(plane, blame_until);
        let unjudged = plane.account.late.len() - blamed.len();
        status.unjudged_members += unjudged;
        let row = summary(zone, namespace, plane, &blamed);
        let has_odd_slices = !row.unchecked_slices.is_empty() || !row.backfill_slices.is_empty();
        if !blamed.is_empty() || !row.is_served() || has_odd_slices {
            status.planes.push(row);
        } else if unjudged > 0 {
            status.unjudged_planes += 1;
        } else if !plane.services.is_empty() {
            status.healthy_planes += 1;
        }
    });
    // The worst come first: those with late members, then those with a Service that has no
    // answer, then the oldest lag, then the most late members. `false` sorts before `true`.
    status.planes.sort_by_cached_key(|plane| {
        let count = plane.wrong + plane.missing;
        let place = (count == 0, plane.is_served(), Reverse(plane.age_seconds), Reverse(count));
        (place, plane.namespace.clone())
    });
    for row in status.planes.iter_mut().take(DETAILED_PLANES) {
        row.members = zone.with_plane(&row.namespace, |plane| {
            blamed(plane, blame_until).into_iter().take(MEMBERS_PER_PLANE).map(member_row).collect()
        });
    }
    status
}

/// The late members that no late watch of ours can account for, the oldest first.
fn blamed(plane: &zone::Plane, until: Option<Instant>) -> Vec<&LateMember> {
    let late = plane.account.late.iter();
    let mut blamed: Vec<_> = late.filter(|member| Some(member.since) <= until).collect();
    blamed.sort_by_key(|member| member.since);
    blamed
}

fn summary(zone: &Zone, namespace: &str, plane: &zone::Plane, blamed: &[&LateMember]) -> Plane {
    let reader = zone.read();
    let services_where = |is_so: fn(&View) -> bool| {
        let views = plane.services.keys().filter_map(|key| reader.service(key.wire()));
        sorted_set(views.filter(|view| is_so(view)).map(|view| view.service.key.name().to_owned()))
    };
    let backfills = plane.slices.values().filter(|held| held.slice.manager == Slice::BACKFILL);
    let wrong = blamed.iter().filter(|member| member.stated.is_some()).count();
    Plane {
        namespace: namespace.into(),
        wrong,
        missing: blamed.len() - wrong,
        age_seconds: blamed.first().map(|member| member.since.elapsed().as_secs()),
        no_ready_member: services_where(View::is_empty),
        refused: services_where(View::is_refused),
        unchecked_slices: plane
            .account
            .unchecked_slices
            .iter()
            .map(|key| key.name().into())
            .collect(),
        backfill_slices: sorted_set(backfills.map(|held| held.slice.key.name().to_owned())),
        members: Vec::new(),
    }
}

fn member_row(member: &LateMember) -> LateMemberRow {
    LateMemberRow {
        name: format!("{}.{}", member.host, member.service.name()),
        controller: member.stated,
        served: member.served,
        age_seconds: member.since.elapsed().as_secs(),
    }
}
