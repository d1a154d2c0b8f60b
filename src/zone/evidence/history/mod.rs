//! All that is known under one Pod's name: the Pod, its past, and the endpoints that name it.

mod pods;
mod slices;
mod verdicts;

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashMap;

use super::past::Past;
use super::statement::{Statement, StatementId};
use crate::model::event::{FoundPod, Moment};
use crate::model::object::{Key, Pod, Uid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A Pod that we watch, or did, and the slices disagree.
    Conflict,
    /// Slices name a Pod that we never saw. Most such Pods are alive and outside the selector.
    Stranger,
}

#[derive(Default)]
enum Presence {
    /// The watch doesn't have it, and nobody has asked why.
    #[default]
    Unknown,
    Watched(Arc<Pod>),
    /// A consistent list lacked it, so it was deleted or is outside the selector.
    Unlisted,
    /// The watch doesn't have it, and it isn't worth asking why.
    Unasked,
    /// It was absent, or outside the selector with this UID.
    NotWatched(Option<Uid>),
}

/// A consistent read of this one Pod.
pub struct Read {
    pub began: Moment,
    pub ended: Moment,
    pub version: u64,
    pub found: FoundPod,
}

/// A slice stopped listing the Pod, which may be news of its end.
struct Withdrawal {
    of: StatementId,
    at: Moment,
    /// Whether the Pod has no say until it is read.
    silences_pod: bool,
}

#[derive(Default)]
pub struct History {
    /// The newest that we know, from the watch or from a read.
    presence: Presence,
    /// What the watch said last, and that event's version.
    watched: Option<Arc<Pod>>,
    watched_version: u64,
    /// The version and the end of a read that the watch has yet to pass.
    read_ahead: Option<(u64, Moment)>,
    /// Of the last watched Pod, even if that has left the watch.
    last_uid: Option<Uid>,
    past: Past,
    statements: HashMap<StatementId, Statement>,
    withdrawal: Option<Box<Withdrawal>>,
    /// For each Service and family, the latest endpoint that is ahead: its version and address.
    news: HashMap<(Key, bool), (u64, IpAddr)>,
    pub is_overtaken: bool,
    pub is_disputed: bool,
    pub is_being_read: bool,
    pub place_in_queue: Option<(Urgency, Moment)>,
    pub is_listed_as_idle: bool,
}
