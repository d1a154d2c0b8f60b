//! Finds the objects in YAML or JSON: single ones, lists, several documents.
//! A list's items are slimmed one by one, so a large dump is never held as a tree.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::ingest::decode::decode;
use crate::model::object::{Arrival, Kind};
use crate::util::yaml;

pub fn parse(text: &str) -> Result<Vec<Arrival>> {
    let fix = "give objects as `kubectl get -o yaml` or `-o json` prints them";
    let as_yaml = || yaml::documents::<Document>(text, fix);
    let documents = if text.trim_start().starts_with(['{', '[']) {
        let as_json: Result<Vec<_>, _> =
            serde_json::Deserializer::from_str(text.trim_end()).into_iter().collect();
        as_json.or_else(|error| {
            if error.is_eof() {
                return Err(anyhow!("it is cut off: {error}; save it again"));
            }
            // JSON with comments or `---` is YAML.
            as_yaml().map_err(|_| anyhow!("{error}; {fix}"))
        })
    } else {
        as_yaml()
    };
    let mut objects = Vec::new();
    for document in documents? {
        if document.has_strays || !document.kindless.is_empty() {
            return Err(anyhow!(
                "it holds something with no `kind`, which is not a Kubernetes object; {fix}"
            ));
        }
        objects.extend(document.objects);
    }
    Ok(objects)
}

#[derive(Default)]
struct Document {
    objects: Vec<Arrival>,
    /// The API server's own lists give the kind once, for all their items, and may give it last.
    /// Until then the items wait as JSON, which is many times smaller than a tree.
    kindless: Vec<Box<[u8]>>,
    /// It holds plain values where objects should be.
    has_strays: bool,
}

impl Document {
    fn add(&mut self, object: Map<String, Value>) {
        match text_field(&object, "kind") {
            Some(kind) => {
                let kind = known_kind(&kind, text_field(&object, "apiVersion").as_deref());
                self.objects.extend(kind.map(|kind| decode(kind, &as_api_json(object))));
            }
            None if object.is_empty() => {}
            None => self.kindless.push(as_api_json(object)),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.kindless.extend(other.kindless);
        self.has_strays |= other.has_strays;
    }
}

fn text_field(object: &Map<String, Value>, name: &str) -> Option<String> {
    Some(object.get(name)?.as_str()?.trim().to_ascii_lowercase())
}

/// `kind` is in lower case. The API version counts too, since other groups have kinds of the same
/// names.
fn known_kind(kind: &str, api_version: Option<&str>) -> Option<Kind> {
    match (kind, api_version) {
        ("service", Some("v1") | None) => Some(Kind::Service),
        ("pod", Some("v1") | None) => Some(Kind::Pod),
        ("endpointslice", Some("discovery.k8s.io/v1" | "discovery.k8s.io/v1beta1") | None) => {
            Some(Kind::EndpointSlice)
        }
        _ => None,
    }
}

/// With each boolean that `decode` reads spelt as the API server spells it.
fn as_api_json(object: Map<String, Value>) -> Box<[u8]> {
    let mut object = Value::Object(object);
    for field in ["/spec/publishNotReadyAddresses", "/spec/hostNetwork"] {
        object.pointer_mut(field).into_iter().for_each(yaml::read_as_boolean);
    }
    let endpoints = object.get_mut("endpoints").and_then(Value::as_array_mut);
    for endpoint in endpoints.into_iter().flatten() {
        let ready = endpoint.get_mut("conditions").and_then(|all| all.get_mut("ready"));
        ready.into_iter().for_each(yaml::read_as_boolean);
    }
    serde_json::to_vec(&object).unwrap_or_default().into()
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Self, E> {
        Ok(Self { has_strays: true, ..self })
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<Self, E> {
        self.visit_str("")
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<Self, E> {
        self.visit_str("")
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<Self, E> {
        self.visit_str("")
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<Self, E> {
        self.visit_str("")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.absorb(item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        let mut object = Map::new();
        while let Some(name) = fields.next_key::<String>()? {
            if name == "items" {
                // As with any repeated key, the last one wins.
                self = fields.next_value()?;
            } else {
                object.insert(name, fields.next_value()?);
            }
        }
        let kind = object.get("kind").and_then(Value::as_str);
        match kind.map(|kind| kind.strip_suffix("List")) {
            // Not a list, so its `items` are no objects of ours.
            Some(None) => self = Self::default(),
            // A list such as `PodList` gives its items their kind.
            Some(Some(item_kind)) if !item_kind.is_empty() => {
                let api_version = text_field(&object, "apiVersion");
                let kind = known_kind(&item_kind.to_ascii_lowercase(), api_version.as_deref());
                for json in std::mem::take(&mut self.kindless) {
                    self.objects.extend(kind.map(|kind| decode(kind, &json)));
                }
            }
            // The items of a plain `List`, or of a map with no kind, have kinds of their own.
            _ => {}
        }
        self.add(object);
        Ok(self)
    }
}
