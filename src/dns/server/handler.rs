//! One thread's or connection's way into the packet core, with its counts and its samples.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Instant;

use tracing::info;

use crate::dns::wire::parse::{Parsed, parse};
use crate::dns::wire::{Responder, Summary};
use crate::model::name::Dotted;
use crate::ops::metrics::QueryCounters;
use crate::util::logging::QUERY_LOG;

/// One query in this many is timed.
const LATENCY_SAMPLING: u32 = 256;

pub struct Handler {
    responder: Arc<Responder>,
    pub counters: Arc<QueryCounters>,
    log_every: Option<NonZeroU32>,
    handled: u32,
}

impl Handler {
    pub fn new(responder: &Arc<Responder>, counters: &Arc<QueryCounters>, log_every: u32) -> Self {
        Self {
            responder: responder.clone(),
            counters: counters.clone(),
            log_every: NonZeroU32::new(log_every),
            // A random start keeps short connections from being sampled always, or never.
            handled: fastrand::u32(..),
        }
    }

    /// Leaves `reply` empty if none is due.
    #[inline]
    pub fn handle(&mut self, query: &[u8], client: IpAddr, reply: &mut Vec<u8>) {
        self.handled = self.handled.wrapping_add(1);
        let started = self.handled.is_multiple_of(LATENCY_SAMPLING).then(Instant::now);
        let summary = self.responder.respond(query, client, self.counters.transport, reply);
        self.counters.count(summary);
        if let Some(started) = started {
            self.counters.latency.observe(started.elapsed());
        }
        if self.log_every.is_some_and(|every| self.handled % every == 0) {
            self.log(query, client, summary, reply.len());
        }
    }

    #[cold]
    fn log(&self, query: &[u8], client: IpAddr, summary: Option<Summary>, bytes: usize) {
        let (Parsed::Query(query), Some(Summary { qtype, rcode, .. })) = (parse(query), summary)
        else {
            return;
        };
        info!(
            target: QUERY_LOG,
            client = %client.to_canonical(),
            transport = %self.counters.transport.label(),
            name = %Dotted(&query.name),
            qtype = %qtype,
            rcode = %format!("{rcode:?}").to_ascii_uppercase(),
            bytes,
            "query"
        );
    }
}
