//! Where one object ends and the next begins, in a list or a watch of either format.

use std::borrow::Cow;

use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::api::Failure;
use super::envelope::{Position, unwrap_object};
use super::list_items::{ListItems, check_size};
use super::protobuf_items::ProtobufItems;
use crate::ingest::decode::Format;

/// Cuts a list into its items as the bytes arrive.
pub enum ListReader {
    Json(ListItems),
    Protobuf(ProtobufItems),
}

impl ListReader {
    pub fn new(format: Format) -> Self {
        match format {
            Format::Json => Self::Json(ListItems::default()),
            Format::Protobuf => Self::Protobuf(ProtobufItems::default()),
        }
    }

    pub fn push(&mut self, chunk: &[u8], on_item: impl FnMut(&[u8])) -> Result<(), Failure> {
        match self {
            Self::Json(items) => items.push(chunk, on_item),
            Self::Protobuf(items) => items.push(chunk, on_item),
        }
    }

    /// Call it after the last chunk.
    pub fn position(&self) -> Result<Position, Failure> {
        match self {
            Self::Json(items) => Position::of_json_list(items.envelope()),
            Self::Protobuf(items) => items.position(),
        }
    }
}

/// Holds back the start of a watch's event until the rest has come.
#[derive(Default)]
pub struct EventBuffer(Vec<u8>);

impl EventBuffer {
    /// Returns the events that `chunk` completes.
    pub fn push(&mut self, format: Format, chunk: &[u8]) -> Result<Events, Failure> {
        let buffered = self.0.len();
        self.0.extend_from_slice(chunk);
        let whole_len = match format {
            Format::Json => memchr::memrchr(b'\n', chunk).map_or(0, |last| buffered + last + 1),
            Format::Protobuf => frames(&self.0).map(|frame| FRAME_HEAD_LEN + frame.len()).sum(),
        };
        if whole_len == 0 {
            check_size(self.0.len())?;
            return Ok(Events { format, bytes: Vec::new() });
        }
        let unfinished = self.0.split_off(whole_len);
        Ok(Events { format, bytes: std::mem::replace(&mut self.0, unfinished) })
    }

    pub fn has_part_of_an_event(&self) -> bool {
        !self.0.trim_ascii().is_empty()
    }
}

/// Whole events of a watch, or none.
pub struct Events {
    pub format: Format,
    bytes: Vec<u8>,
}

pub struct RawEvent<'a> {
    /// Such as `ADDED`.
    pub kind: String,
    pub object: Cow<'a, [u8]>,
}

impl Events {
    pub fn iter(&self) -> Box<dyn Iterator<Item = Result<RawEvent<'_>, Failure>> + '_> {
        match self.format {
            Format::Json => {
                let lines = self.bytes.split(|&byte| byte == b'\n');
                Box::new(lines.filter(|line| !line.trim_ascii().is_empty()).map(json_event))
            }
            Format::Protobuf => Box::new(frames(&self.bytes).map(protobuf_event)),
        }
    }
}

/// In protobuf, each event follows its length.
const FRAME_HEAD_LEN: usize = size_of::<u32>();

/// The whole frames at the start of `bytes`.
fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (head, rest) = bytes.split_first_chunk::<FRAME_HEAD_LEN>()?;
        let (frame, rest) = rest.split_at_checked(u32::from_be_bytes(*head) as usize)?;
        bytes = rest;
        Some(frame)
    })
}

fn json_event(line: &[u8]) -> Result<RawEvent<'_>, Failure> {
    #[derive(Deserialize)]
    struct Line<'a> {
        r#type: String,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    let line: Line<'_> = serde_json::from_slice(line).map_err(Failure::unreadable)?;
    Ok(RawEvent { kind: line.r#type, object: line.object.get().as_bytes().into() })
}

fn protobuf_event(frame: &[u8]) -> Result<RawEvent<'_>, Failure> {
    #[derive(Message)]
    struct WatchEvent {
        #[prost(string, tag = 1)]
        r#type: String,
        #[prost(message, required, tag = 2)]
        object: RawExtension,
    }
    #[derive(Message)]
    struct RawExtension {
        #[prost(bytes = "vec", tag = 1)]
        raw: Vec<u8>,
    }

    let event = WatchEvent::decode(frame).map_err(Failure::unreadable)?;
    let object = unwrap_object(&event.object.raw)
        .ok_or_else(|| Failure::unreadable("an event has no object"))?;
    Ok(RawEvent { kind: event.r#type, object: object.into() })
}
