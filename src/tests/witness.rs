use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::fixture::*;
use crate::model::event::{Batch, Event};
use crate::testing::Core;

const LIVE: &str = "10.0.0.1";
const STALE: &str = "10.0.0.9";

fn live_pod() -> Value {
    pod("n/s.a", LIVE)
}

fn stale_slice() -> Value {
    referring(slice("n/s.1", CONTROLLER, 1, "a=10.0.0.9"), "dead")
}

/// Its first endpoint refers to the name of `live_pod`.
fn referring(slice: Value, uid: &str) -> Value {
    with(slice, "/endpoints/0/targetRef", json!({"kind": "Pod", "name": "s.a", "uid": uid}))
}

fn in_phase(pod: Value, phase: &str) -> Value {
    with(pod, "/status/phase", json!(phase))
}

fn unready(pod: Value) -> Value {
    with(pod, "/status/conditions/0/status", json!("False"))
}

fn created(pod: Value, year: u16) -> Value {
    with(pod, "/metadata/creationTimestamp", json!(format!("{year}-01-01T00:00:00Z")))
}

fn terminating(pod: Value) -> Value {
    with(pod, "/metadata/deletionTimestamp", json!("2025-01-01T00:00:00Z"))
}

fn publishing(id: &str) -> Value {
    with(selecting(id), "/spec/publishNotReadyAddresses", json!(true))
}

impl Core {
    /// Applies events as if they came at `at`, and publishes them then.
    fn feed_at(&mut self, at: Instant, events: Vec<Event>) {
        self.writer.apply(Batch { feed: 0, events, received: at });
        self.writer.publish(at);
    }
}

#[test]
fn a_pod_is_a_source_only_if_the_controller_would_list_it_by_name() {
    let strict = &selecting("n/s");
    let lenient = &publishing("n/s");
    let two_labels = &with(selecting("n/s"), "/spec/selector/role", json!("voter"));
    let changed = |pointer, value| with(live_pod(), pointer, value);
    let pending = in_phase(unready(live_pod()), "Pending");
    for (case, service, pod, expected) in [
        ("ready", strict, live_pod(), LIVE),
        ("only podIP", lenient, changed("/status", json!({"podIP": LIVE})), LIVE),
        ("a hostname in capitals", strict, changed("/spec/hostname", json!("A")), LIVE),
        ("on the host's network", strict, changed("/spec/hostNetwork", json!(true)), LIVE),
        ("pending, and published", lenient, pending.clone(), LIVE),
        ("terminating, and published", lenient, terminating(live_pod()), LIVE),
        ("pending", strict, pending, "NXDOMAIN"),
        ("terminating", strict, terminating(live_pod()), "NXDOMAIN"),
        ("succeeded", lenient, in_phase(live_pod(), "Succeeded"), "NXDOMAIN"),
        ("failed", lenient, in_phase(live_pod(), "Failed"), "NXDOMAIN"),
        ("another namespace", lenient, pod("x/s.a", LIVE), "NXDOMAIN"),
        ("no address", lenient, pod("n/s.a", ""), "NXDOMAIN"),
        ("an unreadable address", lenient, pod("n/s.a", "10.0.0"), "NXDOMAIN"),
        ("not selected", lenient, changed("/metadata/labels/tier", json!("web")), "NXDOMAIN"),
        ("half selected", two_labels, live_pod(), "NXDOMAIN"),
        ("no selector", &headless("n/s"), live_pod(), "NXDOMAIN"),
    ] {
        let core = core(&[service.clone(), pod], WITNESS);
        assert_eq!([core.ask("a.s.n A"), core.ask("s.n A")], [expected; 2], "{case}");
    }
}

#[test]
fn a_pod_has_a_dashed_name_in_each_other_service_that_selects_it() {
    let services = [selecting("n/s"), selecting("n/client"), selecting("x/client")];
    let nameless = with(pod("n/s.b", "10.0.0.2"), "/spec/hostname", Value::Null);
    let mut core = core(&[&services[..], &[live_pod(), nameless]].concat(), WITNESS);
    core.expect(
        "client.n A => 10.0.0.1, 10.0.0.2
         10-0-0-1.client.n A => 10.0.0.1
         a.client.n A => NXDOMAIN
         10-0-0-1.s.n A => NXDOMAIN
         10-0-0-2.s.n A => 10.0.0.2
         client.x A => NXDOMAIN
         10.0.0.1 => a.s.n
         10.0.0.2 => 10-0-0-2.client.n",
    );
    core.feed(0, vec![apply(&selecting("n/later"))]);
    core.expect("later.n A => 10.0.0.1, 10.0.0.2");
    core.feed(0, vec![apply(&with(selecting("n/later"), "/spec/selector/tier", json!("web")))]);
    core.expect("later.n A => NXDOMAIN");
}

