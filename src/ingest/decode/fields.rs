//! The fields that several kinds of object share, as they arrive. A `tag` is the field's number in
//! Kubernetes's `generated.proto`. An empty string is an unset one, as it is for Kubernetes.

use std::collections::BTreeMap;

use compact_str::CompactString;
use jiff::Timestamp;
use prost::Message;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::object::{Key, Port, Protocol, Second};
use crate::model::selector::{Label, Labels};

pub type RawLabels = BTreeMap<String, String>;

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    name: String,
    #[prost(string, tag = 3)]
    #[serde(deserialize_with = "text")]
    namespace: String,
    #[prost(string, tag = 5)]
    #[serde(deserialize_with = "text")]
    pub uid: String,
    #[prost(string, tag = 6)]
    #[serde(deserialize_with = "text")]
    resource_version: String,
    #[prost(message, tag = 8)]
    creation_timestamp: Option<Time>,
    #[prost(message, tag = 9)]
    deletion_timestamp: Option<Time>,
    #[prost(int64, optional, tag = 10)]
    #[serde(deserialize_with = "number")]
    pub deletion_grace_period_seconds: Option<i64>,
    #[prost(btree_map = "string, string", tag = 11)]
    #[serde(deserialize_with = "text")]
    pub labels: RawLabels,
    #[prost(message, repeated, tag = 17)]
    #[serde(deserialize_with = "or_empty")]
    managed_fields: Vec<FieldManager>,
}

#[derive(Deserialize, Message)]
#[serde(default)]
struct FieldManager {
    #[prost(string, tag = 1)]
    #[serde(deserialize_with = "text")]
    manager: String,
    #[prost(message, tag = 4)]
    time: Option<Time>,
}

impl Metadata {
    pub fn key(&self) -> Key {
        Key::new(if_set(&self.namespace).unwrap_or("default"), &self.name)
    }

    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }

    pub fn created(&self) -> Option<Second> {
        self.creation_timestamp?.second()
    }

    pub fn is_being_deleted(&self) -> bool {
        self.deletion_timestamp.is_some_and(|time| time.seconds.is_some())
    }

    pub fn last_written_by(&self, manager: &str) -> Option<Second> {
        let its = self.managed_fields.iter().filter(|entry| entry.manager == manager);
        its.filter_map(|entry| entry.time?.second()).max()
    }
}

#[derive(Clone, Copy, Deserialize, Message)]
#[serde(from = "String")]
pub struct Time {
    #[prost(int64, optional, tag = 1)]
    seconds: Option<i64>,
}

impl From<String> for Time {
    fn from(text: String) -> Self {
        Self { seconds: text.parse().ok().map(Timestamp::as_second) }
    }
}

impl Time {
    pub fn second(self) -> Option<Second> {
        Second::new(self.seconds?)
    }
}

pub fn labels(raw: &RawLabels) -> Labels {
    raw.iter().map(|(key, value)| Label::new(key, value)).collect()
}

/// `None` also for a slice's port without a number, which stands for all ports.
pub fn port(
    name: &str,
    protocol: &str,
    number: Option<i64>,
    problem: &mut Option<String>,
) -> Option<Port> {
    let number = number?;
    let protocol = if_set(protocol).unwrap_or("TCP");
    let known = [("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)]
        .into_iter()
        .find(|(name, _)| protocol.eq_ignore_ascii_case(name));
    let (Ok(number), Some((_, protocol))) = (number.try_into(), known) else {
        *problem = Some(format!("port {number}/{protocol} is not a TCP, UDP or SCTP port"));
        return None;
    };
    Some(Port { number, protocol, name: lower_case(name) })
}

pub fn if_set(field: &str) -> Option<&str> {
    Some(field).filter(|text| !text.is_empty())
}

pub fn lower_case(text: &str) -> CompactString {
    let mut text = CompactString::new(text);
    text.make_ascii_lowercase();
    text
}

/// For a string, or a list or a map of them. In hand-written YAML one may have been read as a
/// number or a boolean.
pub fn text<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    json: D,
) -> Result<T, D::Error> {
    fn quoted(value: Value) -> Value {
        match value {
            Value::Null => "".into(),
            Value::Array(items) => items.into_iter().map(quoted).collect(),
            Value::Object(map) => {
                map.into_iter().map(|(key, value)| (key, quoted(value))).collect()
            }
            Value::Number(_) | Value::Bool(_) => value.to_string().into(),
            Value::String(_) => value,
        }
    }
    let Some(value) = Option::deserialize(json)? else { return Ok(T::default()) };
    T::deserialize(quoted(value)).map_err(Error::custom)
}

/// For a number, which may be in quotes.
pub fn number<'de, D: Deserializer<'de>>(json: D) -> Result<Option<i64>, D::Error> {
    let digits: String = text(json)?;
    let parsed = if_set(&digits).map(str::parse).transpose();
    parsed.map_err(|_| Error::custom(format!("'{digits}' is not a number")))
}

/// For a list, which may be null.
pub fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    json: D,
) -> Result<Vec<T>, D::Error> {
    Ok(Option::deserialize(json)?.unwrap_or_default())
}
