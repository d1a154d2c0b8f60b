//! Rebuilds the planes that have changed, so that a large one holds up no other.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::time::Instant;
use tracing::warn;

use super::Writer;
use crate::zone::account::{Account, Limit};
use crate::zone::answers::{self, Answers, MAX_NAMESPACE_SIZE, MAX_SERVICE_SIZE};
use crate::zone::published::Footprint;
use crate::zone::{MAX_PORTS, Namespace, Plane, Rules, Zone};

/// About a millisecond's work, counted in objects and claims. A plane with more is *large*: it is
/// rebuilt on another thread, and then rests while its changes are coalesced.
const WORK_PER_TURN: usize = 500;
/// Far more than each costs to rebuild, so that large planes take little of the CPU.
const REST_PER_CLAIM: Duration = Duration::from_micros(50);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// How often to look whether that thread is done.
const POLL: Duration = Duration::from_millis(2);
const FREE_REPLACED_EVERY: Duration = Duration::from_secs(1);

/// The one large plane that is being rebuilt.
pub struct LargeRebuild {
    namespace: Namespace,
    asked: Instant,
    thread: JoinHandle<Rebuilt>,
}

struct Rebuilt {
    footprint: Footprint,
    account: Account,
    work: usize,
}

impl Writer {
    /// When `publish` next has work to do, if no event comes first.
    pub fn next_due(&self) -> Option<Instant> {
        let poll = self.large.as_ref().map(|_| Instant::now() + POLL);
        let large = poll.or(self.large_rebuilds.next_due());
        self.rebuilds.next_due().into_iter().chain(large).min().filter(|_| self.serving)
    }

    /// Takes one turn at publishing, or does all of the first sync. Returns when the changes
    /// that it published were received; the first sync has no such time.
    pub fn publish(&mut self, now: Instant) -> Vec<Instant> {
        let mut received = Vec::new();
        if !self.feeds.iter().all(|feed| feed.is_listed) {
            return received;
        }
        if let Some(large) = self.large.take_if(|large| large.thread.is_finished())
            && let Ok(rebuilt) = large.thread.join()
        {
            let rest = REST_PER_CLAIM.saturating_mul(rebuilt.work as u32).min(LONGEST_REST);
            self.large_rebuilds.rest(large.namespace.clone(), now, now + rest);
            self.adopt(&large.namespace, rebuilt, now);
            received.push(large.asked);
        }
        let mut work = 0;
        while (work < WORK_PER_TURN || !self.serving)
            && let Some((namespace, asked)) = self.rebuilds.take(now)
        {
            let Some(rebuilt) = self.rebuild_if_small(&namespace, asked, now) else { continue };
            work += 1 + rebuilt.work;
            self.adopt(&namespace, rebuilt, now);
            received.extend(self.serving.then_some(asked));
        }
        self.serving = true;
        if self.large.is_none() {
            self.large = self.begin_large_rebuild(now);
        }
        if self.free_replaced_at <= now {
            self.zone.published.free_replaced();
            self.free_replaced_at = now + FREE_REPLACED_EVERY;
        }
        received
    }

    /// A large plane is queued for its thread instead, and so is one that is there already.
    fn rebuild_if_small(
        &mut self,
        namespace: &Namespace,
        asked: Instant,
        now: Instant,
    ) -> Option<Rebuilt> {
        let mut plane = self.zone.planes.get_mut(namespace)?;
        let is_large = self.serving && answers::work_for(&plane) > WORK_PER_TURN;
        if is_large || self.large.as_ref().is_some_and(|large| large.namespace == *namespace) {
            self.large_rebuilds.ask(namespace, asked);
            return None;
        }
        plane.judge(&self.rules);
        let footprint = std::mem::take(&mut plane.footprint);
        Some(rebuild(&self.zone, namespace, &plane, footprint, &self.rules, now))
    }

    /// The thread works on a copy, so that the plane can take events meanwhile.
    fn begin_large_rebuild(&mut self, now: Instant) -> Option<LargeRebuild> {
        let (namespace, asked) = self.large_rebuilds.take(now)?;
        let mut plane = self.zone.planes.get_mut(&namespace)?;
        plane.judge(&self.rules);
        let footprint = std::mem::take(&mut plane.footprint);
        let copy = Plane::clone(&plane);
        let (zone, name, rules) = (self.zone.clone(), namespace.clone(), self.rules.clone());
        let thread = thread::spawn(move || {
            let rebuilt = rebuild(&zone, &name, &copy, footprint, &rules, now);
            zone.published.free_replaced();
            rebuilt
        });
        Some(LargeRebuild { namespace, asked, thread })
    }

    fn adopt(&mut self, namespace: &Namespace, rebuilt: Rebuilt, now: Instant) {
        let Some(mut plane) = self.zone.planes.get_mut(namespace) else { return };
        warn_of_new_limits(&plane.account, &rebuilt.account);
        if rebuilt.account.doubted_pods > 0 && !self.being_read.contains(namespace) {
            self.reads.ask(namespace, now);
        }
        plane.account = rebuilt.account;
        plane.footprint = rebuilt.footprint;
        drop(plane);
        // A plane that was emptied during its rebuild still has names to take back.
        self.zone
            .planes
            .remove_if(namespace, |_, plane| plane.is_empty() && plane.footprint.is_empty());
        if let Some(listener) = &self.listener {
            // A listener that has gone wants no more.
            let _ = listener.send(namespace.clone());
        }
    }
}

fn rebuild(
    zone: &Zone,
    namespace: &str,
    plane: &Plane,
    mut footprint: Footprint,
    rules: &Rules,
    now: Instant,
) -> Rebuilt {
    let Answers { views, reverse, account } = Answers::of(plane, rules, now);
    if rules.publishes {
        zone.published.replace(namespace, &mut footprint, views, reverse);
    }
    Rebuilt { footprint, account, work: answers::work_for(plane) }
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
