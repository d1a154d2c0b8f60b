//! Decides which watch requests to make and to drop, between one list and the next.
//!
//! ```text
//! long   ├────────────────────────────────────┤
//!                                           ├──────────────────────
//! probes       ├─┤      ├─┤      ├─┤      ├─┤      ├─┤      ├─┤
//! ```
//!
//! An overloaded API server queues or refuses new requests, and keeps serving open ones. So a
//! long watch brings the changes, and is dropped only once its successor is open. Its events and
//! bookmarks show that it is alive, but not that they are recent. Probes do: short watches from the
//! version that the feed has reached. They also bring whatever the long watch has failed to.

use std::future::pending;
use std::time::Duration;

use futures_util::future::{BoxFuture, select_all};
use tokio::time::{Instant, sleep_until};
use tracing::debug;

use super::api::Failure;
use super::audit::{self, AUDIT_EVERY, Target};
use super::backoff::Backoff;
use super::framing::Events;
use super::link::Link;
use super::merge::Merge;
use super::watch_request::{GRACE, Role, Step, WatchRequest};
use crate::ingest::decode::Item;
use crate::ingest::feed::{Fault, SILENCE};
use crate::model::event::Event;

/// Far past its renewal, so that it outlasts a server that admits no new request.
const LONG_WATCH: Duration = Duration::from_secs(3600);
/// The server sends a bookmark 2 s before the end, so a shorter watch would get none.
const SHORT_PROBE: Duration = Duration::from_secs(3);
const PROBE_EVERY: Duration = Duration::from_secs(11);
/// Renewal spreads the watches over the API servers, and has the credentials checked again.
const RENEW_AFTER: Duration = Duration::from_secs(300);
/// A watch that has been open this long was not refused, and has sent any usual backlog.
const ESTABLISHED_AFTER: Duration = Duration::from_secs(1);
/// A watch that has been open this long ends a run of failures.
const LASTED_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chore {
    /// The newest long watch has stayed open: drop those that it replaces.
    Establish,
    /// Replace the long watch, which still lacks an event that a probe brought.
    GiveUpOnLong,
    AskForLong,
    Probe,
    Audit,
}

/// An event that a probe has brought, and the long watch has not.
#[derive(Clone, Copy)]
struct OwedEvent {
    version: u64,
    /// If the long watch still lacks it then, that watch is slow or dead.
    deadline: Instant,
}

pub struct Watching<'a, T> {
    link: &'a mut Link<T>,
    merge: Merge,
    /// Oldest first.
    requests: Vec<WatchRequest>,
    audit: Option<BoxFuture<'static, Result<Target, Failure>>>,
    /// When to ask for the next long watch. The other `_due` fields likewise time their chores.
    long_due: Instant,
    probe_due: Instant,
    probe_length: Duration,
    /// Set while the newest long watch has been open for less than [`ESTABLISHED_AFTER`].
    establish_due: Option<Instant>,
    audit_due: Instant,
    owed: Option<OwedEvent>,
    /// From the last Retry-After. It holds for every request.
    not_before: Instant,
    backoff: Backoff,
    /// A successor to the long watch is wanted because that one is slow or dead.
    is_replacing: bool,
    /// The last failure was a silence. A new response may open and then be just as silent, so the
    /// outage ends only with an event, a bookmark or a proof.
    went_silent: bool,
    /// Whether a long watch has opened or failed since the list. Any later one may reach another
    /// server than the list did, so it is then audited at once.
    is_resuming: bool,
    has_lasted: bool,
}

impl<'a, T: Item> Watching<'a, T> {
    pub fn new(link: &'a mut Link<T>, listed: u64) -> Self {
        let now = Instant::now();
        Self {
            merge: Merge::new(link.watch.kind, listed),
            link,
            requests: Vec::new(),
            audit: None,
            long_due: now,
            probe_due: now + PROBE_EVERY - SHORT_PROBE,
            probe_length: SHORT_PROBE,
            establish_due: None,
            audit_due: now + AUDIT_EVERY,
            owed: None,
            not_before: now,
            backoff: Backoff::default(),
            is_replacing: false,
            went_silent: false,
            is_resuming: false,
            has_lasted: false,
        }
    }

    pub fn version(&self) -> u64 {
        self.merge.version
    }

    /// Whether a watch has worked for a while since the list.
    pub fn has_lasted(&self) -> bool {
        self.has_lasted || self.requests.iter().any(lasted)
    }

