//! Decides which of the planned changes goes out next, and when. It has no I/O and no clock.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Settings;
use super::plan::{Action, Change};
use crate::ingest::cluster::{Backoff, Failure, SHORT_PROBE};
use crate::ingest::feed::Fault;
use crate::model::object::Key;

/// How many writes may be on their way at once. It is enough to keep up the default rate while each
/// write takes a second.
const MAX_IN_FLIGHT: usize = 64;
/// Further writes that only removals may have in flight. A hung webhook can hold an addition in
/// every namespace and so fill `MAX_IN_FLIGHT`, and dead addresses must still be removed.
const KEPT_FOR_REMOVALS: usize = 8;
/// A removal keeps its priority through this many failures. Otherwise one passing error would put
/// it behind every addition, while clients still use its dead address.
const FORGIVEN_REMOVAL_FAILURES: u32 = 2;
/// The queue is searched at most this often, and may then send what the rate allowed meanwhile.
pub const TICK: Duration = Duration::from_millis(20);
/// The shortest pause after a 429, which may come with no Retry-After.
pub const LEAST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Attempt {
    Untried,
    Failed(Instant),
    /// The server has had it. The watches will show the result, or prove that it is needed again.
    Delivered(Instant),
}

struct Pending {
    change: Change,
    lane: LaneId,
    needed_since: Instant,
    /// When we saw someone else write or delete the slice, if that was after the last proof.
    doubted_at: Option<Instant>,
    attempt: Attempt,
}

/// One namespace's additions, or its other changes. A lane has one write in flight, and backs off
/// alone. So a quota or a hung webhook holds up no other namespace, and no removal.
#[derive(Clone, PartialEq, Eq, Hash)]
struct LaneId {
    namespace: String,
    adds: bool,
}

#[derive(Default)]
struct LaneState {
    is_busy: bool,
    /// Since the last success.
    failures: u32,
    backoff: Backoff,
    /// Set from a failure until the next success.
    retry_at: Option<Instant>,
}

impl LaneState {
    fn is_free(&self, now: Instant) -> bool {
        !self.is_busy && self.retry_at.is_none_or(|at| at <= now)
    }
}

/// The order in which changes are sent: the first variant goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Removal,
    Addition,
    FailingRemoval,
    FailingAddition,
}

impl Priority {
    fn of(id: &LaneId, lane: Option<&LaneState>) -> Self {
        let failures = lane.map_or(0, |lane| lane.failures);
        match id.adds {
            false if failures <= FORGIVEN_REMOVAL_FAILURES => Self::Removal,
            false => Self::FailingRemoval,
            true if failures == 0 => Self::Addition,
            true => Self::FailingAddition,
        }
    }

    /// A change of this priority is sent only while fewer writes than this are in flight.
    fn in_flight_limit(self) -> usize {
        match self {
            Self::Removal => MAX_IN_FLIGHT + KEPT_FOR_REMOVALS,
            Self::Addition => MAX_IN_FLIGHT,
            // A lane that has failed may hang next, so such lanes leave half of the room to the
            // others.
            Self::FailingRemoval | Self::FailingAddition => MAX_IN_FLIGHT / 2,
        }
    }
}

pub struct Queue {
    time_per_write: Duration,
    dry_run: bool,
    by_service: HashMap<Key, Vec<Pending>>,
    /// Only the lanes that are busy or failing. One that is missing here is free.
    lanes: HashMap<LaneId, LaneState>,
    in_flight: usize,
    next_write_at: Instant,
    /// By slice: our writes that the watch has yet to bring.
    sent: HashMap<Key, Instant>,
    /// By slice: others' writes that came after the last proof.
    doubted: HashMap<Key, Instant>,
}

