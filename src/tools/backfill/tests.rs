//! Objects go in, and the jobs that come out are checked, on a clock that the test moves.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Settings;
use super::job::{Job, Work};
use super::plan::Need;
use super::queue::{Lane, Queue, TICK};
use super::reconciler::{plans, rules};
use crate::ingest::cluster::Failure;
use crate::ingest::files;
use crate::model::event::{Batch, Coverage};
use crate::model::object::Slice;
use crate::tests::fixture::{CONTROLLER, pod, selecting, slice, with};
use crate::zone::{Writer, Zone};

const GRACE: Duration = Duration::from_secs(5);

struct Rig {
    settings: Settings,
    queue: Queue,
    now: Instant,
}

impl Rig {
    fn new(rate: u32) -> Self {
        let settings = Settings {
            services: vec!["s*".parse().unwrap()],
            pods: "app".parse().ok(),
            namespace: None,
            grace: GRACE,
            rate,
            selectorless: false,
            dry_run: false,
        };
        let now = Instant::now();
        Self { queue: Queue::new(settings.clone(), now), settings, now }
    }

    /// These are now all the objects of their namespace.
    fn hold(&mut self, namespace: &str, objects: &[Value]) {
        let zone = Arc::new(Zone::default());
        let mut writer = Writer::new(zone.clone(), rules(&self.settings), vec![Coverage::Snapshot]);
        let events = files::as_list(files::parse(&json!(objects).to_string()).unwrap());
        writer.apply(Batch { feed: 0, events, received: self.now });
        writer.publish(self.now);
        self.queue.plan(namespace, plans(&zone, namespace, &self.settings), self.now);
    }

    fn start_after(&mut self, wait: Duration) -> Vec<Job> {
        self.now += wait;
        self.queue.start(&[Lane::Withdrawals, Lane::Corrections], self.now)
    }

    /// Has each job that is due succeed, and returns them in words.
    fn run_after(&mut self, wait: Duration) -> String {
        let mut words = Vec::new();
        for job in self.start_after(wait) {
            let verb = match &job.work {
                Work::Correct(..) => "correct",
                Work::Add(..) => "add",
                Work::Delete(_) => "delete",
            };
            let needs = job.work.needs();
            let mut parts: Vec<String> = needs.iter().map(in_words).collect();
            parts.sort();
            words.push(format!("{verb} {}", parts.join(" ")));
            self.queue.finish(job, Ok(needs), self.now);
        }
        words.join(", ")
    }
}

fn in_words(need: &Need) -> String {
    match need {
        Need::Edit(edit) => {
            let sign = edit.listing.as_ref().map_or("-", |it| if it.ready { "+" } else { "!" });
            format!("{sign}{}", edit.address).replace("10.0.0", "")
        }
        Need::Withdraw((slice, _))
        | Need::Doubted((slice, _))
        | Need::HandOver((slice, _))
        | Need::ClearLeftover((slice, _))
        | Need::ClearMirrored((slice, _)) => slice.name().into(),
    }
}

fn service(id: &str) -> Value {
    with(selecting(id), "/spec/clusterIP", json!("172.16.0.1"))
}

fn live() -> Value {
    pod("n/s.a", "10.0.0.1")
}

fn unready(pod: Value) -> Value {
    with(pod, "/status/conditions/0/status", json!("False"))
}

fn listing(manager: &str, version: u64, uid: &str, address: &str) -> Value {
    let id = if manager == CONTROLLER { "n/s.1" } else { "n/s.own" };
    with(
        slice(id, manager, version, address),
        "/endpoints/0/targetRef",
        json!({"name": "s.a", "uid": uid}),
    )
}

#[test]
fn what_the_controller_has_wrong_is_corrected_after_the_grace() {
    let right = || listing(CONTROLLER, 1, "live", "10.0.0.1");
    let headless = json!("");
    for (case, objects, expected) in [
        ("right", vec![live(), right()], ""),
        ("lacking", vec![live()], "correct +.1"),
        ("lacking, and unready", vec![unready(live())], ""),
        ("replaced", vec![live(), listing(CONTROLLER, 1, "dead", "10.0.0.9")], "correct +.1 -.9"),
        (
            "left as not ready",
            vec![live(), listing(CONTROLLER, 1, "live", "10.0.0.1!")],
            "correct +.1",
        ),
        ("left as ready", vec![unready(live()), right()], "correct !.1"),
        ("on an old port", vec![live(), with(right(), "/ports/0/port", json!(1))], "correct +.1"),
        ("a Pod that isn't watched", vec![right()], ""),
        ("another's slice", vec![unready(live()), listing("someone", 1, "dead", "10.0.0.9")], ""),
        (
            "in a slice that proxies skip",
            vec![live(), {
                let mut slice = right();
                slice["metadata"]["labels"]["service.kubernetes.io/headless"] = headless;
                slice
            }],
            "correct +.1",
        ),
    ] {
        let mut rig = Rig::new(50);
        rig.hold("n", &[objects, vec![service("n/s")]].concat());
        assert_eq!(rig.run_after(GRACE - TICK), "", "{case}");
        assert_eq!(rig.run_after(TICK), expected, "{case}");
    }
}

