//! The precedence rule: which source gives a member its addresses ("Which source wins" in
//! docs/answers.md).
//! Its cases are in `src/tests/precedence.rs`.
//!
//! A member is one hostname and address family of one Service. To *settle* it is to give each claim
//! on it a verdict. Each member is settled alone.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;

use super::evidence::{Disproof, Standing};
use crate::model::object::{Key, Pod, Port};

/// The kind of object that makes a claim, in the order of precedence.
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

/// Orders the objects of one source, and the least wins: one that isn't terminating, then the one
/// created last, then the one written last.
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
    /// Whether the Pod that it names confirms it, disproves it, or may be older than it.
    pub standing: Standing,
    /// The controller made it from a Pod that we hold.
    pub is_copy_of_pod: bool,
    /// A slice has since said something else of its Pod, and our Pods may be too old to tell which
    /// is right.
    pub is_overtaken: bool,
    pub verdict: Verdict,
}

/// What became of a claim. Until its member is settled, every claim that isn't void is `Won`.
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

/// Why a claim is void.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The Pod that the endpoint names is over, or has left the address.
    Disproved(Disproof),
    /// A slice may have newer word of the Pod that makes this claim.
    PodOvertaken,
    /// The Pod doesn't belong in the answer. It makes this claim, or the controller copied it.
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

/// One hostname and address family of a Service.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Member<'a> {
    pub host: &'a str,
    pub is_ipv6: bool,
}

impl Claim<'_> {
    pub fn member(&self) -> Member<'_> {
        Member { host: &self.host, is_ipv6: self.address.is_ipv6() }
    }

    /// A winner that isn't ready still hides the losers, but makes no record.
    pub fn is_served(&self) -> bool {
        self.verdict == Verdict::Won && self.ready
    }

    /// Whether it may be newer than what we know of its Pod.
    pub fn may_be_newer_than_pods(&self) -> bool {
        matches!(self.standing, Standing::Ahead | Standing::BeforeStatus)
    }

    /// Voids an endpoint of the controller's whose Pod has since left the answer.
    pub fn give_way(&mut self, flaw: PodFlaw) {
        // An endpoint that isn't ready makes no record, so it agrees with the Pod already.
        if self.ready {
            self.verdict = Verdict::Void(Flaw::OfPod(flaw));
        }
    }

    /// Whether it takes part in precedence, which a void claim doesn't.
    pub fn has_say(&self) -> bool {
        !matches!(self.verdict, Verdict::Void(_))
    }
}

/// A claim's place in precedence, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// The member's own slice. The Pod writes it at once, without waiting for any controller.
    SelfRegistered,
    /// The live Pod, which is what the controller would write if it were on time. A Pod that a
    /// slice has overtaken is void, and so has no rank.
    Pod,
    /// The controller's slices, mirrored ones and hand-made ones, which answer together.
    OtherSlice,
    /// The member's own slice, after a later write has given the Pod's name another address. It
    /// may be a dead Pod's, so it answers only if none of the above names the member.
    OvertakenSelfRegistered,
    /// Any other slice's endpoint that was overtaken in the same way.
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
    let candidates = claims.iter().filter(|claim| claim.has_say());
    let best = candidates.min_by_key(|claim| (Rank::of(claim), claim.recency, claim.object.name()));
    let Some(best) = best.cloned() else { return };
    for claim in claims.iter_mut().filter(|claim| claim.has_say()) {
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
    let has_same_rank = Rank::of(claim) == Rank::of(best);
    match best.source {
        // Ordinary slices answer together, since one member may be spread over several.
        Source::OtherSlice => has_same_rank,
        // A dashed name is only an address, which other Pods and hand-made slices may offer too, on
        // ports of their own. The controller's copy of a Pod adds nothing to that Pod.
        Source::Pod if best.dashed => claim.dashed && !claim.is_copy_of_pod && !claim.is_overtaken,
        // One object gives all of the member's addresses.
        Source::Pod | Source::SelfRegistered => has_same_rank && claim.object == best.object,
    }
}
