//! Decides which job starts next, and when. It has no I/O and no clock.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;
use tracing::warn;

use super::Settings;
use super::job::{Job, Work};
use super::plan::{Edit, Need, Plan, Revision};
use super::write::LEAST_PAUSE;
use crate::ingest::cluster::{Backoff, Failure};
use crate::ingest::feed::Fault;
use crate::model::object::Key;

/// The queue is searched this often, and may then start what the rate allowed meanwhile.
pub const TICK: Duration = Duration::from_millis(20);
/// Enough to keep up the default rate while each job takes a second. Withdrawals have as many places
/// of their own, since a hung webhook can hold a correction in every namespace.
const MAX_IN_FLIGHT: usize = 64;
/// A Service's Pods often change together. Its first edit waits so long for the rest to fall due,
/// which makes one write of them all.
const GATHER: Duration = Duration::from_secs(1);
/// A write has this long to show on the watch before it is made again.
const ECHO: Duration = Duration::from_secs(2);
/// How long a slice of our own stays for a read that may end a doubt about its Pod.
const READ_TIME: Duration = Duration::from_secs(2);
/// How long we only add, after the controller has reverted a correction. It doubles each time.
const FIRST_TRUCE: Duration = Duration::from_secs(30);
const LONGEST_TRUCE: Duration = Duration::from_secs(600);

/// Withdrawals of our own slices go first, and no correction holds them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Withdrawals,
    Corrections,
}

impl Lane {
    fn of(need: &Need) -> Self {
        match need {
            Need::Withdraw(_) | Need::Doubted(_) | Need::HandOver(_) => Self::Withdrawals,
            Need::Edit(_) | Need::ClearLeftover(_) | Need::ClearMirrored(_) => Self::Corrections,
        }
    }
}

/// One Service.
#[derive(Default)]
struct Entry {
    plan: Plan,
    /// When each of its needs has waited long enough. One that `--dry-run` has printed has no time.
    due: HashMap<Need, Option<Instant>>,
    /// For each lane whose last job met no need. The needs of such a job wait, and no others.
    retries: HashMap<Lane, Backoff>,
    corrected: Option<Corrected>,
}

/// What we have written into a Service's slices, by which a revert is known.
struct Corrected {
    /// The last edit of each endpoint.
    edits: Vec<Edit>,
    /// The slices before the last write. While we hold those, the watch has yet to bring it.
    before: Vec<Revision>,
    /// Until then we only add, in slices of our own. It is also the time of the last write.
    truce_until: Instant,
    next_truce: Duration,
}

pub struct Queue {
    settings: Settings,
    by_namespace: HashMap<Box<str>, Namespace>,
    next_start_at: Instant,
    /// After a 429. It spares withdrawals, which read nothing.
    no_reads_until: Instant,
    in_flight: HashSet<(Box<str>, Lane)>,
}

struct Namespace {
    services: HashMap<Key, Entry>,
    /// Namespaces take turns, so a busy one can't crowd out the rest.
    last_turn: Instant,
}

