//! What `--from-file` names. A file, or a folder's top level, is read whole or not at all.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use foldhash::{HashMap, HashSet};

use super::object_file::{self, Stamp};
use super::subfolders::Subfolders;
use crate::model::object::{Arrival, Kind, ObjectId};

/// A read may fail for a reason that passes with no edit, such as a lack of file descriptors.
const RETRY_READ_AFTER: Duration = Duration::from_secs(2);

pub struct Source {
    pub path: PathBuf,
    /// A pipe is read once.
    is_pipe: bool,
    subfolders: Subfolders,
    /// The top level's files at the last look. `None` if they couldn't be listed.
    seen: Option<Vec<Stamp>>,
    /// `None` until something changes.
    next_read: Option<Instant>,
    /// The top level's files at the last good read, and whether that gave any objects.
    loaded: Vec<Stamp>,
    had_objects: bool,
}

impl Source {
    pub fn open(path: &Path) -> Result<(Self, Vec<Arrival>)> {
        let loaded = stamps(path)?;
        let top_level = load(&loaded)?;
        let subfolders = Subfolders::open(path);
        let objects = combine(top_level, subfolders.objects());
        let source = Self {
            path: path.into(),
            is_pipe: !path.is_file() && !path.is_dir(),
            subfolders,
            seen: Some(loaded.clone()),
            next_read: None,
            loaded,
            had_objects: !objects.is_empty(),
        };
        Ok((source, objects))
    }

    /// Returns all the objects, if an edit has come to rest since the last look.
    pub fn look(&mut self) -> Result<Option<Vec<Arrival>>> {
        if self.is_pipe {
            return Ok(None);
        }
        let now = Instant::now();
        if self.subfolders.refresh() {
            self.next_read = Some(now);
        }
        let files = stamps(&self.path);
        // Wait for two equal looks, so as not to read a file that is being written.
        if files.as_ref().ok() != self.seen.as_ref() {
            self.seen = files.ok();
            self.next_read = Some(now);
            return Ok(None);
        }
        if self.next_read.take_if(|due| *due <= now).is_none() {
            return Ok(None);
        }
        let result = files.and_then(|files| self.reload(files));
        if result.as_ref().is_err_and(|error| error.is::<io::Error>()) {
            self.next_read = Some(Instant::now() + RETRY_READ_AFTER);
        }
        result
    }

    /// Returns `None` if the files changed during the read. The next look sees that too.
    fn reload(&mut self, files: Vec<Stamp>) -> Result<Option<Vec<Arrival>>> {
        // `kubectl get ... > file` empties the file long before it fills it.
        let had_content =
            |file: &Stamp| self.loaded.iter().any(|old| old.path == file.path && old.len > 0);
        if let Some(file) = files.iter().find(|file| file.len == 0 && had_content(file)) {
            let path = file.path.display();
            bail!("{path} is empty; to serve nothing from it, write a comment in it");
        }
        let below = self.subfolders.objects();
        if files.is_empty() && below.is_empty() && (self.had_objects || !self.loaded.is_empty()) {
            let path = self.path.display();
            bail!("{path} has no files left; to serve nothing, leave one with a comment in it");
        }
        let top_level = load(&files);
        if stamps(&self.path)? != files {
            return Ok(None);
        }
        let objects = combine(top_level?, below);
        self.loaded = files;
        self.had_objects = !objects.is_empty();
        Ok(Some(objects))
    }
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