    /// Completes the list in the feed, and follows it. Returns why another list is needed.
    pub async fn run(&mut self) -> Failure {
        if self.has_listed_before() {
            self.announce_list().await;
        }
        loop {
            let (due, chore) = self.next_chore();
            tokio::select! {
                biased;
                (index, step) = next_step(&mut self.requests) => {
                    let Err(failure) = self.handle_step(index, step).await else { continue };
                    // Resuming would only bring an unreadable event again.
                    let needs_list = matches!(failure.fault, Fault::Expired | Fault::Unreadable);
                    if needs_list && !self.has_working_long_beside(index) {
                        return failure;
                    }
                    self.recover(index, &failure);
                }
                result = end_of(&mut self.audit) => self.finish_audit(result),
                () = sleep_until(due) => self.do_chore(chore),
            }
        }
    }

    fn has_listed_before(&self) -> bool {
        self.link.feed.status.progress().lists > 0
    }

    async fn announce_list(&self) {
        self.link.feed.send(vec![Event::Listed { version: self.merge.version }]).await;
    }

    /// The newest long watch that is open.
    fn long(&self) -> Option<&WatchRequest> {
        self.requests.iter().rfind(|request| request.is_open(Role::Long))
    }

    /// Whether this request has a long watch beside it that nothing speaks
    /// against.
    fn has_working_long_beside(&self, index: usize) -> bool {
        let works =
            |long: &WatchRequest| long.is_open(Role::Long) && long.heard.elapsed() < SILENCE;
        // While it is being replaced, only its successor's failure decides.
        let is_suspect = self.is_replacing && self.requests[index].role == Role::Long;
        !is_suspect
            && self.requests.iter().enumerate().any(|(at, other)| at != index && works(other))
    }

    fn is_waiting_for(&self, role: Role) -> bool {
        self.requests.iter().any(|request| request.is_waiting(role))
    }

    /// The chore that is due first, and when.
    fn next_chore(&self) -> (Instant, Chore) {
        let allowed = |due: Instant| due.max(self.not_before);
        let chores = [
            (self.establish_due, Chore::Establish),
            (
                self.owed.filter(|_| !self.is_replacing).map(|owed| owed.deadline),
                Chore::GiveUpOnLong,
            ),
            // Without a long watch, asking for one is all that the server should have to bear.
            (self.long().map(|_| allowed(self.probe_due)), Chore::Probe),
            (
                self.long().filter(|_| self.audit.is_none()).map(|_| allowed(self.audit_due)),
                Chore::Audit,
            ),
        ];
        let planned = chores.into_iter().filter_map(|(due, chore)| Some((due?, chore)));
        planned.fold((allowed(self.long_due), Chore::AskForLong), Ord::min)
    }

    fn do_chore(&mut self, chore: Chore) {
        match chore {
            Chore::Establish => self.establish_long(),
            Chore::GiveUpOnLong => self.replace_long("it lacks changes that a newer request has"),
            Chore::AskForLong => self.long_due = self.send_request(Role::Long, LONG_WATCH),
            Chore::Probe => self.probe_due = self.send_request(Role::Probe, self.probe_length),
            Chore::Audit => {
                self.audit_due = Instant::now() + AUDIT_EVERY;
                self.audit = Some(audit::next_target(self.link, self.merge.version));
            }
        }
    }

    /// Returns when to ask again if there is no response. The request may then be in the
    /// server's queue or on a dead connection, and nothing tells which. So it keeps its place,
    /// and the next goes beside it on a new connection.
    fn send_request(&mut self, role: Role, length: Duration) -> Instant {
        let is_repeat = self.is_waiting_for(role);
        if is_repeat {
            self.note_busy_server();
            self.link.reconnect();
        }
        self.requests.push(WatchRequest::new(self.link, role, length, self.merge.cursor()));
        Instant::now() + if is_repeat { PROBE_EVERY } else { GRACE }
    }

    async fn handle_step(
        &mut self,
        index: usize,
        step: Result<Step, Failure>,
    ) -> Result<(), Failure> {
        match step? {
            Step::Opened if self.requests[index].role == Role::Long => {
                // A first list counts only once a watch has opened, or a replica that may list
                // but not watch would start with a frozen zone.
                if !self.has_listed_before() {
                    self.announce_list().await;
                }
                self.long_opened();
            }
            Step::Opened => self.probe_opened(index),
            Step::Events(events) => self.deliver(index, &events).await?,
            Step::Ended => self.ended(index),
        }
        self.track_what_is_owed();
        Ok(())
    }

