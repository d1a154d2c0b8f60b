//! Kubernetes's `Status` object, in which the API server says what went wrong.

use serde::Deserialize;

use crate::ingest::decode::Format;
use crate::ingest::decode::protobuf::{self, Message, Value};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ApiStatus {
    pub code: Option<u16>,
    pub message: String,
    pub details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    pub retry_after_seconds: u64,
}

impl ApiStatus {
    /// Any other body, such as a proxy's error page, becomes the message.
    pub fn read(format: Format, body: &[u8]) -> Self {
        let status = match format {
            Format::Json => serde_json::from_slice(body).ok(),
            Format::Protobuf => Self::from_protobuf(body).ok(),
        };
        status.unwrap_or_else(|| Self {
            message: String::from_utf8_lossy(body).trim().into(),
            ..Self::default()
        })
    }
}

impl Message for ApiStatus {
    fn take_field(&mut self, number: u64, value: Value<'_>) -> protobuf::Result<()> {
        match number {
            3 => self.message = String::from_utf8_lossy(value.bytes()?).into(),
            5 => {
                let seconds = value.field(5)?.map_or(Ok(0), Value::integer)?;
                self.details.retry_after_seconds = seconds.try_into().unwrap_or(0);
            }
            // Protobuf has 0 where JSON has no code.
            6 => self.code = value.integer()?.try_into().ok().filter(|code| *code != 0),
            _ => {}
        }
        Ok(())
    }
}
