//! Pods and slices that disagree, in each order of arrival. `simulation` does the same at random.

use serde_json::{Value, json};
use tokio::time::Instant;

use super::fixture::*;
use crate::model::event::{Coverage, Event, Finding};
use crate::model::object::{Kind, Uid};
use crate::testing::Core;

const SLICES: usize = 0;
const PODS: usize = 1;
const SERVICES: usize = 2;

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
        let feeds = [Kind::EndpointSlice, Kind::Pod, Kind::Service].map(Coverage::Kind);
        let core = Core::unsynced(WITNESS, feeds.into()).unwrap();
        let mut scene = Self { core, version: 0, truth: None };
        scene.core.feed(SERVICES, vec![apply(&selecting("n/s")), Event::Listed { version: 0 }]);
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
            let after_any_rest = Instant::now() + std::time::Duration::from_secs(1);
            let Some(lookup) = self.core.writer.next_lookup(after_any_rest) else { return count };
            let mut finding = Finding { version: self.version, ..Finding::default() };
            let truth = self.truth.as_ref().filter(|_| &*lookup.namespace == "n");
            let watched = truth.filter(|pod| pod["metadata"]["labels"]["app"] == "etcd");
            if let Some(Event::Apply(arrival)) = watched.map(apply) {
                finding.watched.push(arrival);
            }
            let living = truth.map(|pod| Uid::new(pod["metadata"]["uid"].as_str().unwrap()));
            for (pod, uid) in
                lookup.named.iter().filter(|(pod, _)| watched.is_none() || pod.name() != "s.a")
            {
                if pod.name() == "s.a" && living == Some(*uid) {
                    &mut finding.unwatched
                } else {
                    &mut finding.gone
                }
                .insert((pod.clone(), *uid));
            }
            self.core.writer.conclude(lookup, Ok(finding), Instant::now());
            self.core.feed(PODS, Vec::new());
        }
        panic!("the reads don't end");
    }

    /// The member's answer, with an address as its last part.
    fn answer(&self) -> String {
        self.core.ask("a.s.n A").replace("10.0.0", "")
    }

    fn lag(&self) -> usize {
        self.core.late_since().len()
    }
}

