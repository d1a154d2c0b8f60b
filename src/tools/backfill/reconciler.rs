//! The loop that plans each plane as it changes, and runs the jobs that are due.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, MissedTickBehavior, interval};
use tracing::{info, warn};

use super::job::{Job, Worker};
use super::queue::{Lane, Queue, TICK};
use super::status::ReplicaStatus;
use super::{Sender, Settings, plan};
use crate::ingest::cluster::Connector;
use crate::ingest::control::{Control, Origin};
use crate::model::name::DomainName;
use crate::model::object::Key;
use crate::model::scope::Scope;
use crate::util::health::Health;
use crate::zone::{Namespace, Rules, Zone};

const COUNT_EVERY: Duration = Duration::from_millis(250);

pub struct Reconciler {
    settings: Settings,
    zone: Arc<Zone>,
    status: Arc<ReplicaStatus>,
    queue: Queue,
    changed: mpsc::UnboundedReceiver<Namespace>,
}

pub fn rules(settings: &Settings) -> Rules {
    let scope = Scope {
        zone: DomainName::root(),
        services: settings.services.clone(),
        reverse_cidrs: Vec::new(),
        pods: settings.pods.clone(),
    };
    // A Pod's own slice is not ours to judge: we never touch it.
    Rules { publishes: false, scope, self_registered_by: Vec::new() }
}

impl Reconciler {
    /// Starts the zone's watches, which run for as long as the caller's `LocalSet`.
    pub fn start(connector: &Arc<Connector>, settings: Settings, sender: &Sender) -> Self {
        let rules = rules(&settings);
        let origins = Origin::watches(connector, &rules.scope, settings.namespace.as_deref());
        let mut control = Control::new(origins, rules, &Health::default());
        let (zone, feeds) = (control.zone.clone(), control.feeds.clone());
        let changed = control.writer.rebuilt_planes();
        tokio::task::spawn_local(control.run(oneshot::channel().0));
        let status =
            ReplicaStatus::new(zone.clone(), feeds, sender.counts.clone(), settings.manager());
        Self {
            queue: Queue::new(settings.clone(), Instant::now()),
            settings,
            zone,
            status,
            changed,
        }
    }

    pub fn status(&self) -> Arc<ReplicaStatus> {
        self.status.clone()
    }

    pub async fn run(mut self, sender: &Sender) -> Infallible {
        let worker = &Worker { sender, settings: self.settings.clone(), nodes: Default::default() };
        let mut in_flight = FuturesUnordered::new();
        let [mut ticks, mut counts] = [TICK, COUNT_EVERY].map(|period| {
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            ticks
        });
        loop {
            tokio::select! {
                _ = ticks.tick() => in_flight.extend(self.due_jobs(sender).into_iter().map(|job| async move {
                    let result = worker.run(&job).await;
                    (job, result)
                })),
                _ = counts.tick() => self.status.set_overdue(self.queue.overdue(Instant::now())),
                Some((job, result)) = in_flight.next() => {
                    if let Err(failure) = &result {
                        warn!(service = %job.service, cause = %failure, "can't correct a Service; trying again");
                    }
                    self.queue.finish(job, result, Instant::now());
                }
            }
        }
    }

    fn due_jobs(&mut self, sender: &Sender) -> Vec<Job> {
        let now = Instant::now();
        let changed: HashSet<Namespace> =
            std::iter::from_fn(|| self.changed.try_recv().ok()).collect();
        for namespace in changed {
            self.queue.plan(&namespace, plans(&self.zone, &namespace, &self.settings), now);
        }
        let is_current = self.check_is_current();
        // A Service with no slice at all has nothing to lose, and after a reinstall it would wait
        // out the Lease of the last installation.
        let is_unrouted = self.settings.selectorless && self.status.own_slices() == 0;
        let may_write = self.settings.dry_run || is_unrouted || self.status.holds_the_lease();
        let lanes: &[Lane] = if sender.is_paused() {
            &[]
        } else if is_current && may_write {
            &[Lane::Withdrawals, Lane::Corrections]
        } else if !self.settings.selectorless || !self.status.lease_is_anothers() {
            // Beside the controller's slices, to withdraw one of our own is always safe, and needs no
            // Lease. Where ours are all there is, a standby with a late watch could empty the Service.
            &[Lane::Withdrawals]
        } else {
            &[]
        };
        self.queue.start(lanes, now)
    }

    /// Whether every watch delivers. A change in that is logged, and told to the Lease.
    fn check_is_current(&self) -> bool {
        let failing = self.status.feeds.iter().find(|feed| {
            let progress = feed.progress();
            progress.lists == 0 || progress.failure.is_some() || progress.is_cut_off()
        });
        if self.status.set_current(failing.is_none()) {
            match failing {
                Some(feed) => warn!(watch = feed.name, "correcting nothing while a watch is down"),
                None => info!("the watches are current"),
            }
        }
        failing.is_none()
    }
}

/// A plan for each Service of a namespace, and for each that is gone and still has slices.
pub fn plans(zone: &Zone, namespace: &str, settings: &Settings) -> HashMap<Key, plan::Plan> {
    zone.with_plane(namespace, |plane| {
        let named = plane.slices.values().map(|held| &held.slice.service);
        let services: HashSet<&Key> = plane.services.keys().chain(named).collect();
        services
            .into_iter()
            .map(|service| (service.clone(), plan::plan(plane, service, settings)))
            .collect()
    })
}
