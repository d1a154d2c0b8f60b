//! The one account of a plane: who won its members, and how the controller differs from the truth.
//! `status`, the metrics and the log all read it.
//!
//! An address is *stated* if an ordinary slice, which is usually the controller's, lists it as
//! ready. It is *served* if it is in our answer.

use std::net::IpAddr;

use compact_str::CompactString;
use smallvec::SmallVec;
use tokio::time::Instant;

use super::claims::Sources;
use super::judge::{Flaw, Verdict};
use super::precedence::{Claim, Origin, Outcome, Source};
use crate::model::object::{Key, Second, Slice, Uid};

#[derive(Clone, Default)]
pub struct Account {
    /// How many members each source has won.
    won_by: [usize; Source::ALL.len()],
    /// Members for which a stated address is hidden.
    pub overridden: usize,
    /// Pods that must be read before their endpoints can be judged.
    pub doubted_pods: usize,
    /// Sorted by Service and member.
    pub late: Vec<LateMember>,
    /// Own slices that name no UID, and so win unchecked, though a live Pod has another address.
    pub unchecked_slices: Vec<Key>,
    /// Sorted.
    pub past_a_limit: Vec<(Key, Limit)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Limit {
    NamespaceSize,
    ServiceSize,
    Ports,
}

/// A member that the controller has wrong or lacks.
#[derive(Clone, PartialEq)]
pub struct LateMember {
    pub service: Key,
    pub host: CompactString,
    is_ipv6: bool,
    /// If not, no answer of ours makes up for the controller.
    pub is_headless: bool,
    /// How its endpoint differs from its Pod. `None` if it has none, or no Pod is watched.
    pub flaw: Option<Flaw>,
    /// Since when the objects say that it has been so: its Pod's last change, or its Service's birth.
    pub began: Option<Second>,
    /// The Node without which the controller is right to leave the member out.
    pub needs_node: Option<Uid>,
    /// When it was first seen to be wrong or lacking.
    pub since: Instant,
    /// A stated address: one that we don't serve, if there is one.
    pub stated: Option<IpAddr>,
    /// A served address: one that isn't stated, if there is one.
    pub served: Option<IpAddr>,
}

impl LateMember {
    fn id(&self) -> (&Key, (&str, bool)) {
        (&self.service, (&self.host, self.is_ipv6))
    }
}

impl Account {
    /// `claims` are one member's, settled. `before` is the plane's last account.
    pub(super) fn add_member(
        &mut self,
        sources: &Sources<'_>,
        claims: &[Claim<'_>],
        before: &Self,
        now: Instant,
    ) {
        let stated = addresses(claims, is_stated);
        let served = addresses(claims, |claim| claim.is_served());
        let is_headless = sources.object.is_headless();
        let winners = claims.iter().filter(|claim| claim.outcome == Outcome::Won);
        if is_headless {
            if let Some(source) = winners.map(|claim| claim.source).min() {
                self.won_by[source as usize] += 1;
            }
            self.unchecked_slices.extend(unchecked_slice(claims).cloned());
            self.overridden += usize::from(first_lacking(&stated, &served).is_some());
        }

        // The controller writes nothing for a Service without a selector, or for a family that the
        // Service lacks, so it can't be late there.
        let is_controllers = !sources.selection.selector.is_empty()
            && sources.selection.has_family_of(claims[0].address);
        if is_controllers && is_late(claims, &stated, &served) {
            let id = (sources.service, claims[0].member());
            let known = before.late.binary_search_by(|late| late.id().cmp(&id));
            self.late.push(LateMember {
                service: sources.service.clone(),
                host: claims[0].host.clone(),
                is_ipv6: claims[0].address.is_ipv6(),
                is_headless,
                flaw: flaw_of(claims),
                began: pod_changed(claims).map(|at| at.max(sources.object.created.unwrap_or(at))),
                needs_node: (claims.iter().find_map(|claim| claim.holder?.node))
                    .filter(|_| stated.is_empty() && !sources.selection.publishes_not_ready),
                since: known.map_or(now, |index| before.late[index].since),
                stated: first_lacking(&stated, &served).or(stated.first().copied()),
                served: first_lacking(&served, &stated).or(served.first().copied()),
            });
        }
    }

    /// Whether a Service is so large that its members are left alone.
    pub fn is_refused(&self, service: &Key) -> bool {
        self.past_a_limit.iter().any(|(key, limit)| key == service && *limit != Limit::Ports)
    }

    pub(super) fn sort(&mut self) {
        self.late.sort_unstable_by(|a, b| a.id().cmp(&b.id()));
        self.unchecked_slices.sort_unstable();
        self.unchecked_slices.dedup();
        self.past_a_limit.sort_unstable();
    }
}

/// Whether we know that the controller should have written something else for a member.
fn is_late(claims: &[Claim<'_>], stated: &[IpAddr], served: &[IpAddr]) -> bool {
    // The slices may be ahead of our Pods, and then it is our watch that is late.
    if claims.iter().any(|claim| claim.verdict == Verdict::InDoubt) {
        return false;
    }
    // With a Pod, we know just what the controller should have written. A new Pod may have its
    // predecessor's address, and then the old endpoint does no harm.
    if claims.iter().any(|claim| claim.source == Source::Pod || claim.verdict != Verdict::Unjudged)
        && claims.iter().all(|claim| claim.verdict != Verdict::Unwatched)
    {
        let due = addresses(claims, |c| c.source == Source::Pod && c.verdict == Verdict::Agrees);
        let refuted = addresses(claims, |claim| is_stated(claim) && claim.verdict.is_refuted());
        return first_lacking(&due, stated).or(first_lacking(&refuted, &due)).is_some();
    }
    // Without one, only an own slice can show it. A Pod registers before it is ready, so it is
    // enough that the controller lists the address, even as unready.
    let listed = addresses(claims, |claim| claim.source == Source::OtherSlice);
    first_lacking(stated, served).or(first_lacking(served, &listed)).is_some()
}

fn flaw_of(claims: &[Claim<'_>]) -> Option<Flaw> {
    claims.iter().find_map(|claim| match (claim.source, claim.verdict) {
        (Source::OtherSlice, Verdict::Refuted(flaw)) => Some(flaw),
        _ => None,
    })
}

/// A Pod's status dates its address and its readiness, but not a change to its labels.
fn pod_changed(claims: &[Claim<'_>]) -> Option<Second> {
    let is_dated = |verdict| matches!(verdict, Verdict::Agrees | Verdict::Refuted(Flaw::NotReady));
    claims.iter().filter(|c| is_dated(c.verdict)).filter_map(|c| c.holder?.changed).max()
}

/// An own slice that wins with no UID, at an address where the member's live Pod isn't.
fn unchecked_slice<'a>(claims: &[Claim<'a>]) -> Option<&'a Key> {
    let live = addresses(claims, |c| c.source == Source::Pod && c.verdict == Verdict::Agrees);
    let contradicts = |claim: &&Claim<'_>| {
        (claim.source, claim.verdict) == (Source::SelfRegistered, Verdict::Unjudged)
            && claim.outcome == Outcome::Won
            && !live.is_empty()
            && live.binary_search(&claim.address).is_err()
    };
    claims.iter().find(contradicts).map(|claim| claim.origin.key())
}

/// Backfill's own slices don't count, or they would hide the lag that they make up for.
fn is_stated(claim: &Claim<'_>) -> bool {
    let is_backfills = matches!(claim.origin, Origin::Slice(s) if s.manager == Slice::BACKFILL);
    claim.source == Source::OtherSlice && claim.ready && !is_backfills
}

/// Sorted, and inline because several are made for each member.
fn addresses(claims: &[Claim<'_>], keep: fn(&Claim<'_>) -> bool) -> SmallVec<[IpAddr; 4]> {
    let kept = claims.iter().filter(|claim| keep(claim));
    let mut addresses: SmallVec<_> = kept.map(|claim| claim.address).collect();
    addresses.sort_unstable();
    addresses
}

fn first_lacking(some: &[IpAddr], sorted: &[IpAddr]) -> Option<IpAddr> {
    some.iter().copied().find(|address| sorted.binary_search(address).is_err())
}

/// The sums over all planes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    pub services: usize,
    pub slices: usize,
    pub pods: usize,
    /// Objects that we can't use, or only in part, and Services that are past a limit.
    pub unusable: usize,
    /// How often an object has arrived with a problem that it didn't have before.
    pub skipped: u64,
    pub doubted_pods: usize,
    /// Members, in the order of [`Source::ALL`].
    pub won_by: [usize; Source::ALL.len()],
    pub overridden: usize,
}

impl Census {
    pub(super) fn add(&mut self, plane: &super::Plane) {
        let account = &plane.account;
        self.services += plane.services.len();
        self.slices += plane.slices.len();
        self.pods += plane.pods.len();
        self.unusable += plane.problems.len() + account.past_a_limit.len();
        self.doubted_pods += account.doubted_pods;
        self.overridden += account.overridden;
        for (total, count) in self.won_by.iter_mut().zip(account.won_by) {
            *total += count;
        }
    }
}
