//! Headless Services that may have a slice which we don't watch.
//!
//! Unless every Service is named exactly, the watches skip the controller's slices that lack the
//! headless label, which are most of a cluster's. But a Service that was recreated as headless
//! keeps such a slice until the controller gets to it, and CoreDNS answers from it. So until a
//! lookup shows that there is none, we refuse what that slice could change.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::model::event::Moment;
use crate::model::object::Key;

/// No watch tells us when such a slice is deleted.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnlabelledSlice {
    /// The Service is new to us, and we hold no slice of the controller's for it.
    Possible,
    /// A lookup found one, or a slice left the watch and may only have lost its label.
    Likely,
}

struct Doubt {
    /// When it was raised. A lookup that began earlier says nothing about it.
    since: Moment,
    /// `None` while a lookup is under way.
    due: Option<Instant>,
}

/// When to look for each Service's unlabelled slices.
#[derive(Default)]
pub struct Searches {
    doubts: HashMap<Key, Doubt>,
    due: BTreeSet<(Instant, Key)>,
}

impl Searches {
    /// Raises a doubt, in the place of any earlier one, and plans its lookup for `due`.
    pub fn open(&mut self, service: &Key, since: Moment, due: Instant) {
        self.close(service);
        self.doubts.insert(service.clone(), Doubt { since, due: Some(due) });
        self.due.insert((due, service.clone()));
    }

    pub fn close(&mut self, service: &Key) {
        if let Some(due) = self.doubts.remove(service).and_then(|doubt| doubt.due) {
            self.due.remove(&(due, service.clone()));
        }
    }

    pub fn is_any_due(&self, now: Instant) -> bool {
        self.due.first().is_some_and(|(due, _)| *due <= now)
    }

    /// The Service that has been due longest. Answer with [`Self::end`].
    pub fn begin(&mut self, now: Instant) -> Option<Key> {
        if !self.is_any_due(now) {
            return None;
        }
        let (_, service) = self.due.pop_first()?;
        self.doubts.get_mut(&service)?.due = None;
        Some(service)
    }

    /// Takes a lookup's result, `None` if it failed. Returns the result if it still applies,
    /// which it doesn't if the doubt was closed or raised anew while the lookup ran.
    pub fn end(
        &mut self,
        service: &Key,
        began: Moment,
        found: Option<bool>,
        now: Instant,
    ) -> Option<bool> {
        let since = self.doubts.get(service)?.since;
        if since >= began {
            return None;
        }
        match found {
            None => self.open(service, since, now),
            Some(true) => self.open(service, since, now + LOOK_AGAIN_AFTER),
            Some(false) => self.close(service),
        }
        found
    }
}
