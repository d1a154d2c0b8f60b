//! The protobuf wire format, as far as Kubernetes uses it. Every field gives its length, so the
//! ones that we don't need, such as most of a Pod, are skipped unread.

use std::fmt;

/// Stands before each object that Kubernetes sends.
pub const MAGIC: &[u8] = b"k8s\0";
/// The field of `runtime.Unknown`, the wrapper after [`MAGIC`], that holds the object.
pub const WRAPPED_OBJECT: u64 = 2;
const MAX_VARINT_LEN: usize = 10;

#[derive(Debug, PartialEq)]
pub enum Error {
    /// More bytes may complete it.
    CutOff,
    Malformed,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::CutOff => "its protobuf is cut off",
            Self::Malformed => "it is not the protobuf that Kubernetes writes",
        })
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// A message of which we read some fields.
pub trait Message: Default {
    /// `number` is the field's, as Kubernetes's `generated.proto` gives it.
    fn take_field(&mut self, number: u64, value: Value<'_>) -> Result<()>;

    fn from_protobuf(bytes: &[u8]) -> Result<Self> {
        let mut message = Self::default();
        for field in fields(bytes) {
            let (number, value) = field?;
            message.take_field(number, value)?;
        }
        Ok(message)
    }
}

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Value<'a> {
    pub fn integer(self) -> Result<i64> {
        match self {
            Self::Number(bits) => Ok(bits.cast_signed()),
            Self::Bytes(_) => Err(Error::Malformed),
        }
    }

    pub fn flag(self) -> Result<bool> {
        Ok(self.integer()? != 0)
    }

    pub fn bytes(self) -> Result<&'a [u8]> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            Self::Number(_) => Err(Error::Malformed),
        }
    }

    pub fn message<M: Message>(self) -> Result<M> {
        M::from_protobuf(self.bytes()?)
    }

    /// One field of the message that this is.
    pub fn field(self, wanted: u64) -> Result<Option<Self>> {
        for field in fields(self.bytes()?) {
            let (number, value) = field?;
            if number == wanted {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// A field that is a string or a message. It is empty if the field is absent.
    pub fn bytes_of_field(self, number: u64) -> Result<&'a [u8]> {
        self.field(number)?.map_or(Ok(&[]), Self::bytes)
    }
}

/// What comes first in a field.
pub enum Head {
    Number(u64),
    /// So many bytes follow.
    Length(usize),
}

/// Takes a field's number and head from the front of `input`.
pub fn take_head(input: &mut &[u8]) -> Result<(u64, Head)> {
    let key = take_varint(input)?;
    let head = match key & 0b111 {
        0 => Head::Number(take_varint(input)?),
        1 => Head::Length(8),
        2 => Head::Length(take_varint(input)?.try_into().map_err(|_| Error::Malformed)?),
        5 => Head::Length(4),
        _ => return Err(Error::Malformed),
    };
    Ok((key >> 3, head))
}

pub fn take_value<'a>(input: &mut &'a [u8], head: Head) -> Result<Value<'a>> {
    match head {
        Head::Number(number) => Ok(Value::Number(number)),
        Head::Length(len) => input.split_off(..len).map(Value::Bytes).ok_or(Error::CutOff),
    }
}

/// The object inside Kubernetes's wrapper.
pub fn unwrap_object(bytes: &[u8]) -> Result<&[u8]> {
    let wrapper = bytes.strip_prefix(MAGIC).ok_or(Error::Malformed)?;
    Value::Bytes(wrapper).bytes_of_field(WRAPPED_OBJECT)
}

/// Each field's number and value. The caller must stop at the first error, since there is no
/// telling where the next field begins.
fn fields(mut input: &[u8]) -> impl Iterator<Item = Result<(u64, Value<'_>)>> {
    std::iter::from_fn(move || {
        if input.is_empty() {
            return None;
        }
        let head = take_head(&mut input);
        Some(head.and_then(|(number, head)| Ok((number, take_value(&mut input, head)?))))
    })
}

/// Seven bits to a byte, the lowest first. A byte's top bit says that another follows.
fn take_varint(input: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for index in 0..MAX_VARINT_LEN {
        let byte = *input.split_off_first().ok_or(Error::CutOff)?;
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::Malformed)
}
