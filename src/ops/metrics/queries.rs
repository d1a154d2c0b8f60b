//! The metrics of queries, summed over the workers.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::page::Page;
use crate::dns::server::counters::{QueryCounters, RCODES, TYPES};
use crate::dns::wire::Transport;

const TRANSPORTS: [Transport; 2] = [Transport::Udp, Transport::Tcp];

pub(super) fn write(
    page: &mut Page<'_>,
    workers: &[Arc<QueryCounters>],
    receive_drops: u64,
) -> fmt::Result {
    let workers_on =
        |transport: Transport| workers.iter().filter(move |worker| worker.transport == transport);
    let label = |transport: Transport| ("transport", transport.label());
    let total = |count: fn(&QueryCounters) -> &AtomicU64| {
        workers.iter().map(|worker| count(worker).load(Relaxed)).sum::<u64>()
    };

    // Every series exists from the start, so that `rate` sees the first error too.
    let mut answered = Vec::new();
    for transport in TRANSPORTS {
        for (row, (_, qtype)) in TYPES.into_iter().enumerate() {
            for (column, (_, rcode)) in RCODES.into_iter().enumerate() {
                let count: u64 = workers_on(transport)
                    .map(|worker| worker.answered[row][column].load(Relaxed))
                    .sum();
                answered.push(([label(transport), ("type", qtype), ("rcode", rcode)], count));
            }
        }
    }
    page.counter("slicedns_queries", "Queries answered.", answered)?;
    let latencies = TRANSPORTS.map(|transport| {
        let histograms: Vec<_> = workers_on(transport).map(|worker| &worker.latency).collect();
        ([label(transport)], histograms)
    });
    page.histogram(
        "slicedns_query_duration_seconds",
        "Time from query bytes to reply bytes, for a sample of queries.",
        latencies,
    )?;
    let truncated = TRANSPORTS.map(|transport| {
        let count: u64 = workers_on(transport).map(|worker| worker.truncated.load(Relaxed)).sum();
        ([label(transport)], count)
    });
    page.counter("slicedns_truncated", "Replies with the TC bit.", truncated)?;
    page.counter(
        "slicedns_dropped",
        "Packets that got no reply.",
        [
            ([("reason", "not_a_query")], total(|worker| &worker.ignored)),
            ([("reason", "send_failed")], total(|worker| &worker.unsent)),
            ([("reason", "receive_buffer_full")], receive_drops),
        ],
    )
}
