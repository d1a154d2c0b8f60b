//! The newest slice is right, so its address is in the answer however late the Pod watch is.
//!
//! Each case runs twice: with reads of the namespace's Pods answered, and with those held back too.

use serde_json::{Value, json};

use super::scene::{LAG_MEMBERS, PODS, STALENESS, Scene, reads_pods};
use crate::support::dns::while_asking;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Request, Verb};
use crate::support::slicedns::Slicedns;

const OLD: &str = "10.4.20.1";
const NEW: &str = "10.4.20.2";
const BOTH: &str = "10.4.20.1 10.4.20.2";
const SLOW: Fault = Fault::Trickle(2048);
const DOWN: Fault = Fault::Status(503, "down");

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reads {
    Answered,
    Blocked,
}

macro_rules! with_and_without_reads {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            #[test]
            #[ignore = "needs a control plane: run scripts/test"]
            fn reads_answered() {
                super::$case(super::Reads::Answered);
            }

            #[test]
            #[ignore = "needs a control plane: run scripts/test"]
            fn reads_blocked() {
                super::$case(super::Reads::Blocked);
            }
        }
    )*};
}

with_and_without_reads!(
    a_slow_watch_is_stale_and_does_not_hide_a_new_pod,
    a_slow_watch_that_last_saw_a_finished_pod_does_not_deny_the_new_one,
    a_silent_watch_does_not_win_when_the_slice_watch_reconnects,
    a_watch_that_resumes_with_old_news_and_stalls_changes_nothing,
    a_stale_slice_rewritten_in_an_outage_stays_disproved,
    the_controller_withdraws_a_deleted_pod,
    the_controller_corrects_a_stale_own_slice,
);

/// `etcd-0` at [`OLD`] with both its slices, and a replica behind a relay.
struct Late {
    replica: Slicedns,
    relay: HttpRelay,
    scene: Scene,
    first: Value,
    reads: Reads,
    /// Holds the requests for Pods that a test has no other fault for.
    gate: Gate,
}

impl Late {
    /// `rule` applies from the start, since a fault can't be added to a watch that is open.
    fn start(name: &str, reads: Reads, rule: fn(&Request) -> Option<Fault>) -> Self {
        let scene = Scene::new(&format!("late-{name}-{reads:?}").to_lowercase());
        let first = scene.start_member(OLD);
        let relay = HttpRelay::start(&scene.cluster);
        let gate = Gate::default();
        relay.inject(late_pods(reads, &gate, rule));
        let replica = scene.replica_behind(&relay);
        scene.settles_at(&replica, OLD);
        relay.wait_for(1, |request| request.is(Verb::Watch, "pods"));
        Self { replica, relay, scene, first, reads, gate }
    }

    fn inject(&self, rule: fn(&Request) -> Option<Fault>) {
        self.relay.inject(late_pods(self.reads, &self.gate, rule));
    }

    /// Puts over a minute of events in the way of a [`SLOW`] watch.
    fn queue_events(&self) {
        self.gate.hold();
        let busy = self.scene.create_pod("busy");
        for number in 0..100 {
            self.scene.touch(&busy, &format!("{number:01000}"));
        }
    }

    fn replace_pod_and_both_slices(&self) {
        let second = self.scene.replace_pod(&self.first, NEW);
        self.scene.cluster.replace(self.scene.own_slice(&second));
        self.scene.cluster.replace(self.scene.controller_slice(&second));
    }

    /// Requires `answer` while the Pods are late, and all the while that they catch up.
    #[track_caller]
    fn settles_for_good_at(&self, answer: &str) {
        let Self { scene, replica, .. } = self;
        scene.settles_at(replica, answer);
        scene.keeps(replica, answer, || {
            if answer == NEW {
                scene.await_pointer(replica, NEW);
                replica.udp().eventually(&format!("{OLD} PTR"), "REFUSED");
            }
            self.catch_up();
        });
    }

    /// The answer while one slice has [`OLD`] and the other [`NEW`]. Only a read tells which is right.
    fn answer_while_slices_differ(&self) -> &'static str {
        match self.reads {
            Reads::Answered => NEW,
            Reads::Blocked => BOTH,
        }
    }

    /// Requires that [`NEW`] keeps its name while the Pods catch up, and is then the only address.
    #[track_caller]
    fn ends_at_the_newer_slice(&self) {
        let Self { scene, replica, .. } = self;
        if self.reads == Reads::Blocked {
            scene.settles_at(replica, BOTH);
            let (question, expected) = scene.pointer(NEW);
            while_asking(&[replica.udp()], &question, &expected, || self.catch_up());
        }
        self.settles_for_good_at(NEW);
    }

    fn catch_up(&self) {
        self.relay.heal();
        self.gate.release();
        self.relay.disconnect();
        self.scene.await_pods(&self.replica);
        self.scene.await_slices(&self.replica);
    }
}

