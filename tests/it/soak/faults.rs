//! Ways for the Pod watch to be late, while the other watches go on.

use std::time::Duration;

use crate::support::cluster::Cluster;
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};

#[derive(Clone, Copy, Debug)]
pub enum PodFault {
    /// The watch delivers 2 KB a second, far less than the churn makes.
    Slow,
    /// The open watch goes silent, and then delivers all that it held.
    Stalled,
    /// The watch ends, and each request for Pods waits 14 s, as in the API server's queues.
    Queued,
}

impl PodFault {
    pub const ALL: [Self; 3] = [Self::Slow, Self::Stalled, Self::Queued];
}

pub struct Faults {
    pub relay: HttpRelay,
    gate: Gate,
}

impl Faults {
    pub fn start(cluster: &Cluster) -> Self {
        let faults = Self { relay: HttpRelay::start(cluster), gate: Gate::default() };
        faults.give_pod_watches(Fault::Gate(faults.gate.clone()));
        faults
    }

    pub fn begin(&self, fault: PodFault) {
        match fault {
            PodFault::Stalled => self.gate.hold(),
            PodFault::Slow => {
                self.give_pod_watches(Fault::Trickle(2048));
                self.relay.disconnect();
            }
            PodFault::Queued => {
                let delay = Fault::Delay(Duration::from_secs(14));
                self.relay
                    .inject(move |request| (request.resource == "pods").then(|| delay.clone()));
                self.relay.disconnect();
            }
        }
    }

    pub fn end(&self, fault: PodFault) {
        match fault {
            PodFault::Stalled => self.gate.release(),
            // A request keeps its fault for as long as it is open.
            PodFault::Slow | PodFault::Queued => {
                self.give_pod_watches(Fault::Gate(self.gate.clone()));
                self.relay.disconnect();
            }
        }
    }

    fn give_pod_watches(&self, fault: Fault) {
        self.relay.inject(move |request| request.is(Verb::Watch, "pods").then(|| fault.clone()));
    }
}
