//! Puts snippets, and the files that we were shown, in place of each `import`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::input::Input;
use super::syntax::{Entry, parse};
use crate::util::text::printable;

const MAX_DEPTH: usize = 32;
const MAX_ENTRIES: usize = 200_000;

struct Importer<'a> {
    input: &'a Input,
    snippets: BTreeMap<String, Vec<Entry>>,
    entries_seen: usize,
}

/// The server blocks. An import of files that we weren't shown stays where it is.
pub fn expanded(input: &Input) -> Result<Vec<Entry>> {
    let mut importer = Importer { input, snippets: BTreeMap::new(), entries_seen: 0 };
    importer.expand(parse(&input.text)?, 0, false)
}

impl Importer<'_> {
    fn expand(&mut self, entries: Vec<Entry>, depth: usize, imported: bool) -> Result<Vec<Entry>> {
        let mut expanded = Vec::new();
        for mut entry in entries {
            self.entries_seen += 1;
            ensure!(
                depth < MAX_DEPTH && self.entries_seen < MAX_ENTRIES,
                "{}: `import` never ends; remove the cycle",
                entry.place()
            );
            let snippet = entry.name().strip_prefix('(').and_then(|name| name.strip_suffix(')'));
            if let Some(name) = snippet.filter(|_| entry.body.is_some()) {
                self.snippets.insert(name.into(), entry.children().to_vec());
            } else if let Some(contents) = self.contents(&entry)? {
                expanded.extend(self.expand(contents, depth + 1, true)?);
            } else {
                entry.body_start = entry.body_start.filter(|_| !imported);
                let body = entry.body.take();
                entry.body = body.map(|body| self.expand(body, depth + 1, imported)).transpose()?;
                expanded.push(entry);
            }
        }
        Ok(expanded)
    }

    fn contents(&self, entry: &Entry) -> Result<Option<Vec<Entry>>> {
        let Some(target) = entry.args().next().filter(|_| entry.name() == "import") else {
            return Ok(None);
        };
        if let Some(snippet) = self.snippets.get(target) {
            return Ok(Some(snippet.clone()));
        }
        let pattern = target.rsplit('/').next().unwrap_or(target);
        let matches = |name: &str| match pattern.split_once('*') {
            Some((start, end)) => name.starts_with(start) && name.ends_with(end),
            None => name == pattern,
        };
        let is_known = self.input.has_custom_folder && target.contains("custom/");
        let mut contents = is_known.then(Vec::new);
        for (name, text) in self.input.files.iter().filter(|(name, _)| matches(name)) {
            let entries = parse(text).with_context(|| printable(name))?;
            contents.get_or_insert_with(Vec::new).extend(entries);
        }
        Ok(contents)
    }
}
