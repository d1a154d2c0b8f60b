//! Lines and tables for people. Every cell is escaped, since most come from outside.

use std::io::{IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use tabwriter::TabWriter;

use crate::util::text::printable;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Warning,
    Bad,
}

pub struct Report {
    pub text: String,
    colour: bool,
}

/// Only on a terminal, and not under NO_COLOR.
pub fn wants_colour(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// The word that JSON has for a state, so that a table shows the same one.
pub fn word(state: &impl Serialize) -> String {
    serde_json::to_value(state).unwrap_or_default().as_str().unwrap_or_default().into()
}

impl Report {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    pub fn line(&mut self, tone: Tone, text: &str) {
        self.push(tone, &printable(text));
    }

    /// A line for the reader to run, which therefore is never cut short.
    pub fn command(&mut self, command: &str) {
        self.push(Tone::Plain, &format!("  {}", command.replace(char::is_control, "?")));
    }

    pub fn gap(&mut self) {
        self.text.push('\n');
    }

    pub fn table_under(&mut self, head: &[&str], rows: impl Iterator<Item = (Tone, Vec<String>)>) {
        let head = (Tone::Heading, head.iter().map(ToString::to_string).collect());
        self.table([head].into_iter().chain(rows));
    }

    pub fn table(&mut self, rows: impl Iterator<Item = (Tone, Vec<String>)>) {
        let mut tones = Vec::new();
        let mut table = TabWriter::new(Vec::new()).minwidth(0).padding(2);
        for (tone, cells) in rows {
            let cells: Vec<String> = cells.iter().map(|cell| printable(cell)).collect();
            tones.push(tone);
            // Writing to memory can't fail.
            let _ = writeln!(table, "{}", cells.join("\t"));
        }
        let table = table.into_inner().unwrap_or_default();
        for (tone, line) in tones.into_iter().zip(String::from_utf8_lossy(&table).lines()) {
            self.push(tone, line.trim_end());
        }
    }

    fn push(&mut self, tone: Tone, line: &str) {
        let style = match tone {
            _ if !self.colour => Style::new(),
            Tone::Plain => Style::new(),
            Tone::Heading => Style::new().bold(),
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Warning => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default(),
        };
        self.text += &format!("{style}{line}{style:#}\n");
    }
}