#[test]
fn the_controllers_endpoint_gives_way_to_what_its_pod_now_says() {
    let relabelled = with(live_pod(), "/metadata/labels/tier", json!("web"));
    let client = || selecting("n/client");
    for (case, service, manager, pod, expected) in [
        ("unready", client(), CONTROLLER, unready(live_pod()), "NXDOMAIN"),
        ("terminating", client(), CONTROLLER, terminating(live_pod()), "NXDOMAIN"),
        ("relabelled", client(), CONTROLLER, relabelled.clone(), "NXDOMAIN"),
        ("published", publishing("n/client"), CONTROLLER, unready(live_pod()), LIVE),
        ("no selector", headless("n/client"), CONTROLLER, unready(live_pod()), LIVE),
        ("self-registered", client(), OWN, unready(live_pod()), LIVE),
        ("hand-made", client(), "someone", relabelled, LIVE),
    ] {
        let slice = referring(slice("n/client.1", manager, 1, LIVE), "live");
        let mut core = core(&[service, slice, live_pod()], WITNESS);
        core.feed(0, vec![apply(&pod)]);
        assert_eq!(core.ask("client.n A"), expected, "{case}");
    }
}

#[test]
fn a_dashed_pod_hides_no_port_that_another_offers_at_its_address() {
    let metrics = json!([{"name": "metrics", "port": 9979}]);
    let hand_made = with(slice("n/client.1", "someone", 1, LIVE), "/ports", metrics);
    core(&[selecting("n/client"), hand_made, live_pod()], WITNESS).expect(
        "_metrics._tcp.client.n SRV => 0 100 9979 10-0-0-1.client.n, + 10-0-0-1.client.n 10.0.0.1
         _peer._tcp.client.n SRV => 0 100 2380 10-0-0-1.client.n, + 10-0-0-1.client.n 10.0.0.1",
    );
}

#[test]
fn an_own_slice_with_no_uid_beats_the_pod_and_other_unjudged_endpoints_stand_beside_it() {
    let own = slice("n/s.own", OWN, 1, "a=10.0.0.2");
    let others = slice("n/s.1", "someone", 9, "a=10.0.0.9 b=10.0.0.3");
    let mut core = core(&[selecting("n/s"), own.clone(), live_pod(), others], WITNESS);
    core.expect("s.n A => 10.0.0.2, 10.0.0.3\n 10.0.0.1 => REFUSED");
    core.feed(0, vec![delete(&own)]);
    core.expect("a.s.n A => 10.0.0.1, 10.0.0.9\n 10.0.0.1 => a.s.n\n 10.0.0.9 => a.s.n");
    core.feed(0, vec![delete(&live_pod())]);
    core.expect("a.s.n A => 10.0.0.9\n 10.0.0.1 => REFUSED");
}

#[test]
fn a_pod_offers_the_ports_of_its_service_with_named_targets_looked_up() {
    let ports = json!([
        {"name": "plain", "port": 1},
        {"name": "number", "port": 2, "targetPort": 20},
        {"name": "named", "port": 3, "targetPort": "main"},
        {"name": "sidecar", "port": 4, "targetPort": "side"},
        {"name": "init", "port": 5, "targetPort": "once"},
        {"name": "absent", "port": 6, "targetPort": "none"},
        {"name": "named", "port": 7, "targetPort": "main", "protocol": "UDP"},
    ]);
    let port = |name, number| json!([{"name": name, "containerPort": number}]);
    let mut pod = live_pod();
    pod["spec"]["containers"] = json!([{}, {"ports": port("main", 30)}]);
    pod["spec"]["initContainers"] = json!([
        {"ports": port("side", 40), "restartPolicy": "Always"},
        {"ports": port("once", 50)},
    ]);
    core(&[with(selecting("n/s"), "/spec/ports", ports), pod], WITNESS).expect(
        "_plain._tcp.s.n SRV => 0 100 1 a.s.n, + a.s.n 10.0.0.1
         _number._tcp.s.n SRV => 0 100 20 a.s.n, + a.s.n 10.0.0.1
         _named._tcp.s.n SRV => 0 100 30 a.s.n, + a.s.n 10.0.0.1
         _sidecar._tcp.s.n SRV => 0 100 40 a.s.n, + a.s.n 10.0.0.1
         _init._tcp.s.n SRV => NXDOMAIN
         _absent._tcp.s.n SRV => NXDOMAIN
         _named._udp.s.n SRV => NXDOMAIN",
    );
}

