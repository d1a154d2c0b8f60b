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
            serde_json::Deserializer::from_str(text).into_iter().collect();
        // JSON with comments or `---` is YAML.
        as_json.or_else(|error| as_yaml().map_err(|_| anyhow!("{error}; {fix}")))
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
    /// The API server's own lists give the kind once, for all their items.
    kindless: Vec<Map<String, Value>>,
    /// It holds plain values where objects should be.
    has_strays: bool,
}

impl Document {
    fn add(&mut self, object: Map<String, Value>) {
        let field = |name: &str| Some(object.get(name)?.as_str()?.trim().to_ascii_lowercase());
        // Other API groups have kinds of the same names.
        let kind = match (field("kind").as_deref(), field("apiVersion").as_deref()) {
            (Some("service"), Some("v1") | None) => Kind::Service,
            (Some("pod"), Some("v1") | None) => Kind::Pod,
            (
                Some("endpointslice"),
                Some("discovery.k8s.io/v1" | "discovery.k8s.io/v1beta1") | None,
            ) => Kind::EndpointSlice,
            (None, _) if !object.is_empty() => return self.kindless.push(object),
            _ => return,
        };
        self.objects.push(decode(kind, &serde_json::to_vec(&object).unwrap_or_default()));
    }

    fn absorb(&mut self, other: Self) {
        self.objects.extend(other.objects);
        self.kindless.extend(other.kindless);
        self.has_strays |= other.has_strays;
    }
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
                self.absorb(fields.next_value()?);
            } else {
                object.insert(name, fields.next_value()?);
            }
        }
        let kind = object.get("kind").and_then(Value::as_str);
        match kind.map(|kind| kind.strip_suffix("List")) {
            // The `items` of some other kind are its own business.
            Some(None) => self = Self::default(),
            Some(Some(item_kind)) if !item_kind.is_empty() => {
                for mut item in std::mem::take(&mut self.kindless) {
                    item.insert("kind".into(), item_kind.into());
                    item.extend(
                        object
                            .get("apiVersion")
                            .map(|version| ("apiVersion".into(), version.clone())),
                    );
                    self.add(item);
                }
            }
            _ => {}
        }
        self.add(object);
        Ok(self)
    }
}
