//! Query counts. Each UDP worker has its own set, so workers share no cache line.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::Histogram;
use super::page::Page;
use crate::dns::wire::{Summary, Transport};

const TRANSPORTS: [Transport; 2] = [Transport::Udp, Transport::Tcp];
/// The last stands for every other type.
const TYPES: [(RecordType, &str); 9] = [
    (RecordType::A, "A"),
    (RecordType::AAAA, "AAAA"),
    (RecordType::PTR, "PTR"),
    (RecordType::SRV, "SRV"),
    (RecordType::CNAME, "CNAME"),
    (RecordType::SOA, "SOA"),
    (RecordType::NS, "NS"),
    (RecordType::TXT, "TXT"),
    (RecordType::ZERO, "other"),
];
const RCODES: [(ResponseCode, &str); 7] = [
    (ResponseCode::NoError, "NOERROR"),
    (ResponseCode::NXDomain, "NXDOMAIN"),
    (ResponseCode::Refused, "REFUSED"),
    (ResponseCode::ServFail, "SERVFAIL"),
    (ResponseCode::FormErr, "FORMERR"),
    (ResponseCode::NotImp, "NOTIMP"),
    (ResponseCode::BADVERS, "BADVERS"),
];

/// Why we gave up on a TCP client.
#[derive(Clone, Copy)]
pub enum Closed {
    Timeout,
    Memory,
    BadLength,
}

#[repr(align(128))]
pub struct QueryCounters {
    pub transport: Transport,
    pub latency: Histogram,
    answered: [[AtomicU64; RCODES.len()]; TYPES.len()],
    truncated: AtomicU64,
    ignored: AtomicU64,
    unsent: AtomicU64,
    /// By `Closed`.
    closed: [AtomicU64; 3],
}

impl QueryCounters {
    pub(super) fn new(transport: Transport) -> Self {
        let [truncated, ignored, unsent] = Default::default();
        Self {
            transport,
            latency: Histogram::default(),
            answered: Default::default(),
            truncated,
            ignored,
            unsent,
            closed: Default::default(),
        }
    }

    #[inline]
    pub fn count(&self, reply: Option<Summary>) {
        let Some(reply) = reply else {
            self.ignored.fetch_add(1, Relaxed);
            return;
        };
        // Only a fallback gives other codes, and each of those is a failure of some kind.
        let is_listed = RCODES.iter().any(|(known, _)| *known == reply.rcode);
        let rcode = if is_listed { reply.rcode } else { ResponseCode::ServFail };
        self.answered[index_in(&TYPES, reply.qtype)][index_in(&RCODES, rcode)]
            .fetch_add(1, Relaxed);
        if reply.truncated {
            self.truncated.fetch_add(1, Relaxed);
        }
    }

    pub fn count_unsent(&self, replies: usize) {
        self.unsent.fetch_add(replies as u64, Relaxed);
    }

    pub fn count_closed(&self, reason: Closed) {
        self.closed[reason as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn closed(&self, reason: Closed) -> u64 {
        self.closed[reason as usize].load(Relaxed)
    }
}

#[inline]
fn index_in<T: PartialEq>(table: &[(T, &str)], value: T) -> usize {
    table.iter().position(|(known, _)| *known == value).unwrap_or(table.len() - 1)
}

pub(super) fn write(
    page: &mut Page<'_>,
    workers: &[Arc<QueryCounters>],
    overflowed: u64,
) -> fmt::Result {
    let of =
        |transport: Transport| workers.iter().filter(move |worker| worker.transport == transport);
    let label = |transport: Transport| ("transport", transport.label());
    let total = |count: fn(&QueryCounters) -> &AtomicU64| {
        workers.iter().map(|w| count(w).load(Relaxed)).sum::<u64>()
    };

    // Every series exists from the start, so that `rate` sees the first error too.
    let mut answered = Vec::new();
    for transport in TRANSPORTS {
        for (row, (_, qtype)) in TYPES.into_iter().enumerate() {
            for (column, (_, rcode)) in RCODES.into_iter().enumerate() {
                let count: u64 =
                    of(transport).map(|worker| worker.answered[row][column].load(Relaxed)).sum();
                answered.push(([label(transport), ("type", qtype), ("rcode", rcode)], count));
            }
        }
    }
    page.counter("slicedns_queries", "Queries answered.", answered)?;
    page.histogram(
        "slicedns_query_duration_seconds",
        "Time from query bytes to reply bytes, for a sample of queries.",
        TRANSPORTS
            .map(|transport| ([label(transport)], of(transport).map(|w| &w.latency).collect())),
    )?;
    page.counter(
        "slicedns_truncated",
        "Replies with the TC bit.",
        TRANSPORTS
            .map(|t| ([label(t)], of(t).map(|worker| worker.truncated.load(Relaxed)).sum::<u64>())),
    )?;
    page.counter(
        "slicedns_dropped",
        "Packets that got no reply.",
        [
            ([("reason", "not_a_query")], total(|worker| &worker.ignored)),
            ([("reason", "send_failed")], total(|worker| &worker.unsent)),
            ([("reason", "receive_buffer_full")], overflowed),
        ],
    )
}