#[test]
fn a_pod_gives_only_the_families_of_its_service() {
    for (families, expected) in [
        (json!(["IPv4"]), [LIVE, "NODATA"]),
        (json!(["IPv6"]), ["NODATA", "fd00::1"]),
        (json!(["IPv6", "IPv4"]), [LIVE, "fd00::1"]),
        (Value::Null, [LIVE, "fd00::1"]),
    ] {
        let service = with(selecting("n/s"), "/spec/ipFamilies", families.clone());
        let core = core(&[service, pod("n/s.a", "10.0.0.1 fd00::1")], WITNESS);
        assert_eq!([core.ask("a.s.n A"), core.ask("a.s.n AAAA")], expected, "{families}");
    }
}

#[test]
fn of_two_pods_with_one_hostname_or_address_one_that_stays_wins_and_then_the_newer() {
    let same: fn(Value) -> Value = |pod| pod;
    for (case, of_older, of_newer, winner, ptr) in [
        ("both stay", same, same, 1, "b.s.x, a.s.n"),
        ("the newer is terminating", same, terminating, 0, "a.s.n, b.s.x"),
        ("both are terminating", terminating, terminating, 1, "REFUSED"),
    ] {
        let ask = |older, newer, question| {
            let older = with(created(older, 2020), "/metadata/resourceVersion", json!("9"));
            let pods = [of_older(older), of_newer(created(newer, 2021))];
            core(&[[publishing("n/s"), publishing("x/s")], pods].concat(), WITNESS).ask(question)
        };
        let address = ask(live_pod(), pod("n/s.a.twin", "10.0.0.2"), "a.s.n A");
        assert_eq!(address, [LIVE, "10.0.0.2"][winner], "{case}");
        let name = ask(live_pod(), pod("x/s.b", LIVE), LIVE);
        assert_eq!(name, ptr, "{case}");
    }
}

#[test]
fn an_endpoint_of_a_replaced_or_finished_pod_is_dropped_if_it_is_judged() {
    // The Pod has no address, so it can only disprove.
    let held = || pod("n/s.a", "");
    let to = |uid: &str| json!({"kind": "Pod", "name": "s.a", "uid": uid});
    let dead = |field, value| with(to("dead"), field, value);
    for (case, target, pod, expected) in [
        ("another UID", to("dead"), held(), "NXDOMAIN"),
        ("succeeded", to("live"), in_phase(held(), "Succeeded"), "NXDOMAIN"),
        ("failed", to("live"), in_phase(held(), "Failed"), "NXDOMAIN"),
        ("the same UID", to("live"), terminating(unready(pod("n/s.a", STALE))), STALE),
        ("no UID in the slice", dead("/uid", Value::Null), in_phase(held(), "Failed"), STALE),
        ("no UID in the Pod", to("dead"), with(held(), "/metadata/uid", Value::Null), STALE),
        ("a Pod that isn't held", dead("/name", json!("s.b")), held(), STALE),
        ("in another namespace", dead("/namespace", json!("x")), held(), STALE),
        ("not a Pod", dead("/kind", json!("Node")), held(), STALE),
    ] {
        for manager in [OWN, CONTROLLER, "slicedns-backfill", "someone"] {
            let expected = if manager == "someone" { STALE } else { expected };
            let slice = slice("n/s.1", manager, 1, "a=10.0.0.9");
            let slice = with(slice, "/endpoints/0/targetRef", target.clone());
            let core = core(&[publishing("n/s"), slice, pod.clone()], WITNESS);
            assert_eq!(core.ask("a.s.n A"), expected, "{case}, by {manager}");
        }
    }
}

#[test]
fn a_pod_disproves_endpoints_of_other_services_and_a_reloaded_file_has_no_past() {
    let client = referring(slice("n/client.1", CONTROLLER, 1, "10.0.0.9 10.0.0.3"), "dead");
    let mut core = core(&[selecting("n/client"), client.clone(), live_pod()], WITNESS);
    core.expect("client.n A => 10.0.0.1, 10.0.0.3\n 10.0.0.9 => REFUSED");
    core.reload(&[selecting("n/client"), client]);
    core.expect("client.n A => 10.0.0.3, 10.0.0.9\n 10.0.0.9 => 10-0-0-9.client.n");
}

