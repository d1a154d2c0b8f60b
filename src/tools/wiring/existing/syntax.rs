//! A Corefile as a tree. Server blocks, directives and their options all have one shape.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};

use crate::util::text::printable;

const MAX_DEPTH: usize = 16;

/// A line of words, with or without a body in braces: a server block, a directive or an option.
#[derive(Clone, Debug, Default)]
pub struct Stanza {
    /// As they were written, quotes included.
    pub words: Vec<String>,
    pub body: Option<Vec<Stanza>>,
    pub line: usize,
    /// The ConfigMap's key that it was imported from.
    pub key: Option<String>,
    /// Its offsets in the text that it was read from.
    pub span: Range<usize>,
    /// The offset in the Corefile just after the opening brace. An imported stanza has none, since
    /// its text is somewhere else.
    pub body_start: Option<usize>,
}

impl Stanza {
    pub fn name(&self) -> &str {
        self.values().next().unwrap_or_default()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(|word| word.trim_matches('"'))
    }

    pub fn args(&self) -> impl Iterator<Item = &str> {
        self.values().skip(1)
    }

    pub fn children(&self) -> &[Stanza] {
        self.body.as_deref().unwrap_or_default()
    }

    /// The children that have this name.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &Stanza> {
        self.children().iter().filter(move |child| child.name() == name)
    }

    /// The line number and the words, to name the stanza in a message.
    pub fn place(&self) -> String {
        let key = self.key.as_ref().map(|key| format!("key {key}, ")).unwrap_or_default();
        printable(&format!("{key}line {}: `{}`", self.line, self.words.join(" ")))
    }

    pub fn render(&self, depth: usize) -> String {
        let indent = "    ".repeat(depth);
        let head = self.words.join(" ");
        let Some(body) = &self.body else { return format!("{indent}{head}\n") };
        let body: String = body.iter().map(|child| child.render(depth + 1)).collect();
        format!("{indent}{head} {{\n{body}{indent}}}\n")
    }
}

/// Whether the word has a `{$NAME}` or `{%NAME%}`. CoreDNS fills those in from its own environment,
/// which we can't see.
pub fn has_variable(word: &str) -> bool {
    word.contains("{$") || word.contains("{%")
}

struct Token<'a> {
    text: &'a str,
    line: usize,
    starts_line: bool,
    end: usize,
}

pub fn parse(text: &str) -> Result<Vec<Stanza>> {
    Ok(stanzas(&mut tokens(text)?.into_iter(), 0)?.0)
}

/// Also returns the offset after the brace that closed them.
fn stanzas(tokens: &mut std::vec::IntoIter<Token>, depth: usize) -> Result<(Vec<Stanza>, usize)> {
    ensure!(depth < MAX_DEPTH, "braces nest deeper than {MAX_DEPTH} levels; close them");
    let mut found: Vec<Stanza> = Vec::new();
    while let Some(Token { text, line, starts_line, end }) = tokens.next() {
        let open = found.last_mut().filter(|stanza| stanza.body.is_none());
        match (text, open) {
            ("}", _) if depth > 0 => return Ok((found, end)),
            ("{", Some(stanza)) => {
                stanza.body_start = Some(end);
                let (body, end) = stanzas(tokens, depth + 1)?;
                stanza.body = Some(body);
                stanza.span.end = end;
            }
            ("{" | "}", _) => bail!("line {line}: this `{text}` belongs to nothing; remove it"),
            (_, Some(stanza)) if !starts_line || (depth == 0 && ends_in_comma(stanza)) => {
                stanza.words.push(text.into());
                stanza.span.end = end;
            }
            _ => {
                let span = end - text.len()..end;
                found.push(Stanza { words: vec![text.into()], line, span, ..Stanza::default() });
            }
        }
    }
    ensure!(depth == 0, "a `{{` is never closed; give the whole Corefile");
    Ok((found, 0))
}

/// A comma carries a server block's zones on to the next line.
fn ends_in_comma(stanza: &Stanza) -> bool {
    stanza.words.last().is_some_and(|word| word.ends_with(','))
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
