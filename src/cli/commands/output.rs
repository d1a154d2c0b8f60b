//! What a command prints on stdout.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use indicatif::ProgressBar;
use serde::Serialize;

use crate::util::report::{Report, wants_colour};

#[derive(Args, Clone, Copy, Debug)]
pub struct Output {
    /// How to print it
    #[arg(
        short,
        long,
        value_name = "FORMAT",
        value_enum,
        ignore_case = true,
        default_value = "table"
    )]
    output: OutputFormat,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum OutputFormat {
    Table,
    Json,
}

impl Output {
    pub fn print<T: Serialize>(
        self,
        value: &T,
        render: impl FnOnce(&T, &mut Report),
    ) -> Result<()> {
        match self.output {
            OutputFormat::Json => print(&(serde_json::to_string_pretty(value)? + "\n")),
            OutputFormat::Table => {
                let mut report = Report::new(wants_colour(&io::stdout()));
                render(value, &mut report);
                print(&report.text)
            }
        }
    }
}

/// Shows on stderr what a command is waiting for, if that is a terminal, until it is dropped.
pub fn spinner() -> ProgressBar {
    let spinner = ProgressBar::new_spinner();
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner
}

/// Writes to stdout. A closed pipe is no error: it means that a reader like `head` has had enough.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("can't write the output")
        }
        _ => Ok(()),
    }
}
