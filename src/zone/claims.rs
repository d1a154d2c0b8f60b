//! Gathers what a headless Service's sources say about its members.

use std::cmp::Reverse;

use super::Zone;
use super::index::{Received, Sources};
use super::precedence::{self, Claim, Flaw, Recency, Source, Verdict};
use crate::model::name;
use crate::model::object::{Endpoint, Pod, Selection, Slice};

/// How sources are ranked.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub self_registered_by: Vec<String>,
}

/// Every claim with its verdict, sorted by member.
pub fn settled<'a>(
    zone: &Zone,
    rules: &Rules,
    selection: &Selection,
    sources: &'a Sources,
) -> Vec<Claim<'a>> {
    let mut slices: Vec<&Received> = sources.slices.iter().collect();
    slices.sort_unstable_by_key(|Received { slice, .. }| (&slice.key, Reverse(slice.version)));
    slices.dedup_by_key(|received| &received.slice.key);

    let (mut claims, blind_since) = (Vec::new(), zone.pods_blind_since());
    for Received { slice, at } in slices {
        let unwitnessed = blind_since.is_some_and(|since| *at > since);
        claims.extend(of_slice(slice, zone, rules, unwitnessed));
    }
    claims.extend(sources.pods.iter().flat_map(|pod| of_pod(pod, selection)));
    claims.sort_unstable_by(|a, b| a.member().cmp(&b.member()));
    for member in claims.chunk_by_mut(|a, b| a.member() == b.member()) {
        precedence::settle(member);
    }
    claims
}

fn of_slice<'a>(
    slice: &'a Slice,
    zone: &Zone,
    rules: &Rules,
    unwitnessed: bool,
) -> impl Iterator<Item = Claim<'a>> {
    let self_registered = rules.self_registered_by.iter().any(|value| *value == slice.manager);
    slice.endpoints.iter().map(move |endpoint| Claim {
        host: endpoint.hostname.clone().unwrap_or_else(|| name::dashed(endpoint.address)),
        dashed: endpoint.hostname.is_none(),
        address: endpoint.address,
        ready: endpoint.ready,
        ports: slice.ports.clone(),
        source: if self_registered { Source::SelfRegistered } else { Source::OtherSlice },
        object: &slice.key,
        recency: Recency::of_write(slice.version),
        unwitnessed,
        verdict: disproof(endpoint, zone)
            .filter(|_| !unwitnessed)
            .map_or(Verdict::Won, Verdict::Void),
    })
}

/// A missing UID, or a Pod that we don't hold, disproves nothing.
fn disproof(endpoint: &Endpoint, zone: &Zone) -> Option<Flaw> {
    let (key, uid) = endpoint.pod.as_ref()?;
    let pod = zone.pods.get(key)?;
    if pod.uid? != *uid {
        Some(Flaw::PodReplaced)
    } else {
        pod.finished.then_some(Flaw::PodFinished)
    }
}

fn of_pod<'a>(pod: &'a Pod, selection: &Selection) -> impl Iterator<Item = Claim<'a>> {
    let ports = selection.ports_of(pod);
    let ready = selection.publishes_not_ready || (pod.ready && !pod.terminating);
    pod.addresses.iter().filter_map(move |&address| {
        let verdict = match () {
            _ if pod.finished => Verdict::Void(Flaw::PodFinished),
            _ if !selection.selects(pod) => Verdict::Void(Flaw::PodNotSelected),
            _ if !selection.has_family_of(address) => Verdict::Void(Flaw::FamilyNotServed),
            _ if !ready => Verdict::Void(Flaw::PodNotReady),
            _ => Verdict::Won,
        };
        Some(Claim {
            host: pod.member.as_ref()?.1.clone(),
            dashed: false,
            address,
            ready,
            ports: ports.clone(),
            source: Source::Pod,
            object: &pod.key,
            recency: Recency::of_pod(pod),
            unwitnessed: false,
            verdict,
        })
    })
}
