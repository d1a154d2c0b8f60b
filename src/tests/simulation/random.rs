//! Histories drawn from a seed, and cut down to their cause when they fail.

use fastrand::Rng;

use super::link::{Fault, Lane};
use super::objects::{ADDRESSES, Member};
use super::oracle::Rule;
use super::run::{Step, play};
use super::world::Act;

const EPISODES: usize = 40;
/// Set SIMULATION_SEEDS, as in `100..5000`, for others.
const SEEDS: &str = "0..30";

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// A change to a Pod, and some of what would follow it in a healthy cluster.
fn pod_episode(rng: &mut Rng, member: Member) -> Vec<Step> {
    use Act::*;
    let address = rng.u8(ADDRESSES);
    let (change, sequels): (Act, &[Act]) = match rng.u8(..17) {
        0..3 => (Start(address), &[Report, Register, Ready(true), Observe, Reconcile]),
        3 => (Start(address), &[Register, Report, Observe, Reconcile]),
        4 => (Move(address), &[Report, Register, Observe, Reconcile]),
        5 => (Move(address), &[Register, Report, Observe, Reconcile]),
        6 => (Finish, &[Observe, Reconcile]),
        7 => (Delete, &[Observe, Reconcile, Collect]),
        8 => (Ready(rng.bool()), &[Observe, Reconcile]),
        9 => (Lose, &[Observe, Reconcile]),
        10..13 => (Replay(rng.usize(1..8)), &[Reconcile]),
        13 => (pick(rng, &[Claim(address), DeleteClientSlice, AddPort]), &[]),
        _ => (pick(rng, &[Report, Register, Touch, Observe, Reconcile, Collect]), &[Reconcile]),
    };
    let sequels = sequels.iter().copied().filter(|_| rng.u8(..10) < 7);
    [change].into_iter().chain(sequels).map(|act| Step::Do(member, act)).collect()
}

fn any_fault(rng: &mut Rng) -> Fault {
    use Fault::*;
    let seconds = pick(rng, &[1, 3, 14]);
    let of_bodies = [Delay(seconds), Trickle(seconds), Stall, StallAfterOne, StuckCache];
    let of_requests = [Queue(seconds), Queue(14), Throttle, Throttle, ExpireProbes, Outage];
    let of_connections = [Cut, Silence, Expire];
    pick(rng, &[&of_bodies[..], &of_requests, &of_connections].concat())
}

fn fault_episode(rng: &mut Rng, faults: &[Fault]) -> Vec<Step> {
    let replica = pick(rng, &[0, 0, 1]);
    let lanes: &[Lane] = match rng.u8(..10) {
        0..3 => &[Lane::Pods],
        3..5 => &[Lane::Pods, Lane::Reads],
        5..7 => &[Lane::Slices],
        7 => &[Lane::Reads],
        _ => &Lane::ALL,
    };
    let fault = if rng.u8(..10) < 7 { pick(rng, faults) } else { Fault::Heal };
    lanes.iter().map(|lane| Step::Suffer(replica, *lane, fault)).collect()
}

fn history(seed: u64) -> Vec<Step> {
    let rng = &mut Rng::with_seed(seed);
    // Most wrong answers take several changes to one member, so each history has a busy one.
    let busy = pick(rng, &Member::ALL);
    // With every kind of fault in one history, the harsh ones would hide the mild ones.
    let faults: Vec<Fault> = (0..rng.u8(1..5)).map(|_| any_fault(rng)).collect();
    let launches = [rng.usize(..EPISODES / 8), rng.usize(..EPISODES)];
    let mut steps = Vec::new();
    for episode in 0..EPISODES {
        steps.extend((0..2).filter(|replica| launches[*replica] == episode).map(Step::Launch));
        let member = if rng.bool() { busy } else { pick(rng, &Member::ALL) };
        steps.extend(match rng.u8(..10) {
            0..5 => pod_episode(rng, member),
            5..8 => fault_episode(rng, &faults),
            _ => vec![Step::Wait(pick(rng, &[2, 2, 6, 20, 50]))],
        });
    }
    for replica in 0..2 {
        steps.extend(Lane::ALL.map(|lane| Step::Suffer(replica, lane, Fault::Heal)));
    }
    steps.push(Step::Wait(50));
    steps
}

/// Drops steps for as long as `rule` is still broken.
fn shrink(mut steps: Vec<Step>, rule: Rule) -> Vec<Step> {
    for length in [32, 16, 8, 4, 2, 1, 1] {
        for start in (0..steps.len()).step_by(length).rev() {
            let mut fewer = steps.clone();
            fewer.drain(start..steps.len().min(start + length));
            if play(&fewer).contains_key(&rule) {
                steps = fewer;
            }
        }
    }
    steps
}

#[test]
fn random_histories_keep_the_promise() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or(SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("SIMULATION_SEEDS is FIRST..END");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        if let Some((rule, breach)) = play(&history(seed)).pop_first() {
            let steps = shrink(history(seed), rule);
            panic!("seed {seed}: {breach}\nin short: {steps:?}\n{:#?}", play(&steps));
        }
    }
}
