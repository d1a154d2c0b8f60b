//! The reference's tables are what the command line and the chart's `values.yaml` say.

use std::{env, fs};

use clap::Arg;
use serde_json::Value;

use crate::support::shipped;

const VALUES: &str = "deploy/helm/slicedns/values.yaml";
/// A longer default is left to the file.
const LONGEST_DEFAULT: usize = 70;

#[test]
fn the_references_tables_are_current() {
    let path = shipped("docs/reference.md");
    let page = fs::read_to_string(&path).unwrap();
    let current = with_table(&with_table(&page, "flags", &flags()), "values", &values());
    if env::var_os("UPDATE_REFERENCE").is_some() {
        return fs::write(path, current).unwrap();
    }
    assert!(page == current, "docs/reference.md is outdated: run this with UPDATE_REFERENCE=1");
}

fn with_table(page: &str, name: &str, table: &str) -> String {
    let start = format!("<!-- {name} -->\n");
    let (before, rest) = page.split_once(&start).unwrap();
    let (_, after) = rest.split_once("<!-- end -->").unwrap();
    format!("{before}{start}{table}\n<!-- end -->{after}")
}

fn flags() -> String {
    let mut tables = String::new();
    for command in slicedns::testing::command_line().get_subcommands() {
        let is_serves =
            |arg: &Arg| arg.get_help_heading().is_some_and(|it| it.contains("for serve"));
        let shown = command.get_arguments().filter(|arg| !arg.is_hide_set() && !is_serves(arg));
        let rows: String = shown.filter_map(flag_row).collect();
        if !rows.is_empty() {
            let name = command.get_name();
            tables +=
                &format!("\n| `slicedns {name}` | default | meaning |\n|---|---|---|\n{rows}");
        }
    }
    tables
}

fn flag_row(arg: &Arg) -> Option<String> {
    let mut usage = format!("--{}", arg.get_long()?);
    if arg.get_action().takes_values() {
        let takes_several = arg.get_num_args().is_some_and(|count| count.max_values() > 1);
        usage +=
            &format!(" {}{}", arg.get_value_names()?[0], if takes_several { "..." } else { "" });
    }
    let help = arg.get_help().unwrap().to_string().replace(" *", " `*`");
    let (meaning, default) = match help.split_once(" [default: ") {
        Some((meaning, default)) => (meaning, default.trim_end_matches(']').into()),
        None => {
            let defaults = arg.get_default_values().iter().map(|it| format!("`{}`", it.display()));
            (&*help, defaults.collect::<Vec<_>>().join(", "))
        }
    };
    Some(format!("| `{usage}` | {default} | {meaning} |\n"))
}

/// A row for each key of the first two levels, with the comment above it.
fn values() -> String {
    let text = fs::read_to_string(shipped(VALUES)).unwrap();
    let defaults: Value = serde_saphyr::from_str(&text).unwrap();
    let mut table = String::from("\n| value | default | meaning |\n|---|---|---|\n");
    let (mut comment, mut parent) = (Vec::new(), "");
    for line in text.lines() {
        if let Some(words) = line.trim_start().strip_prefix("# ") {
            comment.push(words);
            continue;
        }
        let meaning = std::mem::take(&mut comment).join(" ").replace(" *", " `*`");
        let Some((key, inline)) = line.split_once(':') else { continue };
        let (name, default) = match key.strip_prefix("  ") {
            None => {
                parent = key;
                (key.to_owned(), Some(&defaults[key]).filter(|_| !inline.is_empty()))
            }
            Some(child) if defaults[parent].get(child).is_some() => {
                (format!("{parent}.{child}"), Some(&defaults[parent][child]))
            }
            Some(_) => continue,
        };
        let default = match default.map(Value::to_string) {
            None if meaning.is_empty() => continue,
            None => String::new(),
            Some(json) if json.len() > LONGEST_DEFAULT => format!("[long](../{VALUES})"),
            Some(json) => format!("`{json}`"),
        };
        table += &format!("| `{name}` | {default} | {meaning} |\n");
    }
    table
}
