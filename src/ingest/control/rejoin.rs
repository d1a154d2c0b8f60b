//! After an outage, the watches that share the slices come back one by one. Old slices
//! from one beside new ones from the other could give an answer that was never true, so
//! the first to return waits a little for the rest.

use std::time::Duration;

use tokio::time::Instant;

/// Longer than the backoff between two tries.
const LONGEST_WAIT: Duration = Duration::from_secs(9);

#[derive(Default)]
pub enum Rejoin {
    #[default]
    InStep,
    AllFailing,
    WaitingUntil(Instant),
}

impl Rejoin {
    /// Whether to put off publishing. `failing` has an entry for each watch on slices.
    pub fn should_wait(&mut self, failing: &[bool], has_news: bool, now: Instant) -> bool {
        *self = match *self {
            _ if failing.len() < 2 || !failing.contains(&true) => Self::InStep,
            Self::InStep if !failing.contains(&false) => Self::AllFailing,
            Self::AllFailing if has_news => Self::WaitingUntil(now + LONGEST_WAIT),
            Self::WaitingUntil(end) if now >= end => Self::InStep,
            _ => return matches!(self, Self::WaitingUntil(_)),
        };
        matches!(self, Self::WaitingUntil(_))
    }
}
