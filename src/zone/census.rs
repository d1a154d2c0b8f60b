//! Counts of what the zone holds, kept up to date change by change.

use tokio::time::Instant;

use super::precedence::Source;
use crate::model::object::Object;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    pub services: usize,
    pub slices: usize,
    pub pods: usize,
    /// Objects that we can't use, or only in part, and Services that are past a limit.
    pub unusable: usize,
    /// How often an object has arrived with a problem that it didn't have before.
    pub skipped: u64,
    /// Pods that must be read before their endpoints can be judged.
    pub waiting_reads: usize,
    pub members: MemberCounts,
    /// Members that the controller has wrong or lacks.
    pub lagging: usize,
    /// When the oldest of those was first seen to be so.
    pub lagging_since: Option<Instant>,
}

impl Census {
    pub(super) fn count_of(&mut self, object: &Object) -> &mut usize {
        match object {
            Object::Service(_) => &mut self.services,
            Object::Slice(_) => &mut self.slices,
            Object::Pod(_) => &mut self.pods,
        }
    }
}

/// How many members each source has won.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemberCounts {
    by_source: [usize; Source::ALL.len()],
    /// Members for which an address in a controller's slice is hidden.
    pub overridden: usize,
}

impl MemberCounts {
    pub fn won_by(&self, source: Source) -> usize {
        self.by_source[source as usize]
    }

    pub(super) fn count(&mut self, source: Source) {
        self.by_source[source as usize] += 1;
    }

    /// Swaps one Service's share of the total.
    pub(super) fn replace(&mut self, old: Self, new: Self) {
        for (index, total) in self.by_source.iter_mut().enumerate() {
            *total = *total + new.by_source[index] - old.by_source[index];
        }
        self.overridden = self.overridden + new.overridden - old.overridden;
    }
}
