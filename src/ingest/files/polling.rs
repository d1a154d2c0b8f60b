//! Decides when the files are read again, from how their stamps change between looks.

use std::time::Duration;

use tokio::time::Instant;

use super::object_file::Stamp;

/// A read may fail for a reason that passes with no edit, such as a lack of file descriptors.
const RETRY_READ_AFTER: Duration = Duration::from_secs(2);

/// The stamps of the top level's files. `None` if they couldn't be listed.
type Look = Option<Vec<Stamp>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Attempt {
    /// The files have changed since the last attempt.
    First,
    /// They haven't, but that attempt failed in a way that may pass.
    Retry,
}

pub struct Polling {
    last_look: Look,
    /// The look that led to the last attempt.
    tried: Look,
    retry_at: Option<Instant>,
}

impl Polling {
    pub fn new(loaded: Look) -> Self {
        Self { last_look: loaded.clone(), tried: loaded, retry_at: None }
    }

    /// Takes the latest look, and returns the attempt to make now, if one is due.
    pub fn look(&mut self, look: Look) -> Option<Attempt> {
        // Wait for two equal looks, so as not to read a file that is being written.
        if look != self.last_look {
            self.last_look = look;
            return None;
        }
        let attempt = if look != self.tried {
            Attempt::First
        } else if self.retry_at.is_some_and(|at| Instant::now() >= at) {
            Attempt::Retry
        } else {
            return None;
        };
        self.tried = look;
        self.retry_at = None;
        Some(attempt)
    }

    /// Asks for a read because of a change that the stamps don't show, as in a subfolder.
    pub fn note_other_change(&mut self) {
        self.tried = None;
    }

    pub fn retry_later(&mut self) {
        self.retry_at = Some(Instant::now() + RETRY_READ_AFTER);
    }
}
