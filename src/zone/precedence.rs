//! Which source gives a member its addresses. A member is one hostname and
//! address family of one Service, and each is settled alone.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;
use jiff::Timestamp;

use crate::model::object::{Key, Pod, Port};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        let (terminating, created) = (pod.terminating, Reverse(pod.created));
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
    /// From a slice that was written since the Pod watch fell behind.
    pub unwitnessed: bool,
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
    PodReplaced,
    PodFinished,
    PodNotSelected,
    PodNotReady,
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

    fn stands(&self) -> bool {
        !matches!(self.verdict, Verdict::Void(_))
    }
}

/// Gives each claim on one member its verdict. Their order makes no difference.
pub fn settle(claims: &mut [Claim<'_>]) {
    let has_pod = claims.iter().any(|claim| claim.stands() && claim.source == Source::Pod);
    let rank = |claim: &Claim<'_>| match claim.source {
        Source::SelfRegistered => 0,
        Source::OtherSlice if claim.unwitnessed && has_pod => 1,
        Source::Pod => 2,
        Source::OtherSlice => 3,
    };
    let standing = claims.iter().filter(|claim| claim.stands());
    let Some(best) = standing.min_by_key(|c| (rank(c), c.recency, c.object.name())) else { return };
    let (top, source, object) = (rank(best), best.source, best.object);
    for claim in claims.iter_mut().filter(|claim| claim.stands()) {
        claim.verdict = if claim.source != source {
            Verdict::Outranked(source)
        } else if claim.object == object || (source == Source::OtherSlice && rank(claim) == top) {
            Verdict::Won
        } else {
            Verdict::Superseded
        };
    }
}
