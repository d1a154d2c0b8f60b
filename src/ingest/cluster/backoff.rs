//! How long to wait before trying a failed request again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Short enough to catch up within 15 s of the API server's return.
const LONGEST_WAIT: Duration = Duration::from_secs(8);

pub struct Backoff(ExponentialBackoff);

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(LONGEST_WAIT)
    }
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        // Jitter adds up to as much again, so that replicas don't retry in step.
        let waits = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_delay(longest / 2)
            .with_jitter()
            .without_max_times();
        Self(waits.build())
    }

    pub fn next_wait(&mut self) -> Duration {
        self.0.next().unwrap_or_default()
    }
}
