//! The folders of `src/` are layers, and each uses only those below it.

use std::fs;

use walkdir::WalkDir;

use crate::support::shipped;

/// The lowest first, as in docs/architecture.md.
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
