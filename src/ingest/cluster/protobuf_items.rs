//! Cuts a protobuf list into its items as the bytes arrive.
//!
//! ```text
//! MAGIC, wrapper { type, list { metadata, item, item, … }, … }
//! ```

use prost::Message;

use super::api::Failure;
use super::envelope::{MAGIC, Position};
use super::list_items::check_size;

const WRAPPED_LIST: usize = 2;
const LIST_METADATA: usize = 1;
const LIST_ITEM: usize = 2;

enum Error {
    /// More bytes may complete it.
    CutOff,
    Malformed,
}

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
                Err(Error::Malformed) => {
                    return Err(Failure::unreadable(
                        "it is not the protobuf that Kubernetes writes",
                    ));
                }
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
            return Err(Failure::unreadable("its protobuf is cut off"));
        }
        Position::decode(&self.metadata[..]).map_err(Failure::unreadable)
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
        let (number, len) = take_head(&mut rest)?;
        if (self.stage, number) == (Stage::BeforeList, WRAPPED_LIST) {
            self.expect_in_list(len);
            return Ok(rest);
        }
        let value = rest.split_off(..len).ok_or(Error::CutOff)?;
        if let Stage::InList { bytes_left } = self.stage {
            let field_len = input.len() - rest.len();
            self.expect_in_list(bytes_left.checked_sub(field_len).ok_or(Error::Malformed)?);
            match number {
                LIST_METADATA => self.metadata = value.to_vec(),
                LIST_ITEM => on_item(value),
                _ => {}
            }
        }
        Ok(rest)
    }

    fn expect_in_list(&mut self, bytes_left: usize) {
        self.stage = if bytes_left == 0 { Stage::AfterList } else { Stage::InList { bytes_left } };
    }
}

/// Takes a field's number and length. Every field of the wrapper and of a list has a length.
fn take_head(input: &mut &[u8]) -> Result<(usize, usize), Error> {
    const HAS_LENGTH: usize = 2;
    const LONGEST_VARINT: usize = 10;
    let mut take_varint = || {
        let error = if input.len() < LONGEST_VARINT { Error::CutOff } else { Error::Malformed };
        prost::decode_length_delimiter(&mut *input).map_err(|_| error)
    };
    let key = take_varint()?;
    if key & 0b111 != HAS_LENGTH {
        return Err(Error::Malformed);
    }
    Ok((key >> 3, take_varint()?))
}
