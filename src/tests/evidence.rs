//! Pods and slices that disagree, in each order of arrival. `simulation` does the same at random.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::fixture::*;
use crate::model::event::{Event, Finding, FoundPod, Subject};
use crate::model::object::{Arrival, Endpoint, Key, Object, Pod, Slice, Uid};
use crate::testing::Core;
use crate::zone::evidence::Evidence;

const SLICES: usize = 0;
const PODS: usize = 1;

/// A replica, and a cluster in which only the Pod `n/s.a` changes. Addresses are 10.0.0.N.
struct Scene {
    core: Core,
    version: u64,
    /// The Pod as the API server has it, whatever the watch has brought.
    truth: Option<Value>,
}

fn member(uid: &str, address: u8) -> Value {
    let address = if address == 0 { String::new() } else { format!("10.0.0.{address}") };
    with(pod("n/s.a", &address), "/metadata/uid", json!(uid))
}

fn naming(id: &str, manager: &str, uid: &str, endpoints: &str) -> Value {
    let target = json!({"kind": "Pod", "name": "s.a", "uid": uid});
    with(slice(id, manager, 0, endpoints), "/endpoints/0/targetRef", target)
}

fn own(uid: &str, address: u8) -> Value {
    naming("n/s.own", OWN, uid, &format!("a=10.0.0.{address}"))
}

fn controllers(uid: &str, address: u8) -> Value {
    naming("n/s.1", CONTROLLER, uid, &format!("a=10.0.0.{address}"))
}

fn unready(pod: Value) -> Value {
    with(pod, "/status/conditions/0/status", json!("False"))
}

impl Scene {
    /// A replica that lists these slices, and then the Pod.
    fn listing(slices: &[Value], pod: Option<Value>) -> Self {
        let mut core = Core::unsynced(WITNESS, 2).unwrap();
        core.writer.set_pod_feed(PODS);
        let mut scene = Self { core, version: 0, truth: None };
        scene.core.feed(SLICES, vec![Event::Reset, apply(&selecting("n/s"))]);
        slices.iter().for_each(|slice| scene.slice(slice.clone()));
        scene.core.feed(SLICES, vec![Event::Listed { version: scene.version }]);
        pod.map(|pod| scene.unseen(pod));
        scene.list_pods();
        scene
    }

    /// Pod A is at .1, and both slices say so.
    fn settled() -> Self {
        Self::listing(&[own("A", 1), controllers("A", 1)], Some(member("A", 1)))
    }

    fn stamp(&mut self, object: Value) -> Value {
        self.version += 1;
        with(object, "/metadata/resourceVersion", json!(self.version.to_string()))
    }

    fn slice(&mut self, slice: Value) {
        let slice = self.stamp(slice);
        self.core.feed(SLICES, vec![apply(&slice)]);
    }

    /// Changes the Pod, and returns the event that the watch has yet to bring.
    fn unseen(&mut self, pod: Value) -> Event {
        let pod = self.stamp(pod);
        apply(self.truth.insert(pod))
    }

    fn deliver(&mut self, event: Event) {
        self.core.feed(PODS, vec![event]);
    }

    fn pod(&mut self, pod: Value) {
        let event = self.unseen(pod);
        self.deliver(event);
    }

    fn pod_leaves_the_watch(&mut self, last_state: Value, truth: Option<Value>) {
        let event = delete(&self.stamp(last_state));
        self.truth = truth;
        self.deliver(event);
    }

    fn list_pods(&mut self) {
        let mut events = vec![Event::Reset];
        events.extend(self.truth.iter().map(apply));
        events.push(Event::Listed { version: self.version });
        self.core.feed(PODS, events);
    }