#[test]
fn a_slice_that_is_ahead_of_the_pod_watch_stands_beside_the_others_until_a_read() {
    for (case, uid, slice) in [
        ("replaced, by its own slice", "B", own("B", 2)),
        ("replaced, by the controller", "B", controllers("B", 2)),
        ("moved, by its own slice", "A", own("A", 2)),
        ("moved, by the controller", "A", controllers("A", 2)),
    ] {
        let mut scene = Scene::settled();
        scene.unseen(member(uid, 2));
        scene.slice(slice);
        assert_eq!((&*scene.answer(), scene.lag()), (".1, .2", 0), "{case}");
        assert_eq!((scene.answer_reads(), &*scene.answer()), (1, ".2"), "{case}");
        scene.core.expect("10.0.0.2 => a.s.n\n 10.0.0.1 => REFUSED");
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
fn what_a_pod_has_left_stays_refuted_through_rewrites_and_needs_no_read() {
    for successor in [member("B", 2), member("A", 2)] {
        let mut scene = Scene::settled();
        scene.pod(successor);
        assert_eq!((&*scene.answer(), scene.lag()), (".2", 1));
        scene.slice(naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1 b=10.0.0.7"));
        scene.slice(naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1!"));
        scene.slice(controllers("A", 1));
        assert_eq!((&*scene.answer(), scene.answer_reads()), (".2", 0));
    }
}

#[test]
fn a_verdict_outlasts_the_memory_of_the_pod() {
    let mut scene = Scene::settled();
    for generation in 2..100 {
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
fn an_own_slice_stands_beside_the_status_until_its_pod_is_ready() {
    let publishing = with(selecting("n/s"), "/spec/publishNotReadyAddresses", json!(true));
    for (status, expected) in [(0, ".2"), (1, ".1, .2")] {
        let slices = [publishing.clone(), own("A", 2)];
        let mut scene = Scene::listing(&slices, Some(unready(member("A", status))));
        assert_eq!((&*scene.answer(), scene.answer_reads()), (expected, 0));
        scene.pod(member("A", 3));
        assert_eq!(scene.answer(), ".3");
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
fn a_pod_answers_without_a_gap_when_its_own_slice_goes() {
    let mut scene = Scene::listing(&[own("A", 1)], Some(member("A", 1)));
    scene.core.feed(SLICES, vec![delete(&own("A", 1))]);
    assert_eq!((&*scene.answer(), scene.answer_reads()), (".1", 0));
}

#[test]
fn a_late_write_to_a_stale_own_slice_does_not_mislead_a_new_replica() {
    let scene = Scene::listing(&[controllers("A", 2), own("A", 1)], Some(member("A", 2)));
    assert_eq!(scene.answer(), ".2");
}

#[test]
fn a_pod_that_a_read_found_gone_is_not_brought_back_by_a_late_slice() {
    let mut scene = Scene::listing(&[controllers("A", 1)], None);
    scene.answer_reads();
    scene.slice(own("A", 1));
    assert_eq!((&*scene.answer(), scene.answer_reads()), ("NXDOMAIN", 0));
}

#[test]
fn a_new_selector_refutes_nothing_until_the_pod_is_read() {
    let mut scene = Scene::listing(&[controllers("A", 1)], Some(member("A", 1)));
    scene.unseen(with(member("A", 1), "/metadata/labels/tier", json!("next")));
    scene.slice(with(selecting("n/s"), "/spec/selector/tier", json!("next")));
    assert_eq!((&*scene.answer(), scene.answer_reads(), &*scene.answer()), (".1", 1, ".1"));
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
fn a_registered_pod_that_is_unready_is_no_lag() {
    let slices = [own("A", 1), naming("n/s.1", CONTROLLER, "A", "a=10.0.0.1!")];
    assert_eq!(Scene::listing(&slices, Some(unready(member("A", 1)))).lag(), 0);
    let without_pods = core(&[&slices[..], &[selecting("n/s")]].concat(), &[]);
    assert_eq!(without_pods.late_since().len(), 0);
}

#[test]
fn another_namespace_can_neither_silence_a_pod_nor_lead_its_ptr() {
    let mut scene = Scene::listing(&[selecting("x/s")], Some(member("A", 1)));
    let foreign = naming("x/s.1", CONTROLLER, "made-up", "z=10.0.0.1");
    scene.slice(with(foreign, "/endpoints/0/targetRef/namespace", json!("n")));
    assert_eq!(scene.answer(), ".1");
    assert_eq!(scene.answer_reads(), 0);
    scene.core.expect("10.0.0.1 => a.s.n, z.s.x");
}

#[test]
fn an_address_that_may_have_passed_on_has_both_names_until_a_read() {
    for (id, endpoint, expected) in [
        ("x/s.1", "z=10.0.0.1", "a.s.n, z.s.x"),
        ("n/s.2", "z=10.0.0.1", "a.s.n, z.s.n"),
        ("n/client.1", "10.0.0.1", "a.s.n"),
    ] {
        let mut scene =
            Scene::listing(&[selecting("x/s"), selecting("n/client")], Some(member("A", 1)));
        let rival = naming(id, CONTROLLER, "Z", endpoint);
        scene.slice(with(rival, "/endpoints/0/targetRef/name", json!("z")));
        assert_eq!(scene.core.ask("10.0.0.1"), expected, "{id} {endpoint}");
        scene.answer_reads();
        assert_eq!(scene.core.ask("10.0.0.1"), "a.s.n", "{id} {endpoint}");
    }
}

#[test]
fn a_namespace_that_keeps_raising_doubt_gets_no_second_read_before_another_gets_its_first() {
    let mut scene = Scene::listing(&[selecting("x/s")], None);
    let mut read = Vec::new();
    for (round, id) in ["x/s.1", "x/s.2", "x/s.3", "n/s.1", "x/s.4"].into_iter().enumerate() {
        scene.slice(naming(id, CONTROLLER, &round.to_string(), "a=10.0.0.1"));
        // Each read stays under way.
        read.extend(scene.core.writer.next_lookup(Instant::now()).map(|lookup| lookup.namespace));
    }
    assert_eq!(read, ["x".into(), "n".into()]);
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
fn memory_stays_flat_through_replacements_beside_a_stale_slice() {
    let mut scene = Scene::settled();
    let mut replace = |generations: std::ops::Range<u32>| {
        for generation in generations {
            let (uid, address) = (generation.to_string(), 2 + (generation % 200) as u8);
            scene.pod(member(&uid, address));
            scene.slice(own(&uid, address));
        }
    };
    replace(0..500);
    let growth = allocation_counter::measure(|| replace(500..5500)).bytes_current;
    // To remember every UID would take 16 bytes for each.
    assert!(growth < 40_000, "{growth} bytes");
}

#[test]
fn a_new_port_revives_no_endpoint() {
    let mut scene = Scene::listing(&[controllers("A", 1)], Some(member("A", 1)));
    scene.pod(unready(member("A", 1)));
    scene.slice(with(selecting("n/s"), "/spec/ports/0/port", json!(1)));
    assert_eq!((&*scene.answer(), scene.answer_reads()), ("NXDOMAIN", 0));
}

#[test]
fn an_own_slice_for_an_address_that_we_saw_an_unready_pod_leave_is_refuted() {
    let mut scene = Scene::listing(&[], Some(unready(member("A", 1))));
    scene.pod(unready(member("A", 2)));
    scene.slice(own("A", 1));
    assert_eq!(scene.answer(), "NXDOMAIN");
}

#[test]
fn a_uid_under_another_name_says_nothing_of_its_pod() {
    let misnamed = naming("n/s.2", CONTROLLER, "A", "b=10.0.0.2");
    let misnamed = with(misnamed, "/endpoints/0/targetRef/name", json!("nobody"));
    let mut scene = Scene::listing(&[controllers("A", 1), misnamed], None);
    scene.truth = Some(with(member("A", 1), "/metadata/labels/app", json!("other")));
    scene.answer_reads();
    scene.core.expect("s.n A => 10.0.0.1");
}

#[test]
fn to_drop_the_old_address_of_a_pod_that_moved_is_a_withdrawal() {
    let mut scene = Scene::listing(&[controllers("A", 1)], Some(member("A", 2)));
    scene.truth = None;
    scene.slice(slice("n/s.1", CONTROLLER, 0, ""));
    assert_eq!((&*scene.answer(), scene.answer_reads()), ("NXDOMAIN", 1));
}