impl Queue {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            settings,
            by_namespace: HashMap::default(),
            next_start_at: now,
            no_reads_until: now,
            in_flight: HashSet::default(),
        }
    }

    /// Replaces a namespace's plans. A need that was there before keeps its time.
    pub fn plan(&mut self, namespace: &str, plans: HashMap<Key, Plan>, now: Instant) {
        let fresh = || Namespace { services: HashMap::default(), last_turn: now };
        let services =
            &mut self.by_namespace.entry(namespace.into()).or_insert_with(fresh).services;
        services.retain(|service, _| plans.contains_key(service));
        for (service, plan) in plans {
            let entry = services.entry(service).or_default();
            let due = |need: &Need| {
                let wait = match need {
                    Need::Doubted(_) => READ_TIME,
                    Need::Withdraw(_) => Duration::ZERO,
                    _ if plan.is_ours_alone => Duration::ZERO,
                    _ => self.settings.grace,
                };
                (need.clone(), entry.due.get(need).copied().unwrap_or(Some(now + wait)))
            };
            entry.due = plan.needs.iter().map(due).collect();
            entry.retries.retain(|lane, _| plan.needs.iter().any(|need| Lane::of(need) == *lane));
            // Once a Pod has changed, the same edit may be needed again with no revert.
            if let Some(corrected) = &mut entry.corrected {
                let is_ready = |edit: &Edit| plan.ready.contains(&(edit.pod.1, edit.address));
                corrected.edits.retain(|edit| edit.makes_ready() == is_ready(edit));
            }
            entry.plan = plan;
        }
        services.retain(|_, entry| entry.matters(now));
        if services.is_empty() {
            self.by_namespace.remove(namespace);
        }
    }

    /// How many needs have waited long enough, and are still there.
    pub fn overdue(&self, now: Instant) -> usize {
        let entries = self.by_namespace.values().flat_map(|namespace| namespace.services.values());
        let overdue = |entry: &Entry| {
            let is_retried = |need: &Need| entry.retries.contains_key(&Lane::of(need));
            entry.open_needs(now).filter(|(need, due)| *due <= now || is_retried(need)).count()
        };
        entries.map(overdue).sum()
    }

    /// The jobs of these lanes that may start now. Give each to [`Self::finish`].
    pub fn start(&mut self, lanes: &[Lane], now: Instant) -> Vec<Job> {
        let mut waiting = Vec::new();
        for (name, namespace) in &self.by_namespace {
            for &lane in lanes
                .iter()
                .filter(|lane| **lane == Lane::Withdrawals || self.no_reads_until <= now)
            {
                let due = namespace.services.iter().filter_map(|(service, entry)| {
                    let at = entry.due_at(lane, now).filter(|at| *at <= now)?;
                    Some((at, service, entry.retries.contains_key(&lane)))
                });
                let first = due.min().filter(|_| !self.in_flight.contains(&(name.clone(), lane)));
                waiting.extend(first.map(|(at, service, has_failed)| {
                    (lane, at.max(namespace.last_turn), service.clone(), has_failed)
                }));
            }
        }
        waiting.sort_unstable();
        let mut jobs = Vec::new();
        for (lane, _, service, has_failed) in waiting {
            if now < self.next_start_at {
                break;
            }
            // A job that has failed may hang next, so such jobs leave half of the room to the others.
            let room = if has_failed { MAX_IN_FLIGHT / 2 } else { MAX_IN_FLIGHT };
            if self.in_flight.iter().filter(|(_, other)| *other == lane).count() < room {
                jobs.extend(self.job(service, lane, now));
            }
        }
        jobs
    }

    fn job(&mut self, service: Key, lane: Lane, now: Instant) -> Option<Job> {
        let namespace = self.by_namespace.get_mut(service.namespace())?;
        let entry = namespace.services.get_mut(&service)?;
        entry.notice_revert(&service, now);
        let work = entry.work(lane, now)?;
        namespace.last_turn = now;
        self.in_flight.insert((service.namespace().into(), lane));
        self.next_start_at = self.next_start_at.max(now - TICK) + self.settings.time_per_write();
        Some(Job { service, lane, work })
    }

    /// `result` has the needs that the job has met. The others back off.
    pub fn finish(&mut self, job: Job, result: Result<Vec<Need>, Failure>, now: Instant) {
        let Job { service, lane, work } = job;
        self.in_flight.remove(&(service.namespace().into(), lane));
        let namespace = self.by_namespace.entry(service.namespace().into());
        let namespace =
            namespace.or_insert_with(|| Namespace { services: HashMap::default(), last_turn: now });
        let entry = namespace.services.entry(service).or_default();
        let least_wait = result.as_ref().err().map_or(Duration::ZERO, Failure::least_wait);
        if result.as_ref().is_err_and(|failure| failure.fault == Fault::Throttled) {
            self.no_reads_until = self.no_reads_until.max(now + least_wait.max(LEAST_PAUSE));
        }
        let met: HashSet<Need> = result.into_iter().flatten().collect();
        let retry_at = now + entry.retries.entry(lane).or_default().next_wait().max(least_wait);
        let again = (!self.settings.dry_run).then(|| now + self.settings.grace.max(ECHO));
        for need in work.needs() {
            let next = if met.contains(&need) { again } else { Some(retry_at) };
            entry.due.entry(need).and_modify(|due| *due = next);
        }
        if met.is_empty() {
            return;
        }
        entry.retries.remove(&lane);
        if let Work::Correct(_, before) = work {
            entry.note_correction(met, before, now);
        }
    }
}

