//! A feed is one watch, or the files. Here are its channel to the zone's writer, and the record of
//! how current it is.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::model::event::{Batch, Event};
use crate::model::object::Kind;

/// A sound watch gets a bookmark every minute. One that has brought nothing for this long is *cut
/// off*: a missing member may exist by now, so it is no longer denied.
pub const SILENCE: Duration = Duration::from_secs(65);
/// How often a watch is held against etcd, which takes 3 s.
pub const CHECK_EVERY: Duration = Duration::from_secs(30);
/// That, with some slack.
pub const LATE_AFTER: Duration = Duration::from_secs(40);

/// The kinds of failure that the metrics count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Unreachable,
    Timeout,
    Unauthorized,
    Forbidden,
    Throttled,
    Expired,
    Server,
    Unreadable,
}

impl Fault {
    /// In the order of the variants.
    pub const LABELS: [&str; 8] = [
        "unreachable",
        "timeout",
        "unauthorized",
        "forbidden",
        "throttled",
        "expired",
        "server",
        "unreadable",
    ];
}

#[derive(Clone, Debug)]
pub struct Progress {
    /// When we last knew that we had every change. At first, the start.
    pub current_at: Instant,
    /// Whether we have since had reason to think it late. A server that admits no new request gives
    /// no proof, but no such reason either.
    pub is_behind: bool,
    /// When it last brought anything, however old.
    alive_at: Instant,
    /// Why it can't deliver changes, while it can't.
    pub failure: Option<String>,
    /// Lists completed.
    pub lists: u64,
    /// How many failures there have been, by [`Fault`].
    pub faults: [u64; Fault::LABELS.len()],
}

impl Progress {
    pub fn is_cut_off(&self) -> bool {
        self.cut_off_for().is_some()
    }

    pub fn cut_off_for(&self) -> Option<Duration> {
        self.alive_at.elapsed().checked_sub(SILENCE)
    }
}

pub struct FeedStatus {
    pub name: String,
    /// `None` for the files, which hold every kind.
    pub kind: Option<Kind>,
    progress: Mutex<Progress>,
}

impl FeedStatus {
    pub fn new(name: &str, kind: Option<Kind>) -> Arc<Self> {
        let now = Instant::now();
        let progress = Progress {
            current_at: now,
            is_behind: false,
            alive_at: now,
            failure: None,
            lists: 0,
            faults: [0; _],
        };
        Arc::new(Self { name: name.into(), kind, progress: Mutex::new(progress) })
    }

    pub fn progress(&self) -> Progress {
        self.lock().clone()
    }

    /// The feed has every change made before `at`.
    pub fn advance(&self, at: Instant) {
        let mut progress = self.lock();
        progress.current_at = progress.current_at.max(at);
        progress.is_behind = false;
    }

    pub fn mark_behind(&self) {
        self.lock().is_behind = true;
    }

    pub fn mark_alive(&self) {
        self.lock().alive_at = Instant::now();
    }

    /// Changes can arrive, though perhaps old ones. Returns whether this ends a failure.
    pub fn mark_delivering(&self) -> bool {
        self.lock().failure.take().is_some()
    }

    /// Returns whether this ends a failure.
    pub fn mark_current(&self, at: Instant) -> bool {
        self.advance(at);
        self.mark_alive();
        self.mark_delivering()
    }

    pub fn count(&self, fault: Fault) {
        self.lock().faults[fault as usize] += 1;
    }

    /// No changes can arrive.
    pub fn mark_interrupted(&self, cause: String) {
        self.mark_behind();
        self.lock().failure = Some(cause);
    }

    pub fn mark_failed(&self, fault: Fault, cause: String) {
        self.count(fault);
        self.mark_interrupted(cause);
    }

    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Feed {
    pub index: usize,
    pub status: Arc<FeedStatus>,
    pub writer: mpsc::Sender<Batch>,
}

/// Room for one batch in the writer's queue. `None` if the writer is gone, and so is the process.
pub struct Place<'a>(&'a Feed, Option<mpsc::Permit<'a, Batch>>);

impl Feed {
    /// Waits while the writer is busy, which bounds the memory of a large list.
    pub async fn reserve(&self) -> Place<'_> {
        Place(self, self.writer.reserve().await.ok())
    }

    pub async fn send(&self, events: Vec<Event>) {
        self.reserve().await.send(events);
    }
}

impl Place<'_> {
    pub fn send(self, events: Vec<Event>) {
        let Self(feed, Some(permit)) = self else { return };
        if events.iter().any(|event| matches!(event, Event::Listed { .. })) {
            feed.status.lock().lists += 1;
        }
        if !events.is_empty() {
            permit.send(Batch { feed: feed.index, events, received: Instant::now() });
        }
    }
}

/// The time up to which a difference from the slices is surely the controller's fault. A later one
/// may only be a change that a late watch of ours has yet to bring. `status`, the metrics and the log
/// all ask here, so that they agree.
///
/// `None` while a watch is cut off, when nothing is held against the controller.
pub fn blame_until(feeds: &[Arc<FeedStatus>]) -> Option<Instant> {
    let mut until = Instant::now();
    for feed in feeds {
        let progress = feed.progress();
        if progress.is_cut_off() {
            return None;
        }
        // The zone's verdicts already allow for a late watch on Pods.
        if progress.is_behind && feed.kind != Some(Kind::Pod) {
            until = until.min(progress.current_at);
        }
    }
    Some(until)
}

/// What `serve` says until its first sync.
pub fn first_sync_note(feeds: &[Arc<FeedStatus>]) -> String {
    let mut awaited = awaited(feeds);
    if awaited.is_empty() {
        awaited = "publishing the lists, and any reads of Pods that follow them".into();
    }
    format!("waiting for the first sync: {awaited}")
}

/// The feeds that have yet to be listed, in words. Empty if there is none.
pub fn awaited(feeds: &[Arc<FeedStatus>]) -> String {
    let unlisted = feeds.iter().filter_map(|feed| match feed.progress() {
        Progress { lists: 1.., .. } => None,
        Progress { failure: Some(cause), .. } => Some(format!("{} ({cause})", feed.name)),
        _ => Some(feed.name.clone()),
    });
    unlisted.collect::<Vec<_>>().join(", ")
}
