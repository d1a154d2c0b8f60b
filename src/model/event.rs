//! What the feeds tell the zone's writer, and what the writer asks in return.

use std::fmt;
use std::sync::Arc;

use tokio::time::Instant;

use super::object::{Arrival, Key, Pod, Uid};

/// What a feed (one watch, or the files) tells the writer.
#[derive(Clone, Debug)]
pub enum Event<T = Arrival> {
    /// The object is new, or has changed.
    Apply(T),
    /// The object as it last was, with the version of its removal.
    Delete(T),
    /// A full list begins, and any unfinished one is abandoned.
    Reset,
    /// The list is complete: what it didn't bring is gone.
    Listed {
        /// The list's `resourceVersion` as a number, 0 if it has none.
        version: u64,
    },
}

/// Events that one feed received together.
pub struct Batch<T = Arrival> {
    pub feed: usize,
    pub events: Vec<Event<T>>,
    pub received: Instant,
}

/// A place in the order in which the writer learned things. It is a count, not a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(u64);

impl Moment {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// A consistent read that the writer wants made. It sees all that was stored before `began`.
#[derive(Debug)]
pub struct Lookup {
    pub subject: Subject,
    pub began: Moment,
}

/// What a lookup asks for.
#[derive(Debug, PartialEq)]
pub enum Subject {
    /// The Pod of this name, whatever its labels.
    Pod(Key),
    /// The controller's slices for this Service that lack the headless label.
    UnlabelledSlices(Key),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(key) => write!(f, "Pod {key}"),
            Self::UnlabelledSlices(key) => write!(f, "the slices of Service {key}"),
        }
    }
}

/// What a lookup found.
pub enum Finding {
    Pod { version: u64, found: FoundPod },
    Slices { any: bool },
}

pub enum FoundPod {
    Absent,
    Watched(Arc<Pod>),
    /// Outside `--pod-selector`. There is no UID if it can't be read.
    Unwatched(Option<Uid>),
}
