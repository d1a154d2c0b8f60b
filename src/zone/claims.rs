//! Gathers what a Service's slices and Pods say about its members.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::Rules;
use super::judge::{Verdict, why_not_ready};
use super::offers::MAX_PORTS;
use super::plane::{HeldSlice, Plane, is_listable};
use super::precedence::{self, Claim, Origin, Outcome, Source};
use crate::model::name;
use crate::model::object::{Key, Pod, Port, Selection, Service, port_list};

/// Everything that one Service's members are made from.
pub struct Sources<'a> {
    plane: &'a Plane,
    pub service: &'a Key,
    pub object: &'a Arc<Service>,
    pub selection: &'a Selection,
    pub slices: Vec<&'a HeldSlice>,
    /// Those that it selects, and those whose subdomain names it. The latter make no record, but
    /// `explain` says why not.
    pub pods: Vec<&'a Pod>,
    /// The names of the Pods of which its slices may have newer word than we do.
    pub doubted: HashSet<&'a Key>,
}

impl Plane {
    /// The sources of each Service that is judged, in no order.
    pub fn sources(&self) -> impl Iterator<Item = Sources<'_>> {
        let mut slices: HashMap<&Key, Vec<&HeldSlice>> = HashMap::default();
        for held in self.slices.values() {
            slices.entry(&held.slice.service).or_default().push(held);
        }
        self.services.keys().filter_map(move |key| {
            self.sources_with(key, || slices.remove(key).unwrap_or_default())
        })
    }

    /// `None` unless the Service exists and is judged.
    pub fn sources_of(&self, service: &Key) -> Option<Sources<'_>> {
        self.sources_with(service, || self.slices_of(service).collect())
    }

    pub fn slices_of<'a>(&'a self, service: &Key) -> impl Iterator<Item = &'a HeldSlice> {
        self.slices.values().filter(move |held| held.slice.service == *service)
    }

    fn sources_with<'a>(
        &'a self,
        service: &Key,
        slices: impl FnOnce() -> Vec<&'a HeldSlice>,
    ) -> Option<Sources<'a>> {
        let (service, object) = self.services.get_key_value(service)?;
        let selection = self.judged.selection_of(object)?;
        let bears_on_it = |pod: &&Pod| selection.selects(pod) || pod.hostname_in(service).is_some();
        let pods: Vec<&Pod> = self.pods.values().map(Arc::as_ref).filter(bears_on_it).collect();
        let slices = slices();
        let endpoints = slices.iter().flat_map(|held| held.endpoints());
        let in_doubt = endpoints.filter(|(_, verdict)| *verdict == Verdict::InDoubt);
        let named = in_doubt.filter_map(|(endpoint, _)| Some(&endpoint.pod.as_ref()?.0));
        let withdrawn =
            pods.iter().map(|pod| &pod.key).filter(|pod| self.is_withdrawn(service, pod));
        let mut doubted: HashSet<&Key> = named.chain(withdrawn).collect();
        if self.pods_may_be_old {
            let controllers = slices.iter().filter(|held| held.slice.is_controllers());
            let listed: HashSet<&Key> =
                controllers.flat_map(|held| held.slice.pods()).map(|(pod, _)| pod).collect();
            let listable = pods.iter().filter(|pod| is_listable(pod, selection));
            doubted.extend(listable.map(|pod| &pod.key).filter(|pod| !listed.contains(pod)));
        }
        Some(Sources { plane: self, service, object, selection, slices, pods, doubted })
    }
}

impl<'a> Sources<'a> {
    /// Its endpoints, Pods or slices, whichever are the most.
    pub fn size(&self) -> usize {
        let endpoints: usize = self.slices.iter().map(|held| held.slice.endpoints.len()).sum();
        endpoints.max(self.pods.len()).max(self.slices.len())
    }

    /// Every claim with its outcome, sorted by member.
    pub fn settled(&self, rules: &Rules) -> Vec<Claim<'a>> {
        let mut ports = PortLists { selection: self.selection, shared: HashMap::default() };
        let mut claims = Vec::new();
        for held in &self.slices {
            self.add_slice(held, rules, &mut ports, &mut claims);
        }
        for pod in &self.pods {
            claims.extend(self.of_pod(pod, ports.of(pod), self.doubted.contains(&pod.key)));
        }
        claims.sort_unstable_by(|a, b| a.member().cmp(&b.member()));
        claims.chunk_by_mut(|a, b| a.member() == b.member()).for_each(precedence::settle);
        claims
    }

    fn add_slice(
        &self,
        held: &'a HeldSlice,
        rules: &Rules,
        ports: &mut PortLists<'a>,
        claims: &mut Vec<Claim<'a>>,
    ) {
        let slice = &*held.slice;
        let is_own = rules.is_self_registered(slice);
        for (endpoint, verdict) in held.endpoints() {
            let is_of_our_pod = matches!(verdict, Verdict::Agrees | Verdict::MayLead);
            let named = endpoint.pod.as_ref().filter(|_| is_of_our_pod);
            let pod = named.and_then(|(name, _)| self.plane.pods.get(name)).map(Arc::as_ref);
            claims.push(Claim {
                host: endpoint.hostname.clone().unwrap_or_else(|| name::dashed(endpoint.address)),
                dashed: endpoint.hostname.is_none(),
                address: endpoint.address,
                ready: endpoint.ready,
                // The Service may have gained a port since the slice was written.
                ports: match pod {
                    Some(pod) if self.selection.selects(pod) => ports.of(pod),
                    _ => slice.ports.clone(),
                },
                source: if is_own { Source::SelfRegistered } else { Source::OtherSlice },
                origin: Origin::Slice(slice),
                holder: pod.filter(|_| verdict == Verdict::Agrees),
                verdict,
                outcome: Outcome::Void,
            });
        }
    }

    /// What the controller would write for a Pod.
    fn of_pod(
        &self,
        pod: &'a Pod,
        ports: Arc<[Port]>,
        is_doubted: bool,
    ) -> impl Iterator<Item = Claim<'a>> {
        let hostname = pod.hostname_in(self.service);
        pod.addresses.iter().map(move |&address| Claim {
            host: hostname.cloned().unwrap_or_else(|| name::dashed(address)),
            dashed: hostname.is_none(),
            address,
            ready: self.selection.takes_as_ready(pod),
            ports: ports.clone(),
            source: Source::Pod,
            origin: Origin::Pod(pod),
            holder: Some(pod),
            verdict: match why_not_ready(pod, address, self.selection) {
                _ if is_doubted => Verdict::InDoubt,
                Some(flaw) => Verdict::Refuted(flaw),
                None => Verdict::Agrees,
            },
            outcome: Outcome::Void,
        })
    }
}

/// The ports that each Pod offers a Service. Pods that are alike share one list, or the lists
/// would take Pods times ports.
struct PortLists<'a> {
    selection: &'a Selection,
    /// By the Pod's container ports.
    shared: HashMap<&'a [Port], Arc<[Port]>>,
}

impl<'a> PortLists<'a> {
    fn of(&mut self, pod: &'a Pod) -> Arc<[Port]> {
        let targets = &self.selection.ports;
        // Past the limit the SRV records are refused, and the list serves only to show that. So all
        // Pods share one, whatever their container ports.
        let is_too_long = targets.len() > MAX_PORTS;
        let container_ports: &[Port] = if is_too_long { &[] } else { &pod.ports };
        let list = self.shared.entry(container_ports).or_insert_with(|| {
            if is_too_long {
                port_list(targets.iter().map(|target| target.port.clone()))
            } else {
                self.selection.ports_of(pod)
            }
        });
        list.clone()
    }
}
