//! Named histories. Each gave a wrong answer under some simpler rule.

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

/// A new Pod that is ready, with its own slice and the controller's.
fn replaced_in_both_slices(member: Member, address: u8) -> Vec<Step> {
    acts(member, &[Start(address), Report, Register, Ready(true), Observe, Reconcile])
}

/// A0 starts at .1 under replica 0, and replica 1 starts at the end. It is played twice: with
/// reads of Pods answered, and with them stalled.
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
fn a_deleted_slice_of_one_service_leaves_the_other_alone() {
    keeps_the_promise(&[
        acts(A1, &[Start(2), Report, Ready(true), Observe, Reconcile]),
        suffer(&Lane::ALL, Throttle),
        acts(A1, &[DeleteClientSlice]),
    ]);
}

#[test]
fn a_plane_that_starts_while_requests_are_refused_is_answered_in_full() {
    keeps_the_promise(&[
        suffer(&Lane::ALL, Throttle),
        acts(B0, &[Recreate, Start(2), Report, Register]),
    ]);
}

#[test]
fn minutes_of_refused_requests_change_no_denial_and_hide_no_lag() {
    keeps_the_promise(&[
        suffer(&Lane::ALL, Throttle),
        acts(A0, &[Delete]),
        acts(A1, &[Start(2), Report]),
        vec![Wait(200)],
    ]);
}

#[test]
fn a_controller_that_writes_a_pod_we_never_saw_hides_no_live_address() {
    let mut steps = acts(A0, &[Start(1), Report, Observe, Start(2), Report, Register]);
    steps.extend([Launch(0), Wait(15), Do(A0, Reconcile), Wait(4)]);
    steps.insert(steps.len() - 2, Suffer(0, Reads, Queue(1)));
    assert_eq!(play(&steps), Default::default());
}

#[test]
fn an_own_slice_that_arrives_after_its_pod_has_moved_on_is_refuted() {
    keeps_the_promise(&[
        suffer(&[Pods], Stall),
        acts(A1, &[Start(2), Report, Ready(true), Move(3), Report, Observe, Reconcile]),
        vec![Wait(2)],
        acts(A1, &[Claim(2)]),
        vec![Wait(2)],
        suffer(&[Pods], Heal),
        vec![Wait(50)],
    ]);
}

#[test]
fn a_ready_pod_leads_the_ptr_of_an_address_that_a_newer_pod_still_shows() {
    keeps_the_promise(&[acts(B0, &[Start(2), Report, Move(3)]), acts(A0, &[Move(2), Report])]);
}

#[test]
fn a_pod_with_no_address_cannot_lead_anothers_ptr() {
    keeps_the_promise(&[acts(B0, &[Start(2), Claim(1)])]);
}

#[test]
fn a_dashed_name_does_not_hide_a_hostname_that_only_stock_has() {
    keeps_the_promise(&[acts(C0, &[Start(2), Report, Ready(true), Observe, Reconcile])]);
}

#[test]
fn anothers_slice_on_a_secondary_network_stands() {
    keeps_the_promise(&[replaced_in_both_slices(D0, 2)]);
}

#[test]
fn a_port_that_is_added_later_has_its_records() {
    keeps_the_promise(&[acts(A0, &[AddPort])]);
}

#[test]
fn a_probe_that_expires_ends_no_other_watch() {
    keeps_the_promise(&[suffer(&[Slices], ExpireProbes), vec![Wait(20)], acts(A0, &[Collect])]);
}

#[test]
fn a_stuck_cache_shows_as_stale() {
    keeps_the_promise(&[
        suffer(&[Slices, Pods], StuckCache),
        replaced_in_both_slices(A0, 2),
        vec![Wait(100)],
    ]);
}

#[test]
fn a_start_from_a_stuck_cache_of_pods_loses_no_address() {
    let stuck = vec![Suffer(1, Pods, StuckCache)];
    keeps_the_promise(&[stuck, replaced_in_both_slices(A0, 2), replaced_in_both_slices(A1, 3)]);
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
fn a_pod_that_moves_or_loses_its_address_leaves_its_own_slice_behind() {
    keeps_the_promise(&[acts(A0, &[Move(2), Report, Observe, Reconcile])]);
    keeps_the_promise(&[acts(A0, &[Lose]), vec![Wait(4)], acts(A0, &[Move(2), Register])]);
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
