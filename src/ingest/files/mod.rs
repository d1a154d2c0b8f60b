//! Objects from a file or a folder, followed as they are edited.

mod document;
mod object_file;
mod polling;
mod subfolders;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use crate::ingest::feed::{Fault, Feed};
use crate::model::event::Event;
use crate::model::object::{Arrival, Kind, ObjectId};
use crate::util::text::printable;
use object_file::Stamp;
use polling::{Attempt, Polling};
use subfolders::Subfolders;

pub use document::parse;

/// Polling, unlike inotify, also sees a ConfigMap's symlink swap and network file systems.
const POLL: Duration = Duration::from_millis(100);
/// Far longer than the largest file takes.
const READ_LIMIT: Duration = Duration::from_secs(600);

pub struct Files {
    path: PathBuf,
    /// The top level's files as they were when last read well. `None` for a pipe, which is read once.
    loaded: Option<Vec<Stamp>>,
    /// `None` unless the path is a folder.
    subfolders: Option<Arc<Mutex<Subfolders>>>,
    /// What `open` read, until it is handed on.
    objects: Vec<Arrival>,
    /// Whether the last good read gave any objects.
    had_objects: bool,
}

/// The result of a good read.
struct Reloaded {
    stamps: Vec<Stamp>,
    objects: Vec<Arrival>,
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        let stamps = stamps(path)?;
        let top_level = load(&stamps)?;
        let subfolders = path.is_dir().then(|| Subfolders::open(path));
        let below = subfolders.as_ref().map(Subfolders::objects).unwrap_or_default();
        let objects = combine(top_level, below);
        Ok(Self {
            path: path.into(),
            loaded: (path.is_file() || path.is_dir()).then_some(stamps),
            subfolders: subfolders.map(|subfolders| Arc::new(Mutex::new(subfolders))),
            had_objects: !objects.is_empty(),
            objects,
        })
    }

    /// What `open` read, for a caller that doesn't follow the files.
    pub fn into_list(self) -> Vec<Event> {
        as_list(self.objects)
    }

    /// Sends the objects to the feed, and again after each edit. Never returns.
    pub async fn follow(mut self, feed: Feed) {
        feed.send(as_list(std::mem::take(&mut self.objects))).await;
        let mut polling = Polling::new(self.loaded.clone());
        let mut is_current = true;
        loop {
            if is_current {
                feed.status.mark_current(Instant::now());
            }
            tokio::time::sleep(POLL).await;
            let Some(loaded) = self.loaded.clone() else { continue };
            if self.refresh_subfolders().await {
                polling.note_other_change();
            }
            let Some(attempt) = polling.look(stamps(&self.path).ok()) else { continue };
            match self.read_again(loaded).await {
                // The files changed during the read. The next look sees that, and tries again.
                Ok(None) => {}
                Ok(Some(reloaded)) => {
                    self.deliver(reloaded, &feed).await;
                    is_current = true;
                }
                Err(error) => {
                    report_failure(&error, attempt, &feed);
                    if error.is::<io::Error>() {
                        polling.retry_later();
                    }
                    is_current = false;
                }
            }
        }
    }

    /// Runs [`reload`] on another thread, since this one is shared with the zone's writer.
    async fn read_again(&self, loaded: Vec<Stamp>) -> Result<Option<Reloaded>> {
        let path = self.path.clone();
        let subfolders = self.subfolders.clone();
        let had_objects = self.had_objects;
        let reading = tokio::task::spawn_blocking(move || {
            let below = subfolders.map(|subfolders| lock(&subfolders).objects());
            reload(&path, &loaded, below.unwrap_or_default(), had_objects)
        });
        let finished = timeout(READ_LIMIT, reading).await.map_err(io::Error::from)?;
        finished?
    }

    async fn deliver(&mut self, reloaded: Reloaded, feed: &Feed) {
        let Reloaded { stamps, objects } = reloaded;
        let path = printable(&self.path.to_string_lossy());
        info!("reloaded {} objects from {path}", objects.len());
        self.loaded = Some(stamps);
        self.had_objects = !objects.is_empty();
        feed.send(as_list(objects)).await;
    }

    /// Returns whether their objects changed.
    async fn refresh_subfolders(&self) -> bool {
        let Some(subfolders) = self.subfolders.clone() else { return false };
        tokio::task::spawn_blocking(move || lock(&subfolders).refresh()).await.unwrap_or(false)
    }
}

