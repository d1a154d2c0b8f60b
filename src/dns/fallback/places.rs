//! The bounds on relayed queries in flight.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use hickory_proto::op::Query;

use super::Ending;

/// Each holds a socket.
pub const MAX_IN_FLIGHT: usize = 1024;
/// A question that goes round a loop which the checks can't see, such as one for a single reverse
/// zone, takes a place on each round. This leaves places for the others.
const MAX_OF_ONE_QUESTION: usize = 128;

#[derive(Default)]
pub struct Places(Mutex<State>);

#[derive(Default)]
struct State {
    limit: usize,
    taken: usize,
    by_question: HashMap<Query, usize>,
}

/// Free again when dropped.
pub struct Place {
    places: Arc<Places>,
    question: Query,
}

impl Places {
    pub fn set_limit(&self, limit: usize) {
        self.lock().limit = limit;
    }

    pub fn take(self: &Arc<Self>, question: &Query) -> Result<Place, Ending> {
        let mut state = self.lock();
        if state.taken >= state.limit {
            return Err(Ending::Overloaded);
        }
        let of_this_question = state.by_question.entry(question.clone()).or_default();
        if *of_this_question >= MAX_OF_ONE_QUESTION {
            return Err(Ending::Overloaded);
        }
        *of_this_question += 1;
        state.taken += 1;
        Ok(Place { places: self.clone(), question: question.clone() })
    }

    pub fn taken(&self) -> usize {
        self.lock().taken
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut state = self.places.lock();
        state.taken -= 1;
        match state.by_question.get_mut(&self.question) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(state.by_question.remove(&self.question)),
        }
    }
}
