//! A first list of Pods from the API server's cache may be arbitrarily old.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::fixture::*;
use crate::model::event::{Coverage, Event};
use crate::model::object::Kind;
use crate::testing::Core;

const PODS: usize = 2;

/// The controller lists the Pod `new` of `a/db.m0` at 10.0.0.2.
fn started_with(pods: &[Value]) -> Core {
    let kinds = [Kind::Service, Kind::EndpointSlice, Kind::Pod];
    let mut core = Core::unsynced(WITNESS, kinds.map(Coverage::Kind).into()).unwrap();
    let target = json!({"name": "db.m0", "uid": "new"});
    let listed =
        with(slice("a/db.x", CONTROLLER, 1, "m0=10.0.0.2"), "/endpoints/0/targetRef", target);
    for (feed, objects) in [&[selecting("a/db")], &[listed], pods].into_iter().enumerate() {
        let events = [Event::Reset, Event::FromCache].into_iter().chain(objects.iter().map(apply));
        core.feed(feed, events.chain([Event::Listed { version: 1 }]).collect());
    }
    core
}

fn addresses(core: &Core) -> Vec<String> {
    let reader = core.responder.zone.read();
    reader.service(b"\x02db\x01a").unwrap().addresses().iter().map(ToString::to_string).collect()
}

#[test]
fn old_pods_change_nothing_of_stocks_answer_until_the_watch_has_caught_up() {
    let mut core = started_with(&[pod("a/db.m0", "10.0.0.1"), pod("a/db.m1", "10.0.0.3")]);
    let arrives = with(pod("a/db.m2", "10.0.0.4"), "/metadata/resourceVersion", json!("2"));
    core.feed(PODS, vec![apply(&arrives)]);
    assert_eq!(addresses(&core), ["10.0.0.2"]);
    assert!(core.writer.has_doubt());

    core.feed(PODS, vec![Event::CaughtUp]);
    assert_eq!(addresses(&core), ["10.0.0.1", "10.0.0.3", "10.0.0.4"]);
}

#[test]
fn old_pods_that_agree_with_the_slices_need_no_read() {
    let mut core = started_with(&[with(pod("a/db.m0", "10.0.0.2"), "/metadata/uid", json!("new"))]);
    assert!(core.writer.next_lookup(Instant::now()).is_none());
}