#[test]
fn pods_are_ignored_without_the_flag_or_outside_the_selector() {
    let own = referring(slice("n/s.own", OWN, 1, "a=10.0.0.9"), "dead");
    let objects = [selecting("n/s"), own, live_pod()];
    let seen = |core: &Core| (core.ask("a.s.n A"), core.responder.zone.census().pods);
    assert_eq!(seen(&core(&objects, &[])), (STALE.into(), 0));
    assert_eq!(seen(&core(&objects, &["--pod-selector", "app=web"])), (STALE.into(), 0));
    let mut core = core(&objects, WITNESS);
    assert_eq!(seen(&core), (LIVE.into(), 1));
    let relabelled = with(live_pod(), "/metadata/labels/app", json!("web"));
    core.reload(&[&objects[..2], &[relabelled]].concat());
    assert_eq!(seen(&core), (STALE.into(), 0));
}

#[test]
fn an_address_that_a_live_pod_holds_has_its_name_first() {
    let rivals = [
        headless("n/client"),
        slice("n/client.1", OWN, 8, "a=10.0.0.1"),
        headless("x/s"),
        slice("x/s.1", OWN, 9, "z=10.0.0.1"),
    ];
    let unowned = "z.s.x, a.client.n";
    for (case, pod, expected) in [
        ("live", live_pod(), "a.s.n, z.s.x, a.client.n"),
        ("with no name", unready(live_pod()), unowned),
        ("terminating", terminating(live_pod()), "REFUSED"),
        ("named by a Service with a cluster IP", pod("n/web.a", LIVE), "REFUSED"),
        (
            "the same, on the host's network",
            with(pod("n/web.a", LIVE), "/spec/hostNetwork", json!(true)),
            "REFUSED",
        ),
        ("finished", in_phase(live_pod(), "Failed"), unowned),
        (
            "on the host's network",
            with(live_pod(), "/spec/hostNetwork", json!(true)),
            "z.s.x, a.client.n, a.s.n",
        ),
    ] {
        let mut core = core(
            &[&rivals[..], &[selecting("n/s"), cluster_ip("n/web", &["172.16.0.1"])]].concat(),
            WITNESS,
        );
        core.feed(0, vec![apply(&pod)]);
        assert_eq!(core.ask(LIVE), expected, "{case}");
        core.feed(0, vec![delete(&pod)]);
        assert_eq!(core.ask(LIVE), unowned, "{case}, once it is gone");
    }
}

#[test]
fn the_lag_counts_members_that_the_controller_has_wrong_or_lacks() {
    let stated = |endpoints| slice("n/s.1", CONTROLLER, 1, endpoints);
    let own = || slice("n/s.own", OWN, 1, "a=10.0.0.1");
    for (case, objects, expected) in [
        ("right", vec![live_pod(), stated("a=10.0.0.1")], 0),
        ("uncontested", vec![stale_slice()], 0),
        ("neither lists it", vec![unready(live_pod())], 0),
        ("wrong", vec![live_pod(), stale_slice()], 1),
        ("wrong, by a member's own slice", vec![own(), stale_slice()], 1),
        (
            "only backfill has it",
            vec![live_pod(), slice("n/s.b", "slicedns-backfill", 1, "a=10.0.0.1")],
            1,
        ),
        ("not yet ready", vec![live_pod(), stated("a=10.0.0.1!")], 1),
        ("disproved", vec![pod("n/s.a", ""), referring(stale_slice(), "dead")], 1),
        (
            "an old Pod at the same address",
            vec![live_pod(), referring(stated("a=10.0.0.1"), "dead")],
            0,
        ),
        ("lacking, in two families", vec![pod("n/s.a", "10.0.0.1 fd00::1")], 2),
        ("no selector", vec![headless("n/t"), slice("n/t.own", OWN, 1, "a=10.0.0.1")], 0),
    ] {
        let core = core(&[objects, vec![selecting("n/s")]].concat(), WITNESS);
        assert_eq!(core.late_since().len(), expected, "{case}");
    }
}

#[test]
fn the_lag_is_as_old_as_the_oldest_member_that_is_still_behind() {
    let mut core = core(&[selecting("n/s")], WITNESS);
    let start = Instant::now();
    let at = |second| start + Duration::from_secs(second);
    for (second, event, members, since) in [
        (1, apply(&live_pod()), 1, Some(1)),
        (2, apply(&pod("n/s.b", "10.0.0.2")), 2, Some(1)),
        (3, apply(&slice("n/s.1", CONTROLLER, 1, "a=10.0.0.9")), 2, Some(1)),
        (4, apply(&slice("n/s.1", CONTROLLER, 2, "a=10.0.0.1")), 1, Some(2)),
        (5, delete(&selecting("n/s")), 0, None),
        (6, apply(&selecting("n/s")), 1, Some(6)),
        (7, delete(&pod("n/s.b", "")), 0, None),
    ] {
        core.feed_at(at(second), vec![event]);
        let late = core.late_since();
        assert_eq!((late.len(), late.into_iter().min()), (members, since.map(at)), "{second}");
    }
}