/// Counts every failure, but doesn't log a retry that fails as the last attempt did.
fn report_failure(error: &anyhow::Error, attempt: Attempt, feed: &Feed) {
    let cause = printable(&format!("{error:#}"));
    let is_repeat =
        attempt == Attempt::Retry && feed.status.progress().failure.as_ref() == Some(&cause);
    if !is_repeat {
        warn!("keeping the last good state: {cause}");
    }
    feed.status.mark_failed(Fault::Unreadable, cause);
}

fn lock(subfolders: &Mutex<Subfolders>) -> MutexGuard<'_, Subfolders> {
    subfolders.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn as_list(objects: Vec<Arrival>) -> Vec<Event> {
    let objects = objects.into_iter().map(Event::Apply);
    [Event::Reset].into_iter().chain(objects).chain([Event::Listed { version: 0 }]).collect()
}

/// Reads the top level, and adds the objects from `below` it. `loaded` and `had_objects` tell of
/// the last good read. Returns `None` if the files changed while they were being read.
fn reload(
    path: &Path,
    loaded: &[Stamp],
    below: Vec<Arrival>,
    had_objects: bool,
) -> Result<Option<Reloaded>> {
    let before = stamps(path)?;
    // `kubectl get ... > file` empties the file long before it fills it.
    let had_content = |file: &Stamp| loaded.iter().any(|old| old.path == file.path && old.len > 0);
    if let Some(file) = before.iter().find(|file| file.len == 0 && had_content(file)) {
        bail!("{} is empty; to serve nothing from it, write a comment in it", file.path.display());
    }
    if before.is_empty() && below.is_empty() && (had_objects || !loaded.is_empty()) {
        bail!(
            "{} has no files left; to serve nothing, leave one with a comment in it",
            path.display()
        );
    }
    let objects = load(&before);
    if stamps(path)? != before {
        return Ok(None);
    }
    Ok(Some(Reloaded { stamps: before, objects: combine(objects?, below) }))
}

/// The stamp of the file at `path`, or of each object file at the top level of that folder.
fn stamps(path: &Path) -> Result<Vec<Stamp>> {
    let unreadable = |path: &Path| {
        format!("can't read {} (check the path given to --from-file)", path.display())
    };
    let mut paths = vec![path.to_owned()];
    if path.is_dir() {
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
        paths = entries.with_context(|| unreadable(path))?;
        paths.retain(|path| object_file::has_fitting_name(path) && path.is_file());
        paths.sort();
    }
    paths.iter().map(|path| Stamp::of(path).with_context(|| unreadable(path))).collect()
}

fn load(files: &[Stamp]) -> Result<Vec<Arrival>> {
    let mut objects = Vec::new();
    for file in files {
        objects.extend(object_file::read(&file.path)?);
    }
    Ok(objects)
}

/// A backup in a subfolder must replace nothing, though its slices may have other names. So the top
/// level's copy of an object wins, and a namespace with slices there takes nothing from below.
fn combine(top_level: Vec<Arrival>, mut below: Vec<Arrival>) -> Vec<Arrival> {
    let slices = top_level.iter().filter(|arrival| arrival.id.kind == Kind::EndpointSlice);
    let complete: HashSet<&str> = slices.map(|slice| slice.id.key.namespace()).collect();
    below.retain(|arrival| !complete.contains(arrival.id.key.namespace()));
    let mut objects = newest_copies(below);
    objects.extend(newest_copies(top_level));
    objects.into_values().collect()
}

/// Of two copies of an object, the higher `resourceVersion` wins, then the later.
fn newest_copies(arrivals: Vec<Arrival>) -> HashMap<ObjectId, Arrival> {
    let mut objects: HashMap<ObjectId, Arrival> = HashMap::default();
    for arrival in arrivals {
        if objects.get(&arrival.id).is_none_or(|earlier| earlier.version <= arrival.version) {
            objects.insert(arrival.id.clone(), arrival);
        }
    }
    objects
}