impl Entry {
    fn matters(&self, now: Instant) -> bool {
        let is_remembered = |corrected: &Corrected| now < corrected.truce_until + LONGEST_TRUCE;
        !self.due.is_empty() || self.corrected.as_ref().is_some_and(is_remembered)
    }

    fn only_adds(&self, now: Instant) -> bool {
        self.plan.is_ours_alone || self.corrected.as_ref().is_some_and(|c| now < c.truce_until)
    }

    /// The needs that we can do something about, and when they are due.
    fn open_needs(&self, now: Instant) -> impl Iterator<Item = (&Need, Instant)> {
        let is_open = move |need: &Need| match need {
            Need::Edit(edit) if self.only_adds(now) => {
                edit.makes_ready() && !self.plan.backed.contains(edit)
            }
            _ => true,
        };
        self.due
            .iter()
            .filter(move |(need, _)| is_open(need))
            .filter_map(|(need, due)| Some((need, (*due)?)))
    }

    fn due_at(&self, lane: Lane, now: Instant) -> Option<Instant> {
        let times =
            || self.open_needs(now).filter(|(need, _)| Lane::of(need) == lane).map(|(_, due)| due);
        let first = times().min()?;
        let gathers = lane == Lane::Corrections && !self.only_adds(now);
        Some(times().filter(|due| gathers && *due <= first + GATHER).max().unwrap_or(first))
    }

    fn due_edits(&self, now: Instant) -> Vec<Edit> {
        let due = self.open_needs(now).filter(|(_, due)| *due <= now);
        due.filter_map(
            |(need, _)| if let Need::Edit(edit) = need { Some(edit.clone()) } else { None },
        )
        .collect()
    }

    fn work(&self, lane: Lane, now: Instant) -> Option<Work> {
        let edits = if lane == Lane::Corrections { self.due_edits(now) } else { Vec::new() };
        let mut due =
            self.open_needs(now).filter(|(need, due)| Lane::of(need) == lane && *due <= now);
        Some(match due.next()? {
            (need, _) if edits.is_empty() => Work::Delete(need.clone()),
            _ if self.only_adds(now) => Work::Add(edits, self.plan.revisions.clone()),
            _ => Work::Correct(edits, self.plan.revisions.clone()),
        })
    }

    fn note_correction(&mut self, met: HashSet<Need>, before: Vec<Revision>, now: Instant) {
        let earlier = self.corrected.take();
        let next_truce = earlier.as_ref().map_or(FIRST_TRUCE, |earlier| earlier.next_truce);
        let mut edits: Vec<Edit> = met
            .into_iter()
            .filter_map(|need| if let Need::Edit(edit) = need { Some(edit) } else { None })
            .collect();
        // Earlier edits that still stand, up to a bound, since dead Pods' would pile up.
        let written: HashSet<_> =
            edits.iter().map(|edit| (edit.pod.clone(), edit.address)).collect();
        let earlier = earlier.into_iter().flat_map(|earlier| earlier.edits);
        edits.extend(
            earlier.filter(|edit| !written.contains(&(edit.pod.clone(), edit.address))).take(64),
        );
        self.corrected = Some(Corrected { edits, before, truce_until: now, next_truce });
    }

    /// An edit that we wrote is needed again, a whole grace later. To write it again would only start
    /// a fight with a controller that believes older Pods.
    fn notice_revert(&mut self, service: &Key, now: Instant) {
        let due: HashSet<Edit> = self.due_edits(now).into_iter().collect();
        let Some(corrected) = &mut self.corrected else { return };
        if corrected.before != self.plan.revisions
            && corrected.edits.iter().any(|edit| due.contains(edit))
        {
            let seconds = corrected.next_truce.as_secs();
            warn!(%service, seconds, "the controller reverted a correction; only adding for a while");
            corrected.edits.clear();
            corrected.truce_until = now + corrected.next_truce;
            corrected.next_truce = (corrected.next_truce * 2).min(LONGEST_TRUCE);
        }
    }
}
