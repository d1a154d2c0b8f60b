//! Which questions a wiring sends to slicedns, and which further ones an answer leads to.

use std::net::IpAddr;

use ipnet::IpNet;

use crate::dns::client::Reply;
use crate::model::name::DomainName;
use crate::model::scope::ServicePattern;
use crate::ops::explain::Question;

/// The API server's Service and its namespace. Every cluster has it, so it shows whether a wiring
/// of every Service can work at all.
const API_SERVICE: (&str, &str) = ("kubernetes", "default");

/// The names and addresses that a wiring captures: those whose queries it sends to slicedns.
#[derive(Clone)]
pub struct Capture {
    /// An empty list captures no Service.
    pub services: Vec<ServicePattern>,
    /// An empty list means every namespace.
    pub namespaces: Vec<String>,
    pub ranges: Vec<IpNet>,
    /// Whether the forwarder asks the present DNS when slicedns gives no answer.
    pub falls_back: bool,
}

/// A wiring together with the server's zone, which is enough to judge any question.
pub struct Captured {
    pub wiring: Capture,
    pub zone: String,
}

impl Captured {
    pub fn includes(&self, question: &Question) -> bool {
        match question.name.parse::<IpAddr>() {
            Ok(address) => self.wiring.ranges.iter().any(|range| range.contains(&address)),
            Err(_) => match self.service_of(&question.name) {
                Some((service, namespace)) => self.includes_service(service, namespace),
                None => false,
            },
        }
    }

    /// Whether the client gets the present DNS's answer in place of this reply of slicedns's. The
    /// codes are those that the view form lists in the `next` option of CoreDNS's `forward`.
    pub fn passes_over(&self, question: &Question, ours: &Reply) -> bool {
        let tries_next = match &*ours.status {
            "REFUSED" | "SERVFAIL" => true,
            "NXDOMAIN" => question.r#type == "PTR",
            _ => false,
        };
        self.wiring.falls_back && tries_next
    }

    /// What can be guessed without a PTR: the wiring's Services by name, in its namespaces and
    /// in those that slicedns has names in, and the addresses behind ExternalName Services.
    pub fn guesses<'a>(&self, held: impl Iterator<Item = &'a Question> + Clone) -> Vec<Question> {
        let mut namespaces: Vec<&str> = self.wiring.namespaces.iter().map(String::as_str).collect();
        let held_services = held.clone().filter_map(|held| self.service_of(&held.name));
        namespaces.extend(held_services.map(|(_, namespace)| namespace));
        namespaces.sort_unstable();
        namespaces.dedup();

        let mut names = vec![self.service_name(API_SERVICE)];
        for pattern in &self.wiring.services {
            if let ServicePattern::Exact(service) = pattern {
                names.extend(
                    namespaces.iter().map(|namespace| self.service_name((service, namespace))),
                );
            }
        }
        names.extend(held.filter(|held| held.r#type == "CNAME").map(|held| held.name.clone()));
        self.keep_captured(names.iter().flat_map(|name| self.questions_on(name)))
    }

    /// The captured questions about the names and addresses in a reply.
    pub fn leads(&self, reply: &Reply) -> Vec<Question> {
        let questions = reply.records.iter().flat_map(|record| {
            if record.parse::<IpAddr>().is_ok() {
                return vec![Question { name: record.clone(), r#type: "PTR".into() }];
            }
            // An SRV record is `PORT TARGET`.
            self.questions_on(record.rsplit(' ').next().unwrap_or(record))
        });
        self.keep_captured(questions)
    }

    /// A name's addresses, and its Service's. The Service's SRV records name its other members.
    fn questions_on(&self, name: &str) -> Vec<Question> {
        let service = self.service_of(name).filter(|_| name.parse::<DomainName>().is_ok());
        let Some(service) = service.map(|key| self.service_name(key)) else { return Vec::new() };
        [(name, "A"), (name, "AAAA"), (&service, "A"), (&service, "AAAA"), (&service, "SRV")]
            .map(|(name, qtype)| Question { name: name.into(), r#type: qtype.into() })
            .into()
    }

    fn keep_captured(&self, questions: impl Iterator<Item = Question>) -> Vec<Question> {
        questions.filter(|question| self.includes(question)).collect()
    }

    fn includes_service(&self, service: &str, namespace: &str) -> bool {
        let Capture { services, namespaces, .. } = &self.wiring;
        services.iter().any(|pattern| pattern.matches(service.as_bytes()))
            && (namespaces.is_empty() || namespaces.iter().any(|name| name == namespace))
    }

    /// The Service and the namespace that a name belongs to.
    fn service_of<'a>(&self, name: &'a str) -> Option<(&'a str, &'a str)> {
        let mut labels = name.strip_suffix(&self.zone)?.strip_suffix(".svc.")?.rsplit('.');
        let namespace = labels.next()?;
        Some((labels.next()?, namespace))
    }

    fn service_name(&self, (service, namespace): (&str, &str)) -> String {
        format!("{service}.{namespace}.svc.{}", self.zone)
    }
}
