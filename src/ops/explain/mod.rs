//! Why a name gives its answer. The answer comes from the packet core and the verdicts
//! from `zone::settled`, so neither can differ from what queries get.

mod model;
mod names;
mod namespace;
mod rows;
mod subject;
mod table;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use hickory_proto::op::Message;
use hickory_proto::rr::{Name, RecordType};

use crate::dns::client::{self, Reply};
use crate::dns::wire::{Responder, Transport};
use crate::ingest::feed::FeedStatus;
use crate::model::object::{Key, ServiceKind};
use crate::model::scope::Scope;
use crate::zone::{MAX_CLAIMS, MAX_PORTS, Rules, Zone};
use subject::Subject;

pub use model::{Answer, Explanation, Outcome, Row, ServiceRow, Watch};
pub use names::{NamesPage, Question};
pub use subject::name_or_address;
pub use table::{render, render_watches};

/// A member has a few. Only the name of a very large Service has more.
const MAX_ROWS: usize = 2000;

pub struct Explainer {
    responder: Responder,
    rules: Rules,
    feeds: Vec<Arc<FeedStatus>>,
}

impl Explainer {
    pub fn new(zone: Arc<Zone>, scope: Scope, rules: Rules, feeds: Vec<Arc<FeedStatus>>) -> Self {
        let responder = Responder { zone, scope, ttl: 0, negative_ttl: 0, allow: Vec::new() };
        Self { responder, rules, feeds }
    }

    /// Fails, with advice, if `typed` is not a name, a namespace or an address.
    pub fn explain(&self, typed: &str) -> Result<Explanation, String> {
        let (name, subject) = subject::parse(typed, &self.responder.scope.zone)?;
        let types: &[RecordType] = match subject {
            Subject::Address(_) => &[RecordType::PTR],
            Subject::Namespace(_) => &[],
            _ if name.to_ascii().starts_with('_') => &[RecordType::SRV],
            _ => &[RecordType::A, RecordType::AAAA],
        };
        let mut answers: Vec<_> = types.iter().map(|qtype| self.answer(&name, *qtype)).collect();
        let has_records = answers.iter().any(|answer| !answer.reply.records.is_empty());
        let mut sources = Vec::new();
        let mut notes = Vec::new();
        let mut services = Vec::new();
        let mut omitted = 0;
        match &subject {
            Subject::Namespace(namespace) => {
                let contents = self.contents_of(namespace);
                services = contents.services;
                sources = contents.sources;
                notes = contents.notes;
                omitted = contents.omitted;
            }
            Subject::Address(address) => {
                sources = self.rows_at(*address);
                notes.extend(self.address_notes(*address, &sources));
            }
            Subject::Service(key, below) => {
                let host = below.as_deref().filter(|labels| !labels.starts_with('_'));
                sources = self.rows_of(key, |claim| host.is_none_or(|host| claim.host == host));
                notes.extend(self.service_note(key, below.as_deref(), &sources, has_records));
                let service = self.zone().sources_of(key).service;
                if service
                    .is_some_and(|service| matches!(service.kind, ServiceKind::ExternalName(_)))
                {
                    answers.push(self.answer(&name, RecordType::CNAME));
                }
            }
            Subject::Other => notes.push(format!(
                "This is not a name below a Service. Those end in SERVICE.NAMESPACE.svc.{}.",
                self.responder.scope.zone
            )),
        }
        if self.zone().read().is_behind() {
            notes.push(
                "A watch is over 60 s behind, so a member that may be new gets SERVFAIL.".into(),
            );
        }
        omitted += sources.len().saturating_sub(MAX_ROWS);
        sources.truncate(MAX_ROWS);
        let name = name.to_ascii().trim_end_matches('.').into();
        let watches = self.feeds.iter().map(|feed| Watch::of(feed)).collect();
        Ok(Explanation { name, answers, notes, services, sources, omitted, watches })
    }

    pub fn feeds(&self) -> &[Arc<FeedStatus>] {
        &self.feeds
    }

    pub fn zone(&self) -> &Zone {
        &self.responder.zone
    }

