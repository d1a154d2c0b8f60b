//! The Corefile in what the owner or the cluster gave us, and the same with our part changed.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::names::zones_of;
use super::present::{BEGIN, END, LOOPBACK, Present};
use super::syntax::{Stanza, parse};
use crate::tools::wiring::{Platform, object};
use crate::util::text::printable;

/// AKS and k3s mount this ConfigMap as the folder `custom/`.
pub const CUSTOM_CONFIG_MAP: &str = "coredns-custom";
const CUSTOM_KEY: &str = "slicedns.server";
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Default)]
pub struct Input {
    /// The owner's Corefile, with no wiring in it.
    pub text: String,
    /// The ConfigMaps' other keys, which the Corefile may import.
    pub files: BTreeMap<String, String>,
    /// The wiring that was there.
    pub present: Present,
    /// Where that was: in the Corefile for `Coredns`, and in our own key for `Aks`.
    pub wired_as: Option<Platform>,
    config_maps: Vec<Value>,
    byte_order_mark: &'static str,
}

impl Input {
    pub fn new(text: &str, has_byte_order_mark: bool) -> Result<Self> {
        if is_object(text) {
            return Self::from_config_maps(object::read(text, "give it as kubectl prints it")?);
        }
        object::check_no_code_fence(text)?;
        let byte_order_mark = if has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
        Ok(Self { byte_order_mark, ..Self::from_corefile(text)? })
    }

    fn from_corefile(text: &str) -> Result<Self> {
        ensure!(
            !text.trim().is_empty(),
            "the Corefile is empty; check that the command that fetched it worked"
        );
        let (present, text) = Present::cut_from(text)?;
        let wired_as = (!present.is_empty()).then_some(Platform::Coredns);
        Ok(Self { text, present, wired_as, ..Self::default() })
    }

    pub fn from_config_maps(config_maps: Vec<Value>) -> Result<Self> {
        let mut files = BTreeMap::new();
        for (key, value) in config_maps.iter().filter_map(|it| it["data"].as_object()).flatten() {
            let earlier = files.insert(key.clone(), object::text(value).to_owned());
            ensure!(
                key != "Corefile" || earlier.is_none(),
                "several ConfigMaps have a Corefile; give only the cluster DNS's"
            );
        }
        let corefile = files.remove("Corefile");
        let corefile = corefile.context("has no key Corefile; give the ConfigMap named coredns")?;
        let mut input = Self::from_corefile(&corefile)?;
        if let Some(ours) = files.remove(CUSTOM_KEY).filter(|_| input.wired_as.is_none()) {
            // A key that can't be parsed is still ours to replace or remove.
            input.present = Present::cut_from(&ours).unwrap_or_default().0;
            input.wired_as = Some(Platform::Aks);
        }
        Ok(Self { files, config_maps, ..input })
    }

    /// The ConfigMap that holds this platform's wiring, if we were shown it.
    pub fn config_map(&self, platform: Platform) -> Option<&Value> {
        self.config_maps.iter().find(|config_map| match platform {
            Platform::Aks => config_map["metadata"]["name"] == CUSTOM_CONFIG_MAP,
            _ => config_map["data"]["Corefile"].is_string(),
        })
    }

    /// That ConfigMap for `kubectl replace`, with new text in the wiring's key, or without the key.
    pub fn replacement(&self, platform: Platform, text: Option<String>) -> Result<String> {
        let config_map = self.config_map(platform).filter(|it| it["kind"] == "ConfigMap");
        let mut config_map = config_map.cloned().with_context(|| {
            format!("there is no ConfigMap {CUSTOM_CONFIG_MAP} for CoreDNS; run `kubectl -n kube-system create configmap {CUSTOM_CONFIG_MAP}` first")
        })?;
        let key = if platform == Platform::Aks { CUSTOM_KEY } else { "Corefile" };
        match text {
            Some(text) => config_map["data"][key] = text.into(),
            None => object::remove_keys(&mut config_map["data"], &[key]),
        }
        Ok(object::replacement(config_map))
    }

    /// Whether the Corefile loads server blocks from `coredns-custom`.
    pub fn imports_servers(&self) -> bool {
        let imports_servers = |stanza: &Stanza| {
            stanza.name() == "import" && stanza.args().any(|files| files.ends_with("*.server"))
        };
        parse(&self.text).is_ok_and(|blocks| blocks.iter().any(imports_servers))
    }

    /// The zones that `kubernetes` serves, apart from reverse ones.
    pub fn zones(&self) -> Vec<String> {
        let blocks = parse(&self.text).unwrap_or_default();
        let words = blocks.iter().flat_map(|block| block.all("kubernetes")).flat_map(Stanza::args);
        words.flat_map(zones_of).filter(|zone| !zone.ends_with("arpa")).collect()
    }

    /// Says so if something manages the ConfigMap, and will take our edit out again.
    pub fn revert_warning(&self, platform: Platform) -> Option<String> {
        let metadata = &self.config_map(platform)?["metadata"];
        let mark =
            |key: &str| metadata["labels"][key].as_str().or(metadata["annotations"][key].as_str());
        let reverter = if mark("addonmanager.kubernetes.io/mode") == Some("Reconcile") {
            "The add-on manager reverts edits to this ConfigMap within minutes"
        } else if mark("objectset.rio.cattle.io/owner-name").is_some() {
            "k3s reverts edits to this ConfigMap when it restarts"
        } else if mark("eks.amazonaws.com/component").is_some() {
            "An update of EKS's add-on can revert edits to this ConfigMap"
        } else if let Some(manager) = mark("app.kubernetes.io/managed-by") {
            &format!(
                "{} manages this ConfigMap, and reverts edits when it next runs",
                printable(manager)
            )
        } else if mark("argocd.argoproj.io/tracking-id")
            .or(mark("kustomize.toolkit.fluxcd.io/name"))
            .is_some()
        {
            "GitOps reverts edits to this ConfigMap at its next sync"
        } else {
            return None;
        };
        let fix = match platform {
            Platform::Coredns if self.imports_servers() => {
                "Use `wiring aks`, which writes to coredns-custom"
            }
            _ => "Put the wiring in the source that it is made from",
        };
        Some(format!("{reverter}. {fix}."))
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
    let start = text.trim_start();
    let is_json = start.starts_with(['{', '/']) && !start[1..].starts_with(['$', '%']);
    let is_key =
        |line: &str| ["apiVersion:", "kind:", "data:"].iter().any(|key| line.starts_with(key));
    is_json || text.lines().map(str::trim_start).any(is_key)
}
