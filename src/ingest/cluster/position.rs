//! The version of a list, a bookmark or an object, and where a list goes on.

use serde::Deserialize;

use super::api::Failure;
use crate::ingest::decode::Format;
use crate::ingest::decode::protobuf::Value;

// The numbers of the protobuf fields.
const LIST_VERSION: u64 = 2;
const LIST_CONTINUE: u64 = 3;
const OBJECT_METADATA: u64 = 1;
const METADATA_VERSION: u64 = 6;

pub struct Position {
    pub version: u64,
    /// The token for the rest of a list.
    pub next_page: Option<String>,
}

impl Position {
    pub fn of(json: &[u8]) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Versioned {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Metadata {
            resource_version: String,
            r#continue: Option<String>,
        }

        let Versioned { metadata } = serde_json::from_slice(json).map_err(Failure::unreadable)?;
        Self::new(&metadata.resource_version, metadata.r#continue.unwrap_or_default())
    }

    /// From a protobuf `ListMeta`.
    pub fn of_list_metadata(metadata: &[u8]) -> Result<Self, Failure> {
        let text = |number| {
            let bytes = Value::Bytes(metadata).bytes_of_field(number);
            bytes.map(String::from_utf8_lossy).map_err(Failure::unreadable)
        };
        Self::new(&text(LIST_VERSION)?, text(LIST_CONTINUE)?.into())
    }

    fn new(version: &str, token: String) -> Result<Self, Failure> {
        Ok(Self { version: parse(version)?, next_page: (!token.is_empty()).then_some(token) })
    }
}

/// The version of a watch's object or bookmark.
pub fn version_of(format: Format, object: &[u8]) -> Result<u64, Failure> {
    match format {
        Format::Json => Ok(Position::of(object)?.version),
        Format::Protobuf => {
            let metadata = Value::Bytes(object).bytes_of_field(OBJECT_METADATA);
            let version = metadata
                .and_then(|metadata| Value::Bytes(metadata).bytes_of_field(METADATA_VERSION));
            parse(&String::from_utf8_lossy(version.map_err(Failure::unreadable)?))
        }
    }
}

fn parse(version: &str) -> Result<u64, Failure> {
    version.parse().map_err(|_| Failure::unreadable("its resourceVersion is not a number"))
}
