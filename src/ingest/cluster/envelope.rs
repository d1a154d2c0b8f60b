//! What the API server sends around the objects: wrappers, versions and errors.

use prost::Message;
use serde::Deserialize;

use super::api::Failure;
use crate::ingest::decode::Format;

/// Stands before each object in protobuf.
pub const MAGIC: &[u8] = b"k8s\0";

/// The object inside Kubernetes's protobuf wrapper, `runtime.Unknown`.
pub fn unwrap_object(bytes: &[u8]) -> Option<Vec<u8>> {
    #[derive(Message)]
    struct Wrapper {
        #[prost(bytes = "vec", tag = 2)]
        object: Vec<u8>,
    }

    Some(Wrapper::decode(bytes.strip_prefix(MAGIC)?).ok()?.object)
}

/// A list's metadata.
#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Position {
    #[prost(string, tag = 2)]
    resource_version: String,
    /// The token for the rest of the list, or empty.
    #[prost(string, tag = 3)]
    pub r#continue: String,
}

impl Position {
    pub fn of_json_list(list: &[u8]) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct List {
            metadata: Position,
        }

        Ok(serde_json::from_slice::<List>(list).map_err(Failure::unreadable)?.metadata)
    }

    pub fn version(&self) -> Result<u64, Failure> {
        parse(&self.resource_version)
    }
}

/// The version of an object or a bookmark, whatever else it holds.
pub fn version_of(format: Format, object: &[u8]) -> Result<u64, Failure> {
    #[derive(Deserialize, Message)]
    struct Versioned {
        #[prost(message, required, tag = 1)]
        metadata: Metadata,
    }
    #[derive(Deserialize, Message)]
    #[serde(rename_all = "camelCase")]
    struct Metadata {
        #[prost(string, tag = 6)]
        resource_version: String,
    }

    parse(&format.read::<Versioned>(object).map_err(Failure::unreadable)?.metadata.resource_version)
}

fn parse(version: &str) -> Result<u64, Failure> {
    version.parse().map_err(|_| Failure::unreadable("its resourceVersion is not a number"))
}

/// Kubernetes's `Status`, in which the API server says what went wrong.
#[derive(Deserialize, Message)]
#[serde(default)]
pub struct ApiStatus {
    #[prost(string, tag = 3)]
    pub message: String,
    #[prost(message, tag = 5)]
    pub details: Option<Details>,
    /// 0 if there is none.
    #[prost(uint32, tag = 6)]
    pub code: u32,
}

#[derive(Deserialize, Message)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    #[prost(uint64, tag = 5)]
    pub retry_after_seconds: u64,
}
