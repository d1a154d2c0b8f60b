//! Turns an object's JSON or protobuf into a *slim* value, which has only the fields that answers
//! need. What can't be used is noted as the object's `problem`, and fails no list or watch.
//!
//! Both formats fill the same raw shapes, so the rules for slimming exist once.

mod fields;
mod pod;
pub mod protobuf;
mod service;
mod slice;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::name;
use crate::model::object::{Arrival, Key, Kind, Object, ObjectId};
use crate::util::text::printable;
use fields::{LabelSet, Metadata};
use protobuf::{Message, Value};

pub use slice::{HEADLESS_LABEL, MANAGED_BY_LABEL, SERVICE_NAME_LABEL};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Protobuf,
}

/// What a watch makes of each object.
pub trait Item: 'static {
    /// What to ask the API server for. Every item also reads JSON, which any server can send.
    const BEST_FORMAT: Format;

    fn decode(kind: Kind, format: Format, bytes: &[u8]) -> Self;

    /// `resourceVersion` as a number, 0 if it can't be read.
    fn version(&self) -> u64;
}

impl Item for Arrival {
    const BEST_FORMAT: Format = Format::Protobuf;

    fn decode(kind: Kind, format: Format, bytes: &[u8]) -> Self {
        match kind {
            Kind::Service => slim::<service::RawService>(kind, format, bytes),
            Kind::EndpointSlice => slim::<slice::RawSlice>(kind, format, bytes),
            Kind::Pod => slim::<pod::RawPod>(kind, format, bytes),
        }
    }

    fn version(&self) -> u64 {
        self.version
    }
}

pub fn decode(kind: Kind, json: &[u8]) -> Arrival {
    Arrival::decode(kind, Format::Json, json)
}

/// The shape in which one kind arrives.
trait Raw: DeserializeOwned + Message {
    type Labels: LabelSet;

    fn metadata(&self) -> &Metadata<Self::Labels>;

    /// Notes in `problem` whatever it has to leave out.
    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object>;

    /// What stands in for an object of which only the metadata is readable.
    fn placeholder(metadata: Metadata<Self::Labels>, key: Key) -> Option<Object>;
}

fn slim<R: Raw>(kind: Kind, format: Format, bytes: &[u8]) -> Arrival {
    let mut problem = None;
    let (key, version, object);
    match read::<R>(format, bytes) {
        Ok(raw) => {
            key = raw.metadata().key();
            version = raw.metadata().version();
            object = if name::is_label(key.namespace()) && !key.name().is_empty() {
                raw.slim(key.clone(), &mut problem)
            } else {
                problem = Some("it needs a name, and a namespace that is a DNS label".into());
                None
            };
        }
        Err(cause) => {
            problem = Some(cause);
            let metadata = metadata_of::<R::Labels>(format, bytes).unwrap_or_default();
            key = metadata.key();
            version = metadata.version();
            object = R::placeholder(metadata, key.clone());
        }
    }
    let problem = problem.map(|text: String| printable(&text).into());
    Arrival { id: ObjectId { kind, key }, version, object, problem }
}

fn read<T: DeserializeOwned + Message>(format: Format, bytes: &[u8]) -> Result<T, String> {
    match format {
        Format::Protobuf => T::from_protobuf(bytes).map_err(|error| error.to_string()),
        Format::Json => serde_json::from_slice(bytes).map_err(|error| {
            // Drop serde's line and column. They count from the start of our copy of the object,
            // and would mislead whoever looks in the file.
            let text = error.to_string();
            text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).into()
        }),
    }
}

/// For an object that can't be read whole. Nothing after the metadata is looked at.
fn metadata_of<L: LabelSet>(format: Format, bytes: &[u8]) -> Option<Metadata<L>> {
    #[derive(Deserialize)]
    struct OnlyMetadata<L> {
        metadata: Metadata<L>,
    }

    match format {
        Format::Json => Some(serde_json::from_slice::<OnlyMetadata<L>>(bytes).ok()?.metadata),
        Format::Protobuf => Value::Bytes(bytes).field(1).ok()??.message().ok(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::object::ServiceKind;

    #[test]
    fn protobuf_that_breaks_after_its_metadata_keeps_its_name_and_is_not_denied() {
        let named_then_broken = b"\x0a\x06\x0a\x01b\x1a\x01n\x1f";
        let arrival = Arrival::decode(Kind::Service, Format::Protobuf, named_then_broken);
        let Some(Object::Service(service)) = arrival.object else { panic!("{arrival:?}") };
        assert_eq!(service.key, Key::new("n", "b"));
        assert_eq!(service.kind, ServiceKind::Unusable);
    }
}
