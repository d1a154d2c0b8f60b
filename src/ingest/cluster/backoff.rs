//! How long to wait before trying a failed request again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(500);
/// Short enough to catch up within 15 s of the API server's return.
const LONGEST: Duration = Duration::from_secs(8);

/// Doubling waits, with jitter so that replicas don't retry in step.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_wait(&mut self) -> Duration {
        let ceiling = FIRST.saturating_mul(1 << self.failures.min(16)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_double_up_to_a_ceiling_and_vary() {
        fastrand::seed(1);
        let mut backoff = Backoff::default();
        let waits: Vec<u128> = (0..40).map(|_| backoff.next_wait().as_millis()).collect();
        for (wait, ceiling) in
            waits.iter().zip([500, 1000, 2000, 4000].into_iter().chain([8000; 36]))
        {
            assert!((ceiling / 2..=ceiling).contains(wait), "{waits:?}");
        }
        assert_ne!(waits[38], waits[39]);
    }
}
