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

/// Why a Pod must be read, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// A Pod that we watch, or did, and the slices disagree.
    Conflict,
    /// Slices name a Pod that we never saw. Most such Pods are alive and outside the selector.
    Stranger,
}

/// Whether there is a watched Pod of this name, and if not, how much we know of why.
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
    /// A read found no such Pod (`None`), or one outside the selector (its UID, if that could be
    /// read).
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

/// A read that is newer than the watch's last event.
struct ReadAhead {
    version: u64,
    ended: Moment,
}

/// One address family of one Service.
#[derive(PartialEq, Eq, Hash)]
struct ServiceFamily {
    service: Key,
    is_ipv6: bool,
}

impl ServiceFamily {
    fn of(id: &StatementId) -> Self {
        Self { service: id.service.clone(), is_ipv6: id.address.is_ipv6() }
    }
}

/// An endpoint's address, and the version of the slice that first had it. The later is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct WrittenAddress {
    version: u64,
    address: IpAddr,
}

#[derive(Default)]
pub struct History {
    /// The newest that we know, from the watch or from a read.
    presence: Presence,
    /// What the watch said last, and that event's version.
    watched: Option<Arc<Pod>>,
    watched_version: u64,
    /// While this is set, the watch's events are older than `presence` and don't replace it.
    read_ahead: Option<ReadAhead>,
    /// The UID of the last watched Pod, even if that has left the watch.
    last_uid: Option<Uid>,
    past: Past,
    statements: HashMap<StatementId, Statement>,
    withdrawal: Option<Box<Withdrawal>>,
    /// Of the endpoints that may be newer than the Pod, the last one written.
    latest_ahead: HashMap<ServiceFamily, WrittenAddress>,
    /// A slice may know that the Pod was replaced, moved or removed. It has no say meanwhile.
    pub is_overtaken: bool,
    /// The controller disagrees with the Pod's readiness or labels, and may be the newer.
    pub is_disputed: bool,
    pub is_being_read: bool,
    /// Its entry in the queue of reads, if it has one: how urgent it is, and since when.
    pub place_in_queue: Option<(Urgency, Moment)>,
    pub is_queued_as_idle: bool,
}
