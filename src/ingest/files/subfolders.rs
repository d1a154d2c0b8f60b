//! The object files below a folder's top level, as `must-gather` leaves them.
//!
//! They lie among logs and other programs' files, so each is read by itself: one that is broken,
//! or that never stops changing, is left out and holds up no other.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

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
    /// Its stamp when it last gave its objects, or an error that only an edit can mend.
    read: Option<Stamp>,
    /// Its stamp when it last failed, so that one state of it is warned of once.
    reported: Option<Stamp>,
    /// From the last good read.
    objects: Vec<Arrival>,
}

impl Subfolders {
    pub fn open(root: &Path) -> Self {
        let mut subfolders =
            Self { root: root.into(), files: BTreeMap::new(), next_walk: Instant::now() };
        subfolders.walk();
        subfolders.read_files_at_rest(|_| true);
        subfolders
    }

    /// In the order of their paths.
    pub fn objects(&self) -> Vec<Arrival> {
        self.files.values().flat_map(|file| file.objects.iter().cloned()).collect()
    }

    /// Returns whether the objects changed.
    pub fn refresh(&mut self) -> bool {
        if Instant::now() < self.next_walk {
            return false;
        }
        let Walk { changing, lost_objects } = self.walk();
        let has_new_objects = self.read_files_at_rest(|path| !changing.contains(path));
        lost_objects || has_new_objects
    }

    fn walk(&mut self) -> Walk {
        let started = Instant::now();
        let mut changing = HashSet::default();
        let mut lost_objects = false;
        // The walk only adds files. One is dropped when it can't be found by its own path, so a
        // folder that can't be listed just now loses none.
        for path in object_files_below(&self.root) {
            self.files.entry(path).or_default();
        }
        self.files.retain(|path, file| {
            let stamp = Stamp::of(path).ok();
            if stamp != file.seen {
                changing.insert(path.clone());
            }
            file.seen = stamp;
            lost_objects |= file.seen.is_none() && !file.objects.is_empty();
            file.seen.is_some()
        });
        self.next_walk = Instant::now() + started.elapsed() * PAUSE_PER_WALK;
        Walk { changing, lost_objects }
    }

    /// Returns whether the objects changed.
    fn read_files_at_rest(&mut self, is_at_rest: impl Fn(&Path) -> bool) -> bool {
        let mut has_changed = false;
        let mut causes = Vec::new();
        for (path, file) in &mut self.files {
            // `kubectl get ... > file` empties the file long before it fills it.
            let has_content = file.seen.as_ref().is_some_and(|stamp| stamp.len > 0);
            if file.read == file.seen || !has_content || !is_at_rest(path) {
                continue;
            }
            match object_file::read(path) {
                // It changed during the read, so a later walk reads it again.
                Ok(_) if Stamp::of(path).ok() != file.seen => {}
                Ok(objects) => {
                    has_changed |= objects != file.objects;
                    file.objects = objects;
                    file.read = file.seen.clone();
                }
                Err(error) => {
                    if !error.is::<io::Error>() {
                        file.read = file.seen.clone();
                    }
                    if file.reported != file.seen {
                        causes.push(printable(&format!("{error:#}")));
                    }
                    file.reported = file.seen.clone();
                }
            }
        }
        report_skipped(&causes);
        has_changed
    }
}

struct Walk {
    /// The files that are new, or differ from the last walk.
    changing: HashSet<PathBuf>,
    /// A file that held objects is gone.
    lost_objects: bool,
}

fn report_skipped(causes: &[String]) {
    let (first, rest) = causes.split_at(causes.len().min(MAX_WARNINGS_AT_ONCE));
    first.iter().for_each(|cause| warn!("skipping {cause}"));
    rest.iter().for_each(|cause| debug!("skipping {cause}"));
    if !rest.is_empty() {
        warn!("skipping {} more files, which --log-level debug names", rest.len());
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
