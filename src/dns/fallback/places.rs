//! The bounds on relayed queries in flight.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use hickory_proto::op::Query;
use tokio::sync::{Semaphore, SemaphorePermit};

/// Each query in flight may have a socket open.
pub const MAX_IN_FLIGHT: usize = 1024;
/// How many copies of one question are relayed at once. Further copies wait for a turn.
///
/// This ends a loop that the checks can't see, such as one for a single reverse zone. Each time
/// round, the question takes another turn, until it waits for itself and times out. An honest burst
/// of copies only waits a moment.
const TURNS_FOR_ONE_QUESTION: usize = 64;

#[derive(Default)]
pub struct Places(Mutex<State>);

#[derive(Default)]
struct State {
    limit: usize,
    taken: usize,
    turns: HashMap<Query, Turns>,
}

struct Turns {
    copies: usize,
    semaphore: Arc<Semaphore>,
}

/// One query's place among those in flight. It is free again when this is dropped.
pub struct InFlight {
    places: Arc<Places>,
    question: Query,
    turns: Arc<Semaphore>,
}

impl Places {
    pub fn set_limit(&self, limit: usize) {
        self.lock().limit = limit;
    }

    /// `None` if all are taken.
    pub fn take(self: &Arc<Self>, question: &Query) -> Option<InFlight> {
        let mut state = self.lock();
        if state.taken >= state.limit {
            return None;
        }
        state.taken += 1;
        let turns = state.turns.entry(question.clone()).or_insert_with(|| Turns {
            copies: 0,
            semaphore: Arc::new(Semaphore::new(TURNS_FOR_ONE_QUESTION)),
        });
        turns.copies += 1;
        Some(InFlight {
            places: self.clone(),
            question: question.clone(),
            turns: turns.semaphore.clone(),
        })
    }

    pub fn taken(&self) -> usize {
        self.lock().taken
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl InFlight {
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.turns.acquire().await.ok()
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut state = self.places.lock();
        state.taken -= 1;
        match state.turns.get_mut(&self.question) {
            Some(turns) if turns.copies > 1 => turns.copies -= 1,
            _ => drop(state.turns.remove(&self.question)),
        }
    }
}
