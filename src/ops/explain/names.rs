//! The `/names` route: every question that the zone answers, or for which it hides a slice's
//! answer, a page at a time. `diff` and `verify` learn from it what to ask.

use serde::{Deserialize, Serialize};

use super::Explainer;
use crate::dns::client::{QueryType, Question};
use crate::model::object::{Key, ServiceKind, sorted_set};

/// A page ends after this many Services, or with the Service that brings it to this many questions.
/// One Service's questions are never split.
const PAGE: usize = 2000;

#[derive(Deserialize, Serialize)]
pub struct NamesPage {
    pub questions: Vec<Question>,
    /// The `after` of the next page.
    pub next: Option<String>,
    pub zone: String,
    pub reverse_cidrs: Vec<String>,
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
        NamesPage { questions, next, zone: scope.zone.to_string(), reverse_cidrs }
    }

    fn questions_on(&self, key: &Key) -> Vec<Question> {
        let reader = self.zone().read();
        let Some(view) = reader.service(key.wire()) else { return Vec::new() };
        let own_name = || self.full_name(None, key);

        let mut questions = Vec::new();
        match view.service.kind {
            ServiceKind::ExternalName(_) => {
                return vec![Question::new(own_name(), QueryType::Cname)];
            }
            ServiceKind::Unusable => return questions,
            ServiceKind::Headless(_) | ServiceKind::ClusterIp { .. } => {}
        }
        let ports = view.ports().unwrap_or_default();
        for port in ports.iter().filter(|port| !port.name.is_empty()) {
            let labels = format!("_{}.{}", port.name, port.protocol.srv_label());
            questions.push(Question::new(self.full_name(Some(&labels), key), QueryType::Srv));
        }
        for &address in view.addresses() {
            questions.push(Question::new(own_name(), QueryType::of(address)));
            questions.push(Question::new(address, QueryType::Ptr));
        }
        for row in self.rows_of(key, |claim| claim.ready && view.service.is_headless()) {
            questions.push(Question::new(row.address, QueryType::Ptr));
            questions.push(Question::new(own_name(), QueryType::of(row.address)));
            questions.push(Question::new(row.name, QueryType::of(row.address)));
        }
        sorted_set(questions)
    }
}
