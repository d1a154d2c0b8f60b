//! The Corefile in what the owner gave us, and the marks by which our part of it is found again.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::syntax::parse;
use crate::util::yaml;

const BEGIN: &str = "# BEGIN slicedns wiring. `slicedns wiring` replaces all up to END.";
const END: &str = "# END slicedns wiring";
const LOOPBACK: &str = "\n    bind 127.0.0.1 # for the slicedns wiring's fallback\n";
const BYTE_ORDER_MARK: &str = "\u{feff}";

pub struct Input {
    /// The owner's Corefile, with no wiring in it.
    pub text: String,
    /// The ConfigMaps' other keys, which the Corefile may import.
    pub files: BTreeMap<String, String>,
    /// Whether we were shown the ConfigMap that fills the folder `custom/`, even an empty one.
    pub has_custom_folder: bool,
    byte_order_mark: &'static str,
}

/// A ConfigMap, or a List of them.
#[derive(Deserialize)]
struct ConfigMapOrList {
    #[serde(default)]
    metadata: serde_json::Value,
    data: Option<BTreeMap<String, String>>,
    items: Option<Vec<ConfigMapOrList>>,
}

impl Input {
    pub fn new(text: &str, has_byte_order_mark: bool) -> Result<Self> {
        if !is_object(text) {
            let byte_order_mark = if has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
            return Ok(Self {
                text: unwired(text)?,
                files: BTreeMap::new(),
                has_custom_folder: false,
                byte_order_mark,
            });
        }
        let mut objects: Vec<ConfigMapOrList> =
            yaml::documents(text, "give it as kubectl prints it")?;
        let mut files = BTreeMap::new();
        let mut has_custom_folder = false;
        while let Some(object) = objects.pop() {
            has_custom_folder |= object.metadata["name"] == "coredns-custom";
            objects.extend(object.items.unwrap_or_default());
            let data = object.data.unwrap_or_default();
            ensure!(
                !(data.contains_key("Corefile") && files.contains_key("Corefile")),
                "several ConfigMaps have a Corefile; give only the cluster DNS's"
            );
            files.extend(data);
        }
        files.remove("slicedns.server");
        let corefile = files.remove("Corefile");
        let corefile = corefile.context("has no key Corefile; give the ConfigMap named coredns")?;
        Ok(Self { text: unwired(&corefile)?, files, has_custom_folder, byte_order_mark: "" })
    }

    /// The owner's Corefile as it was before it was wired.
    pub fn original(&self) -> Result<String> {
        // CoreDNS would load an empty file, and then answer nothing.
        ensure!(
            parse(&self.text)?.iter().any(|stanza| stanza.body.is_some()),
            "it has no server block of its own; give the cluster's whole Corefile"
        );
        Ok(format!("{}{}", self.byte_order_mark, self.text))
    }

    /// Our blocks go first, since a view must come before a block of the same zone that has none.
    pub fn wired(&self, blocks: &str, add_loopback_at: Option<usize>) -> String {
        let newline = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let ours = format!("{BEGIN}\n{blocks}{END}\n").replace('\n', newline);
        let mut theirs = self.text.clone();
        if let Some(offset) = add_loopback_at {
            theirs.insert_str(offset, &LOOPBACK.replace('\n', newline));
        }
        format!("{}{ours}{theirs}", self.byte_order_mark)
    }
}

/// Whether the text is a Kubernetes object, in JSON or YAML, and not a bare Corefile. A Corefile
/// can start with a brace too, if that opens a variable.
fn is_object(text: &str) -> bool {
    let is_json =
        text.trim_start().strip_prefix('{').is_some_and(|rest| !rest.starts_with(['$', '%']));
    let is_key =
        |line: &str| ["apiVersion:", "kind:", "data:"].iter().any(|key| line.starts_with(key));
    is_json || text.lines().map(str::trim_start).any(is_key)
}

/// The text without anything that an earlier wiring added.
fn unwired(text: &str) -> Result<String> {
    const DAMAGED: &str = "the BEGIN and END comments of the slicedns wiring don't pair up; \
        restore the missing one, or remove the wiring by hand";
    let mut kept = String::new();
    let mut is_ours = false;
    for line in text.split_inclusive('\n') {
        match line.trim() {
            mark @ (BEGIN | END) => {
                ensure!(is_ours == (mark == END), DAMAGED);
                is_ours = !is_ours;
            }
            _ if is_ours => {}
            _ => kept.push_str(line),
        }
    }
    ensure!(!is_ours, DAMAGED);
    Ok(kept.replace(LOOPBACK, "").replace(&LOOPBACK.replace('\n', "\r\n"), ""))
}