    fn answer(&self, name: &Name, qtype: RecordType) -> Answer {
        let query = client::query(name, qtype).to_vec().unwrap_or_default();
        let mut bytes = Vec::new();
        self.responder.respond(&query, Ipv4Addr::LOCALHOST.into(), Transport::Tcp, &mut bytes);
        let reply =
            Message::from_vec(&bytes).map(|message| Reply::of(&message)).unwrap_or_default();
        Answer { r#type: qtype.to_string(), reply }
    }

    /// What the rows don't show: above all, what is missing.
    fn service_note(
        &self,
        key: &Key,
        below: Option<&str>,
        rows: &[Row],
        has_records: bool,
    ) -> Option<String> {
        let scope = &self.responder.scope;
        let sources = self.zone().sources_of(key);
        if !scope.serves(key.name().as_bytes()) {
            let patterns = crate::util::text::joined(&scope.services);
            return Some(format!("Service {key} is out of scope: --service is {patterns}."));
        }
        let Some(service) = &sources.service else {
            let slices = sources.slices().count();
            let hint =
                if below.is_none() { " For a member, give HOST.SERVICE.NAMESPACE." } else { "" };
            return Some(format!(
                "Service {key} doesn't exist. Slices that name it: {slices}.{hint}"
            ));
        };
        let view_is_headless =
            self.zone().read().service(key.wire()).is_some_and(|v| v.members.is_some());
        let has_too_many_ports =
            self.zone().read().service(key.wire()).is_some_and(|view| view.ports().is_none());
        let is_port = below.is_some_and(|labels| labels.starts_with('_'));
        let host = below.filter(|_| !is_port);
        let no_such_port =
            || format!("Service {key} has no such port. Give _PORT._PROTOCOL.SERVICE.NAMESPACE.");
        Some(match (&service.kind, host) {
            _ if is_port && has_too_many_ports => {
                format!("Service {key} has over {MAX_PORTS} ports, so its SRV records are refused.")
            }
            (ServiceKind::ExternalName(_), _) if below.is_some() => {
                format!("Service {key} is an alias, which has no names below it.")
            }
            (ServiceKind::ClusterIp { .. }, None) if is_port && !has_records => no_such_port(),
            (ServiceKind::ClusterIp { .. }, Some(_)) => {
                format!(
                    "Service {key} has a cluster IP. Its endpoints' names are left to stock CoreDNS."
                )
            }
            (ServiceKind::ClusterIp { .. }, None) => {
                format!("Service {key} has a cluster IP, so no slice counts.")
            }
            (ServiceKind::ExternalName(target), _) => {
                format!("Service {key} is an alias of {target}.")
            }
            _ if !view_is_headless => format!(
                "Service {key} can't be read, or has too many endpoints or slices. The log says which."
            ),
            _ if has_records => return None,
            _ if sources.unlabelled.is_some() => format!(
                "Service {key} may have a slice without the headless label, which is not watched, so nothing is denied."
            ),
            _ if sources.slices().any(|slice| slice.incomplete) => {
                format!(
                    "Service {key} has an FQDN slice, or one that can't be read whole, so nothing is denied."
                )
            }
            _ if rows.iter().any(Row::is_served) => no_such_port(),
            _ if !rows.is_empty() => {
                "There is no ready endpoint among the sources that won.".into()
            }
            _ => {
                let what =
                    host.map_or("an endpoint".into(), |host| format!("an endpoint named {host}"));
                match &scope.pods {
                    Some(pods) => format!(
                        "No slice of Service {key} has {what}, and no Pod with {pods} and an address offers one."
                    ),
                    None => format!(
                        "No slice of Service {key} has {what}. Pods don't count without --pod-selector."
                    ),
                }
            }
        })
    }

    fn address_notes(&self, address: IpAddr, rows: &[Row]) -> impl Iterator<Item = String> {
        let owner =
            self.zone().owner(address).map(|pod| format!("Pod {} has this address.", pod.key));
        let origin = match self.zone().read().pointers(address) {
            [first] if first.host.is_none() => {
                Some(format!("It is the cluster IP of Service {}.", first.service))
            }
            _ if self.zone().read().is_crowded(address) => Some(format!(
                "It has over {MAX_CLAIMS} claims, so only a watched Pod's own name is served."
            )),
            _ if rows.is_empty() => {
                Some("No Service in scope has it, as a member's address or a cluster IP.".into())
            }
            _ => None,
        };
        owner.into_iter().chain(origin)
    }
}
