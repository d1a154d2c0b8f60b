//! The precedence rule: which claims give a member its addresses. Its cases are in
//! `src/tests/precedence.rs` and `src/tests/witness.rs`.
//!
//! A member is one hostname and address family of one Service. Each is settled alone.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::sync::Arc;

use compact_str::CompactString;

use super::judge::Verdict;
use crate::model::object::{Key, Pod, Port, Second, Slice};

/// Gives each claim on one member its outcome. Their order makes no difference.
pub fn settle(claims: &mut [Claim<'_>]) {
    use Verdict::{Agrees, InDoubt, MayLead, Unjudged, Unwatched};
    let is_in_doubt = claims.iter().any(|claim| claim.verdict == InDoubt);
    let own = best_of(claims, Source::SelfRegistered);
    let verdicts_of_own =
        || claims.iter().filter(|c| c.has_say() && c.is_from(own)).map(|c| c.verdict);
    let own_beats_pod = verdicts_of_own().any(|verdict| verdict != MayLead);
    // With no Pod to judge it, all that is left is the first rule: a member's own word wins.
    let own_beats_all = verdicts_of_own().any(|verdict| matches!(verdict, Unjudged | Unwatched));
    let best_pod = best_of(claims, Source::Pod);
    for claim in claims {
        claim.outcome = match (claim.source, claim.verdict) {
            _ if !claim.has_say() => Outcome::Void,
            (Source::Pod, _) if own_beats_pod => Outcome::LostTo(Source::SelfRegistered),
            // A dashed name is only an address, which several Pods may offer on ports of their own.
            (Source::Pod, _) if claim.dashed || claim.is_from(best_pod) => Outcome::Won,
            (Source::Pod, _) => Outcome::LostTo(Source::Pod),
            // Doubt never hides an endpoint, and only an own slice ever does.
            _ if is_in_doubt || own.is_none() || claim.is_from(own) => Outcome::Won,
            (_, Agrees | MayLead) if !own_beats_all => Outcome::Won,
            _ => Outcome::LostTo(Source::SelfRegistered),
        };
    }
}

/// The most recent object of one source that has a say.
fn best_of<'a>(claims: &[Claim<'a>], source: Source) -> Option<(Source, &'a Key)> {
    let candidates = claims.iter().filter(|claim| claim.source == source && claim.has_say());
    let best =
        candidates.min_by_key(|claim| (claim.origin.recency(), claim.origin.key().name()))?;
    Some((source, best.origin.key()))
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
    pub origin: Origin<'a>,
    /// The watched Pod whose status has the address, if the claim is that Pod's or agrees with it.
    pub holder: Option<&'a Pod>,
    /// A Pod's own claim is refuted if the controller wouldn't list it as ready, and in doubt if one
    /// of the Service's slices may have newer word of it.
    pub verdict: Verdict,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Won,
    LostTo(Source),
    /// It has no say, whatever the other claims are. Its verdict says why.
    Void,
}

impl Claim<'_> {
    /// The hostname, and whether the family is IPv6.
    pub fn member(&self) -> (&str, bool) {
        (&self.host, self.address.is_ipv6())
    }

    /// A refuted claim has none, and nor has a Pod in doubt.
    fn has_say(&self) -> bool {
        !self.verdict.is_refuted() && (self.source, self.verdict) != (Source::Pod, Verdict::InDoubt)
    }

    fn is_from(&self, object: Option<(Source, &Key)>) -> bool {
        object == Some((self.source, self.origin.key()))
    }

    /// A winner that isn't ready still hides the losers, but makes no record.
    pub fn is_served(&self) -> bool {
        self.outcome == Outcome::Won && self.ready
    }
}

/// The kind of object that makes a claim, in the order of precedence.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize, serde::Serialize,
)]
#[serde(rename_all = "snake_case")]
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

/// The object that makes a claim.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    Slice(&'a Slice),
    Pod(&'a Pod),
}

/// Orders the objects of one source, and the least wins: one that isn't terminating, then the one
/// created last, then the one written last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Recency {
    pub terminating: bool,
    created: Reverse<Option<Second>>,
    pub version: Reverse<u64>,
}

impl<'a> Origin<'a> {
    pub fn key(self) -> &'a Key {
        match self {
            Self::Slice(slice) => &slice.key,
            Self::Pod(pod) => &pod.key,
        }
    }

    pub fn recency(self) -> Recency {
        let (terminating, created, version) = match self {
            // A slice is updated in place, so only its last write counts.
            Self::Slice(slice) => (false, None, slice.version),
            Self::Pod(pod) => (pod.terminating, pod.created, pod.version),
        };
        Recency { terminating, created: Reverse(created), version: Reverse(version) }
    }
}
