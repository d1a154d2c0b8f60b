//! Why a name gives its answer. The answer comes from the packet core and the verdicts
//! from the zone's own claims, so neither can differ from what queries get.

mod model;
mod names;
mod namespace;
mod notes;
mod rows;
mod table;
mod topic;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use hickory_proto::op::Message;
use hickory_proto::rr::Name;

use crate::dns::client::{self, QueryType, Reply};
use crate::dns::wire::{Responder, Transport};
use crate::ingest::feed::FeedStatus;
use crate::model::object::{Key, Service, ServiceKind};
use crate::ops::late::LateMemberRow;
use crate::ops::paths::Paths;
use crate::zone::{LateMember, Rules, Zone};

pub use model::{AnswerRow, Explanation, Row, RowVerdict, ServiceRow, ServiceType, WatchHealth};
pub use names::NamesPage;
pub use table::{render, render_watches};
pub use topic::{Topic, name_or_address, parse as parse_topic};

/// The most rows in one explanation. A member has a few, so only a very large Service or namespace
/// reaches it.
const MAX_ROWS: usize = 2000;

pub struct Explainer {
    responder: Responder,
    rules: Rules,
    feeds: Vec<Arc<FeedStatus>>,
}

/// What an explanation says besides the answers.
#[derive(Default)]
struct Background {
    services: Vec<ServiceRow>,
    sources: Vec<Row>,
    notes: Vec<String>,
    /// How many sources were left out, being past `MAX_ROWS`.
    omitted: usize,
}

impl Explainer {
    pub fn new(zone: Arc<Zone>, rules: Rules, feeds: Vec<Arc<FeedStatus>>) -> Self {
        let responder = Responder {
            zone,
            scope: rules.scope.clone(),
            ttl: 0,
            negative_ttl: 0,
            allow: Vec::new(),
        };
        Self { responder, rules, feeds }
    }

    /// Fails, with advice, if `typed` is not a name, a namespace or an address.
    pub fn explain(&self, typed: &str) -> Result<Explanation, String> {
        let (name, topic) = topic::parse(typed, &self.responder.scope.zone)?;
        let types: &[QueryType] = match topic {
            Topic::Address(_) => &[QueryType::Ptr],
            Topic::Namespace(_) => &[],
            _ if name.to_ascii().starts_with('_') => &[QueryType::Srv],
            _ => &[QueryType::A, QueryType::Aaaa],
        };
        let mut answers: Vec<_> = types.iter().map(|qtype| self.answer(&name, *qtype)).collect();
        let has_records = answers.iter().any(|answer| !answer.reply.records.is_empty());
        let Background { services, mut sources, mut notes, mut omitted } = match &topic {
            Topic::Namespace(namespace) => self.namespace_background(namespace),
            Topic::Address(address) => self.address_background(*address),
            Topic::Service { key, below } => {
                self.service_background(key, below.as_deref(), has_records)
            }
            Topic::Other => {
                Background { notes: vec![self.other_name_note()], ..Background::default() }
            }
        };
        if let Topic::Service { key, .. } = &topic
            && self.is_external_name(key)
        {
            answers.push(self.answer(&name, QueryType::Cname));
        }
        if self.zone().read().is_cut_off() {
            notes.push(
                "A watch has been down or silent for over a minute, so a member that may be new gets SERVFAIL.".into(),
            );
        }
        omitted += sources.len().saturating_sub(MAX_ROWS);
        sources.truncate(MAX_ROWS);
        let name = name.to_ascii().trim_end_matches('.').into();
        let watches = self.feeds.iter().map(|feed| WatchHealth::of(feed)).collect();
        let (late, paths) = (self.late_members(&topic), Paths::default());
        Ok(Explanation { name, answers, notes, services, sources, omitted, late, watches, paths })
    }

    fn late_members(&self, topic: &Topic) -> Vec<LateMemberRow> {
        let is_asked = |member: &&LateMember| match topic {
            Topic::Service { key, below } => {
                member.service == *key && below.as_ref().is_none_or(|host| member.host == host)
            }
            _ => true,
        };
        self.zone().with_plane(topic.namespace().unwrap_or_default(), |plane| {
            plane
                .account
                .late
                .iter()
                .filter(is_asked)
                .take(MAX_ROWS)
                .map(LateMemberRow::of)
                .collect()
        })
    }

    pub fn feeds(&self) -> &[Arc<FeedStatus>] {
        &self.feeds
    }

    pub fn zone(&self) -> &Zone {
        &self.responder.zone
    }

    fn address_background(&self, address: IpAddr) -> Background {
        let sources = self.rows_at(address);
        let notes = self.address_notes(address, &sources).collect();
        Background { sources, notes, ..Background::default() }
    }

    fn service_background(&self, key: &Key, below: Option<&str>, has_records: bool) -> Background {
        let host = below.filter(|labels| !labels.starts_with('_'));
        let sources = self.rows_of(key, |claim| host.is_none_or(|host| claim.host == host));
        let notes = self.service_note(key, below, &sources, has_records).into_iter().collect();
        Background { sources, notes, ..Background::default() }
    }

    fn service(&self, key: &Key) -> Option<Arc<Service>> {
        self.zone().with_plane(key.namespace(), |plane| plane.services.get(key).cloned())
    }

    fn is_external_name(&self, key: &Key) -> bool {
        let service = self.service(key);
        service.is_some_and(|service| matches!(service.kind, ServiceKind::ExternalName(_)))
    }

    /// Puts a real query through the packet core, as over TCP so that nothing is truncated.
    fn answer(&self, name: &Name, qtype: QueryType) -> AnswerRow {
        let query = client::query(name, qtype.into()).to_vec().unwrap_or_default();
        let mut bytes = Vec::new();
        self.responder.respond(&query, Ipv4Addr::LOCALHOST.into(), Transport::Tcp, &mut bytes);
        let reply =
            Message::from_vec(&bytes).map(|message| Reply::of(&message)).unwrap_or_default();
        AnswerRow { r#type: qtype, reply }
    }
}
