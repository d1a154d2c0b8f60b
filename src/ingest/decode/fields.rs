//! The fields that several kinds of object share, as they arrive.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::{CompactString, ToCompactString};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{self, DeserializeOwned, Deserializer, IgnoredAny, Visitor};

use super::protobuf::{self, Message, Value};
use crate::model::object::{Key, Port, Protocol};
use crate::model::selector::{Label, Labels};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata<L = IgnoredAny> {
    pub name: Option<Text>,
    pub namespace: Option<Text>,
    pub resource_version: Option<Text>,
    pub labels: Option<L>,
    pub uid: Option<Text>,
    pub creation_timestamp: Option<Text>,
    pub deletion_timestamp: Option<Text>,
    pub deletion_grace_period_seconds: Option<Text>,
    managed_fields: Option<Vec<FieldManager>>,
}

#[derive(Default, Deserialize)]
struct FieldManager {
    manager: Option<Text>,
    time: Option<Text>,
}

impl Message for FieldManager {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.manager = Some(value.text()?),
            4 => self.time = value.time()?,
            _ => {}
        }
        Ok(())
    }
}

impl<L> Metadata<L> {
    pub fn key(&self) -> Key {
        Key::new(text(&self.namespace).unwrap_or("default"), text(&self.name).unwrap_or_default())
    }

    pub fn version(&self) -> u64 {
        text(&self.resource_version).and_then(|version| version.parse().ok()).unwrap_or(0)
    }

    pub fn created(&self) -> Option<Timestamp> {
        text(&self.creation_timestamp)?.parse().ok()
    }

    pub fn last_written_by(&self, manager: &str) -> Option<Timestamp> {
        let entries = self.managed_fields.iter().flatten();
        let its = entries.filter(|entry| text(&entry.manager) == Some(manager));
        its.filter_map(|entry| text(&entry.time)?.parse().ok()).max()
    }
}

impl<L: LabelSet> Message for Metadata<L> {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            1 => self.name = Some(value.text()?),
            3 => self.namespace = Some(value.text()?),
            5 => self.uid = Some(value.text()?),
            6 => self.resource_version = Some(value.text()?),
            8 => self.creation_timestamp = value.time()?,
            9 => self.deletion_timestamp = value.time()?,
            10 => self.deletion_grace_period_seconds = Some(value.digits()?),
            11 => self.labels.get_or_insert_default().take_entry(value)?,
            17 => self.managed_fields.get_or_insert_default().push(value.message()?),
            _ => {}
        }
        Ok(())
    }
}

/// The labels that one kind of object is read for.
pub trait LabelSet: DeserializeOwned + Default {
    fn insert_label(&mut self, key: &[u8], value: &[u8]);

    /// One entry of a protobuf map.
    fn take_entry(&mut self, entry: Value<'_>) -> protobuf::Result<()> {
        self.insert_label(entry.bytes_of_field(1)?, entry.bytes_of_field(2)?);
        Ok(())
    }
}

impl LabelSet for IgnoredAny {
    fn insert_label(&mut self, _: &[u8], _: &[u8]) {}
}

pub type RawLabels = BTreeMap<Text, Option<Text>>;

impl LabelSet for RawLabels {
    fn insert_label(&mut self, key: &[u8], value: &[u8]) {
        self.insert(Text::from(key), Some(Text::from(value)));
    }
}

pub fn labels(raw: Option<RawLabels>) -> Labels {
    raw.into_iter()
        .flatten()
        .map(|(key, value)| Label::new(&key.0, &value.unwrap_or_default().0))
        .collect()
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RawPort {
    pub name: Option<Text>,
    pub protocol: Option<Text>,
    #[serde(alias = "containerPort")]
    pub port: Option<Text>,
    pub target_port: Option<Text>,
}

impl RawPort {
    /// A Service's, a slice's and a container's ports number their fields differently.
    pub fn from_protobuf(port: Value<'_>, protocol_field: u64) -> protobuf::Result<Self> {
        Ok(Self {
            name: port.field(1)?.map(Value::text).transpose()?,
            protocol: port.field(protocol_field)?.map(Value::text).transpose()?,
            port: port.field(3)?.map(Value::digits).transpose()?,
            target_port: None,
        })
    }

    /// `None` also for a slice's port without a number, which stands for all ports.
    pub fn slim(&self, problem: &mut Option<String>) -> Option<Port> {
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
pub struct Text(pub CompactString);

/// Kubernetes treats an empty string as unset.
pub fn text(field: &Option<Text>) -> Option<&str> {
    field.as_ref().map(|text| text.0.as_str()).filter(|text| !text.is_empty())
}

pub fn lower_case(text: &str) -> CompactString {
    let mut text = CompactString::new(text);
    text.make_ascii_lowercase();
    text
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).into())
    }
}

/// Protobuf values as JSON would have written them.
impl Value<'_> {
    pub(super) fn text(self) -> protobuf::Result<Text> {
        self.bytes().map(Text::from)
    }

    pub(super) fn digits(self) -> protobuf::Result<Text> {
        Ok(Text(self.integer()?.to_compact_string()))
    }

    /// `None` for a time that isn't set.
    pub(super) fn time(self) -> protobuf::Result<Option<Text>> {
        let Some(seconds) = self.field(1)? else { return Ok(None) };
        let time = Timestamp::from_second(seconds.integer()?).unwrap_or(Timestamp::MAX);
        Ok(Some(Text(time.to_compact_string())))
    }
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
