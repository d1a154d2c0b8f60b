//! Objects from a file or a folder, followed as they are edited.

mod document;
mod object_file;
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
use subfolders::Subfolders;

pub use document::parse;

/// Polling, unlike inotify, also sees a ConfigMap's symlink swap and network file systems.
const POLL: Duration = Duration::from_millis(100);
/// A read may fail for a reason that passes with no edit, such as a lack of file descriptors.
const RETRY_READ_AFTER: Duration = Duration::from_secs(2);
/// Far longer than the largest file takes.
const READ_LIMIT: Duration = Duration::from_secs(600);

pub struct Files {
    path: PathBuf,
    /// The top level's files as they were when last read well. `None` for a pipe, which is read once.
    loaded: Option<Vec<Stamp>>,
    /// `None` unless the path is a folder.
    subfolders: Option<Arc<Mutex<Subfolders>>>,
    objects: Vec<Arrival>,
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        let stamps = stamps(path)?;
        let top_level = load(&stamps)?;
        let subfolders = path.is_dir().then(|| Subfolders::open(path));
        let below = subfolders.as_ref().map(Subfolders::objects).unwrap_or_default();
        Ok(Self {
            path: path.into(),
            loaded: (path.is_file() || path.is_dir()).then_some(stamps),
            subfolders: subfolders.map(|subfolders| Arc::new(Mutex::new(subfolders))),
            objects: combine(top_level, below),
        })
    }

    /// What was read, for one look.
    pub fn into_list(self) -> Vec<Event> {
        as_list(self.objects)
    }

    /// Never returns.
    pub async fn follow(mut self, feed: Feed) {
        let mut had_objects = !self.objects.is_empty();
        feed.send(as_list(std::mem::take(&mut self.objects))).await;
        let mut seen = self.loaded.clone();
        let mut tried = self.loaded.clone();
        let mut is_good = true;
        let mut retry_at = None;
        loop {
            if is_good {
                feed.status.mark_current(Instant::now());
            }
            tokio::time::sleep(POLL).await;
            let Some(loaded) = self.loaded.clone() else { continue };
            if self.refresh_subfolders().await {
                tried = None;
            }
            let now = stamps(&self.path).ok();
            let is_retry = tried == now;
            let is_due = !is_retry || retry_at.is_some_and(|at| Instant::now() >= at);
            // Wait for two equal looks, so as not to read a file that is being written.
            if std::mem::replace(&mut seen, now.clone()) != now || !is_due {
                continue;
            }
            tried = now;
            retry_at = None;
            let path = self.path.clone();
            let subfolders = self.subfolders.clone();
            let reading = tokio::task::spawn_blocking(move || {
                let below = subfolders.map(|subfolders| lock(&subfolders).objects());
                reload(&path, &loaded, below.unwrap_or_default(), had_objects)
            });
            let result = async { timeout(READ_LIMIT, reading).await.map_err(io::Error::from)?? };
            match result.await {
                // The next look will differ, and try again.
                Ok(None) => {}
                Ok(Some((stamps, objects))) => {
                    info!(
                        "reloaded {} objects from {}",
                        objects.len(),
                        printable(&self.path.to_string_lossy())
                    );
                    self.loaded = Some(stamps);
                    is_good = true;
                    had_objects = !objects.is_empty();
                    feed.send(as_list(objects)).await;
                }
                Err(error) => {
                    let cause = printable(&format!("{error:#}"));
                    let is_repeat =
                        is_retry && feed.status.progress().failure == Some(cause.clone());
                    if !is_repeat {
                        warn!("keeping the last good state: {cause}");
                    }
                    retry_at = error.is::<io::Error>().then(|| Instant::now() + RETRY_READ_AFTER);
                    feed.status.mark_failed(Fault::Unreadable, cause);
                    is_good = false;
                }
            }
        }
    }

    /// Returns whether their objects changed.
    async fn refresh_subfolders(&self) -> bool {
        let Some(subfolders) = self.subfolders.clone() else { return false };
        tokio::task::spawn_blocking(move || lock(&subfolders).refresh()).await.unwrap_or(false)
    }
}

fn lock(subfolders: &Mutex<Subfolders>) -> MutexGuard<'_, Subfolders> {
    subfolders.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn as_list(objects: Vec<Arrival>) -> Vec<Event> {
    let objects = objects.into_iter().map(Event::Apply);
    [Event::Reset].into_iter().chain(objects).chain([Event::Listed { version: 0 }]).collect()
}

/// `None` if the files changed while they were being read.
fn reload(
    path: &Path,
    loaded: &[Stamp],
    below: Vec<Arrival>,
    had_objects: bool,
) -> Result<Option<(Vec<Stamp>, Vec<Arrival>)>> {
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
    Ok(Some((before, combine(objects?, below))))
}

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

/// A backup in a subfolder must replace nothing, though its slices may have other names. So the
/// top level's copy of an object stands, and a namespace with slices there takes nothing from below.
fn combine(top_level: Vec<Arrival>, mut below: Vec<Arrival>) -> Vec<Arrival> {
    let slices = top_level.iter().filter(|arrival| arrival.id.kind == Kind::EndpointSlice);
    let complete: HashSet<&str> = slices.map(|slice| slice.id.key.namespace()).collect();
    below.retain(|arrival| !complete.contains(arrival.id.key.namespace()));
    let mut objects = newest_copies(below);
    objects.extend(newest_copies(top_level));
    objects.into_values().collect()
}

/// Of two copies of an object, the higher `resourceVersion` stands, then the later.
fn newest_copies(arrivals: Vec<Arrival>) -> HashMap<ObjectId, Arrival> {
    let mut objects: HashMap<ObjectId, Arrival> = HashMap::default();
    for arrival in arrivals {
        if objects.get(&arrival.id).is_none_or(|earlier| earlier.version <= arrival.version) {
            objects.insert(arrival.id.clone(), arrival);
        }
    }
    objects
}
