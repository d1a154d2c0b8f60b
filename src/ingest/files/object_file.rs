//! One object file: whether it is one, whether it changed, and what it holds.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::document::parse;
use crate::model::object::Arrival;
use crate::util::text::{self, printable};

const MAX_FILE_MIB: u64 = 1024;

/// Changes whenever a file is written or replaced.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    pub path: PathBuf,
    pub len: u64,
    inode: u64,
    /// The inode's change time, in seconds and nanoseconds. Unlike the modification time, no tool
    /// can set it back.
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> io::Result<Self> {
        let file = fs::metadata(path)?;
        Ok(Self {
            path: path.into(),
            len: file.len(),
            inode: file.ino(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

/// Hidden names are editors' scratch files and a ConfigMap mount's own folders.
pub fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub fn has_fitting_name(path: &Path) -> bool {
    let ending = path.extension().unwrap_or_default();
    !is_hidden(path)
        && ["yaml", "yml", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known))
}

/// An error, and each object's problem, names the file.
pub fn read(path: &Path) -> Result<Vec<Arrival>> {
    let name = path.display().to_string();
    let parsed = text::read(path, MAX_FILE_MIB).and_then(|text| parse(&text));
    let mut objects = parsed.with_context(|| name.clone())?;
    for problem in objects.iter_mut().filter_map(|arrival| arrival.problem.as_mut()) {
        *problem = format!("{problem} (in {})", printable(&name)).into();
    }
    Ok(objects)
}
