//! Where a list, a bookmark or an object stands in its resource's history.

use serde::Deserialize;

use super::api::Failure;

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
        let version = (metadata.resource_version.parse())
            .map_err(|_| Failure::unreadable("its resourceVersion is not a number"))?;
        Ok(Self { version, next_page: metadata.r#continue.filter(|token| !token.is_empty()) })
    }
}