#[test]
fn after_a_revert_it_only_adds_for_a_growing_while() {
    let mut rig = Rig::new(50);
    let reverted =
        |version| vec![service("n/s"), live(), listing(CONTROLLER, version, "dead", "10.0.0.9")];
    let own = || vec![listing(Slice::BACKFILL, 1, "live", "10.0.0.1")];
    rig.hold("n", &reverted(1));
    assert_eq!(rig.run_after(GRACE), "correct +.1 -.9");
    rig.hold("n", &reverted(3));
    assert_eq!(rig.run_after(GRACE), "add +.1");
    rig.hold("n", &[reverted(3), own()].concat());
    assert_eq!(rig.run_after(Duration::from_secs(29)), "");
    assert_eq!(rig.run_after(Duration::from_secs(1)), "correct +.1 -.9");
    rig.hold("n", &[reverted(5), own()].concat());
    assert_eq!(rig.run_after(GRACE), "");
    assert_eq!(rig.run_after(Duration::from_secs(59)), "");

    rig.hold(
        "n",
        &[vec![service("n/s"), live(), listing(CONTROLLER, 6, "live", "10.0.0.1")], own()].concat(),
    );
    assert_eq!(rig.run_after(GRACE - TICK), "");
    assert_eq!(rig.run_after(TICK), "delete s.own");
}

#[test]
fn a_write_that_lost_a_race_is_not_taken_for_ours() {
    let mut rig = Rig::new(50);
    let stale =
        |version| [service("n/s"), live(), listing(CONTROLLER, version, "dead", "10.0.0.9")];
    rig.hold("n", &stale(1));
    let job = rig.start_after(GRACE).remove(0);
    rig.queue.finish(job, Ok(Vec::new()), rig.now);
    rig.hold("n", &stale(2));
    assert_eq!(rig.run_after(GRACE), "correct +.1 -.9");
}

#[test]
fn an_unready_pod_leaves_our_own_slice_at_once_beside_a_hung_correction() {
    let mut rig = Rig::new(50);
    let others = vec![
        service("n/s"),
        pod("n/s.b", "10.0.0.2"),
        listing(Slice::BACKFILL, 1, "live", "10.0.0.1"),
    ];
    rig.hold("n", &[others.clone(), vec![live()]].concat());
    assert_eq!(rig.start_after(GRACE).len(), 1);
    rig.hold("n", &[others, vec![unready(live())]].concat());
    assert_eq!(rig.run_after(TICK), "delete s.own");
}

#[test]
fn namespaces_take_turns_whether_they_fail_or_not() {
    let mut rig = Rig::new(1);
    let busy = (0..20).map(|n| service(&format!("busy/s{n}")));
    rig.hold("busy", &busy.chain([pod("busy/s.a", "10.0.0.1")]).collect::<Vec<_>>());
    rig.hold("failing", &[service("failing/s"), pod("failing/s.a", "10.0.0.2")]);
    rig.now += TICK;
    rig.hold("quiet", &[service("quiet/s"), pod("quiet/s.a", "10.0.0.3")]);
    rig.now += GRACE;
    let mut order = Vec::new();
    for _ in 0..5 {
        let job = rig.start_after(Duration::from_secs(1)).remove(0);
        let result = match job.service.namespace() {
            "failing" => Err(Failure::from_status(403, b"")),
            _ => Ok(job.work.needs()),
        };
        order.push(job.service.namespace().to_owned());
        rig.queue.finish(job, result, rig.now);
    }
    order[..2].sort();
    order[3..].sort();
    assert_eq!(order, ["busy", "failing", "quiet", "busy", "failing"]);
}

#[test]
fn the_same_edit_after_the_pod_has_changed_twice_is_no_revert() {
    let mut rig = Rig::new(50);
    let unlisted =
        |pod, version| [service("n/s"), pod, listing(CONTROLLER, version, "live", "10.0.0.1!")];
    rig.hold("n", &unlisted(live(), 1));
    assert_eq!(rig.run_after(GRACE), "correct +.1");
    rig.hold("n", &unlisted(unready(live()), 3));
    rig.hold("n", &unlisted(live(), 3));
    assert_eq!(rig.run_after(GRACE), "correct +.1");
}
