//! Puts snippets, and the files that we were shown, in place of each `import`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

use super::input::Input;
use super::syntax::{Stanza, parse};
use crate::tools::wiring::Platform;
use crate::util::text::printable;

const MAX_DEPTH: usize = 32;
const MAX_STANZAS: usize = 200_000;

struct Importer<'a> {
    input: &'a Input,
    snippets: BTreeMap<String, Vec<Stanza>>,
    stanzas_seen: usize,
}

/// The server blocks. An import of files that we weren't shown stays where it is.
pub fn expanded(input: &Input) -> Result<Vec<Stanza>> {
    let mut importer = Importer { input, snippets: BTreeMap::new(), stanzas_seen: 0 };
    importer.expand(parse(&input.text)?, 0, false)
}

impl Importer<'_> {
    fn expand(
        &mut self,
        stanzas: Vec<Stanza>,
        depth: usize,
        imported: bool,
    ) -> Result<Vec<Stanza>> {
        let mut expanded = Vec::new();
        for mut stanza in stanzas {
            self.stanzas_seen += 1;
            ensure!(
                depth < MAX_DEPTH && self.stanzas_seen < MAX_STANZAS,
                "{}: `import` never ends; remove the cycle",
                stanza.place()
            );
            let snippet = stanza.name().strip_prefix('(').and_then(|name| name.strip_suffix(')'));
            if let Some(name) = snippet.filter(|_| stanza.body.is_some()) {
                self.snippets.insert(name.into(), stanza.children().to_vec());
            } else if let Some(contents) = self.contents(&stanza)? {
                expanded.extend(self.expand(contents, depth + 1, true)?);
            } else {
                stanza.body_start = stanza.body_start.filter(|_| !imported);
                let body = stanza.body.take();
                stanza.body =
                    body.map(|body| self.expand(body, depth + 1, imported)).transpose()?;
                expanded.push(stanza);
            }
        }
        Ok(expanded)
    }

    /// What an `import` stands for. `None` for any other stanza, and for files that we weren't
    /// shown.
    fn contents(&self, stanza: &Stanza) -> Result<Option<Vec<Stanza>>> {
        let Some(target) = stanza.args().next().filter(|_| stanza.name() == "import") else {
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
        let is_known = self.input.config_map(Platform::Aks).is_some() && target.contains("custom/");
        let mut contents = is_known.then(Vec::new);
        for (name, text) in self.input.files.iter().filter(|(name, _)| matches(name)) {
            let mut stanzas = parse(text).with_context(|| format!("key {}", printable(name)))?;
            note_key(&mut stanzas, name);
            contents.get_or_insert_with(Vec::new).extend(stanzas);
        }
        Ok(contents)
    }
}

fn note_key(stanzas: &mut [Stanza], key: &str) {
    for stanza in stanzas {
        stanza.key = Some(key.into());
        note_key(stanza.body.as_deref_mut().unwrap_or_default(), key);
    }
}
