//! The incident: Pods start while the controller is late, and each asks the cluster's DNS for its
//! own name until that gives its address alone. Half are the first members of new planes, and half
//! replace a member. The controller is a model, or the real one, throttled.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use serde::Serialize;

use crate::fleet::{Fleet, Member};
use crate::planes::{MEMBERS, Plane};
use crate::servers::{Kind, Server};
use crate::support::objects::namespace;
use crate::support::process::Process;
use crate::support::wait;

/// CoreDNS as it ships, the best that it can do, and the default wiring.
const SERVERS: [Kind; 3] = [Kind::CoreDnsStock, Kind::CoreDns, Kind::WholePath];
/// How long each Pod keeps asking, in seconds.
pub const HORIZON: f64 = 150.0;
/// Slow enough that the API server keeps up, or we would be timing its queue.
const STARTS_PER_SECOND: f64 = 8.0;
/// The real controller's writes a second. The starts call for about five times as many.
const CONTROLLER_QPS: u32 = 4;
const FIRST_POLL: Duration = Duration::from_millis(2);
/// As HyperShift's init container does.
const LONGEST_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Controller {
    Model,
    Real,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Start {
    NewPlane,
    ReplacedMember,
}

#[derive(Serialize)]
pub struct Row {
    pub controller: Controller,
    pub start: Start,
    pub server: Kind,
    /// Until each name was right, sorted; `None` for never.
    pub seconds: Vec<Option<f64>>,
}

/// A Pod that has its address, and since when.
type Announcement = (Member, Instant);

struct Incident {
    fleet: Fleet,
    controller: Controller,
    /// Shortens the times, but not the servers' caches.
    speed: f64,
}

/// So many planes are new, and as many have a member replaced.
pub fn replay(planes: usize, controller: Controller, speed: f64) -> Vec<Row> {
    let incident = &Incident { fleet: Fleet::empty(planes * 2), controller, speed };
    let fleet = &incident.fleet;
    incident.create_old_planes();
    let _controller = (controller == Controller::Real).then(|| incident.start_late_controller());
    let servers = SERVERS.map(|kind| Server::start(kind, fleet));

    eprintln!("replaying the incident: {} Pod starts", fleet.planes);
    let (senders, receivers): (Vec<_>, Vec<_>) = SERVERS.iter().map(|_| mpsc::channel()).unzip();
    let rng = &mut Rng::with_seed(1);
    let lives: Vec<_> = (0..fleet.planes)
        .map(|index| incident.start_pod(Plane(index), modelled_delay(rng), senders.clone()))
        .collect();
    drop(senders);
    thread::scope(|scope| {
        let ask = |(server, pods)| scope.spawn(move || incident.keep_asking(server, &pods));
        let asking: Vec<_> = servers.iter().zip(receivers).map(ask).collect();
        fleet.runtime.block_on(join_all(lives));
        asking.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

/// In the incident, 89.5% had their name within 30 s, and 8.1% waited over 5 minutes. Between
/// those bounds we know nothing, and spread the delays evenly on a log scale.
fn modelled_delay(rng: &mut Rng) -> f64 {
    let (least, most): (f64, f64) = match rng.f64() {
        ..0.895 => (0.1, 30.0),
        ..0.919 => (30.0, 300.0),
        _ => (300.0, 7200.0),
    };
    least * (most / least).powf(rng.f64())
}

/// The two kinds take turns, so that both meet the same backlog.
fn start_of(plane: Plane) -> Start {
    if plane.0.is_multiple_of(2) { Start::NewPlane } else { Start::ReplacedMember }
}

impl Incident {
    fn scaled(&self, seconds: f64) -> Duration {
        Duration::from_secs_f64(seconds / self.speed)
    }

    fn old_planes(&self) -> Vec<Plane> {
        let planes = (0..self.fleet.planes).map(Plane);
        planes.filter(|plane| start_of(*plane) == Start::ReplacedMember).collect()
    }

    fn create_old_planes(&self) {
        let fleet = &self.fleet;
        fleet.for_each("creating", self.old_planes().into_iter(), |plane| async move {
            self.create_services(plane).await;
            for member in (0..MEMBERS).map(|number| (plane, number)) {
                fleet.create_pod(member).await;
                fleet.report_address(member).await;
                fleet.register(member).await;
            }
            if self.controller == Controller::Model {
                fleet.create_controller_slice(plane, MEMBERS).await;
            }
        });
    }

    async fn create_services(&self, plane: Plane) {
        self.fleet.post(&namespace(&plane.namespace())).await;
        for service in plane.etcd_services() {
            self.fleet.post(&service).await;
        }
    }

    /// It first runs at full speed, so that the old planes' slices are right when the starts begin.
    fn start_late_controller(&self) -> Process {
        let quick = self.fleet.start_slice_controller(1000);
        let written = "endpointslice.kubernetes.io/managed-by=endpointslice-controller.k8s.io";
        let path = format!("/apis/discovery.k8s.io/v1/endpointslices?labelSelector={written}");
        wait::within(wait::STARTUP, "the controller's first slices", || {
            let count = self.fleet.cluster.get(&path)["items"].as_array().map_or(0, Vec::len);
            (count == self.old_planes().len() * 2).then_some(()).ok_or(count)
        });
        drop(quick);
        let late = self.fleet.start_slice_controller(CONTROLLER_QPS);
        late.wait_for_log("Caches are synced");
        late
    }

    async fn start_pod(&self, plane: Plane, delay: f64, servers: Vec<Sender<Announcement>>) {
        let fleet = &self.fleet;
        let member = (plane, 0);
        let is_new = start_of(plane) == Start::NewPlane;
        tokio::time::sleep(self.scaled(plane.0 as f64 / STARTS_PER_SECOND)).await;
        if is_new {
            self.create_services(plane).await;
            fleet.create_pod(member).await;
        } else {
            fleet.advance(member);
            fleet.replace_pod(member).await;
        }
        let now = Instant::now();
        for server in servers {
            server.send((member, now)).unwrap();
        }
        fleet.report_address(member).await;
        if is_new {
            fleet.register(member).await;
        } else {
            fleet.write_own_slice(member).await;
        }
        if self.controller == Controller::Model && delay < HORIZON {
            tokio::time::sleep_until((now + self.scaled(delay)).into()).await;
            if is_new {
                fleet.create_controller_slice(plane, 1).await;
            } else {
                fleet.write_controller_slice(plane).await;
            }
        }
    }

    /// Every Pod's questions to one server.
    fn keep_asking(&self, server: &Server, started: &Receiver<Announcement>) -> [Row; 2] {
        let mut asking = Vec::new();
        let mut waits = Vec::new();
        loop {
            match started.recv_timeout(FIRST_POLL) {
                Ok((member, at)) => asking.push((member, at, at)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(_) if asking.is_empty() => break,
                Err(_) => thread::sleep(FIRST_POLL),
            }
            let now = Instant::now();
            asking.retain_mut(|(member, since, next_poll)| {
                if *next_poll > now {
                    return true;
                }
                let is_right = server.is_right_alone(&self.fleet, *member);
                let waited = since.elapsed();
                *next_poll = now + (waited / 4).clamp(FIRST_POLL, LONGEST_POLL);
                let is_over = is_right || waited > self.scaled(HORIZON);
                if is_over {
                    waits.push((start_of(member.0), is_right.then_some(waited.as_secs_f64())));
                }
                !is_over
            });
        }
        waits.sort_by(|(_, a), (_, b)| a.unwrap_or(f64::MAX).total_cmp(&b.unwrap_or(f64::MAX)));
        [Start::NewPlane, Start::ReplacedMember].map(|start| Row {
            controller: self.controller,
            start,
            server: server.kind,
            seconds: waits.iter().filter(|wait| wait.0 == start).map(|wait| wait.1).collect(),
        })
    }
}
