//! Objects from a file or a folder, followed as they are edited.

mod document;
mod object_file;
mod source;
mod subfolders;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::ingest::feed::{Fault, Feed};
use crate::model::event::Event;
use crate::model::object::Arrival;
use crate::util::text::printable;
use source::Source;

pub use document::parse;

/// Polling, unlike inotify, also sees a ConfigMap's symlink swap and network file systems.
const POLL: Duration = Duration::from_millis(100);

pub struct Files {
    source: Source,
    /// What `open` read.
    objects: Vec<Arrival>,
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        let (source, objects) = Source::open(path)?;
        Ok(Self { source, objects })
    }

    /// What `open` read, for a caller that doesn't follow the files.
    pub fn into_list(self) -> Vec<Event> {
        as_list(self.objects)
    }

    /// Sends the objects to the feed, and again after each edit. Never returns.
    pub async fn follow(self, feed: Feed) {
        feed.send(as_list(self.objects)).await;
        let path = printable(&self.source.path.to_string_lossy());
        let source = Arc::new(Mutex::new(self.source));
        let mut failure = None;
        loop {
            if failure.is_none() {
                feed.status.mark_current(Instant::now());
            }
            tokio::time::sleep(POLL).await;
            match look(source.clone()).await {
                Ok(None) => {}
                Ok(Some(objects)) => {
                    info!(%path, objects = objects.len(), "reloaded the objects");
                    feed.send(as_list(objects)).await;
                    failure = None;
                }
                Err(error) => {
                    let cause = printable(&format!("{error:#}"));
                    // Only an I/O error is tried again with no edit, so only that could flood the log.
                    let is_repeat = error.is::<io::Error>() && failure.as_ref() == Some(&cause);
                    if !is_repeat {
                        warn!(%cause, "keeping the last good state");
                    }
                    feed.status.mark_failed(Fault::Unreadable, cause.clone());
                    failure = Some(cause);
                }
            }
        }
    }
}

/// Runs [`Source::look`] on another thread, since this one is shared with the zone's writer.
async fn look(source: Arc<Mutex<Source>>) -> Result<Option<Vec<Arrival>>> {
    let look = move || source.lock().unwrap_or_else(PoisonError::into_inner).look();
    tokio::task::spawn_blocking(look).await?
}

pub fn as_list(objects: Vec<Arrival>) -> Vec<Event> {
    let objects = objects.into_iter().map(Event::Apply);
    [Event::Reset].into_iter().chain(objects).chain([Event::Listed { version: 0 }]).collect()
}
