//! The `/names` route: every question that the zone answers, or for which it hides a slice's
//! answer, a page at a time. `diff` and `verify` learn from it what to ask.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::Explainer;
use crate::model::object::{Key, ServiceKind, sorted_set};

/// A page ends after this many Services, or with the Service that brings it to this many questions.
/// One Service's questions are never split.
const PAGE: usize = 2000;

#[derive(Deserialize, Serialize)]
pub struct NamesPage {
    pub questions: Vec<Question>,
    /// The `after` of the next page.
    pub next: Option<String>,
    /// An older server gives neither this nor its ranges.
    #[serde(default)]
    pub zone: Option<String>,
    #[serde(default)]
    pub reverse_cidrs: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Question {
    /// For a PTR, the address.
    pub name: String,
    pub r#type: String,
}

impl Explainer {
    pub fn names(&self, after: Option<&str>) -> NamesPage {
        let after = after
            .and_then(|text| text.split_once('/'))
            .map(|(namespace, name)| Key::new(namespace, name));
        let services = self.zone().services_after(after.as_ref(), PAGE);
        let mut questions = Vec::new();
        for (index, key) in services.iter().enumerate() {
            questions.extend(self.questions_on(key));
            if questions.len() >= PAGE || index + 1 == PAGE {
                return self.page(questions, Some(key.to_string()));
            }
        }
        self.page(questions, None)
    }

    fn page(&self, questions: Vec<Question>, next: Option<String>) -> NamesPage {
        let scope = &self.responder.scope;
        let reverse_cidrs = scope.reverse_cidrs.iter().map(ToString::to_string).collect();
        NamesPage { questions, next, zone: Some(scope.zone.to_string()), reverse_cidrs }
    }

    fn questions_on(&self, key: &Key) -> Vec<Question> {
        let reader = self.zone().read();
        let Some(view) = reader.service(key.wire()) else { return Vec::new() };
        let ask = |name: String, qtype: &str| Question { name, r#type: qtype.into() };
        let by_family =
            |name: String, address: IpAddr| ask(name, if address.is_ipv4() { "A" } else { "AAAA" });
        let own_name = || self.full_name(None, key);

        let mut questions = Vec::new();
        match view.service.kind {
            ServiceKind::ExternalName(_) => return vec![ask(own_name(), "CNAME")],
            ServiceKind::Unusable => return questions,
            ServiceKind::Headless(_) | ServiceKind::ClusterIp { .. } => {}
        }
        let ports = view.ports().unwrap_or_default();
        for port in ports.iter().filter(|port| !port.name.is_empty()) {
            let labels = format!("_{}.{}", port.name, port.protocol.srv_label());
            questions.push(ask(self.full_name(Some(&labels), key), "SRV"));
        }
        for &address in view.addresses() {
            questions.push(by_family(own_name(), address));
            questions.push(ask(address.to_string(), "PTR"));
        }
        for row in self.rows_of(key, |claim| claim.ready && view.service.is_headless()) {
            questions.push(ask(row.address.to_string(), "PTR"));
            questions.push(by_family(own_name(), row.address));
            questions.push(by_family(row.name, row.address));
        }
        sorted_set(questions)
    }
}
