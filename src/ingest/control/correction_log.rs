//! Says in the log when we start and stop correcting the controller for a *plane*: a namespace,
//! which in a management cluster holds one hosted control plane. Each has its own lines while they
//! are few, and there are summaries while they are many.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;
use tracing::info;

use crate::util::text::{age, joined, or_none, printable};
use crate::zone::{LateMember, Namespace, Zone};

const REVIEW_EVERY: Duration = Duration::from_secs(1);
/// A healthy controller also follows each Pod by a moment, which is not worth a line.
const SHORTEST_LAG: Duration = Duration::from_secs(3);
/// Summaries begin above the first count of planes and end at the second. The gap keeps a count
/// that hovers from switching back and forth.
const MANY_PLANES: usize = 10;
const FEW_PLANES: usize = 5;
const SUMMARY_EVERY: Duration = Duration::from_secs(30);

/// A plane that we correct, as it was when that began.
struct Correction {
    oldest: LateMember,
    is_ongoing: bool,
}

/// The planes that have started and stopped since the last summary.
struct Tally {
    summary_due: Instant,
    started: usize,
    stopped: usize,
}

#[derive(Default)]
pub struct CorrectionLog {
    planes: HashMap<Namespace, Correction>,
    /// A lag that was there at the first review began before this replica could see it, so its true
    /// length is unknown.
    first_review: Option<Instant>,
    last_review: Option<Instant>,
    /// `Some` while there are summaries in place of lines.
    tally: Option<Tally>,
}

impl CorrectionLog {
    /// Logs what has changed since the last review. A lag counts only if it had lasted for
    /// [`SHORTEST_LAG`] by `blame_until`. After that time, the controller may have written
    /// something that our watch has yet to bring.
    pub fn review(&mut self, zone: &Zone, blame_until: Instant, now: Instant) {
        if self.last_review.is_some_and(|at| now < at + REVIEW_EVERY) {
            return;
        }
        self.last_review = Some(now);
        self.first_review.get_or_insert(now);
        let (started, members) = self.add_new_planes(zone, blame_until);

        let stopped: Vec<Correction> =
            self.planes.extract_if(|_, plane| !plane.is_ongoing).map(|(_, plane)| plane).collect();
        if self.planes.len() > MANY_PLANES {
            self.tally.get_or_insert(Tally { summary_due: now, started: 0, stopped: 0 });
        }
        if let Some(tally) = &mut self.tally {
            tally.started += started.len();
            tally.stopped += stopped.len();
            return self.summarize(members, now);
        }
        for plane in started.iter().filter_map(|namespace| self.planes.get(namespace)) {
            self.log_line("started", plane, now);
        }
        for plane in &stopped {
            self.log_line("stopped", plane, now);
        }
    }

    /// Also marks which planes are ongoing. Returns the new ones, and how many members are late.
    fn add_new_planes(&mut self, zone: &Zone, blame_until: Instant) -> (Vec<Namespace>, usize) {
        self.planes.values_mut().for_each(|plane| plane.is_ongoing = false);
        let mut started = Vec::new();
        let mut members = 0;
        zone.each_plane(|namespace, plane| {
            let corrected = plane.account.late.iter().filter(|late| late.is_headless);
            members += corrected.clone().count();
            let Some(oldest) = corrected.min_by_key(|late| late.since) else {
                return;
            };
            match self.planes.get_mut(namespace) {
                Some(correction) => correction.is_ongoing = true,
                None if oldest.since + SHORTEST_LAG <= blame_until => {
                    let correction = Correction { oldest: oldest.clone(), is_ongoing: true };
                    self.planes.insert(namespace.clone(), correction);
                    started.push(namespace.clone());
                }
                None => {}
            }
        });
        (started, members)
    }

    fn log_line(&self, verb: &str, plane: &Correction, now: Instant) {
        let member = &plane.oldest;
        info!(
            namespace = %printable(plane.oldest.service.namespace()),
            member = %printable(&format!("{}.{}", member.host, plane.oldest.service.name())),
            controller = %or_none(member.stated),
            served = %or_none(member.served),
            seconds = (now - member.since).as_secs(),
            "{verb} correcting a plane: the EndpointSlice controller {} late for {}",
            if plane.is_ongoing { "has been" } else { "was" },
            self.duration(member.since, now),
        );
    }

    fn summarize(&mut self, members: usize, now: Instant) {
        let Some(Tally { summary_due, started, stopped }) = self.tally else { return };
        let is_over = self.planes.len() <= FEW_PLANES;
        if !is_over && (now < summary_due || started + stopped == 0) {
            return;
        }
        let mut planes: Vec<&Correction> = self.planes.values().collect();
        planes.sort_unstable_by_key(|plane| (plane.oldest.since, plane.oldest.service.namespace()));
        let oldest: Vec<String> = planes
            .iter()
            .take(FEW_PLANES)
            .map(|plane| printable(plane.oldest.service.namespace()))
            .collect();
        let longest = planes.first().map(|plane| self.duration(plane.oldest.since, now));
        let message = if is_over {
            "no longer correcting many planes; each has its own lines again".into()
        } else {
            format!(
                "correcting {} planes: the EndpointSlice controller has been late for {}; `slicedns status` lists them",
                planes.len(),
                or_none(longest)
            )
        };
        info!(planes = planes.len(), members, started, stopped, oldest = %joined(&oldest), "{message}");
        self.tally = (!is_over).then_some(Tally {
            summary_due: now + SUMMARY_EVERY,
            started: 0,
            stopped: 0,
        });
        self.planes.shrink_to_fit();
    }

    fn duration(&self, since: Instant, now: Instant) -> String {
        let seen = age((now - since).as_secs());
        if Some(since) <= self.first_review {
            format!("at least {seen}, since before this replica started")
        } else {
            seen
        }
    }
}
