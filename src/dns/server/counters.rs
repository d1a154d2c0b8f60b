//! Query counts. Each UDP worker has its own set, so workers share no cache line.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use crate::dns::wire::{Summary, Transport};
use crate::util::histogram::Histogram;

/// The query types that are counted, with their labels. The last stands for every other type.
pub const TYPES: [(RecordType, &str); 9] = [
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
pub const RCODES: [(ResponseCode, &str); 7] = [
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
    /// By the rows of `TYPES`, and then those of `RCODES`.
    pub answered: [[AtomicU64; RCODES.len()]; TYPES.len()],
    pub truncated: AtomicU64,
    /// Packets that were no query.
    pub ignored: AtomicU64,
    /// Replies that the kernel wouldn't take.
    pub unsent: AtomicU64,
    /// By `Closed`.
    closed: [AtomicU64; 3],
}

impl QueryCounters {
    pub(super) fn new(transport: Transport) -> Arc<Self> {
        Arc::new(Self {
            transport,
            latency: Histogram::default(),
            answered: Default::default(),
            truncated: AtomicU64::default(),
            ignored: AtomicU64::default(),
            unsent: AtomicU64::default(),
            closed: Default::default(),
        })
    }

    /// `None` counts a packet that gets no reply.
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

    pub fn closed(&self, reason: Closed) -> u64 {
        self.closed[reason as usize].load(Relaxed)
    }
}

#[inline]
fn index_in<T: PartialEq>(table: &[(T, &str)], value: T) -> usize {
    table.iter().position(|(known, _)| *known == value).unwrap_or(table.len() - 1)
}
