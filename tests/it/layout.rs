//! The folders of `src/` are layers, and each uses only those below it. Nor do the files
//! of a folder import each other in a circle.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use crate::support::shipped;

/// The lowest first, as in CONTRIBUTING.md.
const LAYERS: [&str; 8] = ["util", "model", "zone", "ingest", "dns", "ops", "tools", "cli"];

#[test]
fn imports_point_one_way_and_only_the_top_layer_sees_clap() {
    for (level, layer) in LAYERS.iter().enumerate().take(LAYERS.len() - 1) {
        let higher = LAYERS[level + 1..].iter().map(|name| format!("crate::{name}"));
        let forbidden: Vec<String> = higher.chain(["clap::".into()]).collect();
        for entry in WalkDir::new(shipped("src").join(layer)) {
            let entry = entry.unwrap();
            if entry.file_type().is_file() {
                let source = fs::read_to_string(entry.path()).unwrap();
                let used = forbidden.iter().find(|path| source.contains(*path));
                assert_eq!(used, None, "{}", entry.path().display());
            }
        }
    }
}

/// For each file of a folder, the words of its `use super::` statements.
fn imports_from_beside(folder: &Path) -> BTreeMap<String, Vec<String>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let imports = paths.filter(|path| path.is_file()).map(|path| {
        let source = fs::read_to_string(&path).unwrap();
        let statements = source.split("\nuse super::").skip(1).flat_map(|s| s.split(';').next());
        let words = statements.flat_map(|s| s.split(|c: char| !c.is_alphanumeric() && c != '_'));
        (path.file_stem().unwrap().display().to_string(), words.map(str::to_owned).collect())
    });
    imports.collect()
}

#[test]
fn the_files_of_a_folder_import_each_other_in_no_circle() {
    let entries = WalkDir::new(shipped("src/dns")).into_iter().map(Result::unwrap);
    for folder in entries.filter(|entry| entry.file_type().is_dir()) {
        let mut files = imports_from_beside(folder.path());
        // Take away each file that imports none of the others. Only a circle can stop that.
        while let Some((leaf, _)) =
            files.iter().find(|(_, words)| !words.iter().any(|word| files.contains_key(word)))
        {
            files.remove(&leaf.clone());
        }
        assert!(files.is_empty(), "a circle in {:?}, among {:?}", folder.path(), files.keys());
    }
}
