//! What the API server has told one replica. The oracle knows a replica by this alone.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::objects::{Resource, Uid};
use super::store::Position;

/// How far a replica has got in one resource.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    /// It holds this: it read so far on a long watch, or asked to watch from here.
    pub held: Position,
    /// It may hold this, from a probe or from a list that it hasn't acted on yet.
    pub offered: Position,
}

#[derive(Default)]
pub struct Seen {
    reach: [Reach; 3],
    /// The Pods whose deletion a long watch brought.
    pub deleted: BTreeSet<Uid>,
    /// When something last came that can call for a read: a slice, or any list.
    pub last_question: Option<Instant>,
    /// It listed a resource again, though nothing had gone wrong with its watch.
    pub needless_list: Option<Resource>,
}

impl Seen {
    pub fn reach(&self, resource: Resource) -> Reach {
        self.reach[resource as usize]
    }

    pub fn offer(&mut self, resource: Resource, position: Position) {
        let reach = &mut self.reach[resource as usize];
        if position > reach.offered && resource == Resource::Slices {
            self.last_question = Some(Instant::now());
        }
        reach.offered = reach.offered.max(position);
    }

    pub fn hold(&mut self, resource: Resource, position: Position) {
        self.offer(resource, position);
        let reach = &mut self.reach[resource as usize];
        reach.held = reach.held.max(position);
    }
}