/// Gives a request the fault that `rule` names. Without one, those for Pods go through `gate`.
fn late_pods(
    reads: Reads,
    gate: &Gate,
    rule: fn(&Request) -> Option<Fault>,
) -> impl FnMut(&Request) -> Option<Fault> + Send + 'static {
    let gate = gate.clone();
    move |request| {
        if reads == Reads::Answered && reads_pods(request) {
            return None;
        }
        rule(request).or_else(|| (request.resource == "pods").then(|| Fault::Gate(gate.clone())))
    }
}

fn slow_pod_watch(request: &Request) -> Option<Fault> {
    request.is(Verb::Watch, "pods").then_some(SLOW)
}

fn pods_down(request: &Request) -> Option<Fault> {
    (request.resource == "pods").then_some(DOWN)
}

fn a_slow_watch_is_stale_and_does_not_hide_a_new_pod(reads: Reads) {
    let late = Late::start("slow", reads, slow_pod_watch);
    late.queue_events();
    late.replace_pod_and_both_slices();

    late.scene.settles_at(&late.replica, NEW);
    late.scene.keeps(&late.replica, NEW, || {
        late.replica.await_metric(STALENESS, PODS, 5.0..);
        assert_eq!(late.replica.metric(LAG_MEMBERS, &[]), Some(0.0));
    });
    late.settles_for_good_at(NEW);
}

fn a_slow_watch_that_last_saw_a_finished_pod_does_not_deny_the_new_one(reads: Reads) {
    let late = Late::start("finished", reads, slow_pod_watch);
    late.scene.cluster.patch_status(&late.first, json!({ "phase": "Failed" }));
    late.scene.settles_at(&late.replica, "NXDOMAIN");

    late.queue_events();
    late.replace_pod_and_both_slices();
    late.settles_for_good_at(NEW);
}

fn a_silent_watch_does_not_win_when_the_slice_watch_reconnects(reads: Reads) {
    let late = Late::start("silent", reads, |request| {
        request.is(Verb::Watch, "endpointslices").then_some(Fault::CutAt("cut-here"))
    });
    let Late { scene, replica, .. } = &late;
    late.gate.hold();
    let second = scene.replace_pod(&late.first, NEW);
    let own = scene.cluster.replace(scene.own_slice(&second));
    scene.await_slices(replica);

    late.inject(|_| None);
    scene.touch(&own, "cut-here");
    scene.await_slices(replica);
    late.ends_at_the_newer_slice();
}

fn a_watch_that_resumes_with_old_news_and_stalls_changes_nothing(reads: Reads) {
    let late = Late::start("resumed", reads, |request| {
        request.is(Verb::Watch, "pods").then_some(Fault::CutAt("cut-here"))
    });
    let Late { scene, replica, .. } = &late;
    late.inject(pods_down);
    scene.touch(&late.first, "cut-here");
    // Its name shows when the old news has been taken in.
    scene.set_address(&scene.create_pod("herald"), "10.4.20.3");
    let second = scene.replace_pod(&late.first, NEW);
    scene.cluster.replace(scene.own_slice(&second));
    let answer = late.answer_while_slices_differ();
    scene.settles_at(replica, answer);

    scene.keeps(replica, answer, || {
        late.inject(|request| match request.verb {
            _ if request.resource != "pods" => None,
            Verb::Watch => Some(Fault::HangAt("DELETED")),
            Verb::Check if !reads_pods(request) => None,
            _ => Some(DOWN),
        });
        scene.await_host(replica, "herald", "10.4.20.3");
        scene.await_slices(replica);
    });
    late.ends_at_the_newer_slice();
}

fn a_stale_slice_rewritten_in_an_outage_stays_disproved(reads: Reads) {
    let late = Late::start("outage", reads, |_| None);
    let Late { scene, replica, relay, .. } = &late;
    scene.replace_pod(&late.first, NEW);
    scene.settles_at(replica, NEW);

    scene.keeps(replica, NEW, || {
        relay.inject(|_| Some(DOWN));
        relay.disconnect();
        replica.await_metric("slicedns_watch_errors_total", PODS, 2.0..);
        let other = scene.set_address(&scene.create_pod("etcd-1"), "10.4.20.3");
        let rewritten = scene.controller_slice(&late.first).member("etcd-1", "10.4.20.3");
        scene.cluster.replace(rewritten.of_pod(&other));

        // Each watch comes back in its own time, and the worst order is the slices first.
        late.inject(pods_down);
        scene.await_host(replica, "etcd-1", "10.4.20.3");
    });
    late.settles_for_good_at(NEW);
}

fn the_controller_withdraws_a_deleted_pod(reads: Reads) {
    let late = Late::start("withdrawn", reads, |_| None);
    let Late { scene, first, .. } = &late;
    late.gate.hold();
    scene.cluster.delete(first);
    scene.cluster.delete(&scene.own_slice(first).into());
    scene.cluster.replace(scene.empty_controller_slice());
    late.settles_for_good_at("NXDOMAIN");
}

fn the_controller_corrects_a_stale_own_slice(reads: Reads) {
    let late = Late::start("corrected", reads, |_| None);
    late.gate.hold();
    let second = late.scene.replace_pod(&late.first, NEW);
    late.scene.cluster.replace(late.scene.controller_slice(&second));
    late.ends_at_the_newer_slice();
}
