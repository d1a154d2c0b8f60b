//! Which control planes need attention. A plane is a namespace with a Service that we serve.
//!
//! The zone's writer has already found the members that the controller is late with, and the lag
//! metrics count the same ones, so nothing is worked out again here.

mod model;
mod table;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::explain::WatchHealth;
use super::late::{LateMemberRow, seconds_since};
use crate::ingest::feed::{self, FeedStatus};
use crate::model::object::{Second, Slice};
use crate::zone::{self, LateMember, Namespace, Zone};

pub use model::{Fleet, Plane, Status};
pub use table::{render, render_fleet};

/// Every plane that needs attention is listed, but only so many with their members. That keeps
/// a fleet-wide incident from costing the server megabytes for each request.
const DETAILED_PLANES: usize = 100;
const MEMBERS_PER_PLANE: usize = 10;
/// A corrected slice looks like the controller's own, and a controller that recovers has nothing to
/// write. So all that shows its lag is that backfill had to write within this time.
const LATELY_SECONDS: u64 = 600;

pub fn gather(zone: &Zone, feeds: &[Arc<FeedStatus>]) -> Status {
    let until = feed::blame_until(feeds);
    Status {
        watches: feeds.iter().map(|feed| WatchHealth::of(feed)).collect(),
        fleet: fleet(&[zone], |member| Some(member.since) <= until),
        ..Status::default()
    }
}

/// The planes of zones that have no Service in common. A late member that isn't `blamed` on the
/// controller may be the doing of a late watch of ours.
pub fn fleet(zones: &[&Zone], is_blamed: impl Fn(&LateMember) -> bool) -> Fleet {
    let mut rows: BTreeMap<Namespace, (Plane, usize)> = BTreeMap::new();
    for zone in zones {
        zone.each_plane(|namespace, plane| {
            if !plane.services.is_empty() {
                let (row, unjudged) = rows.entry(namespace.clone()).or_default();
                let (blamed, others): (Vec<_>, Vec<_>) =
                    plane.account.late.iter().partition(|member| is_blamed(member));
                *unjudged += others.len();
                blamed.into_iter().for_each(|member| add_member(row, member));
                add_objects(row, zone, plane);
            }
        });
    }
    let mut fleet = Fleet::default();
    for (namespace, (row, unjudged)) in rows {
        fleet.unjudged_members += unjudged;
        if row.is_late() || !row.is_served() || !row.unchecked_slices.is_empty() {
            fleet.planes.push(Plane { namespace: namespace.to_string(), ..row });
        } else if unjudged > 0 {
            fleet.unjudged_planes += 1;
        } else {
            fleet.healthy_planes += 1;
        }
    }
    // The worst come first: those with late members, then those with a Service that has no
    // answer, then the oldest lag, then the most late members. `false` sorts before `true`.
    fleet.planes.sort_by_cached_key(|plane| {
        let count = plane.wrong + plane.missing;
        let age = plane.since.map(seconds_since).max(plane.age_seconds);
        (count == 0, plane.is_served(), Reverse(age), Reverse(count))
    });
    for row in fleet.planes.iter_mut().take(DETAILED_PLANES) {
        let mut members: Vec<LateMember> = Vec::new();
        for zone in zones {
            zone.with_plane(&row.namespace, |plane| {
                members.extend(plane.account.late.iter().filter(|late| is_blamed(late)).cloned());
            });
        }
        members.sort_by_key(|member| member.since);
        row.members = members.iter().take(MEMBERS_PER_PLANE).map(LateMemberRow::of).collect();
    }
    fleet
}

fn add_member(row: &mut Plane, member: &LateMember) {
    *if member.stated.is_some() { &mut row.wrong } else { &mut row.missing } += 1;
    row.with_cluster_ip += usize::from(!member.is_headless);
    row.age_seconds = row.age_seconds.max(Some(member.since.elapsed().as_secs()));
    row.since = row.since.into_iter().chain(member.began.map(Second::timestamp)).min();
}

fn add_objects(row: &mut Plane, zone: &Zone, plane: &zone::Plane) {
    let reader = zone.read();
    for view in plane.services.keys().filter_map(|key| reader.service(key.wire())) {
        let name = || view.service.key.name().to_owned();
        row.no_ready_member.extend(view.is_empty().then(name));
        row.refused.extend(view.is_refused().then(name));
    }
    for slice in plane.slices.values().map(|held| &held.slice) {
        let is_backfills = slice.manager == Slice::BACKFILL;
        row.backfill_slices.extend(is_backfills.then(|| slice.key.name().to_owned()));
        let lately =
            slice.corrected.map(Second::timestamp).filter(|at| seconds_since(*at) < LATELY_SECONDS);
        row.corrected = row.corrected.max(lately);
    }
    row.unchecked_slices.extend(plane.account.unchecked_slices.iter().map(|key| key.name().into()));
    for names in [&mut row.no_ready_member, &mut row.refused, &mut row.backfill_slices] {
        names.sort_unstable();
    }
}
