//! Relays the queries that aren't ours to a stock CoreDNS, for a forwarder that can't fall back.
//!
//! Each relay is a task of its own. A worker only hands the query over, so no fallback, however
//! slow, delays our own names.

mod checks;
mod places;
mod tree;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hickory_proto::op::{Edns, Message, ResponseCode};
use tracing::warn;

use super::wire::{MAX_UDP_REPLY, Summary, Transport, parse};
use crate::model::name::DomainName;
use places::{InFlight, Places};
use tree::Tree;
use upstream::Upstream;

pub use places::MAX_IN_FLIGHT;

/// How a query for the fallback ended.
#[derive(Clone, Copy)]
pub enum Ending {
    Relayed,
    Failed,
    Overloaded,
    Looped,
}

impl Ending {
    pub const LABELS: [&str; 4] = ["relayed", "failed", "overloaded", "loop"];
}

pub struct Fallback {
    upstreams: Vec<Upstream>,
    zone: DomainName,
    /// By `Tree`. Reverse lookups can hang on an outside resolver, and must not crowd out the rest.
    places: [Arc<Places>; 2],
    endings: [AtomicU64; Ending::LABELS.len()],
}

/// What to send to the client.
pub struct Relayed {
    pub bytes: Vec<u8>,
    pub summary: Summary,
}

/// What becomes of a query that is offered to the fallback.
// It is taken apart at once, so a box would only add an allocation.
#[allow(clippy::large_enum_variant)]
pub enum Admission {
    Admitted(Admitted),
    /// A loop check, or a query for which there is no place.
    Answered(Relayed),
    /// The fallback has no reply to offer, so ours is sent.
    Declined,
}

/// A query that has been given a place among those in flight.
pub struct Admitted {
    fallback: Arc<Fallback>,
    query: Message,
    place: InFlight,
}

impl Fallback {
    /// `None` without servers.
    pub fn new(servers: &[SocketAddr], zone: &DomainName) -> Option<Arc<Self>> {
        let fallback = Self {
            upstreams: servers.iter().copied().map(Upstream::new).collect(),
            zone: zone.clone(),
            places: Default::default(),
            endings: Default::default(),
        };
        (!servers.is_empty()).then(|| Arc::new(fallback))
    }

    /// Starts the checks for loops and for a server's return. Call it inside a runtime.
    pub fn start(self: &Arc<Self>, max_in_flight: usize) {
        let for_reverse = max_in_flight / 4;
        self.places[Tree::Reverse as usize].set_limit(for_reverse);
        self.places[Tree::Services as usize].set_limit(max_in_flight - for_reverse);
        for index in 0..self.upstreams.len() {
            for tree in [Tree::Services, Tree::Reverse] {
                let fallback = self.clone();
                tokio::spawn(async move {
                    checks::keep_checking(&fallback.upstreams[index], tree, &fallback.zone).await;
                });
            }
        }
    }

    /// Whether the fallback deals with a query that we would answer as `summary` says. A loop
    /// check is among those, though a server of the whole zone would deny its name.
    #[inline]
    pub fn takes(packet: &[u8], summary: Summary) -> bool {
        summary.may_relay || (summary.rcode == ResponseCode::NXDomain && checks::is_check(packet))
    }

    /// Never waits.
    pub fn admit(self: &Arc<Self>, packet: &[u8]) -> Admission {
        let Some(query) = parse::message(packet) else { return Admission::Declined };
        let Some(question) = query.queries.first() else { return Admission::Declined };
        let reply = if checks::is_check(packet) {
            own_reply(&query, checks::reply_to_a_check)
        } else if let Some(place) = self.places[Tree::of(question.name()) as usize].take(question) {
            return Admission::Admitted(Admitted { fallback: self.clone(), query, place });
        } else {
            self.give_up(&query, Ending::Overloaded)
        };
        reply.map_or(Admission::Declined, Admission::Answered)
    }

    pub fn endings(&self) -> [u64; Ending::LABELS.len()] {
        self.endings.each_ref().map(|count| count.load(Relaxed))
    }

    pub fn in_flight(&self) -> usize {
        self.places.iter().map(|places| places.taken()).sum()
    }

    /// Each server, and why it can't be used if it can't.
    pub fn servers(&self) -> impl Iterator<Item = (SocketAddr, Option<&'static str>)> {
        self.upstreams.iter().map(|upstream| (upstream.address, upstream.failure()))
    }

    fn give_up(&self, query: &Message, ending: Ending) -> Option<Relayed> {
        self.endings[ending as usize].fetch_add(1, Relaxed);
        own_reply(query, |reply| reply.metadata.response_code = ResponseCode::ServFail)
    }
}

impl Admitted {
    /// Asks each server in turn, over the transport that the client used.
    pub async fn relay(self, transport: Transport) -> Option<Relayed> {
        let Self { fallback, query, place } = &self;
        let question = query.queries.first()?;
        let tree = Tree::of(question.name());
        let mut upstreams: Vec<&Upstream> =
            fallback.upstreams.iter().filter(|upstream| !upstream.loops_for(tree)).collect();
        if upstreams.is_empty() {
            return fallback.give_up(query, Ending::Looped);
        }
        let Ok(_turn) = tokio::time::timeout(upstream::TIMEOUT, place.turn()).await else {
            return fallback.give_up(query, Ending::Overloaded);
        };
        // Those that are down are asked last, but still asked: they may be back since their check.
        upstreams.sort_by_key(|upstream| upstream.is_down());
        for upstream in upstreams {
            match upstream.ask(query, transport).await {
                Ok(response) => {
                    fallback.endings[Ending::Relayed as usize].fetch_add(1, Relaxed);
                    let summary = Summary::of_message(&response, question.query_type());
                    let mut bytes = response.into_buffer();
                    // The fallback was asked under an ID of ours, so put the client's back.
                    bytes.get_mut(..2)?.copy_from_slice(&query.metadata.id.to_be_bytes());
                    return Some(Relayed { bytes, summary });
                }
                Err(error) => {
                    warn!(server = %upstream.address, %error, "no answer from the fallback")
                }
            }
        }
        fallback.give_up(query, Ending::Failed)
    }
}

fn own_reply(query: &Message, fill: impl FnOnce(&mut Message)) -> Option<Relayed> {
    let mut reply = Message::response(query.metadata.id, query.metadata.op_code);
    reply.metadata.recursion_desired = query.metadata.recursion_desired;
    reply.queries = query.queries.clone();
    if query.edns.is_some() {
        let mut edns = Edns::new();
        edns.set_max_payload(MAX_UDP_REPLY);
        reply.set_edns(edns);
    }
    fill(&mut reply);
    let summary = Summary::of_message(&reply, query.queries.first()?.query_type());
    Some(Relayed { bytes: reply.to_vec().ok()?, summary })
}
