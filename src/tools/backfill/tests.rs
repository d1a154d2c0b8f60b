//! Objects go in, and the writes that come out are checked, on a clock that the test moves.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Settings;
use super::inventory::Inventory;
use super::objects::Watched;
use super::plan::{self, Change};
use super::queue::{Queue, TICK};
use crate::ingest::cluster::Failure;
use crate::ingest::decode::{Format, Item};
use crate::model::event::{Batch, Event};
use crate::model::object::{Kind, Slice};

const GRACE: Duration = Duration::from_secs(5);

struct Rig {
    settings: Settings,
    inventory: Inventory,
    queue: Queue,
    now: Instant,
    /// How far the watches' proof trails the clock.
    unproven: Duration,
}

impl Rig {
    fn new(selectorless: bool) -> Self {
        let settings = Settings {
            services: vec!["api".parse().unwrap()],
            namespace: None,
            grace: GRACE,
            rate: 50,
            selectorless,
            dry_run: false,
        };
        let now = Instant::now();
        Self {
            inventory: Inventory::new(settings.clone(), 1),
            queue: Queue::new(&settings, now),
            settings,
            now,
            unproven: Duration::ZERO,
        }
    }

    fn take(&mut self, events: Vec<Event<Watched>>) {
        self.inventory.apply(Batch { feed: 0, events, received: self.now });
        for service in self.inventory.take_changed() {
            let namespace = self.inventory.namespace(service.namespace()).unwrap();
            let changes = plan::changes(&service, namespace, &self.settings);
            self.queue.plan(&service, changes, self.now);
        }
    }

    fn apply(&mut self, objects: impl IntoIterator<Item = Value>) {
        self.take(objects.into_iter().map(|object| Event::Apply(watched(&object))).collect());
    }

    /// Lets `time` pass, and returns what was sent. `fails` gives the server's refusals.
    fn run_with(
        &mut self,
        time: Duration,
        fails: impl Fn(&Change) -> Option<Failure>,
    ) -> Vec<Change> {
        let end = self.now + time;
        let mut sent = Vec::new();
        while self.now < end {
            self.now += TICK;
            while let Some(change) = self.queue.next(self.now, self.now - self.unproven) {
                let failure = fails(&change);
                self.queue.finish(&change, failure.as_ref(), self.now);
                if failure.is_none() {
                    self.take(vec![event_for(&change)]);
                }
                sent.push(change);
            }
        }
        sent
    }

    /// Each write as `VERB NAMESPACE`.
    fn run(&mut self, time: Duration) -> Vec<String> {
        self.run_with(time, |_| None).iter().map(summary).collect()
    }
}

fn summary(change: &Change) -> String {
    format!("{} {}", change.verb(), change.service.namespace())
}

fn watched(object: &Value) -> Watched {
    let kind = match object["kind"].as_str() {
        Some("Service") => Kind::Service,
        Some("Pod") => Kind::Pod,
        _ => Kind::EndpointSlice,
    };
    Watched::decode(kind, Format::Json, object.to_string().as_bytes())
}

fn event_for(change: &Change) -> Event<Watched> {
    match &change.action {
        plan::Action::Create(slice) | plan::Action::Update(slice) => {
            Event::Apply(watched(&json!(slice)))
        }
        _ => {
            let metadata = json!({"namespace": change.service.namespace(), "name": change.slice});
            Event::Delete(watched(&json!({ "metadata": metadata })))
        }
    }
}

fn service(namespace: &str, selector: Value) -> Value {
    json!({
        "kind": "Service", "metadata": {"namespace": namespace, "name": "api"},
        "spec": {"clusterIP": "172.30.0.1", "selector": selector, "ports": [{"port": 443}]},
    })
}

fn pod(namespace: &str, number: u8, ready: &str) -> Value {
    let name = format!("pod-{number}");
    json!({
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, "uid": name, "labels": {"app": "api"}},
        "status": {"podIP": format!("10.0.0.{number}"), "conditions": [{"type": "Ready", "status": ready}]},
    })
}

fn plane(namespace: &str, pods: u8) -> Vec<Value> {
    let pods = (1..=pods).map(|number| pod(namespace, number, "True"));
    pods.chain([service(namespace, json!({"app": "api"}))]).collect()
}

