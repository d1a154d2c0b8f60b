//! One limit on the memory that all TCP connections hold for their clients. Past it the worst
//! holder is closed, so clients that stall can't exhaust the memory or lock out the rest.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::counters::{Closed, QueryCounters};

pub struct Budget {
    limit: usize,
    next_id: AtomicU64,
    ledger: Mutex<Ledger>,
    counters: Arc<QueryCounters>,
}

#[derive(Default)]
struct Ledger {
    total: usize,
    holdings: HashMap<u64, Holding>,
}

struct Holding {
    bytes: usize,
    since: Instant,
    revoked: CancellationToken,
}

/// One connection's part of the budget.
pub struct Share {
    budget: Arc<Budget>,
    id: u64,
    bytes: usize,
    revoked: CancellationToken,
}

impl Budget {
    pub fn new(limit: usize, counters: Arc<QueryCounters>) -> Arc<Self> {
        Arc::new(Self { limit, next_id: AtomicU64::new(0), ledger: Mutex::default(), counters })
    }

    /// `revoked` is cancelled when the connection must close.
    pub fn share(self: &Arc<Self>, revoked: CancellationToken) -> Share {
        let id = self.next_id.fetch_add(1, Relaxed);
        Share { budget: self.clone(), id, bytes: 0, revoked }
    }

    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ledger {
    fn remove(&mut self, id: u64) -> Option<Holding> {
        let holding = self.holdings.remove(&id)?;
        self.total -= holding.bytes;
        Some(holding)
    }

    /// The worst has the greatest product of bytes and time. By bytes alone, many small clients
    /// that stall would push out a large reply that is just on its way.
    fn remove_worst(&mut self) -> Option<Holding> {
        let now = Instant::now();
        let cost = |holding: &Holding| {
            holding.bytes as u128 * now.saturating_duration_since(holding.since).as_nanos()
        };
        let (&id, _) = self.holdings.iter().max_by_key(|(_, holding)| cost(holding))?;
        self.remove(id)
    }
}

impl Share {
    pub fn is_holding(&self) -> bool {
        self.bytes > 0
    }

    /// Replaces what the connection holds. `since` is when its client last made progress.
    pub fn hold(&mut self, bytes: usize, since: Instant) {
        if bytes == 0 && self.bytes == 0 {
            return;
        }
        self.bytes = bytes;
        let mut ledger = self.budget.lock();
        ledger.remove(self.id);
        if bytes == 0 || self.revoked.is_cancelled() {
            return;
        }
        ledger.total += bytes;
        ledger.holdings.insert(self.id, Holding { bytes, since, revoked: self.revoked.clone() });
        while ledger.total > self.budget.limit
            && let Some(worst) = ledger.remove_worst()
        {
            let limit_mib = self.budget.limit >> 20;
            warn!(limit_mib, "TCP clients hold too much memory; closing the worst holder");
            self.budget.counters.count_closed(Closed::Memory);
            worst.revoked.cancel();
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if self.is_holding() {
            self.budget.lock().remove(self.id);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::dns::wire::Transport;

    #[test]
    fn the_holder_of_most_for_longest_is_closed_and_what_is_given_back_is_free_again() {
        let budget = Budget::new(100, QueryCounters::new(Transport::Tcp));
        let now = Instant::now();
        let earlier = now - Duration::from_secs(10);
        let [mut small, mut stalled, mut fresh, mut next] =
            [(); 4].map(|()| budget.share(CancellationToken::new()));
        small.hold(10, earlier);
        stalled.hold(40, earlier);
        fresh.hold(50, now);
        assert!(!stalled.revoked.is_cancelled());

        fresh.hold(60, now);
        assert!(stalled.revoked.is_cancelled());
        assert!(!fresh.revoked.is_cancelled());

        drop(fresh);
        next.hold(90, now);
        assert!(!small.revoked.is_cancelled());
        assert!(!next.revoked.is_cancelled());
    }
}
