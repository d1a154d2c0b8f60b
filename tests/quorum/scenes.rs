//! Each scene sets up the objects, starts the members, and returns when its clock started.

use std::time::Instant;

use crate::etcd::MEMBERS;
use crate::host::Host;
use crate::objects::{self, CLIENT, DISCOVERY};
use crate::plane::Plane;
use crate::support::objects::Slice;

#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Quorum,
    /// After quorum, the hosted API server stores an object.
    ApiServer,
}

pub struct Scene {
    pub name: &'static str,
    pub start: fn(&mut Plane<'_>) -> Instant,
    pub goal: Goal,
}

pub const SCENES: [Scene; 6] = [
    Scene { name: "plane-right-slices", start: right_slices, goal: Goal::ApiServer },
    Scene { name: "plane-no-slices", start: no_slices, goal: Goal::ApiServer },
    Scene { name: "plane-all-replaced", start: all_replaced, goal: Goal::ApiServer },
    Scene { name: "etcd-stale-and-register", start: stale_and_register, goal: Goal::Quorum },
    Scene { name: "etcd-one-replaced", start: one_replaced, goal: Goal::Quorum },
    Scene { name: "etcd-contested-addresses", start: contested_addresses, goal: Goal::Quorum },
];

fn right_slices(plane: &mut Plane<'_>) -> Instant {
    plane.controller_keeps_up = true;
    plane.create_pods(Host::FIRST);
    plane.create_slice(DISCOVERY);
    plane.start_dns();
    plane.start_members()
}

fn no_slices(plane: &mut Plane<'_>) -> Instant {
    plane.start_dns();
    plane.create_pods(Host::FIRST);
    plane.start_members()
}

fn all_replaced(plane: &mut Plane<'_>) -> Instant {
    let started = right_slices(plane);
    plane.time_to_quorum(started).expect("quorum before the replacement");
    plane.mark_pods_ready();
    plane.time_to_live_addresses(Instant::now()).expect("etcd-client before the replacement");

    plane.controller_keeps_up = false;
    plane.delete_pods();
    plane.create_pods(Host::SPARE);
    plane.start_members()
}

fn stale_and_register(plane: &mut Plane<'_>) -> Instant {
    plane.create_pods(Host::SPARE);
    plane.create_slice(DISCOVERY);
    plane.delete_pods();
    plane.create_pods(Host::FIRST);
    plane.start_dns();
    plane.members_register = true;
    plane.start_members()
}

fn one_replaced(plane: &mut Plane<'_>) -> Instant {
    plane.members_register = true;
    let started = right_slices(plane);
    plane.time_to_quorum(started).expect("quorum before the replacement");
    plane.replace_first_member(Host::SPARE)
}

fn contested_addresses(plane: &mut Plane<'_>) -> Instant {
    plane.create_pods(Host::FIRST);
    plane.create_slice(DISCOVERY);
    plane.create_slice(CLIENT);
    // Self-registered and newer, so that only the Pods can show it to be stale.
    for member in 0..MEMBERS {
        let hostname = format!("etcd-{member}");
        let address = objects::address(&plane.pods[member]);
        plane.cluster.create(Slice::self_registered("other", DISCOVERY, &hostname, address));
    }
    plane.start_dns();
    plane.start_members()
}
