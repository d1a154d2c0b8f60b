//! Histories in which a replica that guesses from clocks gives a dead address.

use super::link::Fault::{self, *};
use super::link::Lane::{self, *};
use super::objects::Member::{self, *};
use super::run::Step::{self, *};
use super::run::play;
use super::world::Act::{self, *};

fn acts(member: Member, acts: &[Act]) -> Vec<Step> {
    acts.iter().map(|act| Do(member, *act)).collect()
}

fn suffer(lanes: &[Lane], fault: Fault) -> Vec<Step> {
    lanes.iter().map(|lane| Suffer(0, *lane, fault)).collect()
}

/// A new Pod, with its own slice and the controller's.
fn replaced_in_both_slices(member: Member, address: u8) -> Vec<Step> {
    acts(member, &[Start(address), Report, Register, Observe, Reconcile])
}

/// A0 starts at .1 under replica 0, and replica 1 starts at the end. It is played twice: with
/// reads of single Pods answered, and with them stalled.
#[track_caller]
fn keeps_the_promise(parts: &[Vec<Step>]) {
    for reads in [Heal, Stall] {
        let mut steps = replaced_in_both_slices(A0, 1);
        steps.extend([Launch(0), Wait(15), Suffer(0, Reads, reads)]);
        steps.extend(parts.concat());
        steps.extend([Wait(30), Launch(1), Wait(6)]);
        let breaches = play(&steps);
        assert!(breaches.is_empty(), "with reads at {reads:?}: {breaches:#?}\n{steps:?}");
    }
}

#[test]
fn a_slow_pod_watch_does_not_hide_a_replacement() {
    keeps_the_promise(&[
        suffer(&[Pods], Trickle(1)),
        acts(A0, &[Touch; 100]),
        replaced_in_both_slices(A0, 2),
    ]);
}

#[test]
fn a_slow_pod_watch_does_not_hide_the_successor_of_a_finished_pod() {
    keeps_the_promise(&[
        acts(A0, &[Finish]),
        suffer(&[Pods], Trickle(1)),
        acts(A0, &[Touch; 25]),
        replaced_in_both_slices(A0, 2),
    ]);
}

#[test]
fn an_own_slice_outlasts_a_reconnect_while_the_pod_watch_is_silent() {
    keeps_the_promise(&[
        suffer(&[Pods], Stall),
        acts(A0, &[Start(2), Report, Register]),
        vec![Wait(2)],
        suffer(&[Slices], Cut),
    ]);
}

#[test]
fn one_old_pod_event_does_not_bring_an_old_address_back() {
    keeps_the_promise(&[
        suffer(&[Pods], Outage),
        acts(A0, &[Touch; 10]),
        replaced_in_both_slices(A0, 2),
        vec![Wait(20)],
        suffer(&[Pods], Heal),
        suffer(&[Pods], StallAfterOne),
    ]);
}

#[test]
fn a_pod_that_moves_under_one_uid_leaves_its_own_slice_behind() {
    keeps_the_promise(&[acts(A0, &[Move(2), Report, Observe, Reconcile])]);
}

#[test]
fn a_deleted_successor_does_not_revive_its_predecessor() {
    keeps_the_promise(&[acts(A0, &[Start(2), Report, Delete]), acts(B0, &[Start(1), Report])]);
}

#[test]
fn a_rewrite_for_another_member_in_an_outage_says_nothing_new() {
    keeps_the_promise(&[
        acts(A0, &[Start(2), Report, Collect]),
        suffer(&Lane::ALL, Outage),
        acts(A1, &[Start(3), Report, Observe, Reconcile]),
        vec![Wait(20)],
        suffer(&[Services, Slices], Heal),
        vec![Wait(10)],
        suffer(&[Pods], Heal),
    ]);
}

#[test]
fn updates_arrive_at_once_while_new_requests_queue() {
    // Long enough for every watch to be renewed.
    let replacements = (0..20).map(|round| {
        let mut steps = replaced_in_both_slices(A0, 2 + round % 2);
        steps.push(Wait(37));
        steps
    });
    keeps_the_promise(&[suffer(&Lane::ALL, Queue(14)), replacements.flatten().collect()]);
}

#[test]
fn a_registered_but_unready_pod_is_no_lag() {
    keeps_the_promise(&[replaced_in_both_slices(C0, 2)]);
}
