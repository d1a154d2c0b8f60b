//! What the feeds tell the zone's writer, and what the writer asks in return.

use std::sync::Arc;

use foldhash::HashSet;
use tokio::time::Instant;

use super::object::{Arrival, Key, Kind, ObjectId, Uid};

/// What a feed (one watch, or the files) tells the writer.
#[derive(Clone, Debug)]
pub enum Event {
    /// The object is new, or has changed.
    Apply(Arrival),
    /// The object as it last was, with the version of its removal.
    Delete(Arrival),
    /// A full list begins, and any unfinished one is abandoned.
    Reset,
    /// The list under way comes from the API server's cache, so it may be arbitrarily old.
    FromCache,
    /// The feed now has every change that was made before its last list began.
    CaughtUp,
    /// The list is complete: what it didn't bring is gone.
    Listed {
        /// The list's `resourceVersion` as a number, 0 if it has none.
        version: u64,
    },
}

/// Events that one feed received together.
pub struct Batch {
    pub feed: usize,
    pub events: Vec<Event>,
    pub received: Instant,
}

/// Which objects a feed brings, so that those which its list lacks are gone.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    /// All of them, as they were at one moment: the files.
    Snapshot,
    /// A list of Pods is a consistent read that begins after its `Reset`, unless it is `FromCache`.
    Kind(Kind),
    ServicesNamed(String),
}

impl Coverage {
    pub fn covers(&self, id: &ObjectId) -> bool {
        match self {
            Self::Snapshot => true,
            Self::Kind(kind) => id.kind == *kind,
            Self::ServicesNamed(name) => id.kind == Kind::Service && id.key.name() == name,
        }
    }
}

/// A place in the order in which the writer learned things. It is a count, not a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    /// Moves a clock on, and returns a moment later than all that it gave before.
    pub fn tick(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

/// A consistent read of one namespace's Pods, which the writer wants made. It sees all that was
/// stored before `began`.
#[derive(Debug)]
pub struct Lookup {
    pub namespace: Arc<str>,
    /// The Pods that its endpoints name.
    pub named: HashSet<(Key, Uid)>,
    pub began: Moment,
}

/// What a lookup found.
#[derive(Default)]
pub struct Finding {
    /// The Pods that `--pod-selector` matches, and the version of their list.
    pub watched: Vec<Arrival>,
    pub version: u64,
    /// The named Pods that aren't among those: the ones that live, and the ones that don't.
    pub unwatched: HashSet<(Key, Uid)>,
    pub gone: HashSet<(Key, Uid)>,
}
