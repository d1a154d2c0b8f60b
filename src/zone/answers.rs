//! All that one plane answers, as a pure function of its objects and their verdicts.

use std::sync::Arc;

use foldhash::HashSet;
use tokio::time::Instant;

use super::Rules;
use super::account::{Account, Limit};
use super::claims::Sources;
use super::plane::Plane;
use super::reverse::Offer;
use super::view::{Members, View};
use crate::model::object::{Key, Service};

/// Past this many endpoints, Pods or slices, a Service's names are refused, so that the forwarder
/// asks elsewhere.
pub const MAX_SERVICE_SIZE: usize = 20_000;
/// Likewise for all the judged Services of a namespace: their endpoints, and each of them times
/// each watched Pod. A rebuild of that size takes a fraction of a second.
pub const MAX_NAMESPACE_SIZE: usize = 200_000;

#[derive(Default)]
pub struct Answers {
    pub views: Vec<View>,
    pub reverse: Offer,
    pub account: Account,
}

impl Answers {
    /// `now` dates a lag that is new.
    pub fn of(plane: &Plane, rules: &Rules, now: Instant) -> Self {
        let mut answers = Self::default();
        let (endpoints, pairs) = size_of(plane);
        let is_too_large = endpoints + pairs > MAX_NAMESPACE_SIZE;
        for service in plane.services.values() {
            if !service.is_headless() {
                answers.reverse.add_cluster_ips(service);
                answers.add(View { service: service.clone(), members: None });
            }
            if is_too_large && plane.judged.selection_of(service).is_some() {
                answers.refuse(service, Limit::NamespaceSize);
            }
        }
        if !is_too_large {
            plane.sources().for_each(|sources| answers.add_members(plane, &sources, rules, now));
        }
        answers.add_holders(plane, rules);
        answers.account.sort();
        answers
    }

    fn add_members(&mut self, plane: &Plane, sources: &Sources<'_>, rules: &Rules, now: Instant) {
        if sources.size() > MAX_SERVICE_SIZE {
            return self.refuse(sources.object, Limit::ServiceSize);
        }
        let claims = sources.settled(rules);
        self.account.doubted_pods += sources.doubted.len();
        let members = || claims.chunk_by(|a, b| a.member() == b.member());
        members().for_each(|member| self.account.add_member(sources, member, &plane.account, now));
        if !sources.object.is_headless() || !rules.publishes {
            return;
        }
        members().for_each(|member| self.reverse.add_member(sources.service, member));
        let incomplete = sources.slices.iter().any(|held| held.slice.incomplete);
        self.add(View {
            service: sources.object.clone(),
            members: Some(Box::new(Members::new(&claims, incomplete))),
        });
    }

    fn add_holders(&mut self, plane: &Plane, rules: &Rules) {
        let without_members = self.views.iter().filter(|view| view.members.is_none());
        let without_members: HashSet<&Key> = without_members.map(|v| &v.service.key).collect();
        for pod in plane.pods.values() {
            let is_named_elsewhere = pod.member.as_ref().is_some_and(|(subdomain, _)| {
                !rules.scope.serves(subdomain.name_bytes()) || without_members.contains(subdomain)
            });
            self.reverse.add_holder(pod, is_named_elsewhere);
        }
    }

    fn add(&mut self, view: View) {
        if view.ports().is_none() {
            self.account.past_a_limit.push((view.service.key.clone(), Limit::Ports));
        }
        self.views.push(view);
    }

    /// A cluster IP is still answered, since that takes no endpoint.
    fn refuse(&mut self, service: &Service, limit: Limit) {
        self.account.past_a_limit.push((service.key.clone(), limit));
        if service.is_headless() {
            let service = Arc::new(Service::unusable(service.key.clone(), 0));
            self.views.push(View { service, members: None });
        }
    }
}

/// About what a rebuild costs, counted in objects and claims.
pub fn work_for(plane: &Plane) -> usize {
    let (endpoints, pairs) = size_of(plane);
    // Most Services select few of a namespace's Pods.
    endpoints + pairs / 10 + plane.services.len() + plane.slices.len() + plane.pods.len()
}

/// The endpoints of the Services that are judged, and the pairs of such a Service and a Pod.
fn size_of(plane: &Plane) -> (usize, usize) {
    let has_members = |service: &Arc<Service>| plane.judged.selection_of(service).is_some();
    let slices = plane.slices.values().map(|held| &held.slice);
    let used = slices.filter(|slice| plane.services.get(&slice.service).is_some_and(has_members));
    let endpoints: usize = used.map(|slice| slice.endpoints.len()).sum();
    (endpoints, plane.services.values().filter(|s| has_members(s)).count() * plane.pods.len())
}
