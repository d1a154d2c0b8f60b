//! Turns an object's JSON into a slim value. Only the fields that answers need
//! are read, and an object that can't be used becomes a problem, not an error.

mod pod;
mod service;
mod slice;

use std::collections::BTreeMap;
use std::fmt;

use compact_str::{CompactString, ToCompactString};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, Visitor};

use crate::model::name;
use crate::model::object::{Arrival, Key, Kind, Object, ObjectId, Port, Protocol};
use crate::model::selector::{Label, Labels};
use crate::util::text::printable;

pub use service::selection_of;
pub use slice::{HEADLESS_LABEL, MANAGED_BY_LABEL, SERVICE_NAME_LABEL};

/// What a watch makes of each object's JSON.
pub trait Item: 'static {
    fn decode(kind: Kind, json: &[u8]) -> Self;

    /// `resourceVersion` as a number, 0 if it can't be read.
    fn version(&self) -> u64;
}

impl Item for Arrival {
    fn decode(kind: Kind, json: &[u8]) -> Self {
        decode(kind, json)
    }

    fn version(&self) -> u64 {
        self.version
    }
}

pub fn decode(kind: Kind, json: &[u8]) -> Arrival {
    match kind {
        Kind::Service => slim::<service::RawService>(kind, json),
        Kind::EndpointSlice => slim::<slice::RawSlice>(kind, json),
        Kind::Pod => slim::<pod::RawPod>(kind, json),
    }
}

/// The JSON shape of one kind.
trait Raw: DeserializeOwned {
    type Labels: DeserializeOwned + Default;

    fn metadata(&self) -> &Metadata<Self::Labels>;

    /// Notes in `problem` whatever it has to leave out.
    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object>;

    /// What stands in for an object of which only the metadata is readable.
    fn placeholder(metadata: Metadata<Self::Labels>, key: Key) -> Option<Object>;
}

fn slim<R: Raw>(kind: Kind, json: &[u8]) -> Arrival {
    #[derive(Deserialize)]
    struct OnlyMetadata<L> {
        metadata: Metadata<L>,
    }

    let mut problem = None;
    let (key, version, object) = match serde_json::from_slice::<R>(json) {
        Ok(raw) => {
            let (key, version) = (raw.metadata().key(), raw.metadata().version());
            if name::is_label(key.namespace()) && !key.name().is_empty() {
                (key.clone(), version, raw.slim(key, &mut problem))
            } else {
                problem = Some("it needs a name, and a namespace that is a DNS label".into());
                (key, version, None)
            }
        }
        Err(error) => {
            // The position is within our copy of the object, so it would mislead.
            problem = error.to_string().rsplit_once(" at line ").map(|(cause, _)| cause.into());
            let metadata = serde_json::from_slice::<OnlyMetadata<R::Labels>>(json)
                .map(|only| only.metadata)
                .unwrap_or_default();
            let key = metadata.key();
            (key.clone(), metadata.version(), R::placeholder(metadata, key))
        }
    };
    let problem = problem.map(|text: String| printable(&text).into());
    Arrival { id: ObjectId { kind, key }, version, object, problem }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<L = IgnoredAny> {
    name: Option<Text>,
    namespace: Option<Text>,
    resource_version: Option<Text>,
    labels: Option<L>,
    uid: Option<Text>,
    creation_timestamp: Option<Text>,
    deletion_timestamp: Option<Text>,
    deletion_grace_period_seconds: Option<Text>,
}

impl<L> Metadata<L> {
    fn key(&self) -> Key {
        Key::new(text(&self.namespace).unwrap_or("default"), text(&self.name).unwrap_or_default())
    }

    fn version(&self) -> u64 {
        text(&self.resource_version).and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    fn created(&self) -> Option<Timestamp> {
        text(&self.creation_timestamp)?.parse().ok()
    }
}

type RawLabels = BTreeMap<Text, Option<Text>>;

fn labels(raw: Option<RawLabels>) -> Labels {
    raw.into_iter()
        .flatten()
        .map(|(key, value)| Label::new(&key.0, &value.unwrap_or_default().0))
        .collect()
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawPort {
    name: Option<Text>,
    protocol: Option<Text>,
    #[serde(alias = "containerPort")]
    port: Option<Text>,
    target_port: Option<Text>,
}

impl RawPort {
    /// `None` also for a slice's port without a number, which stands for all ports.
    fn slim(&self, problem: &mut Option<String>) -> Option<Port> {
        let number = text(&self.port)?;
        let protocol = text(&self.protocol).unwrap_or("TCP");
        let known = [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)]
            .into_iter()
            .find(|(name, _)| protocol.eq_ignore_ascii_case(name));
        let (Ok(number), Some((_, protocol))) = (number.parse(), known) else {
            *problem = Some(format!("port {number}/{protocol} is not a TCP, UDP or SCTP port"));
            return None;
        };
        Some(Port { number, protocol, name: lower_case(text(&self.name).unwrap_or_default()) })
    }
}

/// A string field. In hand-written YAML it may have been read as a number or a boolean.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Text(CompactString);

/// Kubernetes treats an empty string as unset.
fn text(field: &Option<Text>) -> Option<&str> {
    field.as_ref().map(|text| text.0.as_str()).filter(|text| !text.is_empty())
}

fn lower_case(text: &str) -> CompactString {
    let mut text = CompactString::new(text);
    text.make_ascii_lowercase();
    text
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl Visitor<'_> for Text {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, in quotes")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Self, E> {
        Ok(Self(value.into()))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Self, E> {
        Ok(Self(value.to_compact_string()))
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self, E> {
        Ok(Self(value.to_compact_string()))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(self)
    }
}
