//! Waiting for a condition, with a deadline.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// Long enough for an API server to start on a small, busy machine.
pub const STARTUP: Duration = Duration::from_secs(120);
/// How long a running program may take to notice a change.
pub const CHANGE: Duration = Duration::from_secs(20);

/// The pause between attempts doubles from the first to the longest. A quick condition is seen at
/// once, and a slow one doesn't take the CPU from the programs that it waits for.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Retries until `attempt` succeeds, for at most [`CHANGE`].
#[track_caller]
pub fn until<T, E: Display>(what: &str, attempt: impl FnMut() -> Result<T, E>) -> T {
    within(CHANGE, what, attempt)
}

/// Retries until `attempt` succeeds. Past `limit`, panics with its last error.
#[track_caller]
pub fn within<T, E: Display>(
    limit: Duration,
    what: &str,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> T {
    let deadline = Instant::now() + limit;
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) if Instant::now() >= deadline => {
                panic!("waited {limit:?} for {what}: {last}")
            }
            Err(_) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