/// It lists pod-1 of namespace `a`.
fn controllers_slice() -> Value {
    let labels = json!({
        "kubernetes.io/service-name": "api", "endpointslice.kubernetes.io/managed-by": Slice::CONTROLLER,
    });
    json!({
        "metadata": {"namespace": "a", "name": "api-x", "labels": labels},
        "addressType": "IPv4", "ports": [{"port": 443}],
        "endpoints": [{"addresses": ["10.0.0.1"], "targetRef": {"name": "pod-1", "uid": "pod-1"}}],
    })
}

#[test]
fn a_pod_is_added_once_the_watches_prove_that_it_was_missing_for_the_whole_grace() {
    let mut rig = Rig::new(false);
    rig.apply(plane("a", 1));
    assert!(rig.run(GRACE - TICK).is_empty());
    rig.unproven = Duration::from_secs(2);
    assert!(rig.run(Duration::from_secs(2)).is_empty());
    assert_eq!(rig.run(GRACE), ["create a"]);
    rig.apply([controllers_slice()]);
    assert_eq!(rig.run(TICK), ["delete a"]);
}

#[test]
fn a_slice_does_not_cover_a_pod_that_it_has_wrong() {
    for (field, wrong) in [
        ("/endpoints/0/targetRef/uid", json!("predecessor")),
        ("/endpoints/0/addresses/0", json!("10.0.0.9")),
        ("/ports/0/port", json!(8443)),
    ] {
        let mut slice = controllers_slice();
        *slice.pointer_mut(field).unwrap() = wrong;
        let mut rig = Rig::new(false);
        rig.apply(plane("a", 1).into_iter().chain([slice]));
        assert_eq!(rig.run(GRACE * 2), ["create a"], "{field}");
    }
}

#[test]
fn a_list_removes_what_it_does_not_bring() {
    let mut rig = Rig::new(false);
    rig.apply(plane("a", 1).into_iter().chain([controllers_slice()]));
    assert!(rig.run(GRACE * 2).is_empty());
    rig.take(vec![Event::Reset]);
    rig.apply(plane("a", 1));
    rig.take(vec![Event::Listed { version: 1 }]);
    assert_eq!(rig.run(GRACE * 2), ["create a"]);
}

#[test]
fn writes_keep_to_the_rate_and_a_removal_overtakes_older_additions() {
    let mut rig = Rig::new(false);
    rig.apply(plane("a", 1));
    rig.run(GRACE * 2);
    rig.apply(plane("b", 200));
    let first_second = rig.run(GRACE + Duration::from_secs(1)).len();
    assert!((50..=52).contains(&first_second), "{first_second}");
    rig.apply([pod("a", 1, "False")]);
    assert_eq!(rig.run(TICK), ["delete a"]);
}

#[test]
fn a_failing_namespace_backs_off_alone() {
    let mut rig = Rig::new(false);
    rig.apply(plane("a", 200));
    rig.run(TICK);
    rig.apply(plane("b", 10));
    let quota = |change: &Change| {
        (change.service.namespace() == "a").then(|| Failure::from_status(403, b""))
    };
    let sent = rig.run_with(GRACE + TICK * 11, quota);
    let count = |write: &str| sent.iter().filter(|change| summary(change) == write).count();
    assert_eq!((count("create a"), count("create b")), (1, 10));
}

#[test]
fn a_429_pauses_every_namespace_for_its_retry_after() {
    let mut rig = Rig::new(false);
    rig.apply([plane("a", 1), plane("b", 1)].concat());
    let throttle =
        |_: &Change| Some(Failure::from_status(429, br#"{"details":{"retryAfterSeconds":8}}"#));
    assert_eq!(rig.run_with(GRACE, throttle).len(), 1);
    assert!(rig.run(Duration::from_secs(8) - TICK).is_empty());
    assert_eq!(rig.run(GRACE).len(), 2);
}

#[test]
fn leftovers_stay_until_a_selectorless_service_has_our_slices() {
    let mut rig = Rig::new(true);
    rig.apply([service("a", json!(null)), pod("a", 1, "True"), controllers_slice()]);
    let refused = rig.run_with(GRACE, |_| Some(Failure::from_status(403, b"")));
    assert!(!refused.is_empty() && refused.iter().all(|change| change.verb() == "create"));
    assert_eq!(rig.run(GRACE * 2), ["create a", "delete a"]);
}
