//! Cuts a protobuf list into its items as the bytes arrive.
//!
//! ```text
//! MAGIC, wrapper { type, list { metadata, item, item, … }, … }
//! ```

use super::api::Failure;
use super::list_items::check_size;
use super::position::Position;
use crate::ingest::decode::protobuf::{
    Error, Head, MAGIC, Value, WRAPPED_OBJECT, take_head, take_value,
};

const LIST_METADATA: u64 = 1;
const LIST_ITEM: u64 = 2;

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    #[default]
    Start,
    BeforeList,
    InList {
        bytes_left: usize,
    },
    AfterList,
}

#[derive(Default)]
pub struct ProtobufItems {
    stage: Stage,
    /// The start of a field that the last chunk didn't finish.
    partial: Vec<u8>,
    metadata: Vec<u8>,
}

impl ProtobufItems {
    pub fn push(&mut self, chunk: &[u8], mut on_item: impl FnMut(&[u8])) -> Result<(), Failure> {
        let mut bytes = std::mem::take(&mut self.partial);
        bytes.extend_from_slice(chunk);
        let mut unread = &bytes[..];
        loop {
            match self.read_next(unread, &mut on_item) {
                Ok(rest) => unread = rest,
                Err(Error::CutOff) => break,
                Err(error) => return Err(Failure::unreadable(error)),
            }
        }
        let read = bytes.len() - unread.len();
        bytes.drain(..read);
        self.partial = bytes;
        check_size(self.partial.len())
    }

    /// Call it after the last chunk.
    pub fn position(&self) -> Result<Position, Failure> {
        if self.stage != Stage::AfterList {
            return Err(Failure::unreadable(Error::CutOff));
        }
        Position::of_list_metadata(&self.metadata)
    }

    /// Reads one field, or enters the list, and returns what follows. An error changes nothing.
    fn read_next<'a>(
        &mut self,
        input: &'a [u8],
        on_item: &mut impl FnMut(&[u8]),
    ) -> Result<&'a [u8], Error> {
        let mut rest = input;
        if self.stage == Stage::Start {
            if rest.split_off(..MAGIC.len()).ok_or(Error::CutOff)? != MAGIC {
                return Err(Error::Malformed);
            }
            self.stage = Stage::BeforeList;
            return Ok(rest);
        }
        match (self.stage, take_head(&mut rest)?) {
            (Stage::BeforeList, (WRAPPED_OBJECT, Head::Length(len))) => self.expect_in_list(len),
            (Stage::InList { bytes_left }, (number, head)) => {
                let value = take_value(&mut rest, head)?;
                let field_len = input.len() - rest.len();
                self.expect_in_list(bytes_left.checked_sub(field_len).ok_or(Error::Malformed)?);
                match (number, value) {
                    (LIST_METADATA, Value::Bytes(metadata)) => self.metadata = metadata.to_vec(),
                    (LIST_ITEM, Value::Bytes(item)) => on_item(item),
                    _ => {}
                }
            }
            (_, (_, head)) => {
                take_value(&mut rest, head)?;
            }
        }
        Ok(rest)
    }

    fn expect_in_list(&mut self, bytes_left: usize) {
        self.stage = if bytes_left == 0 { Stage::AfterList } else { Stage::InList { bytes_left } };
    }
}
