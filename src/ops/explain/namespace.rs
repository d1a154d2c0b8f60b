//! All that we serve in one namespace.

use super::{Background, Explainer, MAX_ROWS, ServiceRow, ServiceType};
use crate::model::object::{Key, ServiceKind};
use crate::util::text::joined;

/// The most addresses that a Service's row lists.
const MAX_RECORDS: usize = 5;

impl Explainer {
    pub(super) fn namespace_background(&self, namespace: &str) -> Background {
        let keys = self.zone().services_in(namespace);
        let mut background = Background::default();
        if keys.is_empty() {
            background.notes.push(self.empty_namespace_note(namespace));
        }
        if keys.len() > MAX_ROWS {
            background
                .notes
                .push(format!("These are the first {MAX_ROWS} of {} Services.", keys.len()));
        }
        for key in keys.iter().take(MAX_ROWS) {
            let Some(service) = self.service_row(key) else { continue };
            let mut rows = self.rows_of(key, |_| true);
            if service.records.is_empty() {
                let note = self.service_note(key, None, &rows, false);
                background.notes.extend(note.map(|note| format!("{}: {note}", key.name())));
            }
            background.services.push(service);
            let room = MAX_ROWS - background.sources.len();
            background.omitted += rows.len().saturating_sub(room);
            rows.truncate(room);
            background.sources.extend(rows);
        }
        background
    }

    fn service_row(&self, key: &Key) -> Option<ServiceRow> {
        let reader = self.zone().read();
        let view = reader.service(key.wire())?;
        let addresses = view.addresses();
        let first_few = addresses.iter().take(MAX_RECORDS).map(ToString::to_string).collect();
        let (kind, records) = match &view.service.kind {
            ServiceKind::Headless(_) => (ServiceType::Headless, first_few),
            ServiceKind::ClusterIp { .. } => (ServiceType::ClusterIp, first_few),
            ServiceKind::ExternalName(target) => {
                (ServiceType::ExternalName, vec![target.to_string()])
            }
            ServiceKind::Unusable => (ServiceType::Unusable, Vec::new()),
        };
        Some(ServiceRow { name: key.name().into(), kind, address_count: addresses.len(), records })
    }

    fn empty_namespace_note(&self, namespace: &str) -> String {
        let scope = &self.responder.scope;
        let in_scope = if scope.is_whole_zone() {
            String::new()
        } else {
            format!(" in scope: --service is {}", joined(&scope.services))
        };
        format!(
            "Namespace {namespace} has no Service{in_scope}. For a member, give HOST.SERVICE.NAMESPACE."
        )
    }
}
