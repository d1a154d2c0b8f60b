//! Kubernetes objects as text: reading what the owner saved, and printing a whole one.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::util::yaml;

/// Every object in the text, with each List replaced by its items.
pub fn read(text: &str, fix: &str) -> Result<Vec<Value>> {
    check_no_code_fence(text)?;
    // YAML would take either of these for part of a key, and so silently lose that key's value.
    if let Some(line) = json_comment_line(text) {
        bail!("line {line}: JSON can't have comments; remove them");
    }
    let is_badly_indented = |line: &str| line.trim_start_matches(' ').starts_with('\u{a0}');
    if let Some(index) = text.lines().position(is_badly_indented) {
        bail!("line {} is indented with a no-break space (U+00A0); use plain spaces", index + 1);
    }
    let mut objects = Vec::new();
    for document in yaml::documents::<Value>(text, fix)? {
        match document["items"].as_array() {
            Some(items) => objects.extend_from_slice(items),
            None => objects.push(document),
        }
    }
    Ok(objects)
}

pub fn check_no_code_fence(text: &str) -> Result<()> {
    match text.lines().position(|line| line.starts_with("```")) {
        Some(index) => bail!("line {} is a Markdown code fence; keep only its inside", index + 1),
        None => Ok(()),
    }
}

fn json_comment_line(text: &str) -> Option<usize> {
    let error = serde_json::from_str::<Value>(text).err()?;
    let line = text.lines().nth(error.line().checked_sub(1)?)?;
    let rest = line.get(error.column().checked_sub(1)?..)?;
    (rest.starts_with("//") || rest.starts_with("/*")).then_some(error.line())
}

/// For `kubectl replace`. The object keeps its `resourceVersion`, so the API server refuses it if
/// anyone has edited it since we read it.
pub fn replacement(mut object: Value) -> String {
    remove_keys(&mut object, &["status"]);
    remove_keys(&mut object["metadata"], &["managedFields"]);
    to_yaml(&object, 0)
}

/// For a Git repository: without anything that the cluster wrote.
pub fn manifest(mut object: Value) -> String {
    let metadata = &mut object["metadata"];
    remove_keys(metadata, &["resourceVersion", "uid", "generation", "creationTimestamp"]);
    remove_keys(metadata, &["finalizers"]);
    if let Some(annotations) = metadata.get_mut("annotations") {
        remove_keys(annotations, &["kubectl.kubernetes.io/last-applied-configuration"]);
    }
    replacement(object)
}

/// The items of a field that should be a list.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// A field that should be a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn remove_keys(object: &mut Value, keys: &[&str]) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

/// Text of several lines is printed as lines where YAML can hold it so, since people review a
/// Corefile before they apply it. Any other scalar is JSON, which is YAML too.
fn to_yaml(value: &Value, depth: usize) -> String {
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (key(name), value)).collect(),
        Value::Array(items) => items.iter().map(|item| ("-".into(), item)).collect(),
        _ => Vec::new(),
    };
    let indent = "  ".repeat(depth);
    let entry = |(lead, value): (String, &Value)| {
        let nested = to_yaml(value, depth + 1);
        match value.as_str().filter(|text| fits_a_literal_block(text)) {
            Some(text) => {
                let lines: String =
                    text.lines().map(|line| format!("{indent}  {line}\n")).collect();
                format!("{indent}{lead} |{}\n{lines}", if text.ends_with('\n') { "" } else { "-" })
            }
            None if nested.is_empty() => format!("{indent}{lead} {}\n", escaped(value)),
            None if lead == "-" => format!("{indent}- {}", nested.trim_start()),
            None => format!("{indent}{lead}\n{nested}"),
        }
    };
    entries.into_iter().map(entry).collect()
}

/// Quoted wherever YAML 1.1 could read it as something other than text.
fn key(name: &str) -> String {
    let is_keyword = ["y", "n", "on", "no", "yes", "off", "true", "false", "null"]
        .contains(&name.to_lowercase().as_str());
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c));
    if is_plain && !is_keyword { format!("{name}:") } else { format!("{}:", escaped(&name.into())) }
}

fn fits_a_literal_block(text: &str) -> bool {
    text.trim_end().contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.strip_suffix('\n').unwrap_or(text).ends_with(char::is_whitespace)
        && text.chars().all(|c| matches!(c, '\n' | '\t' | ' '..='~'))
}

/// JSON with YAML's escapes for all but ASCII, since YAML forbids or folds some of the rest.
fn escaped(value: &Value) -> String {
    let escape = |c: char| if c <= '~' { c.into() } else { format!("\\U{:08x}", u32::from(c)) };
    value.to_string().chars().map(escape).collect()
}
