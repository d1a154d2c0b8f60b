//! Very large objects: what is still answered, and what is refused.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use super::fixture::*;
use crate::model::event::Event;
use crate::model::object::Object;

/// Each is named for its number, as `p7`.
fn ports(numbers: Range<u16>) -> Value {
    numbers.map(|number| json!({"name": format!("p{number}"), "port": number})).collect()
}

fn with_ports(slice: Value, numbers: Range<u16>) -> Value {
    with(slice, "/ports", ports(numbers))
}

/// `count` hostnames on one address.
fn claims(count: usize, address: &str) -> String {
    (0..count).map(|n| format!("m{n}={address} ")).collect()
}

#[test]
fn srv_records_name_just_the_members_that_have_the_port() {
    let objects = [
        headless("n/s"),
        with_ports(slice("n/s.most", CONTROLLER, 1, &endpoints(200, 0)), 1..101),
        with_ports(slice("n/s.first", CONTROLLER, 1, "a=10.9.0.1 m150=10.0.0.150"), 101..102),
        with_ports(slice("n/s.last", CONTROLLER, 1, "z=10.9.0.2"), 101..103),
    ];
    let core = core(&objects, &[]);
    core.expect(
        "_p102._tcp.s.n SRV => 0 100 102 z.s.n, + z.s.n 10.9.0.2
         _p101._tcp.s.n SRV => 0 33 101 a.s.n, 0 33 101 m150.s.n, 0 33 101 z.s.n, \
           + a.s.n 10.9.0.1, + m150.s.n 10.0.0.150, + z.s.n 10.9.0.2
         _p103._tcp.s.n SRV => NXDOMAIN",
    );
    assert_eq!(core.ask("_p100._tcp.s.n SRV").matches("0 1 100 m").count(), 200);
}

#[test]
fn past_the_limit_on_ports_only_srv_names_are_refused() {
    let member = |id, endpoint, numbers| with_ports(slice(id, CONTROLLER, 1, endpoint), numbers);
    let one_more = member("n/s.b", "b=10.0.0.2", 1001..1002);
    let objects = [
        headless("n/s"),
        member("n/s.a", "a=10.0.0.1", 1..1001),
        one_more.clone(),
        with(cluster_ip("n/web", &["172.16.0.1"]), "/spec/ports", ports(1..1002)),
        with(selecting("x/s"), "/spec/ports", ports(1..1002)),
        pod("x/s.a", "10.0.0.3"),
    ];
    let mut core = core(&objects, WITNESS);
    core.expect(
        "_p1._tcp.s.n SRV => REFUSED
         s.n SRV => REFUSED
         s.n A => 10.0.0.1, 10.0.0.2
         c.s.n A => NXDOMAIN
         _p1._tcp.web.n SRV => REFUSED
         web.n A => 172.16.0.1
         _p1._tcp.s.x SRV => REFUSED
         a.s.x A => 10.0.0.3",
    );
    assert_eq!(core.responder.zone.census().unusable, 3);
    core.feed(0, vec![delete(&one_more)]);
    core.expect("_p1000._tcp.s.n SRV => 0 100 1000 a.s.n, + a.s.n 10.0.0.1");
}

#[test]
fn a_crowded_address_is_refused_until_the_crowd_thins() {
    let one_more = slice("n/s.b", CONTROLLER, 1, "extra=10.0.0.1");
    let objects = [headless("n/s"), slice("n/s.a", CONTROLLER, 1, &claims(256, "10.0.0.1"))];
    let mut core = core(&objects, &["--reverse-cidr=10.0.0.0/8"]);
    assert_eq!(core.ask("10.0.0.1").split(", ").count(), 256);
    core.feed(0, vec![apply(&one_more)]);
    core.expect("10.0.0.1 => REFUSED\nextra.s.n A => 10.0.0.1");
    core.feed(0, vec![delete(&one_more)]);
    assert_eq!(core.ask("10.0.0.1").split(", ").count(), 256);
}

#[test]
fn no_crowd_takes_a_watched_pods_name() {
    let crowd = slice("x/s.a", OWN, 9, &claims(300, "10.0.0.1"));
    let member = pod("n/s.a", "10.0.0.1");
    let mut core = core(&[selecting("n/s"), headless("x/s"), crowd], WITNESS);
    core.feed(0, vec![apply(&member)]);
    core.expect("10.0.0.1 => a.s.n");
    core.feed(0, vec![delete(&member)]);
    core.expect("10.0.0.1 => REFUSED");
}

#[test]
fn no_crowd_takes_a_cluster_ips_name() {
    let crowd = slice("x/s.a", OWN, 9, &claims(300, "172.16.0.1"));
    let service = cluster_ip("n/web", &["172.16.0.1"]);
    let mut core = core(&[service.clone(), headless("x/s"), crowd], &[]);
    core.expect("172.16.0.1 => web.n");
    core.feed(0, vec![delete(&service)]);
    core.expect("172.16.0.1 => REFUSED");
}

#[test]
fn members_that_each_have_their_own_number_for_a_port_are_all_answered() {
    let member = |n: u16| {
        let slice = slice(&format!("n/s.{n}"), CONTROLLER, 1, &format!("m{n}=10.0.0.{n}"));
        with(slice, "/ports/0/port", json!(1000 + n))
    };
    let objects: Vec<Value> = (0..150).map(member).chain([headless("n/s")]).collect();
    assert_eq!(core(&objects, &[]).ask("_peer._tcp.s.n SRV").matches("0 1 1").count(), 150);
}

#[test]
fn a_service_past_the_limit_on_slices_is_refused() {
    let empty = |n: usize| slice(&format!("n/s.{n}"), CONTROLLER, 1, "");
    let mut objects: Vec<Value> = (1..20_000).map(empty).collect();
    objects.extend([headless("n/s"), slice("n/s.a", CONTROLLER, 1, "a=10.0.0.1")]);
    let mut core = core(&objects, &[]);
    core.expect("s.n A => 10.0.0.1");
    core.feed(0, vec![apply(&empty(0))]);
    core.expect("s.n A => REFUSED");
}

#[test]
fn a_namespace_past_its_limit_has_only_its_headless_services_refused() {
    let mut objects: Vec<Value> = (0..400).map(|n| headless(&format!("n/s{n}"))).collect();
    objects.extend((0..500).map(|n| pod(&format!("n/s0.m{n}"), "")));
    objects.extend([cluster_ip("n/web", &["172.16.0.1"]), headless("x/s")]);
    let mut core = core(&objects, WITNESS);
    core.expect("s0.n A => NXDOMAIN");
    core.feed(0, vec![apply(&slice("n/s0.1", CONTROLLER, 1, "a=10.0.0.1"))]);
    core.expect("s0.n A => REFUSED\n web.n A => 172.16.0.1\n s.x A => NXDOMAIN");
}

#[test]
fn a_replaced_view_is_freed_though_no_more_writes_come() {
    let mut core = core(&[headless("n/s")], &[]);
    let written = apply(&with_ports(slice("n/s.a", CONTROLLER, 1, &endpoints(600, 1)), 1..101));
    // The view shares the slice's list of ports, so that lives for as long as the view does.
    let Event::Apply(arrival) = &written else { unreachable!() };
    let Some(Object::Slice(held)) = &arrival.object else { unreachable!() };
    let in_the_view = Arc::downgrade(&held.ports);
    core.feed(0, vec![written]);
    assert!(in_the_view.upgrade().is_some());
    core.feed(0, vec![apply(&slice("n/s.a", CONTROLLER, 2, &endpoints(600, 2)))]);
    assert!(in_the_view.upgrade().is_none());
}
