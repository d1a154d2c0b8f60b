//! The config file. Its values become the flags' defaults, so they are checked
//! by the same parsers and give way to variables and flags.

use std::error::Error;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::{Arg, Command};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::util::text;
use crate::util::yaml;

const MAX_FILE_MIB: u64 = 1;

/// A document's keys and values, in the order written.
#[derive(Default)]
struct Entries(Vec<(Spanned<String>, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("settings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

pub fn with_file_defaults(command: Command, path: &Path) -> Result<Command> {
    apply(command, path).with_context(|| format!("config file {}", path.display()))
}

fn apply(mut command: Command, path: &Path) -> Result<Command> {
    let contents = text::read(path, MAX_FILE_MIB)?;
    let documents: Vec<Entries> =
        yaml::settings(&contents, "write one `setting: value` to a line")?;
    let mut seen = Vec::new();
    for (key, value) in documents.into_iter().flat_map(|entries| entries.0) {
        let line = key.referenced.line();
        let name = &key.value;
        let arg = setting(&command, name).with_context(|| format!("line {line}"))?.clone();
        if seen.contains(arg.get_id()) {
            bail!("line {line}: '{name}' is set twice; keep one");
        }
        seen.push(arg.get_id().clone());
        let values =
            checked_values(&arg, value).with_context(|| format!("line {line}: '{name}'"))?;
        if let Some(values) = values {
            command = command.mut_arg(arg.get_id(), |arg| arg.default_values(values));
        }
    }
    Ok(command)
}

/// The flag that a key of the file stands for. The error for an unknown key suggests the nearest.
fn setting<'c>(command: &'c Command, name: &str) -> Result<&'c Arg> {
    let settings = || {
        command
            .get_arguments()
            .filter_map(|arg| Some((arg.get_long().filter(|l| *l != "config")?, arg)))
    };
    if let Some((_, arg)) = settings().find(|(key, _)| *key == name) {
        return Ok(arg);
    }
    let typed: String = name.to_ascii_lowercase().chars().take(64).collect();
    let likeness = |key: &str| strsim::jaro_winkler(key, &typed);
    let nearest = settings().map(|(key, _)| key).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    bail!("unknown key '{name}'; the nearest valid key is '{}'", nearest.unwrap_or_default())
}

/// `None` for a key with no value, which leaves the default.
fn checked_values(arg: &Arg, value: Value) -> Result<Option<Vec<String>>> {
    let items = match value {
        Value::Null => return Ok(None),
        Value::Array(items) if arg.get_value_delimiter().is_some() => items,
        single => vec![single],
    };
    let checked = items.into_iter().map(|item| checked_value(arg, item));
    checked.collect::<Result<_>>().map(Some)
}

/// One value as the flag would be given it, if the flag's own parser takes it.
fn checked_value(arg: &Arg, item: Value) -> Result<String> {
    let text = match item {
        Value::String(text) => text,
        Value::Number(_) | Value::Bool(_) => item.to_string(),
        _ if arg.get_value_delimiter().is_some() => {
            bail!("give a value or a list of values, in quotes")
        }
        _ => bail!("give a single value"),
    };
    let only_this_flag = Command::new("").no_binary_name(true).arg(arg.clone().env(None));
    let flag = format!("--{}={text}", arg.get_long().unwrap_or_default());
    match only_this_flag.try_get_matches_from([flag]) {
        Ok(_) => Ok(text),
        Err(error) => bail!("invalid value '{text}': {}", advice(arg, &error)),
    }
}

/// What to write instead. clap's whole message would speak of a flag, and the user wrote a key.
fn advice(arg: &Arg, error: &clap::Error) -> String {
    if let Some(from_the_parser) = error.source() {
        return from_the_parser.to_string();
    }
    let choices = arg.get_possible_values();
    if choices.is_empty() {
        return "give a value, or remove the key".into();
    }
    let names: Vec<&str> = choices.iter().map(|choice| choice.get_name()).collect();
    format!("choose from {}", names.join(", "))
}
