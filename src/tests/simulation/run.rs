//! Plays a list of steps on a paused clock, and consults the oracle as it goes.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::LocalSet;
use tokio::time::{Instant, sleep};

use super::link::{Fault, Lane};
use super::objects::Member;
use super::oracle::{self, Breaches};
use super::product::Replica;
use super::server::{Server, State};
use super::world::{Act, World};

/// A replica with no traffic for this long has applied all that it was sent.
const REST: Duration = Duration::from_millis(10);
/// A replica has this long to start, when nothing is in its way.
const START_TIME: Duration = Duration::from_secs(4);
const CHECK_EVERY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Do(Member, Act),
    /// Starts replica 0 or 1, if it isn't running.
    Launch(usize),
    Suffer(usize, Lane, Fault),
    /// In seconds.
    Wait(u64),
}

struct Simulation {
    server: Arc<Server>,
    world: World,
    replicas: [Option<(Replica, Instant)>; 2],
    began: Instant,
    breaches: Breaches,
}

pub fn play(steps: &[Step]) -> Breaches {
    // The product draws its jitter from this thread's generator.
    fastrand::seed(0);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let server = Arc::new(Server::default());
        let world = World::new(&mut server.state().store);
        let mut simulation = Simulation {
            server,
            world,
            replicas: [None, None],
            began: Instant::now(),
            breaches: Breaches::new(),
        };
        for (index, step) in steps.iter().enumerate() {
            let end = Instant::now() + simulation.take(*step);
            simulation.check(index).await;
            while Instant::now() < end {
                sleep(CHECK_EVERY.min(end - Instant::now())).await;
                simulation.check(index).await;
            }
        }
        simulation.breaches
    })
}

impl Simulation {
    /// Returns how long the step lasts.
    fn take(&mut self, step: Step) -> Duration {
        match step {
            Step::Do(member, act) => {
                self.server.change(|state| self.world.act(&mut state.store, member, act));
            }
            Step::Launch(index) if self.replicas[index].is_none() => {
                self.server.state().peers[index].links.iter_mut().for_each(|l| l.note_start());
                let replica = Replica::start(self.server.client(index));
                self.replicas[index] = Some((replica, Instant::now()));
            }
            Step::Launch(_) => {}
            Step::Suffer(index, lane, fault) => self.server.change(|state| {
                let is_starting =
                    self.replicas[index].as_mut().is_some_and(|(replica, _)| !replica.is_serving());
                let link = &mut state.peers[index].links[lane as usize];
                link.suffer(fault, state.store.head());
                if is_starting {
                    link.note_start();
                }
            }),
            Step::Wait(seconds) => return Duration::from_secs(seconds),
        }
        Duration::ZERO
    }

    async fn come_to_rest(&self) {
        for _ in 0..1000 {
            let before = self.server.state().traffic;
            sleep(REST).await;
            if self.server.state().traffic == before {
                return;
            }
        }
        panic!("a replica sends requests without a pause");
    }

    async fn check(&mut self, step: usize) {
        self.come_to_rest().await;
        let State { store, peers, .. } = &mut *self.server.state();
        for (index, (slot, peer)) in self.replicas.iter_mut().zip(peers).enumerate() {
            let Some((replica, launched)) = slot else { continue };
            if !replica.is_serving() && launched.elapsed() < START_TIME {
                continue;
            }
            for (rule, finding) in oracle::check(replica, peer, store, &self.world) {
                let at = self.began.elapsed();
                let breach = format!("step {step}, {at:.1?}, replica {index}: {finding}");
                self.breaches.entry(rule).or_insert(breach);
            }
        }
    }
}
