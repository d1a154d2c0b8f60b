//! How long to wait before trying a failed request again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Jitter adds up to as much again, so that replicas don't retry in step. The longest wait is short
/// enough to catch up within 15 s of the API server's return.
const WAITS: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(4))
    .with_jitter()
    .without_max_times();

pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self(WAITS.build())
    }
}

impl Backoff {
    pub fn next_wait(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }
}
