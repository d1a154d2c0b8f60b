//! The evidence rule: what the Pods make of one endpoint. Its cases are in `src/tests/evidence.rs`.
//!
//! Versions of slices and of Pods can't be compared, and no clock says how late a watch is. So an
//! endpoint is dropped only when the Pod is *known* to be the newer of the two.

use std::net::IpAddr;

use crate::model::object::{Endpoint, Pod, Selection, Uid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No watched Pod can speak for it. It stands as its slice has it.
    Unjudged,
    /// The same, as a read has shown: its Pod lives outside `--pod-selector`.
    Unwatched,
    Agrees,
    /// It differs from the Pods that we hold, and may be the newer. It stands until a read.
    InDoubt,
    /// A Pod that isn't Ready wrote it, and has another address in its status, or none. Either may
    /// be ahead, and no read can tell which, so it stands beside the status.
    MayLead,
    Refuted(Flaw),
}

/// How an endpoint differs from its Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Another Pod has the name now.
    Replaced,
    Deleted,
    Finished,
    /// The Pod lives, but doesn't have the address.
    Moved,
    NotSelected,
    FamilyNotServed,
    NotReady,
    /// The Pod is ready, and the endpoint says that it isn't.
    Ready,
}

/// All that is known of one endpoint.
pub struct Case<'a> {
    pub endpoint: &'a Endpoint,
    /// The UID that it names.
    pub uid: Uid,
    /// The Service for which it was copied from the Pod. `None` in the Pod's own slice.
    pub copied_for: Option<&'a Selection>,
    /// The watched Pod with the name that it gives, whatever its UID.
    pub pod: Option<&'a Pod>,
    /// How its UID ended, or its Pod's stay at its address, if we saw that.
    pub ending: Option<Flaw>,
    /// Whether a consistent read of the Pods began after it arrived.
    pub was_read: bool,
    /// Its last verdict.
    pub before: Verdict,
}

pub fn judge(case: &Case<'_>) -> Verdict {
    use Verdict::{Agrees, InDoubt, MayLead, Refuted, Unwatched};
    let Some(pod) = case.pod.filter(|pod| pod.uid == Some(case.uid)) else {
        return match (case.ending, case.pod) {
            (Some(ending), _) => Refuted(ending),
            (None, Some(_)) if case.was_read => Refuted(Flaw::Replaced),
            (None, Some(_)) if case.before == Unwatched => InDoubt,
            _ if case.before.is_lasting() => case.before,
            // A Pod that the watch lacks may be new, or may only have lost its labels.
            _ => InDoubt,
        };
    };
    match difference(case, pod) {
        None => Agrees,
        // The Pod has changed since it agreed, or since it had the address, or can never change.
        Some(flaw) if matches!(case.before, Agrees | Refuted(_)) => Refuted(flaw),
        Some(flaw @ Flaw::Moved) if case.ending.is_some() => Refuted(flaw),
        Some(flaw @ Flaw::Finished) => Refuted(flaw),
        Some(_) if case.copied_for.is_none() && !pod.ready => MayLead,
        Some(flaw) if case.was_read => Refuted(flaw),
        Some(_) => InDoubt,
    }
}

/// An own slice says only where its Pod is. A copy also says that the Service takes the Pod, and
/// whether it is ready.
fn difference(case: &Case<'_>, pod: &Pod) -> Option<Flaw> {
    let Endpoint { address, ready, .. } = *case.endpoint;
    if pod.finished {
        return Some(Flaw::Finished);
    }
    if !pod.addresses.contains(&address) {
        return Some(Flaw::Moved);
    }
    match why_not_ready(pod, address, case.copied_for?) {
        None if !ready => Some(Flaw::Ready),
        Some(Flaw::NotReady) if !ready => None,
        flaw => flaw,
    }
}

/// Why a controller that is on time would not list this address of a Pod as ready.
pub fn why_not_ready(pod: &Pod, address: IpAddr, selection: &Selection) -> Option<Flaw> {
    if pod.finished {
        Some(Flaw::Finished)
    } else if !selection.selects(pod) {
        Some(Flaw::NotSelected)
    } else if !selection.has_family_of(address) {
        Some(Flaw::FamilyNotServed)
    } else if !selection.takes_as_ready(pod) {
        Some(Flaw::NotReady)
    } else {
        None
    }
}

impl Verdict {
    /// Whether it rests on the UID and the address alone. It then holds when the endpoint's
    /// readiness changes, and when we no longer hold the Pod.
    pub(super) fn is_lasting(self) -> bool {
        use Flaw::{Deleted, Finished, Moved, Replaced};
        matches!(self, Self::Unwatched | Self::Refuted(Replaced | Deleted | Finished | Moved))
    }

    pub fn is_refuted(self) -> bool {
        matches!(self, Self::Refuted(_))
    }
}
