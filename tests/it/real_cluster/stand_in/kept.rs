//! The differences that slicedns keeps, as differential/differences.md lists them. Each excuses single
//! records, and only those of a Pod that is in the state which it names.

use super::answers::{Answers, Question, address_questions, dashed};
use super::objects::{Plane, Pod, Service};
use super::stage::DOOMED_NODE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    NodeIsGone,
    SharedHostname,
    DashedPointer,
    TerminatingHolder,
    LeftSelector,
    UnknownAddress,
}

impl Kept {
    pub const ALL: [Self; 6] = [
        Self::NodeIsGone,
        Self::SharedHostname,
        Self::DashedPointer,
        Self::TerminatingHolder,
        Self::LeftSelector,
        Self::UnknownAddress,
    ];
}

pub struct Comparison<'a> {
    pub plane: &'a Plane,
    /// slicedns's, while the controller was stopped.
    pub ours: &'a Answers,
    /// CoreDNS's, at the same time.
    pub stale: &'a Answers,
    /// CoreDNS's, once the controller had caught up.
    pub theirs: &'a Answers,
}

impl Comparison<'_> {
    /// Why the answers to a question differ: empty if they don't, and `None` for no known reason.
    pub fn reasons(&self, question: &Question) -> Option<Vec<Kept>> {
        let ours = &self.ours[question];
        let theirs = &self.theirs[question];
        let mut reasons = Vec::new();
        for record in ours.records.difference(&theirs.records) {
            reasons.push(self.excuse_extra(question, record)?);
        }
        for record in theirs.records.difference(&ours.records) {
            reasons.push(self.excuse_missing(question, record)?);
        }
        let is_pointer = question.record_type == "PTR";
        let has_dashed_name = ours.records.iter().any(|name| is_dashed(question, name));
        if is_pointer && has_dashed_name && ours.records.len() > 1 {
            return None;
        }
        match (ours.status.as_str(), theirs.status.as_str()) {
            (one, other) if one == other => {}
            ("REFUSED", "NXDOMAIN" | "NOERROR") if is_pointer => reasons.push(Kept::UnknownAddress),
            ("NOERROR", "NXDOMAIN" | "NODATA") | ("NXDOMAIN" | "NODATA", "NOERROR") => {}
            // Whether the name exists follows from its addresses, which are judged on their own.
            ("NODATA", "NXDOMAIN") | ("NXDOMAIN", "NODATA") if self.addresses_differ(question) => {}
            _ => return None,
        }
        Some(reasons)
    }

    /// A record that only slicedns has.
    fn excuse_extra(&self, question: &Question, record: &str) -> Option<Kept> {
        let service = self.service_of(question, record)?;
        if service.publishes_unready {
            return None;
        }
        self.pods_behind(question, record, service).find_map(|pod| {
            if !pod.is_watched && self.stale[question].records.contains(record) {
                return Some(Kept::LeftSelector);
            }
            let would_be_served =
                pod.is_ready && !pod.is_terminating && service.selects(pod) && pod.is_watched;
            (would_be_served && pod.node == DOOMED_NODE).then_some(Kept::NodeIsGone)
        })
    }

    /// A record that only CoreDNS has.
    fn excuse_missing(&self, question: &Question, record: &str) -> Option<Kept> {
        let service = self.service_of(question, record)?;
        for pod in self.pods_behind(question, record, service) {
            if self.lost_to_a_twin(pod, service) {
                return Some(Kept::SharedHostname);
            }
            // The controller has not yet written an endpoint that could be kept.
            if !pod.is_watched && service.is_late {
                return Some(Kept::LeftSelector);
            }
        }
        if question.record_type != "PTR" {
            return None;
        }
        let ours = &self.ours[question];
        if ours.status == "REFUSED" {
            let mut holders = self.pods_behind(question, record, service).peekable();
            let have_left = holders.peek().is_some() && holders.all(|pod| pod.is_terminating);
            return have_left.then_some(Kept::TerminatingHolder);
        }
        (is_dashed(question, record) && !ours.records.is_empty()).then_some(Kept::DashedPointer)
    }

    /// Whether slicedns gives the Pod's name the address of another Pod with that name.
    fn lost_to_a_twin(&self, pod: &Pod, service: &Service) -> bool {
        let Some((hostname, subdomain)) = pod.member() else { return false };
        let questions = address_questions(&format!("{hostname}.{subdomain}"));
        let is_served = |address: &String| {
            questions.iter().any(|question| self.ours[question].records.contains(address))
        };
        subdomain == service.name
            && self.plane.twins_of(pod).any(|twin| twin.addresses.iter().any(is_served))
    }

    fn addresses_differ(&self, question: &Question) -> bool {
        // A port's name exists only if its Service's does.
        let name = question.name.rsplit("._tcp.").next().unwrap_or_default();
        let records =
            |answers: &Answers, question| answers.get(question).map(|a| a.records.clone());
        let questions = address_questions(name);
        questions.iter().any(|asked| records(self.ours, asked) != records(self.theirs, asked))
    }

    fn service_of(&self, question: &Question, record: &str) -> Option<&Service> {
        let name = if question.record_type == "PTR" { record } else { &question.name };
        self.plane.services.iter().find(|service| name.rsplit('.').next() == Some(service.name))
    }

    /// The Pods that would give this record, if they were endpoints of the Service.
    fn pods_behind(
        &self,
        question: &Question,
        record: &str,
        service: &Service,
    ) -> impl Iterator<Item = &Pod> {
        let gives = move |pod: &Pod, address: &str| {
            let member = pod.member().filter(|(_, subdomain)| *subdomain == service.name);
            let label = member.map_or(dashed(address), |(hostname, _)| hostname.into());
            let name = format!("{label}.{}", service.name);
            match question.record_type {
                "PTR" => question.name == address && record == name,
                "SRV" => record.split_once(' ').is_some_and(|(_, target)| target == name),
                _ => record == address && [service.name, &name].contains(&&*question.name),
            }
        };
        let pods = self.plane.pods.iter();
        pods.filter(move |pod| pod.addresses.iter().any(|address| gives(pod, address)))
    }
}

/// Whether a name in the answer to a PTR question is only its address with dashes.
fn is_dashed(question: &Question, name: &str) -> bool {
    name.starts_with(&format!("{}.", dashed(&question.name)))
}
