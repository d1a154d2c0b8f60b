//! When each changed Service is rebuilt, so that a large or busy one can't hold up the others.
//!
//! The writer works in short turns, and reads new events between them. A turn takes the
//! namespaces with the least to do first. A large Service gets a turn of its own, and then rests.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::sources::MAX_SERVICE_SIZE;
use crate::model::object::Key;

/// A Service with more endpoints than this rests between rebuilds.
const LARGE_SERVICE: usize = 100;
/// Far more than rebuilding costs for each endpoint, so the writer is mostly free.
const REST_PER_ENDPOINT: Duration = Duration::from_micros(50);
/// About a millisecond's work.
pub const ENDPOINTS_PER_TURN: usize = 500;

pub struct PendingRebuild {
    pub service: Key,
    /// When the oldest unpublished change to it was received.
    pub received: Instant,
    /// What the rebuild costs, counted in endpoints.
    size: usize,
}

impl PendingRebuild {
    pub fn is_large(&self) -> bool {
        self.size > LARGE_SERVICE
    }

    /// Even a Service with no endpoints takes some work.
    fn cost(&self) -> usize {
        self.size + 1
    }
}

#[derive(Default)]
pub struct Schedule {
    /// The Services to rebuild, each with the time of its oldest unpublished change.
    changed: HashMap<Key, Instant>,
    resting_until: HashMap<Key, Instant>,
}

impl Schedule {
    pub fn note(&mut self, service: Key, received: Instant) {
        self.changed.entry(service).or_insert(received);
    }

    /// When there is next work to do, if no event comes first.
    pub fn next_due(&self) -> Option<Instant> {
        self.changed.iter().map(|(key, at)| *self.resting_until.get(key).unwrap_or(at)).min()
    }

    pub fn take_all(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.changed).into_keys().collect()
    }

    /// One turn's work, in groups that each have one namespace. `size_of` gives `None` for a
    /// Service that can't be rebuilt yet.
    pub fn take_turn(
        &mut self,
        now: Instant,
        size_of: impl Fn(&Key) -> Option<usize>,
    ) -> Vec<Vec<PendingRebuild>> {
        self.resting_until.retain(|_, until| *until > now);
        let waiting = self.changed.iter().filter_map(|(service, &received)| {
            Some(PendingRebuild { service: service.clone(), received, size: size_of(service)? })
        });
        let (large, small): (Vec<PendingRebuild>, Vec<PendingRebuild>) =
            waiting.partition(PendingRebuild::is_large);
        let mut turn = least_work_first(small);

        let rested = large.into_iter().filter(|change| !self.is_resting(change));
        if let Some(change) = first_of_the_least_busy(rested.collect()) {
            let rest = REST_PER_ENDPOINT * change.size.min(MAX_SERVICE_SIZE) as u32;
            // A large Service waits for a turn with no small ones, so as not to delay them. Once
            // it has waited as long as it would rest, it goes anyway, or it could starve.
            let is_overdue = now > change.received + rest;
            if turn.is_empty() || is_overdue {
                self.resting_until.insert(change.service.clone(), now + rest);
                turn.push(vec![change]);
            }
        }
        for change in turn.iter().flatten() {
            self.changed.remove(&change.service);
        }
        if self.changed.is_empty() {
            // Going through a table costs its capacity, which a burst leaves large.
            self.changed = HashMap::default();
        }
        turn
    }

    fn is_resting(&self, change: &PendingRebuild) -> bool {
        self.resting_until.contains_key(&change.service)
    }
}

/// One namespace's changes, the oldest first.
#[derive(Default)]
struct Group {
    cost: usize,
    changes: Vec<PendingRebuild>,
}

/// Groups the changes by namespace, and takes the cheapest groups until the turn is full.
fn least_work_first(mut changes: Vec<PendingRebuild>) -> Vec<Vec<PendingRebuild>> {
    // Each turn sorts all that waits. So the turn grows with the backlog, or a long backlog would
    // take more time to sort, over and over, than to rebuild.
    let budget = ENDPOINTS_PER_TURN.max(changes.len());
    changes.sort_unstable_by_key(|change| change.received);
    let mut by_namespace: HashMap<Box<str>, Group> = HashMap::default();
    for change in changes {
        let group = by_namespace.entry(change.service.namespace().into()).or_default();
        // A namespace's Services stay together, unless they alone fill the turn.
        if group.cost < budget {
            group.cost += change.cost();
            group.changes.push(change);
        }
    }
    let mut groups: Vec<Group> = by_namespace.into_values().collect();
    groups.sort_unstable_by_key(|group| (group.cost, group.changes[0].received));

    let mut turn = Vec::new();
    let mut spent = 0;
    for group in groups {
        if spent >= budget {
            break;
        }
        spent += group.cost;
        turn.push(group.changes);
    }
    turn
}

/// The oldest change of the namespace that has the least waiting.
fn first_of_the_least_busy(mut changes: Vec<PendingRebuild>) -> Option<PendingRebuild> {
    let mut waiting: HashMap<&[u8], usize> = HashMap::default();
    for change in &changes {
        *waiting.entry(change.service.namespace_bytes()).or_default() += change.cost();
    }
    let place =
        |change: &PendingRebuild| (waiting[change.service.namespace_bytes()], change.received);
    let (index, _) = changes.iter().enumerate().min_by_key(|(_, change)| place(change))?;
    Some(changes.swap_remove(index))
}
