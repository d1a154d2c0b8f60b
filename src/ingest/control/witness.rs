//! Since when the Pod watch may have missed changes. Slices that arrived after
//! that may know better than the Pods that we hold.

use tokio::time::Instant;

use crate::ingest::feed::Progress;

/// `earlier` is what this returned last. `None` while the Pod watch works.
pub fn blind_since(
    pods: &Progress,
    slices: &[Progress],
    earlier: Option<Instant>,
) -> Option<Instant> {
    let noticed = pods.failure.as_ref().and(pods.failing_since)?;
    // When the API server is lost, every watch stops at one moment, so no slice is newer than
    // the Pods. Only slice watches that outlived the Pod watch can have brought such a slice.
    let outlived = |slices: &Progress| {
        slices.current_at > noticed && slices.failing_since.is_none_or(|at| at < pods.current_at)
    };
    let since = if slices.iter().any(outlived) { pods.current_at } else { noticed };
    Some(earlier.map_or(since, |earlier| earlier.min(since)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_slices_that_outlived_the_pod_watch_can_be_newer_than_its_last_news() {
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let feed = |current, failing_since: Option<u64>| Progress {
            current_at: at(current),
            failure: failing_since.filter(|since| *since > current).map(|_| "lost".into()),
            failing_since: failing_since.map(at),
            lists: 1,
            faults: [0; _],
        };
        for (case, pods, slices, expected) in [
            ("Pods recovered", feed(10, Some(5)), feed(30, None), None),
            ("both lost", feed(10, Some(20)), feed(15, Some(21)), Some(20)),
            ("slices came back first", feed(10, Some(20)), feed(40, Some(21)), Some(20)),
            ("only Pods lost", feed(10, Some(20)), feed(25, Some(2)), Some(10)),
        ] {
            assert_eq!(blind_since(&pods, &[slices], None), expected.map(at), "{case}");
        }
        let both_lost = (feed(10, Some(20)), [feed(25, Some(30))]);
        assert_eq!(blind_since(&both_lost.0, &both_lost.1, Some(at(10))), Some(at(10)));
    }
}
