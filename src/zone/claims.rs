//! Gathers what a headless Service's sources say about its members.

use std::cmp::Reverse;
use std::net::IpAddr;

use foldhash::HashSet;

use super::evidence::{Disproof, Evidence, Judgement, Standing};
use super::index::Sources;
use super::precedence::{self, Claim, Flaw, PodFlaw, Recency, Source, Verdict};
use crate::model::name;
use crate::model::object::{Endpoint, Key, Pod, Selection, Slice};
use crate::model::selector::{Labels, Selector};

/// How sources are ranked.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub self_registered_by: Vec<String>,
    pub watched_pods: Option<Selector>,
}

impl Rules {
    pub fn is_self_registered(&self, slice: &Slice) -> bool {
        self.self_registered_by.iter().any(|value| *value == slice.manager)
    }
}

pub struct Settled<'a> {
    /// Every claim with its verdict, sorted by member.
    pub claims: Vec<Claim<'a>>,
    /// Pods on whose readiness or selection the controller may know better than we do.
    pub disputed: HashSet<&'a Key>,
}

pub fn settled<'a>(
    evidence: &Evidence,
    rules: &Rules,
    service: &Key,
    selection: &Selection,
    sources: &'a Sources,
) -> Settled<'a> {
    let mut slices: Vec<&Slice> = sources.slices.iter().map(|slice| &**slice).collect();
    slices.sort_unstable_by_key(|slice| (&slice.key, Reverse(slice.version)));
    slices.dedup_by_key(|slice| &slice.key);

    let watches_every_member = rules
        .watched_pods
        .as_ref()
        .is_some_and(|watched| watched.takes_all_with(&selection.selector));

    let mut claims = Vec::new();
    let mut disputed = HashSet::default();
    for slice in slices {
        let source = if rules.is_self_registered(slice) {
            Source::SelfRegistered
        } else {
            Source::OtherSlice
        };
        for endpoint in &slice.endpoints {
            let mut judgement = evidence.judge(slice, endpoint);
            if judgement.is_unlisted && watches_every_member {
                // It is no member any more, and a read that may be long in coming only tells why.
                judgement.standing = Standing::Disproved(Disproof::Deleted);
            }
            let mut claim = of_endpoint(slice, endpoint, source, judgement);
            if let Some((key, pod)) = pod_behind(slice, endpoint, judgement, evidence, selection) {
                claim.is_copy_of_pod = true;
                let may_know_better = if selection.selects(pod) {
                    endpoint.ready != selection.takes_as_ready(pod) && !judgement.readiness_is_newer
                } else {
                    let did_select = |labels: &Labels| selection.selects_labels(labels);
                    !evidence.was_deselected_since(slice, endpoint, did_select)
                };
                if may_know_better {
                    disputed.insert(key);
                } else if let Some(flaw) = flaw_of(pod, endpoint.address, selection) {
                    claim.give_way(flaw);
                }
            }
            claims.push(claim);
        }
    }
    for pod in &sources.pods {
        let is_overtaken = evidence.is_overtaken(&pod.key) || disputed.contains(&pod.key);
        claims.extend(of_pod(pod, service, selection, is_overtaken));
    }
    claims.sort_unstable_by(|a, b| a.member().cmp(&b.member()));
    for member in claims.chunk_by_mut(|a, b| a.member() == b.member()) {
        precedence::settle(member);
    }
    Settled { claims, disputed }
}

/// The Pod from which the controller made this endpoint, if we can stand in for it there.
fn pod_behind<'a, 'e>(
    slice: &Slice,
    endpoint: &'a Endpoint,
    judgement: Judgement,
    evidence: &'e Evidence,
    selection: &Selection,
) -> Option<(&'a Key, &'e Pod)> {
    // The controller leaves a Service that has lost its selector alone, with its old slices.
    let is_derived = slice.is_controllers() && !selection.selector.is_empty();
    let (key, _) = endpoint.pod.as_ref()?;
    let pod = evidence.pod(key)?;
    (is_derived && judgement.standing == Standing::Agrees).then_some((key, pod))
}

/// Why the controller would not list this address of a Pod as ready.
fn flaw_of(pod: &Pod, address: IpAddr, selection: &Selection) -> Option<PodFlaw> {
    if pod.finished {
        Some(PodFlaw::Finished)
    } else if !selection.selects(pod) {
        Some(PodFlaw::NotSelected)
    } else if !selection.has_family_of(address) {
        Some(PodFlaw::FamilyNotServed)
    } else if !selection.takes_as_ready(pod) {
        Some(PodFlaw::NotReady)
    } else {
        None
    }
}

fn of_endpoint<'a>(
    slice: &'a Slice,
    endpoint: &Endpoint,
    source: Source,
    judgement: Judgement,
) -> Claim<'a> {
    Claim {
        host: endpoint.hostname.clone().unwrap_or_else(|| name::dashed(endpoint.address)),
        dashed: endpoint.hostname.is_none(),
        address: endpoint.address,
        ready: endpoint.ready,
        ports: slice.ports.clone(),
        source,
        object: &slice.key,
        recency: Recency::of_write(slice.version),
        standing: judgement.standing,
        is_copy_of_pod: false,
        is_overtaken: judgement.is_overtaken,
        verdict: match judgement.standing {
            Standing::Disproved(disproof) => Verdict::Void(Flaw::Disproved(disproof)),
            _ => Verdict::Won,
        },
    }
}

/// What the controller would write for a Pod.
fn of_pod<'a>(
    pod: &'a Pod,
    service: &Key,
    selection: &Selection,
    is_overtaken: bool,
) -> impl Iterator<Item = Claim<'a>> {
    let ports = selection.ports_of(pod);
    let hostname = pod.hostname_in(service);
    pod.addresses.iter().map(move |&address| {
        let verdict = match flaw_of(pod, address, selection) {
            _ if is_overtaken => Verdict::Void(Flaw::PodOvertaken),
            Some(flaw) => Verdict::Void(Flaw::OfPod(flaw)),
            None => Verdict::Won,
        };
        Claim {
            host: hostname.cloned().unwrap_or_else(|| name::dashed(address)),
            dashed: hostname.is_none(),
            address,
            ready: selection.takes_as_ready(pod),
            ports: ports.clone(),
            source: Source::Pod,
            object: &pod.key,
            recency: Recency::of_pod(pod),
            standing: Standing::Agrees,
            is_copy_of_pod: false,
            is_overtaken,
            verdict,
        }
    })
}