    fn long_opened(&mut self) {
        let now = Instant::now();
        self.requests.retain(|request| !request.is_waiting(Role::Long));
        self.long_due = now + RENEW_AFTER.mul_f64(1.0 + fastrand::f64() / 10.0);
        self.establish_due = Some(now + ESTABLISHED_AFTER);
        // This may be another server than the list's, with a restored etcd.
        if self.is_resuming {
            self.audit_due = now;
        }
        self.is_resuming = true;
        self.owed = None;
    }

    fn establish_long(&mut self) {
        self.establish_due = None;
        self.is_replacing = false;
        let Some(newest) = self.long().map(|long| long.asked) else { return };
        self.has_lasted = self.has_lasted();
        self.requests.retain(|request| request.role == Role::Probe || request.asked >= newest);
        self.report_if_back();
    }

    /// Ends an outage once there is an established long watch. One that has only just opened may
    /// still be refused, or be sending old events.
    fn report_if_back(&self) {
        if self.long().is_some() && self.establish_due.is_none() && !self.went_silent {
            self.link.report_delivering();
        }
    }

    fn probe_opened(&mut self, index: usize) {
        let WatchRequest { asked, length, .. } = self.requests[index];
        // Plans the next probe in case this one never ends. If it ends on time, `plan_next_probe`
        // sets the time anew.
        self.probe_due = self.probe_due.max(asked + PROBE_EVERY.max(length + GRACE));
        // An earlier probe that is still waiting, when this one has opened, is on a dead
        // connection.
        let is_unanswered =
            |other: &WatchRequest| other.is_waiting(Role::Probe) && other.asked < asked;
        let is_trickling = |other: &WatchRequest| other.role == Role::Probe && other.is_overdue();
        // What killed that connection has probably killed the long watch's too.
        if self.requests.iter().any(is_unanswered) && self.is_long_silent_since(asked - GRACE) {
            self.replace_long("an old connection went silent");
        }
        self.requests.retain(|other| !is_unanswered(other) && !is_trickling(other));
    }

    async fn deliver(&mut self, index: usize, events: &Events) -> Result<(), Failure> {
        let before = self.merge.version;
        let mut unseen = Vec::new();
        let result = self.merge.read(&mut self.requests[index].cursor, events, &mut unseen);
        self.link.feed.send(unseen).await;
        self.link.note_reached(self.merge.version);
        if result.is_ok() && events.iter().next().is_some() {
            self.link.feed.status.mark_alive();
        }
        if result.is_ok() && self.merge.version > before {
            self.went_silent = false;
            self.report_if_back();
        }
        result
    }

    fn ended(&mut self, index: usize) {
        let request = self.requests.remove(index);
        let proof = request.proves_current_at();
        debug!(
            role = ?request.role,
            events = request.cursor.events,
            version = request.cursor.version,
            proves_current = proof.is_some(),
            "a watch on {} ended",
            self.link.watch.name
        );
        if let Some(at) = proof {
            self.link.note_proof(at);
            self.went_silent = false;
        }
        if request.role == Role::Probe {
            self.plan_next_probe();
        }
        if self.long().is_none() && request.role == Role::Long {
            let cause = "the watch ran out before it was renewed";
            self.link.feed.status.mark_interrupted(cause.into());
        }
        self.report_if_back();
    }

    /// A quiet long watch may be a dead one, and the next change must not wait for a probe. So
    /// probes then follow each other without a gap, which costs little while there are no events.
    /// Beside a busy one they are short, since they bring every event a second time.
    fn plan_next_probe(&mut self) {
        let now = Instant::now();
        let is_quiet = self.is_long_silent_since(now - GRACE);
        self.probe_length = if is_quiet { PROBE_EVERY } else { SHORT_PROBE };
        if !self.requests.iter().any(|request| request.role == Role::Probe) {
            self.probe_due = now + PROBE_EVERY - self.probe_length;
        }
    }

    /// Once the long watch has brought the event that it owed, notes the next that it lacks, if
    /// any.
    fn track_what_is_owed(&mut self) {
        let reached = self.long().map_or(u64::MAX, |long| long.cursor.version);
        if self.owed.is_none_or(|owed| owed.version <= reached) {
            let newest = self.merge.last_event;
            self.owed = (reached < newest)
                .then(|| OwedEvent { version: newest, deadline: Instant::now() + GRACE });
        }
    }

