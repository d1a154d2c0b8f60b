//! What the feeds tell the zone's writer.

use tokio::time::Instant;

use super::object::Arrival;

/// What a feed (one watch, or the files) tells the writer.
#[derive(Clone, Debug)]
pub enum Event {
    Apply(Arrival),
    /// The object as it last was, with the version of its removal.
    Delete(Arrival),
    /// A full list begins, and any unfinished one is abandoned.
    Reset,
    /// The list is complete: what it didn't bring is gone.
    Listed {
        /// The list's `resourceVersion` as a number, 0 if it has none.
        version: u64,
    },
}

/// Events that one feed received together.
pub struct Batch {
    pub feed: usize,
    pub events: Vec<Event>,
    pub received: Instant,
}
