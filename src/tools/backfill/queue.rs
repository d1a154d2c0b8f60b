//! Decides which job starts next, and when. It has no I/O and no clock.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::Instant;
use tracing::warn;

use super::Settings;
use super::job::{Job, Work};
use super::plan::{Edit, Need, Plan, Revision};
use crate::ingest::cluster::{Backoff, Failure};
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
/// How long we only add, after the controller has reverted a correction. It doubles each time.
const FIRST_TRUCE: Duration = Duration::from_secs(30);
const LONGEST_TRUCE: Duration = Duration::from_secs(600);

/// Withdrawals go first, and no correction holds them up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lane {
    Withdrawals,
    Corrections,
}

impl Lane {
    fn of(need: &Need) -> Self {
        if matches!(need, Need::Withdraw(_)) { Self::Withdrawals } else { Self::Corrections }
    }
}

/// One Service.
#[derive(Default)]
struct Entry {
    plan: Plan,
    /// When each of its needs has waited long enough. One that `--dry-run` has printed has no time.
    due: HashMap<Need, Option<Instant>>,
    /// For each lane whose last job came to nothing: when to try again.
    retries: HashMap<Lane, (Instant, Backoff)>,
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
                let waits = !plan.is_ours_alone && Lane::of(need) == Lane::Corrections;
                let new = Some(if waits { now + self.settings.grace } else { now });
                (need.clone(), entry.due.get(need).copied().unwrap_or(new))
            };
            entry.due = plan.needs.iter().map(due).collect();
            entry.retries.retain(|lane, _| plan.needs.iter().any(|need| Lane::of(need) == *lane));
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
        entries.map(|entry| entry.open_needs(now).filter(|(_, due)| *due <= now).count()).sum()
    }

    /// The jobs of these lanes that may start now. Give each to [`Self::finish`].
    pub fn start(&mut self, lanes: &[Lane], now: Instant) -> Vec<Job> {
        let mut waiting = Vec::new();
        for (name, namespace) in &self.by_namespace {
            for &lane in lanes {
                let due = namespace.services.iter().filter_map(|(service, entry)| {
                    let at = entry.due_at(lane, now).filter(|at| *at <= now)?;
                    Some((
                        entry.retries.contains_key(&lane),
                        at.max(namespace.last_turn),
                        at,
                        service,
                    ))
                });
                let first = due.min().filter(|_| !self.in_flight.contains(&(name.clone(), lane)));
                waiting.extend(first.map(|(has_failed, turn, _, service)| {
                    (lane, has_failed, turn, service.clone())
                }));
            }
        }
        waiting.sort_unstable();
        let mut jobs = Vec::new();
        for (lane, has_failed, _, service) in waiting {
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

    /// `result` has the needs that the job has met. If it met none, its Service backs off alone.
    pub fn finish(&mut self, job: Job, result: Result<Vec<Need>, Failure>, now: Instant) {
        let Job { service, lane, work } = job;
        self.in_flight.remove(&(service.namespace().into(), lane));
        let namespace = self.by_namespace.entry(service.namespace().into());
        let namespace =
            namespace.or_insert_with(|| Namespace { services: HashMap::default(), last_turn: now });
        let entry = namespace.services.entry(service).or_default();
        let least_wait = result.as_ref().err().map_or(Duration::ZERO, Failure::least_wait);
        let met = result.unwrap_or_default();
        if met.is_empty() {
            let (retry_at, backoff) =
                entry.retries.entry(lane).or_insert((now, Backoff::default()));
            *retry_at = now + backoff.next_wait().max(least_wait);
            return;
        }
        entry.retries.remove(&lane);
        let again = (!self.settings.dry_run).then(|| now + self.settings.grace.max(ECHO));
        for need in &met {
            entry.due.entry(need.clone()).and_modify(|due| *due = again);
        }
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
        let due = times().filter(|due| gathers && *due <= first + GATHER).max().unwrap_or(first);
        Some(self.retries.get(&lane).map_or(due, |(retry_at, _)| due.max(*retry_at)))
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
        // Our own slices go before the controller's are edited, so that one edit which keeps failing
        // doesn't keep them. Leftovers go after, when ours are all there.
        let is_first = |need: &Need| edits.is_empty() || matches!(need, Need::HandOver(_));
        Some(match due.find(|(need, _)| is_first(need)) {
            Some((need, _)) => Work::Delete(need.clone()),
            None if edits.is_empty() => return None,
            None if self.only_adds(now) => Work::Add(edits, self.plan.revisions.clone()),
            None => Work::Correct(edits, self.plan.revisions.clone()),
        })
    }

    fn note_correction(&mut self, met: Vec<Need>, before: Vec<Revision>, now: Instant) {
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
