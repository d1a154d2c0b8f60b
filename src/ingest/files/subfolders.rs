//! The object files below a folder's top level, as `must-gather` leaves them.
//!
//! They lie among logs and other programs' files, so each is read by itself: one that is broken,
//! or that never stops changing, is left out and holds up no other.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use foldhash::HashSet;
use tracing::{debug, warn};
use walkdir::{DirEntry, WalkDir};

use super::object_file::{self, Stamp};
use crate::model::object::Arrival;
use crate::util::text::printable;

/// The pause after a walk, in multiples of its length, so that a big tree takes 5% of a CPU.
const PAUSE_PER_WALK: u32 = 19;
const MAX_WARNINGS_AT_ONCE: usize = 10;

pub struct Subfolders {
    root: PathBuf,
    files: BTreeMap<PathBuf, File>,
    next_walk: Instant,
}

#[derive(Default)]
struct File {
    /// Its stamp at the last walk.
    seen: Option<Stamp>,
    state: State,
    /// From the last good read.
    objects: Vec<Arrival>,
}

/// How far the reading of a file has come since its stamp last changed.
#[derive(Default, PartialEq)]
enum State {
    #[default]
    Unread,
    /// It failed in a way that may pass with no edit, and that has been reported.
    Retrying,
    /// It gave its objects, or an error that only an edit can mend.
    Read,
}

impl Subfolders {
    pub fn open(root: &Path) -> Self {
        let mut subfolders =
            Self { root: root.into(), files: BTreeMap::new(), next_walk: Instant::now() };
        // A file is read once two walks have seen the same stamp.
        subfolders.walk();
        subfolders.walk();
        subfolders
    }

    /// In the order of their paths.
    pub fn objects(&self) -> Vec<Arrival> {
        self.files.values().flat_map(|file| file.objects.iter().cloned()).collect()
    }

    /// Returns whether the objects changed.
    pub fn refresh(&mut self) -> bool {
        Instant::now() >= self.next_walk && self.walk()
    }

    /// Returns whether the objects changed.
    fn walk(&mut self) -> bool {
        let started = Instant::now();
        // The walk only adds files. One is dropped when it can't be found by its own path, so a
        // folder that can't be listed just now loses none.
        for path in object_files_below(&self.root) {
            self.files.entry(path).or_default();
        }
        let stamps: Vec<_> = self.files.keys().map(|path| Stamp::of(path).ok()).collect();
        self.next_walk = Instant::now() + started.elapsed() * PAUSE_PER_WALK;

        let mut has_changed = false;
        let mut causes = Vec::new();
        for (file, stamp) in self.files.values_mut().zip(stamps) {
            match file.update(stamp) {
                Ok(changed) => has_changed |= changed,
                Err(error) => causes.push(printable(&format!("{error:#}"))),
            }
        }
        self.files.retain(|_, file| file.seen.is_some());
        report_skipped(&causes);
        has_changed
    }
}

impl File {
    /// Takes the file's latest stamp, and reads it if it is at rest. Returns whether its objects
    /// changed, or its first error since it was edited.
    fn update(&mut self, stamp: Option<Stamp>) -> Result<bool> {
        let previous = std::mem::replace(&mut self.seen, stamp);
        let Some(stamp) = &self.seen else { return Ok(!self.objects.is_empty()) };
        if previous != self.seen {
            self.state = State::Unread;
            return Ok(false);
        }
        // `kubectl get ... > file` empties the file long before it fills it.
        if self.state == State::Read || stamp.len == 0 {
            return Ok(false);
        }
        match object_file::read(&stamp.path) {
            // It changed during the read, so a later walk reads it again.
            Ok(_) if Stamp::of(&stamp.path).ok() != self.seen => Ok(false),
            Ok(objects) => {
                let has_changed = objects != self.objects;
                self.objects = objects;
                self.state = State::Read;
                Ok(has_changed)
            }
            Err(error) => {
                let is_news = self.state == State::Unread;
                self.state = if error.is::<io::Error>() { State::Retrying } else { State::Read };
                if is_news { Err(error) } else { Ok(false) }
            }
        }
    }
}

fn report_skipped(causes: &[String]) {
    let (first, rest) = causes.split_at(causes.len().min(MAX_WARNINGS_AT_ONCE));
    first.iter().for_each(|cause| warn!(%cause, "skipping a file"));
    rest.iter().for_each(|cause| debug!(%cause, "skipping a file"));
    if !rest.is_empty() {
        warn!(files = rest.len(), "skipping more files, which --log-level debug names");
    }
}

/// A link to a folder is followed, since a ConfigMap mount's subfolders are links. But no link
/// leads the walk out of `root`, or into any folder twice.
fn object_files_below(root: &Path) -> Vec<PathBuf> {
    let Ok(real_root) = root.canonicalize() else { return Vec::new() };
    let is_inside =
        |path: &Path| path.canonicalize().is_ok_and(|real| real.starts_with(&real_root));
    let mut entered = HashSet::default();
    let is_wanted = |entry: &DirEntry| {
        if !entry.file_type().is_dir() {
            return entry.depth() > 1 && object_file::has_fitting_name(entry.path());
        }
        let is_allowed = entry.depth() == 0
            || (!object_file::is_hidden(entry.path())
                && (!entry.path_is_symlink() || is_inside(entry.path())));
        is_allowed && entry.metadata().is_ok_and(|dir| entered.insert((dir.dev(), dir.ino())))
    };
    let walk = WalkDir::new(root).follow_links(true).into_iter().filter_entry(is_wanted);
    walk.flatten().filter(|entry| entry.file_type().is_file()).map(DirEntry::into_path).collect()
}