impl Queue {
    pub fn new(settings: &Settings, now: Instant) -> Self {
        Self {
            time_per_write: settings.time_per_write(),
            dry_run: settings.dry_run,
            by_service: HashMap::default(),
            lanes: HashMap::default(),
            in_flight: 0,
            next_write_at: now,
            sent: HashMap::default(),
            doubted: HashMap::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.by_service.is_empty()
    }

    /// How many changes are still pending although their wait is over.
    pub fn overdue(&self, now: Instant) -> usize {
        self.pending().filter(|pending| pending.due() <= now).count()
    }

    /// Whether to ask the watches for a proof now: a change waits for one, or will by the time that
    /// a watch could give it.
    pub fn wants_proof(&self, now: Instant, proven_at: Instant) -> bool {
        let mut needed = self.pending().filter_map(Pending::needs_proof_as_of);
        needed.any(|at| proven_at < at && at <= now + SHORT_PROBE)
    }

    /// Call it before `plan`, for each of our slices that the watch has shown to come, change or go.
    ///
    /// If that was another replica's doing or the garbage collector's, they may know of a change to
    /// the Pod or the Service that has yet to reach us. So we don't undo it without a proof.
    pub fn note_seen(&mut self, slice: Key, now: Instant) {
        if self.sent.remove(&slice).is_none() {
            self.doubted.insert(slice, now);
        }
    }

    /// Forgets the doubts that the watches have settled, and the writes that they never brought.
    pub fn forget_settled(&mut self, proven_at: Instant) {
        /// Longer than a write can be on its way.
        const LANDS_WITHIN: Duration = Duration::from_secs(60);
        self.doubted.retain(|_, at| proven_at < *at);
        self.sent.retain(|_, at| proven_at < *at + LANDS_WITHIN);
    }

    fn pending(&self) -> impl Iterator<Item = &Pending> {
        self.by_service.values().flatten()
    }

    /// Replaces a Service's changes. One that was planned before keeps its age.
    pub fn plan(&mut self, service: &Key, changes: Vec<Change>, now: Instant) {
        let earlier = self.by_service.remove(service).unwrap_or_default();
        let earlier: HashMap<&str, &Pending> =
            earlier.iter().map(|pending| (pending.change.slice.as_str(), pending)).collect();
        let carry_over = |change: Change| {
            let before = earlier.get(change.slice.as_str());
            let same_kind = before.filter(|before| before.change.verb() == change.verb());
            let same_write = before.filter(|before| before.change == change);
            Pending {
                needed_since: same_kind.map_or(now, |before| before.needed_since),
                doubted_at: self.doubted.get(&change.slice_key()).copied(),
                attempt: same_write.map_or(Attempt::Untried, |before| before.attempt),
                lane: change.lane(),
                change,
            }
        };
        if !changes.is_empty() {
            let pending = changes.into_iter().map(carry_over).collect();
            self.by_service.insert(service.clone(), pending);
        }
    }

    /// The next change to send, if the limits allow one. The watches have every change made
    /// before `proven_at`.
    pub fn next(&mut self, now: Instant, proven_at: Instant) -> Option<Change> {
        if now < self.next_write_at {
            return None;
        }
        let mut best = None;
        for siblings in self.by_service.values() {
            // Leftovers stay until our own slices are there, so the Service is never empty.
            let keeps_leftovers = !self.dry_run && siblings.iter().any(|other| other.change.adds());
            for pending in siblings {
                let is_kept = keeps_leftovers && pending.change.clears_a_leftover();
                if is_kept || !self.is_due(pending, proven_at) {
                    continue;
                }
                let lane = self.lanes.get(&pending.lane);
                let priority = Priority::of(&pending.lane, lane);
                let has_room = self.in_flight < priority.in_flight_limit();
                if !has_room || lane.is_some_and(|lane| !lane.is_free(now)) {
                    continue;
                }
                let rank = (priority, pending.place_in_line());
                if best.as_ref().is_none_or(|(best_rank, _)| rank < *best_rank) {
                    best = Some((rank, pending));
                }
            }
        }
        let (_, pending) = best?;
        let change = pending.change.clone();
        self.lanes.entry(pending.lane.clone()).or_default().is_busy = true;
        self.in_flight += 1;
        self.sent.insert(change.slice_key(), now);
        // Clearing a leftover deletes the Endpoints object too.
        let writes = if change.clears_a_leftover() { 2 } else { 1 };
        self.next_write_at = self.next_write_at.max(now - TICK) + self.time_per_write * writes;
        Some(change)
    }

    /// Whether the watches have proved enough for the change to be sent. One that was delivered is
    /// sent again only if the watches have passed that time and it is still planned.
    fn is_due(&self, pending: &Pending, proven_at: Instant) -> bool {
        match pending.attempt {
            Attempt::Delivered(at) => !self.dry_run && proven_at > at,
            _ => pending.needs_proof_as_of().is_none_or(|at| proven_at >= at),
        }
    }

    /// Takes the result of a change that `next` gave out. A success frees its lane and forgets the
    /// lane's failures, and a failure makes the lane back off.
    pub fn finish(&mut self, change: &Change, failure: Option<&Failure>, now: Instant) {
        self.in_flight -= 1;
        let id = change.lane();
        let mut lane = self.lanes.remove(&id).unwrap_or_default();
        let attempt =
            if failure.is_some() { Attempt::Failed(now) } else { Attempt::Delivered(now) };
        let mut siblings = self.by_service.get_mut(&change.service).into_iter().flatten();
        if let Some(pending) = siblings.find(|pending| pending.change == *change) {
            pending.attempt = attempt;
        }
        let Some(failure) = failure else { return };
        self.sent.remove(&change.slice_key());
        if failure.fault == Fault::Throttled {
            // The API server limits us as one user, whatever the namespace.
            let pause = failure.least_wait().max(LEAST_PAUSE);
            self.next_write_at = self.next_write_at.max(now + pause);
        }
        lane.is_busy = false;
        lane.failures = lane.failures.saturating_add(1);
        lane.retry_at = Some(now + lane.backoff.next_wait().max(failure.least_wait()));
        self.lanes.insert(id, lane);
    }

    /// Forgets failures that were not retried for long, as in a namespace that is gone.
    pub fn forget_old_failures(&mut self, now: Instant) {
        const REMEMBERED_FOR: Duration = Duration::from_secs(300);
        let is_recent = |at: Instant| now < at + REMEMBERED_FOR;
        self.lanes.retain(|_, lane| lane.is_busy || lane.retry_at.is_some_and(is_recent));
    }
}

impl Pending {
    fn due(&self) -> Instant {
        self.needed_since + self.change.wait.unwrap_or_default()
    }

