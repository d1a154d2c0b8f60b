//! Label selectors, in the syntax of `kubectl --selector`.

use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;

const SYNTAX: &str =
    "give a label selector, such as app=etcd or 'app in (etcd,etcd-events),!canary'";

/// An object's labels, in the order of their keys.
pub type Labels = Box<[Label]>;

/// A hash of a label's key, and one of its value. Labels are only ever compared, and their text
/// would be half of what we keep of a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Label {
    key: u64,
    value: u64,
}

impl Label {
    pub fn new(key: &str, value: &str) -> Self {
        Self { key: hash(key), value: hash(value) }
    }
}

fn hash(text: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    /// Empty stands for any value.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// Whether no object that has these labels can match, whatever others it has.
    pub fn excludes_all_with(&self, labels: &Labels) -> bool {
        self.0.iter().any(|requirement| {
            requirement.value_in(labels).is_some() && !requirement.matches(labels)
        })
    }
}

/// Whether `text` is a label's value, or the part of its key after any slash.
pub fn is_label_value(text: &str) -> bool {
    is_word(text, 63)
}

fn is_word(text: &str, max_len: usize) -> bool {
    let is_alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= max_len
        && text.starts_with(is_alphanumeric)
        && text.ends_with(is_alphanumeric)
        && text.chars().all(|c| is_alphanumeric(c) || "-_.".contains(c))
}

impl Requirement {
    fn matches(&self, labels: &Labels) -> bool {
        let is_listed =
            |value: u64| self.values.is_empty() || self.values.iter().any(|v| hash(v) == value);
        self.value_in(labels).is_some_and(is_listed) != self.negated
    }

    fn value_in(&self, labels: &Labels) -> Option<u64> {
        let key = hash(&self.key);
        labels.iter().find(|label| label.key == key).map(|label| label.value)
    }

    fn parse(text: &str) -> Option<Self> {
        let requirement = Self::split(text)?;
        let is_key = match requirement.key.split_once('/') {
            Some((prefix, name)) => is_word(prefix, 253) && is_label_value(name),
            None => is_label_value(&requirement.key),
        };
        let is_value = |value: &String| value.is_empty() || is_label_value(value);
        (is_key && requirement.values.iter().all(is_value)).then_some(requirement)
    }

    /// Takes apart `key in (a,b)`, `key notin (a,b)`, `key!=a`, `key==a`, `key=a`, `!key` or `key`.
    fn split(text: &str) -> Option<Self> {
        let having = |key: &str, values: &[&str]| Self {
            key: key.trim().into(),
            values: values.iter().map(|value| value.trim().into()).collect(),
            negated: false,
        };
        let lacking = |key: &str, values: &[&str]| Self { negated: true, ..having(key, values) };
        if let Some((head, list)) = text.split_once('(') {
            let (key, operator) = head.trim().rsplit_once(char::is_whitespace)?;
            let values: Vec<&str> = list.strip_suffix(')')?.split(',').collect();
            match operator {
                "in" => Some(having(key, &values)),
                "notin" => Some(lacking(key, &values)),
                _ => None,
            }
        } else if let Some((key, value)) = text.split_once("!=") {
            Some(lacking(key, &[value]))
        } else if let Some((key, value)) = text.split_once("==").or(text.split_once('=')) {
            Some(having(key, &[value]))
        } else if let Some(key) = text.strip_prefix('!') {
            Some(lacking(key, &[]))
        } else {
            Some(having(text, &[]))
        }
    }
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Commas part the requirements, except inside the parentheses of a list of values.
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = (in_list || c == '(') && c != ')';
            c == ',' && !in_list
        });
        let parsed: Option<_> = parts.map(|part| Requirement::parse(part.trim())).collect();
        parsed.map(Self).ok_or(SYNTAX)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|Requirement { key, values, negated }| {
            let (sign, word) = if *negated { ("!", "notin") } else { ("", "in") };
            match &values[..] {
                [] => format!("{sign}{key}"),
                [value] => format!("{key}{sign}={value}"),
                _ => format!("{key} {word} ({})", values.join(",")),
            }
        });
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_selector_is_read_as_kubectl_reads_it() {
        let labels: Labels = [Label::new("a.io/tier", ""), Label::new("app", "etcd")].into();
        for (text, shown, matches) in [
            (" app == etcd ", "app=etcd", true),
            ("app=Etcd", "app=Etcd", false),
            ("app!=etcd", "app!=etcd", false),
            ("other!=x,a.io/tier=", "other!=x,a.io/tier=", true),
            ("app in(x, etcd), !canary", "app in (x,etcd),!canary", true),
            ("app notin (x,etcd)", "app notin (x,etcd)", false),
            ("app,other", "app,other", false),
        ] {
            let selector: Selector = text.parse().unwrap();
            assert_eq!((&*selector.to_string(), selector.matches(&labels)), (shown, matches));
        }
        for bad in ["", "app=etcd,", "app: etcd", "=x", "a=b&c", "app in (a", "app on (a)", "a=-b"]
        {
            assert!(bad.parse::<Selector>().is_err(), "{bad}");
        }
    }
}