    fn is_long_silent_since(&self, since: Instant) -> bool {
        self.long().is_some_and(|long| long.heard <= since)
    }

    /// Asks for a successor at once. The long watch stays until that is open.
    fn replace_long(&mut self, cause: &str) {
        if !self.is_replacing {
            let failure = Failure::new(Fault::Timeout, cause);
            self.link.report("watch", &failure, "opening another");
            self.hasten_renewal();
        }
    }

    fn hasten_renewal(&mut self) {
        if !self.is_replacing {
            self.is_replacing = true;
            self.long_due = self.long_due.min(Instant::now());
        }
    }

    fn recover(&mut self, index: usize, failure: &Failure) {
        let request = self.requests.remove(index);
        self.not_before = self.not_before.max(Instant::now() + failure.least_wait());
        match request.role {
            Role::Long => self.long_failed(&request, failure),
            Role::Probe => self.probe_failed(&request, failure),
        }
        self.track_what_is_owed();
    }

    fn long_failed(&mut self, request: &WatchRequest, failure: &Failure) {
        let now = Instant::now();
        self.is_resuming = true;
        if lasted(request) {
            self.has_lasted = true;
            self.backoff = Backoff::default();
        }
        let has_successor = self.long().is_some_and(|long| long.asked > request.asked);
        if !has_successor && !self.is_waiting_for(Role::Long) {
            self.long_due = now + self.backoff.next_wait();
        }
        if self.long().is_some() {
            self.link.report("watch", failure, "keeping the watch that is open");
        } else {
            let wait = self.long_due.max(self.not_before) - now;
            self.link.report_outage("watch", failure, wait);
        }
    }

    fn probe_failed(&mut self, probe: &WatchRequest, failure: &Failure) {
        self.probe_due = self.probe_due.max(probe.asked + PROBE_EVERY);
        self.probe_length = SHORT_PROBE;
        // With no long watch open, that one's failure has reported the outage already.
        if self.long().is_none() {
            return;
        }
        let cause = self.link.report("watch", failure, "keeping the watch that is open");
        if !failure.is_lost() {
            self.note_busy_server();
        } else if self.is_long_silent_since(probe.heard) {
            self.went_silent = failure.fault == Fault::Timeout;
            self.link.feed.status.mark_interrupted(cause);
            self.hasten_renewal();
        }
    }

    /// A probe is queued or refused. That explains the lack of proof, and says nothing against the
    /// long watch.
    fn note_busy_server(&self) {
        let Some(long) = self.long().filter(|_| !self.is_replacing) else { return };
        self.link.feed.status.mark_trusted();
        // Before etcd 3.5.13 a watch gets no bookmarks until its resource has had a write, so such a
        // watch has no way to show that it is alive.
        if long.cursor.events == 0 && !long.cursor.has_bookmark && !self.is_waiting_for(Role::Probe)
        {
            self.link.feed.status.mark_alive();
        }
    }

    /// The server's cache can serve a watch while its etcd is slow, so a failure stops nothing.
    fn finish_audit(&mut self, result: Result<Target, Failure>) {
        self.audit = None;
        match result {
            Ok(target) => {
                self.link.audit.open(target);
                self.link.note_reached(self.merge.version);
            }
            Err(failure) => {
                self.link.report("list", &failure, "comparing the watch with etcd later");
                self.audit_due = self.audit_due.max(Instant::now() + failure.least_wait());
            }
        }
    }
}

fn lasted(request: &WatchRequest) -> bool {
    request.opened.is_some_and(|at| at.elapsed() >= LASTED_AFTER)
}

/// The next thing to happen to any of the requests, with that request's index.
async fn next_step(requests: &mut [WatchRequest]) -> (usize, Result<Step, Failure>) {
    if requests.is_empty() {
        return pending().await;
    }
    let steps = requests.iter_mut().map(|request| Box::pin(request.next()));
    let (step, index, _) = select_all(steps).await;
    (index, step)
}

/// Waits for the task's result, or for ever if there is no task.
async fn end_of<T>(task: &mut Option<BoxFuture<'static, T>>) -> T {
    match task {
        Some(task) => task.await,
        None => pending().await,
    }
}
