//! After an outage, the watches that share the slices come back one by one. Old slices
//! from one beside new ones from the other could give an answer that was never true, so
//! the first to return waits a little for the rest.

use std::time::Duration;

use tokio::time::Instant;

/// Longer than the backoff between two tries.
const LONGEST_WAIT: Duration = Duration::from_secs(9);

#[derive(Clone, Copy, Default)]
pub enum Rejoin {
    /// There is nothing to wait for.
    #[default]
    InStep,
    /// Every watch on slices has failed, so all of our slices are equally old.
    AllFailing,
    /// One has brought new slices, and another is still failing.
    WaitingUntil(Instant),
}

impl Rejoin {
    /// Whether to put off publishing. `failing` has an entry for each watch on slices.
    pub fn should_wait(&mut self, failing: &[bool], has_new_slices: bool, now: Instant) -> bool {
        let is_any_failing = failing.contains(&true);
        let are_all_failing = !failing.contains(&false);
        *self = match *self {
            _ if failing.len() < 2 || !is_any_failing => Self::InStep,
            Self::InStep if are_all_failing => Self::AllFailing,
            Self::AllFailing if has_new_slices => Self::WaitingUntil(now + LONGEST_WAIT),
            Self::WaitingUntil(end) if now >= end => Self::InStep,
            unchanged => unchanged,
        };
        matches!(self, Self::WaitingUntil(_))
    }
}