    /// Returns how many reads there were.
    fn answer_reads(&mut self) -> usize {
        for count in 0..10 {
            let Some(lookup) = self.core.writer.next_lookup(Instant::now()) else { return count };
            assert_eq!(lookup.subject, Subject::Pod(Key::new("n", "s.a")));
            let found = match &self.truth {
                None => FoundPod::Absent,
                Some(pod) if pod["metadata"]["labels"]["app"] == "etcd" => {
                    FoundPod::Watched(slim(pod))
                }
                Some(pod) => FoundPod::Unwatched(slim(pod).uid),
            };
            let finding = Finding::Pod { version: self.version, found };
            self.core.writer.conclude(lookup, Some(finding), Instant::now());
            self.core.feed(PODS, Vec::new());
        }
        panic!("the reads don't end");
    }

    /// The member's answer, with an address as its last part.
    fn answer(&self) -> String {
        self.core.ask("a.s.n A").replace("10.0.0", "")
    }

    fn lag(&self) -> usize {
        self.core.responder.zone.census().lagging
    }
}

fn slim(pod: &Value) -> Arc<Pod> {
    match apply(pod) {
        Event::Apply(Arrival { object: Some(Object::Pod(pod)), .. }) => pod,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_slice_that_is_ahead_of_the_pod_watch_wins_at_once_and_is_no_lag() {
    for (case, uid, slice) in [
        ("replaced, by its own slice", "B", own("B", 2)),
        ("replaced, by the controller", "B", controllers("B", 2)),
        ("moved, by its own slice", "A", own("A", 2)),
        ("moved, by the controller", "A", controllers("A", 2)),
    ] {
        let mut scene = Scene::settled();
        scene.unseen(member(uid, 2));
        scene.slice(slice);
        assert_eq!((&*scene.answer(), scene.lag()), (".2", 0), "{case}");
        scene.core.expect("10.0.0.2 => a.s.n\n 10.0.0.1 => REFUSED");
        scene.answer_reads();
        assert_eq!(scene.answer(), ".2", "{case}");
    }
}

#[test]
fn an_old_event_takes_no_answer_back() {
    for with_reads in [false, true] {
        let mut scene = Scene::settled();
        let finished = scene.unseen(with(member("A", 1), "/status/phase", json!("Failed")));
        let between = scene.unseen(member("B", 2));
        scene.unseen(member("C", 3));
        scene.slice(own("C", 3));
        for event in [finished, between] {
            if with_reads {
                scene.answer_reads();
            }
            scene.deliver(event);
            assert_eq!(scene.answer(), ".3", "with reads: {with_reads}");
        }
    }
}

#[test]
fn what_a_pod_has_left_is_disproved_whenever_it_arrives_and_needs_no_read() {
    for successor in [member("B", 2), member("A", 2)] {
        let mut scene = Scene::settled();
        scene.pod(successor);
        assert_eq!((&*scene.answer(), scene.lag()), (".2", 1));
        scene.slice(naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1 b=10.0.0.7"));
        scene.slice(naming("n/s.2", CONTROLLER, "A", "a=10.0.0.1"));
        assert_eq!((&*scene.answer(), scene.answer_reads()), (".2", 0));
    }
}

#[test]
fn a_verdict_outlasts_the_memory_of_the_pod() {
    let mut scene = Scene::settled();
    for generation in 2..40 {
        scene.pod(member(&format!("B{generation}"), generation));
        assert_eq!(scene.answer(), format!(".{generation}"));
    }
}

#[test]
fn a_read_tells_a_deleted_pod_from_one_that_lost_its_label() {
    let relabelled = with(member("A", 1), "/metadata/labels/app", json!("other"));
    for (truth, expected) in [(None, "NXDOMAIN"), (Some(relabelled), ".1")] {
        let mut watching = Scene::settled();
        watching.pod_leaves_the_watch(member("A", 1), truth.clone());
        let mut late = Scene::listing(&[own("A", 1), controllers("A", 1)], None);
        late.truth = truth;
        for mut scene in [watching, late] {
            assert_eq!((&*scene.answer(), scene.answer_reads()), (".1", 1));
            assert_eq!(scene.answer(), expected);
        }
    }
}

#[test]
fn a_pod_that_goes_at_the_end_of_its_grace_period_needs_no_read() {
    let mut scene = Scene::settled();
    let last_state = with(member("A", 1), "/metadata/deletionGracePeriodSeconds", json!(0));
    scene.pod_leaves_the_watch(last_state, None);
    assert_eq!((&*scene.answer(), scene.answer_reads()), ("NXDOMAIN", 0));
}

#[test]
fn a_replica_that_starts_later_judges_by_its_first_list() {
    for pod in [member("B", 2), member("A", 2)] {
        let mut scene = Scene::listing(&[own("A", 1), controllers("A", 1)], Some(pod));
        assert_eq!((&*scene.answer(), scene.answer_reads()), (".2", 0));
        scene.slice(naming("n/s.2", CONTROLLER, "A", "a=10.0.0.1"));
        assert_eq!(scene.answer(), ".2");
    }
}

#[test]
fn a_predecessor_that_we_never_saw_stands_until_one_read() {
    let mut scene = Scene::listing(&[], Some(member("B", 2)));
    scene.slice(controllers("A", 1));
    assert_eq!((&*scene.answer(), scene.answer_reads()), (".1", 1));
    assert_eq!((&*scene.answer(), scene.lag()), (".2", 1));
}

#[test]
fn an_own_slice_stands_while_the_status_trails_it() {
    let mut watching = Scene::settled();
    watching.slice(own("A", 2));
    let not_ready = naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1!");
    let late = Scene::listing(&[not_ready, own("A", 2)], Some(unready(member("A", 1))));
    let new_pod = Scene::listing(&[own("A", 2)], Some(member("A", 0)));
    for mut scene in [watching, late, new_pod] {
        scene.list_pods();
        assert_eq!((&*scene.answer(), scene.answer_reads(), scene.lag()), (".2", 0, 0));
        scene.pod(member("A", 3));
        assert_eq!(scene.answer(), ".3");
    }
}

#[test]
fn of_two_slices_ahead_the_own_wins_unless_the_controller_has_been_there() {
    for (controller_saw_b, expected) in [(false, ".2"), (true, ".3")] {
        let mut scene = Scene::settled();
        scene.slice(own("B", 2));
        if controller_saw_b {
            scene.slice(controllers("B", 2));
        }
        scene.slice(controllers("C", 3));
        assert_eq!(scene.answer(), expected);
    }
}

#[test]
fn a_withdrawn_endpoint_silences_its_pod_until_a_read() {
    for (truth, expected) in [(None, "NXDOMAIN"), (Some(member("A", 1)), ".1")] {
        let mut scene = Scene::listing(&[controllers("A", 1)], Some(member("A", 1)));
        scene.truth = truth;
        scene.slice(slice("n/s.1", CONTROLLER, 0, ""));
        assert_eq!((&*scene.answer(), scene.lag()), ("NXDOMAIN", 0));
        assert_eq!((scene.answer_reads(), &*scene.answer()), (1, expected));
    }
}

#[test]
fn a_pod_answers_without_a_gap_when_its_own_slice_goes_and_is_read() {
    let mut scene = Scene::listing(&[own("A", 1)], Some(member("A", 1)));
    scene.truth = None;
    scene.core.feed(SLICES, vec![delete(&own("A", 1))]);
    assert_eq!((&*scene.answer(), scene.answer_reads()), (".1", 1));
    assert_eq!(scene.answer(), "NXDOMAIN");
}

#[test]
fn a_late_write_to_a_stale_own_slice_does_not_mislead_a_new_replica() {
    let scene = Scene::listing(&[controllers("A", 2), own("A", 1)], Some(member("A", 2)));
    assert_eq!(scene.answer(), ".2");
}

#[test]
fn a_pod_may_register_an_address_that_it_once_left() {
    let mut scene = Scene::settled();
    scene.slice(own("A", 2));
    scene.pod(member("A", 2));
    scene.slice(own("A", 1));
    assert_eq!(scene.answer(), ".1");
}

#[test]
fn an_unlisted_pod_counts_as_deleted_until_read_if_all_members_are_watched() {
    let service = with(selecting("n/s"), "/spec/selector/app", json!("etcd"));
    let mut scene = Scene::listing(&[service, own("A", 1)], None);
    assert_eq!(scene.answer(), "NXDOMAIN");
    scene.truth = Some(with(member("A", 1), "/metadata/labels/app", json!("other")));
    assert_eq!((scene.answer_reads(), &*scene.answer()), (1, ".1"));
}

#[test]
fn a_pod_that_a_read_or_a_list_has_missed_is_not_brought_back_by_a_late_slice() {
    let service = with(selecting("n/s"), "/spec/selector/app", json!("etcd"));
    for by_list in [false, true] {
        let mut scene = Scene::listing(std::slice::from_ref(&service), Some(member("A", 1)));
        scene.truth = None;
        if by_list {
            scene.list_pods();
        } else {
            scene.slice(controllers("Z", 9));
            scene.answer_reads();
        }
        scene.slice(own("A", 1));
        assert_eq!(scene.answer(), "NXDOMAIN", "by a list: {by_list}");
    }
}

#[test]
fn a_pod_that_may_be_older_takes_no_endpoint_away() {
    let relabelled = with(member("A", 1), "/metadata/labels/tier", json!("web"));
    for held in [unready(member("A", 1)), relabelled] {
        let mut scene = Scene::listing(&[], Some(held));
        scene.slice(controllers("A", 1));
        assert_eq!((&*scene.answer(), scene.lag()), (".1", 0));
        assert_eq!((scene.answer_reads(), &*scene.answer(), scene.lag()), (1, "NXDOMAIN", 1));
    }
}

#[test]
fn an_old_change_of_another_label_takes_no_endpoint_away() {
    let relabelled = with(member("A", 1), "/metadata/labels/tier", json!("web"));
    let mut scene = Scene::listing(&[], Some(relabelled.clone()));
    scene.slice(controllers("A", 1));
    scene.pod(with(relabelled, "/metadata/labels/other", json!("x")));
    assert_eq!(scene.answer(), ".1");
}

#[test]
fn readiness_goes_by_whichever_side_has_changed_more_often() {
    let unready_endpoint = || naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1!");
    let mut scene = Scene::listing(&[unready_endpoint()], Some(unready(member("A", 1))));
    let backlog = [member("A", 1), unready(member("A", 1))].map(|pod| scene.unseen(pod));
    scene.slice(controllers("A", 1));
    scene.slice(unready_endpoint());
    for event in backlog {
        scene.deliver(event);
        assert_eq!((&*scene.answer(), scene.lag()), ("NXDOMAIN", 0));
    }
    scene.pod(member("A", 1));
    assert_eq!((&*scene.answer(), scene.lag(), scene.answer_reads()), (".1", 1, 0));
}

#[test]
fn a_registered_pod_that_is_unready_is_no_lag() {
    let slices = [own("A", 1), naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1!")];
    assert_eq!(Scene::listing(&slices, Some(unready(member("A", 1)))).lag(), 0);
    let without_pods = core(&[&slices[..], &[selecting("n/s")]].concat(), &[]);
    assert_eq!(without_pods.responder.zone.census().lagging, 0);
}

#[test]
fn another_namespace_can_neither_silence_a_pod_nor_keep_its_address() {
    let mut scene = Scene::listing(&[headless("x/s")], Some(member("A", 1)));
    let foreign = naming("x/s.1", CONTROLLER, "made-up", "z=10.0.0.1");
    scene.slice(with(foreign, "/endpoints/0/targetRef/namespace", json!("n")));
    assert_eq!(scene.answer(), ".1");
    scene.answer_reads();
    scene.core.expect("10.0.0.1 => a.s.n");
}

#[test]
fn an_address_may_have_passed_to_a_pod_that_we_have_not_seen() {
    for (id, endpoint, expected) in [
        ("x/s.1", "z=10.0.0.1", "z.s.x, a.s.n"),
        ("n/s.2", "z=10.0.0.1", "z.s.n"),
        // Neither of these says that it is another Pod's.
        ("n/client.1", "10.0.0.1", "a.s.n"),
        ("n/client.1", "a=10.0.0.1", "a.s.n"),
    ] {
        let mut scene =
            Scene::listing(&[headless("x/s"), headless("n/client")], Some(member("A", 1)));
        let rival = naming(id, CONTROLLER, "Z", endpoint);
        scene.slice(with(rival, "/endpoints/0/targetRef/name", json!("z")));
        assert_eq!(scene.core.ask("10.0.0.1"), expected, "{id} {endpoint}");
        scene.list_pods();
        assert_eq!(scene.core.ask("10.0.0.1"), "a.s.n", "{id} {endpoint}");
    }
}

#[test]
fn a_list_from_a_restored_etcd_brings_a_replaced_pod_back() {
    let mut scene = Scene::settled();
    scene.version = 100;
    scene.unseen(member("B", 2));
    scene.slice(own("B", 2));
    scene.answer_reads();
    scene.version = 10;
    scene.unseen(member("A", 1));
    scene.list_pods();
    assert_eq!(scene.answer(), ".1");
}

#[test]
fn pods_of_a_service_that_can_select_none_of_ours_are_not_read() {
    let other = with(selecting("n/web"), "/spec/selector", json!({"app": "web"}));
    let mut scene = Scene::listing(&[other], None);
    scene.slice(naming("n/web.1", CONTROLLER, "W", "a=10.0.0.5"));
    assert_eq!(scene.answer_reads(), 0);
    scene.core.expect("a.web.n A => 10.0.0.5");
    scene.slice(selecting("n/web"));
    assert_eq!(scene.answer_reads(), 1);
    scene.core.expect("a.web.n A => NXDOMAIN");
}

#[test]
fn memory_stays_flat_through_a_million_replacements() {
    let template = slim(&member("A", 1));
    let own_slice = |pod: &Pod, uid| Slice {
        key: pod.key.clone(),
        service: pod.key.clone(),
        version: pod.version,
        created: None,
        manager: OWN.into(),
        ports: Arc::default(),
        endpoints: Box::new([Endpoint {
            address: pod.addresses[0],
            hostname: None,
            ready: true,
            pod: Some((pod.key.clone(), uid)),
        }]),
        incomplete: false,
    };
    let mut evidence = Evidence::default();
    let mut slice: Option<Slice> = None;
    let mut replace = |versions: std::ops::Range<u64>| {
        for version in versions {
            // A name lasts for twenty Pods, as if its plane were then deleted.
            let key = Key::new("n", &(version / 20).to_string());
            let uid = Uid::new(&version.to_string());
            let pod = Arc::new(Pod { key, version, uid: Some(uid), ..Pod::clone(&template) });
            evidence.pod_seen(pod.clone());
            if version % 20 == 0 {
                let new = own_slice(&pod, uid);
                evidence.slice_changed(None, Some(&new), true);
                evidence.slice_changed(slice.replace(new).as_ref(), None, true);
            }
            if version % 20 == 19 {
                evidence.pod_left(&pod.key, version, false);
            }
            evidence.take_changed();
        }
    };
    let warm = allocation_counter::measure(|| replace(0..200_000)).bytes_current;
    let growth = allocation_counter::measure(|| replace(200_000..1_000_000)).bytes_current;
    // A hash table that only has entries replaced may still double once.
    assert!(warm < 8 << 20 && growth < warm, "{warm} bytes, and then {growth} more");
}
