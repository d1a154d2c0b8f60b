//! A queue in which namespaces take turns. Each has one place in it, however often it asks, so a
//! busy one can't crowd out the rest.

use std::collections::BTreeSet;

use foldhash::HashMap;
use tokio::time::Instant;

use super::Namespace;

#[derive(Default)]
pub struct Turns {
    /// By the time from which each may go.
    queue: BTreeSet<(Instant, Namespace)>,
    /// When each namespace in the queue first asked.
    asked: HashMap<Namespace, Instant>,
    resting_until: HashMap<Namespace, Instant>,
}

impl Turns {
    pub fn ask(&mut self, namespace: &Namespace, now: Instant) {
        if !self.asked.contains_key(namespace) {
            self.asked.insert(namespace.clone(), now);
            let due = self.resting_until.get(namespace).map_or(now, |until| now.max(*until));
            self.queue.insert((due, namespace.clone()));
        }
    }

    /// The namespace whose turn it is, and when it asked.
    pub fn take(&mut self, now: Instant) -> Option<(Namespace, Instant)> {
        self.next_due().filter(|due| *due <= now)?;
        let (_, namespace) = self.queue.pop_first()?;
        let taken = self.asked.remove_entry(&namespace);
        if self.asked.is_empty() {
            // A first sync leaves the table large.
            self.asked.shrink_to(64);
        }
        taken
    }

    /// Puts off the next turn of a namespace that has just had one.
    pub fn rest(&mut self, namespace: Namespace, now: Instant, until: Instant) {
        self.resting_until.retain(|_, until| *until > now);
        self.resting_until.insert(namespace, until);
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| *due)
    }
}
