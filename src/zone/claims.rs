//! Gathers what a headless Service's sources say about its members.

use std::net::IpAddr;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::evidence::{Disproof, Evidence, Judgement, Standing};
use super::offers::MAX_PORTS;
use super::precedence::{self, Claim, Flaw, PodFlaw, Recency, Source, Verdict};
use super::sources::Sources;
use crate::model::name;
use crate::model::object::{Endpoint, Key, Pod, Port, Selection, Slice, port_list};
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
    let watches_every_member = rules
        .watched_pods
        .as_ref()
        .is_some_and(|watched| watched.takes_all_with(&selection.selector));

    let mut claims = Vec::with_capacity(sources.size());
    let mut disputed = HashSet::default();
    for slice in sources.slices() {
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
    let mut port_lists = PortLists::new(selection);
    for pod in &sources.pods {
        let is_overtaken = evidence.is_overtaken(&pod.key) || disputed.contains(&pod.key);
        claims.extend(of_pod(pod, port_lists.of(pod), service, selection, is_overtaken));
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
    ports: Arc<[Port]>,
    service: &Key,
    selection: &Selection,
    is_overtaken: bool,
) -> impl Iterator<Item = Claim<'a>> {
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

/// The ports that each Pod offers a Service. Pods that are alike share one list, or the lists
/// would take Pods times ports.
struct PortLists<'a> {
    selection: &'a Selection,
    by_container_ports: HashMap<&'a [Port], Arc<[Port]>>,
}

impl<'a> PortLists<'a> {
    fn new(selection: &'a Selection) -> Self {
        Self { selection, by_container_ports: HashMap::default() }
    }

    fn of(&mut self, pod: &'a Pod) -> Arc<[Port]> {
        let targets = &self.selection.ports;
        // Such a list only has to show that it is too long, which one does for every Pod.
        let is_too_long = targets.len() > MAX_PORTS;
        let container_ports: &[Port] = if is_too_long { &[] } else { &pod.ports };
        let list = self.by_container_ports.entry(container_ports).or_insert_with(|| {
            if is_too_long {
                port_list(targets.iter().map(|target| target.port.clone()))
            } else {
                self.selection.ports_of(pod)
            }
        });
        list.clone()
    }
}