    /// The time that the watches must have proved: the end of the change's wait, or someone else's
    /// write to the slice, whichever is later. `None` if there is neither.
    fn needs_proof_as_of(&self) -> Option<Instant> {
        let end_of_wait = self.change.wait.map(|_| self.due());
        end_of_wait.max(self.doubted_at)
    }

    /// A change that failed goes to the back, so that it doesn't block its lane for good.
    fn place_in_line(&self) -> Instant {
        match self.attempt {
            Attempt::Untried => self.due(),
            Attempt::Failed(at) | Attempt::Delivered(at) => at,
        }
    }
}

impl Change {
    pub fn verb(&self) -> &'static str {
        match self.action {
            Action::Create(_) => "create",
            Action::Update(_) => "update",
            Action::Delete(_) | Action::ClearLeftover(_) => "delete",
        }
    }

    pub fn slice_key(&self) -> Key {
        Key::new(self.service.namespace(), &self.slice)
    }

    fn lane(&self) -> LaneId {
        LaneId { namespace: self.service.namespace().into(), adds: self.adds() }
    }

    /// An update doesn't count as an addition: it may take a dead address out, so it is as urgent
    /// as a removal.
    fn adds(&self) -> bool {
        matches!(self.action, Action::Create(_))
    }

    fn clears_a_leftover(&self) -> bool {
        matches!(self.action, Action::ClearLeftover(_))
    }
}
