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

/// The settings that bear on precedence.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The `managed-by` labels that make a slice self-registered.
    pub self_registered_by: Vec<String>,
    /// `--pod-selector`.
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
    /// Pods whose readiness or labels disagree with the controller's endpoint, where that may be
    /// the newer of the two. They have no say until they are read.
    pub disputed: HashSet<&'a Key>,
}

/// Every claim of a headless Service's slices and Pods, each with its verdict.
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
                // We watch every Pod that the Service selects, and the list lacked this one.
                // Deleted or relabelled, it is no member, so don't wait for the read that would
                // tell which.
                judgement.standing = Standing::Disproved(Disproof::Deleted);
            }
            let mut claim = of_endpoint(slice, endpoint, source, judgement);
            if let Some((key, pod)) = copied_pod(slice, endpoint, judgement, evidence, selection) {
                claim.is_copy_of_pod = true;
                if controller_may_know_better(slice, endpoint, judgement, evidence, selection, pod)
                {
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

/// Whether the controller's endpoint disagrees with its Pod, and may be the newer of the two.
fn controller_may_know_better(
    slice: &Slice,
    endpoint: &Endpoint,
    judgement: Judgement,
    evidence: &Evidence,
    selection: &Selection,
    pod: &Pod,
) -> bool {
    if selection.selects(pod) {
        let readiness_differs = endpoint.ready != selection.takes_as_ready(pod);
        readiness_differs && !judgement.readiness_is_newer
    } else {
        // The Pod may have gained the Service's labels in a change that we have yet to see.
        let did_select = |labels: &Labels| selection.selects_labels(labels);
        !evidence.was_deselected_since(slice, endpoint, did_select)
    }
}

/// The watched Pod from which the controller made this endpoint, if it still has the address.
fn copied_pod<'a, 'e>(
    slice: &Slice,
    endpoint: &'a Endpoint,
    judgement: Judgement,
    evidence: &'e Evidence,
    selection: &Selection,
) -> Option<(&'a Key, &'e Pod)> {
    // When a Service loses its selector, the controller leaves its slices as they are. They then
    // follow no Pod, and neither may we.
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

/// What a slice's endpoint claims. It is void from the start if its Pod disproves it.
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
        // Past the limit the SRV records are refused, and the list serves only to show that. So all
        // Pods share one, whatever their container ports.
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
