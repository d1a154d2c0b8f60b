//! The evidence rule: what the Pod that we know makes of one endpoint.
//!
//! | the endpoint names                                    | standing       |
//! |-------------------------------------------------------|----------------|
//! | our Pod, at one of its addresses                      | `Agrees`       |
//! | a Pod or an address that we know to be over           | `Disproved`    |
//! | our Pod, in its own slice, which its status trails    | `BeforeStatus` |
//! | anything else, and our Pods may be older than it      | `Ahead`        |
//! | anything else, and our Pod is at least as new         | `Disproved`    |
//! | a Pod that we don't watch, or can't yet tell from one | `Unjudged`     |

use super::past::Past;
use super::statement::{Statement, StatementId};
use crate::model::object::Pod;

/// What the Pod that an endpoint names makes of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    /// It names no Pod, or one that we know nothing of. It counts as the slice has it.
    #[default]
    Unjudged,
    /// The Pod has this UID and this address.
    Agrees,
    /// It may be newer than what we know of its Pod.
    Ahead,
    /// The Pod wrote it, and the kubelet has yet to report the address.
    BeforeStatus,
    Disproved(Disproof),
}

/// What happened to the Pod that a disproved endpoint names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disproof {
    /// Another Pod has its name now.
    Replaced,
    Deleted,
    Finished,
    /// The Pod lives, but no longer has the address.
    Moved,
}

impl Disproof {
    /// Whether no later state of the same Pod can follow.
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::Replaced | Self::Deleted)
    }
}

/// All that the evidence says of one endpoint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Judgement {
    pub standing: Standing,
    /// A later write to the Service's slices may show its Pod's successor, or its next address.
    pub is_overtaken: bool,
    /// A list of the watched Pods lacked its Pod, and no read has yet said why.
    pub is_unlisted: bool,
    /// Whether our Pod's readiness is known to be newer than the endpoint's.
    pub readiness_is_newer: bool,
}

/// `pod` is the watched Pod of that name, if we know one.
pub fn standing(
    id: &StatementId,
    statement: &Statement,
    pod: Option<&Pod>,
    past: &Past,
) -> Standing {
    let named_pod = pod.filter(|pod| pod.uid == Some(id.uid));
    if let Some(pod) = named_pod {
        if pod.finished {
            return Standing::Disproved(Disproof::Finished);
        }
        if pod.addresses.contains(&id.address) {
            return Standing::Agrees;
        }
    }
    if let Some(disproof) = past.disproof_of(id.uid, id.address) {
        return Standing::Disproved(disproof);
    }
    // `past` forgets its oldest entries, but an endpoint stays disproved for as long as its slice
    // has it.
    if let Standing::Disproved(_) = statement.standing {
        return statement.standing;
    }
    if named_pod.is_some_and(|pod| status_trails(id, statement, pod)) {
        return Standing::BeforeStatus;
    }
    if !statement.pod_is_as_new {
        return Standing::Ahead;
    }
    match pod.and_then(|pod| pod.uid) {
        Some(uid) if uid == id.uid => Standing::Disproved(Disproof::Moved),
        Some(_) => Standing::Disproved(Disproof::Replaced),
        None => Standing::Unjudged,
    }
}

/// Whether the Pod's status has yet to show the endpoint's address: it has none, or one from before
/// the endpoint. Only a Pod's own slice can be ahead in that way, since the controller copies from
/// the status.
fn status_trails(id: &StatementId, statement: &Statement, pod: &Pod) -> bool {
    let reported = pod.address_like(id.address);
    statement.last_write.self_registered
        && reported.is_none_or(|address| {
            statement.follows_status || statement.earlier_addresses().contains(&address)
        })
}
