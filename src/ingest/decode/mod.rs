//! Turns an object's JSON or protobuf into a *slim* value, which has only the fields that answers
//! need. What can't be used is noted as the object's `problem`, and fails no list or watch.
//!
//! Both formats fill the same raw shapes, so the rules for slimming exist once.

mod fields;
mod pod;
mod service;
mod slice;

use prost::Message;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::model::name;
use crate::model::object::{Arrival, Key, Kind, Object, ObjectId};
use crate::util::text::printable;
use fields::Metadata;

pub use slice::{HEADLESS_LABEL, MANAGED_BY_LABEL, SERVICE_NAME_LABEL};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Protobuf,
}

impl Format {
    pub fn read<T: DeserializeOwned + Message + Default>(self, bytes: &[u8]) -> Result<T, String> {
        match self {
            Self::Protobuf => T::decode(bytes).map_err(|error| error.to_string()),
            Self::Json => serde_json::from_slice(bytes).map_err(|error| {
                // Drop serde's line and column. They count from the start of our copy of the object,
                // and would mislead whoever looks in the file.
                let text = error.to_string();
                text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).into()
            }),
        }
    }
}

pub fn decode(kind: Kind, json: &[u8]) -> Arrival {
    decode_as(kind, Format::Json, json)
}

pub fn decode_as(kind: Kind, format: Format, bytes: &[u8]) -> Arrival {
    match kind {
        Kind::Service => slim::<service::RawService>(kind, format, bytes),
        Kind::EndpointSlice => slim::<slice::RawSlice>(kind, format, bytes),
        Kind::Pod => slim::<pod::RawPod>(kind, format, bytes),
    }
}

/// The shape in which one kind arrives.
trait Raw: DeserializeOwned + Message + Default {
    fn metadata(&self) -> &Metadata;

    /// Notes in `problem` whatever it has to leave out.
    fn slim(self, key: Key, problem: &mut Option<String>) -> Option<Object>;

    /// What stands in for an object of which only the metadata is readable.
    fn placeholder(metadata: Metadata, key: Key) -> Option<Object>;
}

fn slim<R: Raw>(kind: Kind, format: Format, bytes: &[u8]) -> Arrival {
    let mut problem = None;
    let (key, version, object);
    match format.read::<R>(bytes) {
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
            let metadata = metadata_of(format, bytes);
            key = metadata.key();
            version = metadata.version();
            object = R::placeholder(metadata, key.clone());
        }
    }
    let problem = problem.map(|text: String| printable(&text).into());
    Arrival { id: ObjectId { kind, key }, version, object, problem }
}

/// For an object that can't be read whole.
fn metadata_of(format: Format, bytes: &[u8]) -> Metadata {
    #[derive(Deserialize, Message)]
    struct OnlyMetadata {
        #[prost(message, required, tag = 1)]
        metadata: Metadata,
    }

    let mut object = OnlyMetadata::default();
    match format {
        Format::Json => object = format.read(bytes).unwrap_or_default(),
        // What came before an error is kept.
        Format::Protobuf => drop(object.merge(bytes)),
    }
    object.metadata
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::object::ServiceKind;

    #[test]
    fn protobuf_that_breaks_after_its_metadata_keeps_its_name_and_is_not_denied() {
        let named_then_broken = b"\x0a\x06\x0a\x01b\x1a\x01n\x1f";
        let arrival = decode_as(Kind::Service, Format::Protobuf, named_then_broken);
        let Some(Object::Service(service)) = arrival.object else { panic!("{arrival:?}") };
        assert_eq!(service.key, Key::new("n", "b"));
        assert_eq!(service.kind, ServiceKind::Unusable);
    }
}
