//! Which source gives a member its addresses. A member is one hostname and
//! address family of one Service, and each is settled alone.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;

use super::evidence::{Disproof, Standing};
use crate::model::object::{Key, Pod, Port};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    SelfRegistered,
    Pod,
    OtherSlice,
}

impl Source {
    pub const ALL: [Self; 3] = [Self::SelfRegistered, Self::Pod, Self::OtherSlice];

    pub fn label(self) -> &'static str {
        match self {
            Self::SelfRegistered => "self_registered",
            Self::Pod => "pod",
            Self::OtherSlice => "other_slice",
        }
    }
}

/// Of two objects of one source, the lesser wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recency {
    pub terminating: bool,
    created: Reverse<Option<Timestamp>>,
    pub version: Reverse<u64>,
}

impl Recency {
    /// A slice is updated in place, so only its last write counts.
    pub fn of_write(version: u64) -> Self {
        Self { terminating: false, created: Reverse(None), version: Reverse(version) }
    }

    pub fn of_pod(pod: &Pod) -> Self {
        let terminating = pod.terminating;
        let created = Reverse(pod.created);
        Self { terminating, created, version: Reverse(pod.version) }
    }
}

/// One object's statement that a member has an address.
#[derive(Clone, Debug)]
pub struct Claim<'a> {
    pub host: CompactString,
    /// The host is a dashed address, not a real hostname.
    pub dashed: bool,
    pub address: IpAddr,
    pub ready: bool,
    pub ports: Arc<[Port]>,
    pub source: Source,
    pub object: &'a Key,
    pub recency: Recency,
    /// What the Pods make of it.
    pub standing: Standing,
    /// The controller made it from a Pod that we hold.
    pub is_copy_of_pod: bool,
    /// A slice has since said something else of its Pod, which the Pods can't yet judge.
    pub is_overtaken: bool,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Won,
    /// A source of higher precedence names the member.
    Outranked(Source),
    /// An object of the same source is more recent.
    Superseded,
    /// It has no say, whatever the other claims are.
    Void(Flaw),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Disproved(Disproof),
    /// A slice may have newer word of the Pod that makes this claim.
    PodOvertaken,
    /// Of the Pod that makes this claim, or that the controller made it from.
    OfPod(PodFlaw),
}

/// Why a Pod doesn't belong in a Service's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodFlaw {
    Finished,
    NotSelected,
    NotReady,
    FamilyNotServed,
}

impl Claim<'_> {
    pub fn member(&self) -> (&str, bool) {
        (&self.host, self.address.is_ipv6())
    }

    /// A winner that isn't ready still hides the losers, but makes no record.
    pub fn is_served(&self) -> bool {
        self.verdict == Verdict::Won && self.ready
    }

    /// Whether it may be newer than what we know of its Pod.
    pub fn may_be_news(&self) -> bool {
        matches!(self.standing, Standing::Ahead | Standing::BeforeStatus)
    }

    /// For an endpoint of the controller's whose Pod has since changed.
    pub fn give_way(&mut self, flaw: PodFlaw) {
        // One that isn't ready is in no answer, and so is not wrong.
        if self.ready {
            self.verdict = Verdict::Void(Flaw::OfPod(flaw));
        }
    }

    pub fn stands(&self) -> bool {
        !matches!(self.verdict, Verdict::Void(_))
    }
}

/// The best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    SelfRegistered,
    Pod,
    OtherSlice,
    OvertakenSelfRegistered,
    OvertakenOtherSlice,
}

impl Rank {
    fn of(claim: &Claim<'_>) -> Self {
        match claim.source {
            Source::SelfRegistered if claim.is_overtaken => Self::OvertakenSelfRegistered,
            Source::SelfRegistered => Self::SelfRegistered,
            Source::Pod => Self::Pod,
            Source::OtherSlice if claim.is_overtaken => Self::OvertakenOtherSlice,
            Source::OtherSlice => Self::OtherSlice,
        }
    }
}

/// Gives each claim on one member its verdict. Their order makes no difference.
pub fn settle(claims: &mut [Claim<'_>]) {
    let standing = claims.iter().filter(|claim| claim.stands());
    let best = standing.min_by_key(|claim| (Rank::of(claim), claim.recency, claim.object.name()));
    let Some(best) = best.cloned() else { return };
    for claim in claims.iter_mut().filter(|claim| claim.stands()) {
        claim.verdict = if answers_with(claim, &best) {
            Verdict::Won
        } else if claim.source == best.source {
            Verdict::Superseded
        } else {
            Verdict::Outranked(best.source)
        };
    }
}

/// Whether a claim is in the answer beside the best one.
fn answers_with(claim: &Claim<'_>, best: &Claim<'_>) -> bool {
    let is_equal = Rank::of(claim) == Rank::of(best);
    match best.source {
        Source::OtherSlice => is_equal,
        // A dashed name is only an address, which others may offer too, on ports of their own.
        Source::Pod if best.dashed => claim.dashed && !claim.is_copy_of_pod && !claim.is_overtaken,
        Source::Pod | Source::SelfRegistered => is_equal && claim.object == best.object,
    }
}
