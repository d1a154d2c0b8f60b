//! What UDP and TCP both do with a query: get its reply from `wire`, or hand it to the fallback,
//! and then count it, and time or log a sample. Each UDP worker and each TCP connection has a
//! handler.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use tracing::info;

use super::counters::QueryCounters;
use crate::dns::fallback::{Admission, Admitted, Fallback, Relayed};
use crate::dns::wire::parse::{Parsed, parse};
use crate::dns::wire::{Responder, Summary, Transport};
use crate::model::name::Dotted;
use crate::util::logging::QUERY_LOG;

/// One query in this many is timed.
const LATENCY_SAMPLING: u32 = 256;

/// What every handler answers with.
pub struct Answering {
    pub responder: Responder,
    pub fallback: Option<Arc<Fallback>>,
    /// The query log takes one query in this many.
    pub log_every: Option<NonZeroU32>,
}

pub struct Handler {
    answering: Arc<Answering>,
    pub counters: Arc<QueryCounters>,
    /// Counts queries, to pick those that are timed and logged.
    handled: AtomicU32,
}

/// A query whose reply has to come from the fallback.
pub struct Relay {
    admitted: Admitted,
    pub counters: Arc<QueryCounters>,
    /// The query and its client, if it is one that the log samples.
    to_log: Option<(Vec<u8>, IpAddr)>,
}

impl Handler {
    pub fn new(answering: &Arc<Answering>, counters: &Arc<QueryCounters>) -> Self {
        Self {
            answering: answering.clone(),
            counters: counters.clone(),
            // A random start keeps short connections from being sampled always, or never.
            handled: fastrand::u32(..).into(),
        }
    }

    /// Leaves `reply` empty if none is due, or if it returns a relay that will bring one.
    #[inline]
    pub fn handle(&self, query: &[u8], client: IpAddr, reply: &mut Vec<u8>) -> Option<Box<Relay>> {
        let Answering { responder, fallback, log_every } = &*self.answering;
        // A load and a store cost less than an atomic addition. Only hickory's tasks share a
        // handler, and a count that they lose merely shifts the sample.
        let handled = self.handled.load(Relaxed).wrapping_add(1);
        self.handled.store(handled, Relaxed);
        let is_logged = log_every.is_some_and(|every| handled % every == 0);
        let started = handled.is_multiple_of(LATENCY_SAMPLING).then(Instant::now);
        let mut summary = responder.respond(query, client, self.counters.transport, reply);
        if let Some(fallback) = fallback
            && summary.is_some_and(|summary| Fallback::takes(query, summary))
        {
            match fallback.admit(query) {
                Admission::Admitted(admitted) => {
                    reply.clear();
                    let to_log = is_logged.then(|| (query.to_vec(), client));
                    return Some(Box::new(Relay {
                        admitted,
                        counters: self.counters.clone(),
                        to_log,
                    }));
                }
                Admission::Answered(at_once) => {
                    reply.clone_from(&at_once.bytes);
                    summary = Some(at_once.summary);
                }
                Admission::Declined => {}
            }
        }
        self.counters.count(summary);
        if let Some(started) = started {
            self.counters.latency.observe(started.elapsed());
        }
        if let Some(summary) = summary.filter(|_| is_logged) {
            log(query, client, self.counters.transport, summary, reply.len());
        }
        None
    }
}

impl Relay {
    pub async fn reply(self) -> Option<Vec<u8>> {
        let transport = self.counters.transport;
        let Relayed { bytes, summary } = self.admitted.relay(transport).await?;
        self.counters.count(Some(summary));
        if let Some((query, client)) = self.to_log {
            log(&query, client, transport, summary, bytes.len());
        }
        Some(bytes)
    }
}

#[cold]
fn log(query: &[u8], client: IpAddr, transport: Transport, summary: Summary, bytes: usize) {
    let Parsed::Query(query) = parse(query) else { return };
    info!(
        target: QUERY_LOG,
        client = %client.to_canonical(),
        transport = %transport.label(),
        name = %Dotted(&query.name),
        qtype = %summary.qtype,
        rcode = %format!("{:?}", summary.rcode).to_ascii_uppercase(),
        bytes,
        "query"
    );
}
