//! A Corefile as a tree. Server blocks, directives and their options all have one shape.

use anyhow::{Context, Result, bail, ensure};

use crate::util::text::printable;

const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// As they were written, quotes included.
    pub words: Vec<String>,
    pub body: Option<Vec<Entry>>,
    pub line: usize,
    /// The byte after the opening brace. An imported entry has none, being in another place.
    pub body_start: Option<usize>,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.values().next().unwrap_or_default()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| word.trim_matches('"'))
    }

    pub fn args(&self) -> impl Iterator<Item = &str> {
        self.values().skip(1)
    }

    pub fn children(&self) -> &[Entry] {
        self.body.as_deref().unwrap_or_default()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &Entry> {
        self.children().iter().filter(move |child| child.name() == name)
    }

    /// For a message.
    pub fn place(&self) -> String {
        format!("line {}: `{}`", self.line, printable(&self.words.join(" ")))
    }

    pub fn render(&self, depth: usize) -> String {
        let indent = "    ".repeat(depth);
        let head = self.words.join(" ");
        let Some(body) = &self.body else { return format!("{indent}{head}\n") };
        let body: String = body.iter().map(|child| child.render(depth + 1)).collect();
        format!("{indent}{head} {{\n{body}{indent}}}\n")
    }
}

/// CoreDNS fills these in from its own environment, which we can't see.
pub fn has_variable(word: &str) -> bool {
    word.contains("{$") || word.contains("{%")
}

struct Token<'a> {
    text: &'a str,
    line: usize,
    starts_line: bool,
    end: usize,
}

pub fn parse(text: &str) -> Result<Vec<Entry>> {
    entries(&mut tokens(text)?.into_iter(), 0)
}

fn entries(tokens: &mut std::vec::IntoIter<Token>, depth: usize) -> Result<Vec<Entry>> {
    ensure!(depth < MAX_DEPTH, "braces nest deeper than {MAX_DEPTH} levels; close them");
    let mut found: Vec<Entry> = Vec::new();
    while let Some(Token { text, line, starts_line, end }) = tokens.next() {
        let open = found.last_mut().filter(|entry| entry.body.is_none());
        match (text, open) {
            ("}", _) if depth > 0 => return Ok(found),
            ("{", Some(entry)) => {
                entry.body_start = Some(end);
                entry.body = Some(entries(tokens, depth + 1)?);
            }
            ("{" | "}", _) => bail!("line {line}: this `{text}` belongs to nothing; remove it"),
            (_, Some(entry)) if !starts_line || (depth == 0 && ends_in_comma(entry)) => {
                entry.words.push(text.into());
            }
            _ => found.push(Entry { words: vec![text.into()], line, ..Entry::default() }),
        }
    }
    ensure!(depth == 0, "a `{{` is never closed; give the whole Corefile");
    Ok(found)
}

/// A comma carries a server block's zones on to the next line.
fn ends_in_comma(entry: &Entry) -> bool {
    entry.words.last().is_some_and(|word| word.ends_with(','))
}

fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let mut found = Vec::new();
    let mut rest = text;
    let mut line = 1;
    let mut starts_line = true;
    while let Some(first) = rest.chars().next() {
        let is_space = first.is_whitespace();
        let len = match first {
            _ if is_space => first.len_utf8(),
            '#' => rest.find('\n').unwrap_or(rest.len()),
            '"' => quoted_len(rest).with_context(|| format!("line {line}: close the quote"))?,
            _ => rest.find(|c: char| c.is_whitespace() || c == '#').unwrap_or(rest.len()),
        };
        let (piece, after) = rest.split_at(len);
        if !is_space && first != '#' {
            found.push(Token { text: piece, line, starts_line, end: text.len() - after.len() });
            starts_line = false;
        }
        starts_line |= first == '\n';
        line += piece.matches('\n').count();
        rest = after;
    }
    Ok(found)
}

fn quoted_len(text: &str) -> Option<usize> {
    let mut is_escaped = false;
    for (index, c) in text.char_indices().skip(1) {
        if c == '"' && !is_escaped {
            return Some(index + 1);
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    None
}
