use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::fixture::*;
use crate::model::event::{Batch, Coverage, Event};
use crate::model::object::Kind;
use crate::testing::Core;

#[test]
fn nothing_is_served_until_every_feed_is_listed() {
    let mut core =
        Core::unsynced(&[], [Kind::Service, Kind::EndpointSlice].map(Coverage::Kind).into())
            .unwrap();
    core.feed(0, vec![Event::Reset, apply(&headless("n/s")), Event::Listed { version: 0 }]);
    core.feed(1, vec![Event::Reset]);
    assert!(!core.writer.is_serving());
    core.feed(1, vec![Event::Listed { version: 0 }]);
    assert!(core.writer.is_serving());
}

#[test]
fn a_relist_changes_nothing_until_it_is_complete() {
    let service = headless("n/s");
    let gone = slice("n/s.gone", CONTROLLER, 1, "gone=10.0.0.9");
    let mut core = core(
        &[service.clone(), gone.clone(), slice("n/s.a", CONTROLLER, 1, "moves=10.0.0.1")],
        &[],
    );
    let emptied = slice("n/s.a", CONTROLLER, 2, "");
    let filled = slice("n/s.b", CONTROLLER, 3, "moves=10.0.0.1");
    let abandoned = slice("n/s.c", CONTROLLER, 2, "brief=10.0.0.5");
    let first_try = [Event::Reset, apply(&gone), apply(&abandoned)];
    for event in first_try.into_iter().chain([
        Event::Reset,
        apply(&emptied),
        apply(&service),
        apply(&filled),
    ]) {
        core.feed(0, vec![event]);
        core.expect("s.n A => 10.0.0.1, 10.0.0.9\n10.0.0.1 => moves.s.n");
    }
    core.feed(0, vec![Event::Listed { version: 0 }]);
    core.expect("s.n A => 10.0.0.1\n10.0.0.9 => REFUSED");
}

#[test]
fn a_slice_that_is_relabelled_leaves_its_old_service() {
    let before = slice("n/a.1", CONTROLLER, 1, "m=10.0.0.1");
    let mut core = core(&[headless("n/a"), headless("n/b"), before.clone()], &["--service", "a,b"]);
    for (service, expected) in [("b", "m.b.n"), ("unserved", "REFUSED")] {
        core.feed(
            0,
            vec![apply(&with(
                before.clone(),
                "/metadata/labels",
                json!({"kubernetes.io/service-name": service}),
            ))],
        );
        core.expect(&format!("m.a.n A => NXDOMAIN\n10.0.0.1 => {expected}"));
    }
}

#[test]
fn a_large_busy_service_is_coalesced_and_delays_no_other() {
    let mut core = core(&[headless("big/s"), headless("small/s")], &[]);
    // The clock stands still, and far enough ahead that only a rest can put a turn off.
    let now = Instant::now() + Duration::from_secs(3600);
    let write = |core: &mut Core, id: &str, count: usize, network: u8| {
        let events = vec![apply(&slice(id, CONTROLLER, 1, &endpoints(count, network)))];
        core.writer.apply(Batch { feed: 0, events, received: now });
        while core.writer.next_due().is_some_and(|due| due <= now) {
            core.writer.publish(now);
        }
    };
    write(&mut core, "big/s.a", 1000, 1);
    write(&mut core, "big/s.a", 1000, 2);
    write(&mut core, "small/s.a", 1, 9);
    core.expect("m0.s.big A => 10.1.0.0\n m0.s.small A => 10.9.0.0");
    core.feed(0, Vec::new());
    core.expect("m0.s.big A => 10.2.0.0\n 10.1.0.0 => REFUSED");
}

#[test]
fn a_large_plane_that_is_emptied_during_its_rebuild_leaves_no_name() {
    let objects = [headless("n/s"), slice("n/s.a", CONTROLLER, 1, &endpoints(1000, 1))];
    let mut core = core(&[], &[]);
    core.writer.apply(Batch {
        feed: 0,
        events: objects.iter().map(apply).collect(),
        received: Instant::now(),
    });
    core.writer.publish(Instant::now());
    core.feed(0, objects.iter().map(delete).collect());
    core.expect("m0.s.n A => NXDOMAIN\n 10.1.0.0 => REFUSED");
}

#[test]
fn a_service_past_the_endpoint_limit_is_refused_until_it_shrinks() {
    let one_more = slice("n/s.b", CONTROLLER, 1, "extra=10.9.9.9");
    let mut core = core(
        &[headless("n/s"), slice("n/s.a", CONTROLLER, 1, &endpoints(20_000, 0)), one_more.clone()],
        &[],
    );
    core.expect("m1.s.n A => REFUSED\n10.0.0.1 => REFUSED");
    assert_eq!(core.responder.zone.census().unusable, 1);
    core.feed(0, vec![delete(&one_more)]);
    core.expect("m1.s.n A => 10.0.0.1");
    assert_eq!(core.responder.zone.census().unusable, 0);
}

#[test]
fn an_unusable_object_is_counted_once_and_replaces_its_old_self() {
    let mut core = core(&[cluster_ip("n/s", &["10.0.0.1"])], &[]);
    for version in ["1", "2"] {
        let broken = with(cluster_ip("n/s", &["bad"]), "/metadata/resourceVersion", json!(version));
        core.feed(0, vec![apply(&broken)]);
    }
    core.expect("s.n A => REFUSED\n10.0.0.1 => REFUSED");
    assert_eq!(core.responder.zone.census().skipped, 1);
}
