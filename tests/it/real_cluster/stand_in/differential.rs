//! What slicedns says while the controller is stopped is what CoreDNS says once it has caught up.

use std::collections::BTreeMap;
use std::env;
use std::net::SocketAddr;
use std::time::Instant;

use fastrand::Rng;

use super::answers::{self, Answers};
use super::changes;
use super::kept::{Comparison, Kept};
use super::objects::Plane;
use super::stage::Stage;
use crate::support::coredns::CoreDns;
use crate::support::slicedns::Slicedns;
use crate::support::wait;

const PLANES: u8 = 24;
const DEFAULT_SEED: u64 = 1;
const PROBLEMS_SHOWN: usize = 12;

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn pods_give_the_answers_that_the_controller_would() {
    let seed = env::var("STAND_IN_SEED")
        .map_or(DEFAULT_SEED, |text| text.parse().expect("STAND_IN_SEED must be a whole number"));
    let mut rng = Rng::with_seed(seed);
    let mut planes: Vec<_> = (1..=PLANES).map(|number| Plane::random(&mut rng, number)).collect();

    let stage = Stage::new();
    let watcher = stage.replica();
    let controller = stage.start_controller();
    planes.iter().for_each(|plane| changes::create(&stage, plane));
    stage.await_controller();
    drop(controller);

    let histories: Vec<_> =
        planes.iter_mut().map(|plane| changes::change(&stage, plane, &mut rng)).collect();
    stage.remove_doomed_node();
    let newcomer = stage.replica();
    stage.await_replica(&watcher);
    stage.await_replica(&newcomer);
    let stale = record_all(CoreDns::watching(&stage.cluster).addr, &planes);
    let recorded = record_once_settled([&watcher, &newcomer], &planes);

    let _controller = stage.start_controller();
    stage.await_controller();
    let right = record_all(CoreDns::watching(&stage.cluster).addr, &planes);

    let mut problems = Vec::new();
    let mut kept = BTreeMap::new();
    let mut outdated = 0;
    for (index, plane) in planes.iter().enumerate() {
        let stale = &stale[index];
        let theirs = &right[index];
        outdated += theirs.iter().filter(|(question, answer)| stale[question] != **answer).count();
        let problems_before = problems.len();
        for (replica, ours) in ["watcher", "newcomer"].into_iter().zip(&recorded[index]) {
            let comparison = Comparison { plane, ours, stale, theirs };
            for question in theirs.keys() {
                let Some(reasons) = comparison.reasons(question) else {
                    problems.push(format!(
                        "{} {} in {}\n  {replica}: {:?}\n  CoreDNS: {:?}",
                        question.name,
                        question.record_type,
                        plane.name,
                        ours[question],
                        theirs[question],
                    ));
                    continue;
                };
                for reason in reasons {
                    *kept.entry((reason, replica)).or_insert(0) += 1;
                }
            }
        }
        if problems_before < problems.len().min(PROBLEMS_SHOWN) {
            println!("{plane:?}\nafter\n{}\n", histories[index].join("\n"));
        }
    }

    let asked: usize = right.iter().map(Answers::len).sum();
    println!("seed {seed}: {asked} questions, {outdated} outdated in the slices; kept {kept:?}");
    assert!(
        problems.is_empty(),
        "seed {seed}: {} answers differ for no listed reason, among them\n{}",
        problems.len(),
        problems[..problems.len().min(PROBLEMS_SHOWN)].join("\n")
    );
    assert!(outdated > asked / 20, "seed {seed}: the changes left the slices nearly right");
    for reason in Kept::ALL {
        for replica in ["watcher", "newcomer"] {
            let has_shown = kept.contains_key(&(reason, replica));
            assert!(has_shown, "seed {seed}: {reason:?} never showed in the {replica}");
        }
    }
}

fn record_all(server: SocketAddr, planes: &[Plane]) -> Vec<Answers> {
    planes.iter().map(|plane| answers::record(server, plane)).collect()
}

/// A replica that didn't see a Pod go reads its namespace before it drops the Pod's endpoints, and
/// may be ready before it has. So each plane is asked until both replicas agree. Past the
/// deadline their answers stand as they are, and the comparison shows which one is wrong.
fn record_once_settled(replicas: [&Slicedns; 2], planes: &[Plane]) -> Vec<[Answers; 2]> {
    let deadline = Instant::now() + wait::CHANGE;
    let record = |plane| loop {
        let both = replicas.map(|replica| answers::record(replica.addr, plane));
        if both[0] == both[1] || Instant::now() >= deadline {
            return both;
        }
    };
    planes.iter().map(record).collect()
}
