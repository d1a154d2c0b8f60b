//! Text from outside: reading it as people save it, and showing it safely.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

const MAX_SHOWN_CHARS: usize = 600;

/// One bounded line with no control characters, fit for a log or a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (index, c) in text.chars().enumerate() {
        match c {
            _ if index == MAX_SHOWN_CHARS => return shown + "...",
            '"' | '\'' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

pub fn joined(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// A duration in the largest unit that fits into it twice, as in `90s` or `5m`.
pub fn age(seconds: u64) -> String {
    let units = [(86_400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2 * size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

pub fn or_none(value: Option<impl ToString>) -> String {
    value.map_or("none".into(), |value| value.to_string())
}

/// Reads UTF-8 or UTF-16, with or without a byte order mark.
pub fn read(path: &Path, max_mib: u64) -> Result<String> {
    read_noting_mark(path, max_mib).map(|(text, _)| text)
}

/// Also says whether the file began with UTF-8's byte order mark, for writing it back as it was.
pub fn read_noting_mark(path: &Path, max_mib: u64) -> Result<(String, bool)> {
    const UNREADABLE: &str = "can't be read (check the path and its permissions)";
    let max_bytes = max_mib << 20;
    let file = File::open(path).context(UNREADABLE)?;
    let stated_len = file.metadata().context(UNREADABLE)?.len();
    let mut bytes = Vec::new();
    if stated_len <= max_bytes {
        bytes.reserve(stated_len as usize);
        // A pipe states no length, so the read itself is bounded too. One byte more than the limit
        // shows that it was passed.
        file.take(max_bytes + 1).read_to_end(&mut bytes).context(UNREADABLE)?;
    }
    if stated_len.max(bytes.len() as u64) > max_bytes {
        bail!("is larger than the limit of {max_mib} MiB; make it smaller, or split it");
    }
    let has_mark = bytes.starts_with("\u{feff}".as_bytes());
    let text = decode(bytes).context("is not UTF-8 or UTF-16 text; save it as UTF-8")?;
    Ok((text, has_mark))
}

fn decode(mut bytes: Vec<u8>) -> Option<String> {
    // Without a mark, YAML 1.2 §5.2 tells UTF-16 by the zero byte in the first character.
    let (encoding, mark_len) = Encoding::for_bom(&bytes).unwrap_or(match bytes[..] {
        [0, _, ..] => (UTF_16BE, 0),
        [_, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    bytes.drain(..mark_len);
    let text = if encoding == UTF_8 {
        String::from_utf8(bytes).ok()?
    } else {
        encoding.decode_without_bom_handling_and_without_replacement(&bytes)?.into_owned()
    };
    // Files that were joined with `cat` keep their marks, at the start of a line.
    let text = if text.contains("\n\u{feff}") { text.replace("\n\u{feff}", "\n") } else { text };
    // A parser could take a NUL for the end, and silently drop the rest.
    (!text.contains('\0')).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outside_text_stays_on_one_short_line() {
        assert_eq!(printable("a\n\x1b[31m\u{202e}'é'"), r"a\n\u{1b}[31m\u{202e}'é'");
        assert_eq!(printable(&"x".repeat(10_000)).len(), MAX_SHOWN_CHARS + 3);
    }
}
