//! Liveness and readiness.
//!
//! Every long-lived thread keeps a pulse. Readiness never follows the API
//! server: after the first sync, old answers beat none.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The longest that a working thread goes between beats, and the time between checks.
pub const BEAT: Duration = Duration::from_secs(1);
/// How many checks in a row a thread may miss before liveness fails. Checks are counted, and not
/// time, so that a pause of the whole process makes no thread look stuck.
const UNHEALTHY_AFTER: u32 = 15;
/// Likewise, before the process ends itself.
const FATAL_AFTER: u32 = 45;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Syncing,
    Serving,
    Stopping,
}

/// A thread's way to show that it still works.
pub struct Pulse(Arc<AtomicBool>);

impl Pulse {
    #[inline]
    pub fn beat(&self) {
        self.0.store(true, Relaxed);
    }

    /// Shows that the runtime it is spawned on still runs tasks.
    pub async fn keep_beating(self) {
        loop {
            self.beat();
            tokio::time::sleep(BEAT).await;
        }
    }
}

struct WatchedThread {
    name: &'static str,
    beaten: Arc<AtomicBool>,
    missed: u32,
}

#[derive(Default)]
pub struct Health {
    phase: Mutex<Phase>,
    watched: Mutex<Vec<WatchedThread>>,
}

impl Health {
    pub fn phase(&self) -> Phase {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn enter(&self, phase: Phase) {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner) = phase;
    }

    pub fn pulse(&self, name: &'static str) -> Pulse {
        let beaten = Arc::new(AtomicBool::new(true));
        self.watched().push(WatchedThread { name, beaten: beaten.clone(), missed: 0 });
        Pulse(beaten)
    }

    /// Call once a `BEAT`. Names a thread that is so long stuck that the process should end.
    pub fn check(&self) -> Option<&'static str> {
        for thread in self.watched().iter_mut() {
            thread.missed = if thread.beaten.swap(false, Relaxed) { 0 } else { thread.missed + 1 };
        }
        self.missing(FATAL_AFTER)
    }

    /// Names a thread that has been stuck for long enough to fail liveness.
    pub fn stuck(&self) -> Option<&'static str> {
        self.missing(UNHEALTHY_AFTER)
    }

    fn missing(&self, checks: u32) -> Option<&'static str> {
        self.watched().iter().find(|thread| thread.missed >= checks).map(|thread| thread.name)
    }

    fn watched(&self) -> MutexGuard<'_, Vec<WatchedThread>> {
        self.watched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_that_stops_beating_turns_unhealthy_and_then_fatal() {
        let health = Health::default();
        let alive = health.pulse("alive");
        let stuck = health.pulse("stuck");
        let after = |checks| {
            let mut fatal = None;
            for _ in 0..checks {
                alive.beat();
                fatal = health.check();
            }
            (health.stuck(), fatal)
        };
        assert_eq!(after(15), (None, None));
        assert_eq!(after(1), (Some("stuck"), None));
        assert_eq!(after(30), (Some("stuck"), Some("stuck")));
        stuck.beat();
        assert_eq!(after(1), (None, None));
    }
}
