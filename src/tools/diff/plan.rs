//! What to ask: the names that slicedns holds, and those that a wiring would send to it besides.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;

use super::sweep::{self, Sweep};
use crate::dns::client::QueryType::{A, Aaaa, Cname, Ptr, Srv};
use crate::dns::client::{Question, Reply, Status};
use crate::model::name::DomainName;
use crate::model::scope::ServicePattern;
use crate::tools::inventory::{Inventory, Place};

/// The names and addresses that a wiring captures: those whose queries it sends to slicedns.
pub struct Capture {
    /// An empty list captures no Service.
    pub services: Vec<ServicePattern>,
    /// An empty list means every namespace.
    pub namespaces: Vec<String>,
    /// If there are none, those of the server's `--reverse-cidr` stand in.
    pub ranges: Vec<IpNet>,
    /// Whether the forwarder asks the present DNS when slicedns gives no answer.
    pub falls_back: bool,
    /// Ranges that it leaves alone, but whose PTRs may lead to names that it captures.
    pub other_ranges: Vec<IpNet>,
}

pub struct DiffPlan {
    pub held: Inventory,
    wiring: Capture,
}

impl DiffPlan {
    pub fn new(held: Inventory, mut wiring: Capture) -> Result<Self> {
        if wiring.ranges.is_empty() {
            let ranges: Result<_, _> = held.reverse_cidrs.iter().map(|it| it.parse()).collect();
            wiring.ranges = ranges.context("the admin port gives a bad range (check --admin)")?;
        }
        Ok(Self { held, wiring })
    }

    /// Each range is swept for at most `limit` addresses.
    pub fn first_questions(&self, limit: usize) -> (Vec<Sweep>, Vec<Question>) {
        let mut questions: Vec<Question> = self.held.questions.iter().cloned().collect();
        let known: Vec<IpAddr> = questions.iter().filter_map(|it| it.name.parse().ok()).collect();
        questions.extend(self.guesses().iter().flat_map(|name| self.questions_on(name)));
        let Capture { ranges, other_ranges, .. } = &self.wiring;
        let mut sweeps = Vec::new();
        for range in IpNet::aggregate(&[&ranges[..], other_ranges].concat()) {
            let (sweep, addresses) = sweep::choose(range, &known, limit);
            questions.extend(addresses.iter().map(|address| Question::new(address, Ptr)));
            sweeps.push(sweep);
        }
        (sweeps, questions)
    }

    /// The captured questions about the names and addresses in a reply.
    pub fn leads(&self, theirs: &Reply) -> impl Iterator<Item = Question> {
        // An SRV record is `PORT TARGET`.
        let subjects = theirs.records.iter().filter_map(|record| record.rsplit(' ').next());
        subjects.flat_map(|subject| self.questions_on(subject))
    }

    /// A name that slicedns doesn't hold matters only if it resolves today, and the client would
    /// get slicedns's reply. Otherwise every unused address would be reported.
    pub fn is_difference(&self, question: &Question, ours: &Reply, theirs: &Reply) -> bool {
        let matters = || {
            !theirs.records.is_empty()
                && self.captures(question)
                && !self.passes_over(question, ours)
        };
        ours != theirs && (self.held.questions.contains(question) || matters())
    }

    pub fn captures(&self, question: &Question) -> bool {
        let Capture { services, namespaces, ranges, .. } = &self.wiring;
        if let Ok(address) = question.name.parse::<IpAddr>() {
            return ranges.iter().any(|range| range.contains(&address));
        }
        self.held.place_of(&question.name).is_some_and(|Place { service, namespace, .. }| {
            services.iter().any(|pattern| pattern.matches(service.as_bytes()))
                && (namespaces.is_empty() || namespaces.iter().any(|name| name == namespace))
        })
    }

    /// Whether the client gets the present DNS's answer in place of this reply of slicedns's. The
    /// codes are those that the view form lists in the `next` option of CoreDNS's `forward`.
    pub fn passes_over(&self, question: &Question, ours: &Reply) -> bool {
        let tries_next = match ours.status {
            Status::Refused | Status::ServFail => true,
            Status::NxDomain => question.r#type == Ptr,
            _ => false,
        };
        self.wiring.falls_back && tries_next
    }

    /// The names that can be guessed without a PTR: the wiring's Services, in its namespaces and
    /// in those that slicedns has names in, and ExternalName Services, for their addresses.
    fn guesses(&self) -> Vec<String> {
        let held = self.held.questions.iter();
        let places = held.clone().filter_map(|question| self.held.place_of(&question.name));
        let mut namespaces: BTreeSet<&str> = places.map(|place| place.namespace).collect();
        namespaces.extend(self.wiring.namespaces.iter().map(String::as_str));

        // Every cluster has this Service, so it shows whether a wiring of them all can work.
        let mut names = vec![self.held.full_name("kubernetes", "default")];
        for pattern in &self.wiring.services {
            if let ServicePattern::Exact(service) = pattern {
                names.extend(namespaces.iter().map(|it| self.held.full_name(service, it)));
            }
        }
        names.extend(held.filter(|it| it.r#type == Cname).map(|alias| alias.name.clone()));
        names
    }

    /// An address's PTR, or a name's addresses and its Service's, as far as they are captured.
    fn questions_on(&self, subject: &str) -> Vec<Question> {
        let mut questions = Vec::new();
        if subject.parse::<IpAddr>().is_ok() {
            questions.push(Question::new(subject, Ptr));
        } else if let Some(place) = self.held.place_of(subject)
            && subject.parse::<DomainName>().is_ok()
        {
            let service = self.held.full_name(place.service, place.namespace);
            questions.extend([A, Aaaa].map(|qtype| Question::new(subject, qtype)));
            questions.extend([A, Aaaa].map(|qtype| Question::new(&service, qtype)));
            // A Service's SRV records name its members, which slicedns has listed if it holds it.
            let is_held = |qtype| self.held.questions.contains(&Question::new(&service, qtype));
            if ![A, Aaaa, Cname].into_iter().any(is_held) {
                questions.push(Question::new(&service, Srv));
            }
        }
        questions.retain(|question| self.captures(question));
        questions
    }
}
