//! What the feeds tell the zone's writer.

use std::time::Instant;

use super::object::{Arrival, ObjectId};

/// What a feed (one watch, or the files) tells the writer.
#[derive(Clone, Debug)]
pub enum Event {
    Apply(Arrival),
    Delete(ObjectId),
    /// A full list begins, and any unfinished one is abandoned.
    Reset,
    /// The list is complete: what it didn't bring is gone.
    Listed,
}

/// Events that one feed received together.
pub struct Batch {
    pub feed: usize,
    pub events: Vec<Event>,
    pub received: Instant,
}
