//! The zone's one writer. It stores every event at once, and rebuilds the planes in short turns.

mod feeds;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::warn;

use super::account::{Account, Limit};
use super::answers::{Answers, MAX_NAMESPACE_SIZE, MAX_SERVICE_SIZE};
use super::turns::Turns;
use super::{MAX_PORTS, Namespace, Plane, Purpose, Rules, Zone};
use crate::model::event::{Coverage, Finding, Lookup, Moment};
use feeds::FeedState;

/// About a millisecond's work, counted in Services and claims. A plane with more rests after each
/// rebuild, while its changes are coalesced.
const WORK_PER_TURN: usize = 500;
/// Far more than each costs to rebuild, so that the writer is mostly free for the other planes.
const REST_PER_CLAIM: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_secs(1);
const FREE_REPLACED_EVERY: Duration = Duration::from_secs(1);
/// Between two reads of one namespace, so that it gets at most a quarter of them.
const REST_AFTER_READ: Duration = Duration::from_millis(200);

pub struct Writer {
    zone: Arc<Zone>,
    rules: Rules,
    feeds: Vec<FeedState>,
    clock: Moment,
    rebuilds: Turns,
    /// The planes that are in doubt.
    reads: Turns,
    being_read: HashSet<Namespace>,
    free_replaced_at: Instant,
    serving: bool,
    listener: Option<mpsc::UnboundedSender<Namespace>>,
}

impl Writer {
    pub fn new(zone: Arc<Zone>, rules: Rules, feeds: Vec<Coverage>) -> Self {
        Self {
            zone,
            rules,
            feeds: feeds.into_iter().map(FeedState::new).collect(),
            clock: Moment::default(),
            rebuilds: Turns::default(),
            reads: Turns::default(),
            being_read: HashSet::default(),
            free_replaced_at: Instant::now(),
            serving: false,
            listener: None,
        }
    }

    /// Gives the name of each plane as it is rebuilt.
    pub fn rebuilt_planes(&mut self) -> mpsc::UnboundedReceiver<Namespace> {
        let (listener, planes) = mpsc::unbounded_channel();
        self.listener = Some(listener);
        planes
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Whether every feed has been listed and published.
    pub fn is_serving(&self) -> bool {
        self.serving
    }

    /// When `publish` next has work to do, if no event comes first.
    pub fn next_due(&self) -> Option<Instant> {
        self.rebuilds.next_due().filter(|_| self.serving)
    }

    /// Takes one turn at publishing, or does all of the first sync. Returns when the changes
    /// that it published were received; the first sync has no such time.
    pub fn publish(&mut self, now: Instant) -> Vec<Instant> {
        let mut received = Vec::new();
        if !self.feeds.iter().all(|feed| feed.is_listed) {
            return received;
        }
        let mut work = 0;
        while (work < WORK_PER_TURN || !self.serving)
            && let Some((namespace, asked)) = self.rebuilds.take(now)
        {
            work += 1 + self.rebuild(namespace, now);
            received.extend(self.serving.then_some(asked));
        }
        self.serving = true;
        if work > WORK_PER_TURN || self.free_replaced_at <= now {
            self.zone.published.free_replaced();
            self.free_replaced_at = now + FREE_REPLACED_EVERY;
        }
        received
    }

    /// Returns the work that it took.
    fn rebuild(&mut self, namespace: Namespace, now: Instant) -> usize {
        let Some(mut plane) = self.zone.planes.get_mut(&namespace) else { return 0 };
        plane.judge(&self.rules);
        let Answers { views, reverse, account, work } = Answers::of(&plane, &self.rules, now);
        if self.rules.purpose == Purpose::Names {
            self.zone.published.replace(&namespace, &mut plane.footprint, views, reverse);
        }
        if let Some(listener) = &self.listener {
            // A listener that has gone wants no more.
            let _ = listener.send(namespace.clone());
        }
        warn_of_new_limits(&plane.account, &account);
        if account.doubted_pods > 0 && !self.being_read.contains(&namespace) {
            self.reads.ask(&namespace, now);
        }
        plane.account = account;
        let work = work.max(plane.slices.len() + plane.pods.len());
        drop(plane);
        self.zone.planes.remove_if(&namespace, |_, plane| plane.is_empty());
        if work > WORK_PER_TURN && self.serving {
            let rest = REST_PER_CLAIM.saturating_mul(work as u32).min(LONGEST_REST);
            self.rebuilds.rest(namespace, now, now + rest);
        }
        work
    }

    /// The next read that would end a doubt. Answer it with [`Self::conclude`].
    pub fn next_lookup(&mut self, now: Instant) -> Option<Lookup> {
        loop {
            let (namespace, _) = self.reads.take(now)?;
            let began = self.clock.tick();
            let plane = self.zone.planes.get(&namespace);
            // The Pod watch may have ended the doubt while the plane waited.
            if let Some(plane) = plane.filter(|plane| plane.account.doubted_pods > 0) {
                self.being_read.insert(namespace.clone());
                return Some(Lookup { namespace, named: plane.named_pods(), began });
            }
        }
    }

    /// If the lookup failed, `finding` says after how long to make it again.
    pub fn conclude(&mut self, lookup: Lookup, finding: Result<Finding, Duration>, now: Instant) {
        let Lookup { namespace, began, .. } = lookup;
        let rest = *finding.as_ref().err().unwrap_or(&REST_AFTER_READ);
        self.being_read.remove(&namespace);
        self.reads.rest(namespace.clone(), now, now + rest);
        match finding {
            Ok(finding) => {
                self.edit(&namespace, now, |plane, moment| {
                    plane.put_finding(finding, began, moment)
                });
            }
            Err(_) => self.reads.ask(&namespace, now),
        }
    }

    /// Whether a plane is waiting for a read, or being read.
    pub fn has_doubt(&self) -> bool {
        self.reads.next_due().is_some() || !self.being_read.is_empty()
    }

    /// Changes a plane, which is made if need be, and queues its rebuild.
    fn edit(
        &mut self,
        namespace: &str,
        received: Instant,
        change: impl FnOnce(&mut Plane, Moment),
    ) {
        let planes = &self.zone.planes;
        let mut plane = planes.get_mut(namespace).unwrap_or_else(|| {
            planes.entry(namespace.into()).or_insert(Plane::new(self.rules.purpose))
        });
        change(&mut plane, self.clock.tick());
        self.zone.skipped.fetch_add(std::mem::take(&mut plane.new_problems), Relaxed);
        self.rebuilds.ask(plane.key(), received);
    }
}

fn warn_of_new_limits(before: &Account, after: &Account) {
    let is_new = |entry: &&_| before.past_a_limit.binary_search(entry).is_err();
    for (service, limit) in after.past_a_limit.iter().filter(is_new) {
        match limit {
            Limit::NamespaceSize => {
                let (namespace, limit) = (service.namespace(), MAX_NAMESPACE_SIZE);
                return warn!(namespace, limit, "refusing the members of too large a namespace");
            }
            Limit::ServiceSize => {
                let limit = MAX_SERVICE_SIZE;
                warn!(%service, limit, "refusing a Service with too many endpoints, Pods or slices");
            }
            Limit::Ports => {
                let limit = MAX_PORTS;
                warn!(%service, limit, "refusing the SRV records of a Service with too many ports");
            }
        }
    }
}
