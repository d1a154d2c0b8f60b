//! A histogram of durations. prometheus-client's own takes a lock, which a query may not.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// Each bucket's upper bound, in seconds.
const BOUNDS: [f64; 15] = [
    2.5e-7,
    1e-6,
    2.5e-6,
    1e-5,
    2.5e-5,
    1e-4,
    2.5e-4,
    5e-4,
    1e-3,
    2.5e-3,
    0.01,
    0.05,
    0.25,
    1.0,
    f64::INFINITY,
];

#[derive(Default)]
pub struct Histogram {
    buckets: [AtomicU64; BOUNDS.len()],
    sum_nanos: AtomicU64,
}

impl Histogram {
    pub fn observe(&self, duration: Duration) {
        let bucket = BOUNDS.partition_point(|bound| *bound < duration.as_secs_f64());
        self.buckets[bucket].fetch_add(1, Relaxed);
        self.sum_nanos.fetch_add(duration.as_nanos() as u64, Relaxed);
    }

    /// Adds up several histograms. Returns the sum of all durations in seconds, and each bucket's
    /// bound and count. The counts are not cumulative.
    pub fn merge(parts: &[&Self]) -> (f64, Vec<(f64, u64)>) {
        let count =
            |bucket: usize| parts.iter().map(|part| part.buckets[bucket].load(Relaxed)).sum();
        let buckets = BOUNDS.into_iter().enumerate().map(|(bucket, bound)| (bound, count(bucket)));
        let nanos: u64 = parts.iter().map(|part| part.sum_nanos.load(Relaxed)).sum();
        (nanos as f64 / 1e9, buckets.collect())
    }
}
