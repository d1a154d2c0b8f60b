//! DNS names in wire form (RFC 1035 §3.1), which is how queries compare them.

use std::fmt::{self, Write};
use std::net::IpAddr;
use std::str::FromStr;

use compact_str::{CompactString, ToCompactString};

pub const MAX_NAME_LEN: usize = 255;
pub const MAX_LABEL_LEN: usize = 63;

/// An absolute name in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainName(Box<[u8]>);

impl DomainName {
    pub fn root() -> Self {
        Self(Box::new([0]))
    }

    pub fn wire(&self) -> &[u8] {
        &self.0
    }
}

impl FromStr for DomainName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut wire = Vec::with_capacity(text.len() + 2);
        for label in text.strip_suffix('.').unwrap_or(text).split('.') {
            // Unlike a host name, a domain name may have underscores.
            if !is_label(&label.replace('_', "x")) {
                return Err(
                    "use labels of 1 to 63 letters, digits or dashes, joined by dots".into()
                );
            }
            push_label(&mut wire, label.as_bytes());
        }
        wire.push(0);
        if wire.len() > MAX_NAME_LEN {
            return Err("use a name of at most 253 characters".into());
        }
        wire.make_ascii_lowercase();
        Ok(Self(wire.into()))
    }
}

impl fmt::Display for DomainName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Dotted(&self.0).fmt(f)
    }
}

/// Shows any wire name as text without the final dot, escaped as in a zone file.
pub struct Dotted<'a>(pub &'a [u8]);

impl fmt::Display for Dotted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, label) in labels(self.0).enumerate() {
            if index > 0 {
                f.write_char('.')?;
            }
            for &byte in label {
                if byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_') {
                    f.write_char(byte.into())?;
                } else {
                    write!(f, "\\{byte:03}")?;
                }
            }
        }
        Ok(())
    }
}

/// Whether `text` can be one label of a host name.
pub fn is_label(text: &str) -> bool {
    (1..=MAX_LABEL_LEN).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}

pub fn push_label(wire: &mut Vec<u8>, label: &[u8]) {
    wire.push(label.len() as u8);
    wire.extend_from_slice(label);
}

/// The labels of a wire name, left to right.
pub fn labels(mut wire: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&len, rest) = wire.split_first().filter(|(len, _)| **len > 0)?;
        let (label, rest) = rest.split_at_checked(len.into())?;
        wire = rest;
        Some(label)
    })
}

/// What stands left of some suffix of a name, to be taken apart from the right.
pub struct Prefix<'a> {
    wire: &'a [u8],
    /// Where each label begins in `wire`. A label takes at least two bytes.
    starts: [u8; MAX_NAME_LEN / 2 + 1],
    /// How many labels are left.
    count: usize,
}

impl<'a> Prefix<'a> {
    /// `None` unless `name` is `suffix` or below it. Both are lower-case wire names.
    #[inline]
    pub fn of(name: &'a [u8], suffix: &[u8]) -> Option<Self> {
        let wire = name.strip_suffix(suffix)?;
        let mut prefix = Self { wire, starts: [0; _], count: 0 };
        let mut at = 0;
        while let Some(&len) = wire.get(at) {
            *prefix.starts.get_mut(prefix.count)? = u8::try_from(at).ok()?;
            prefix.count += 1;
            at += 1 + usize::from(len);
        }
        // If the last label runs past the end, the suffix matched the inside of a label.
        (at == wire.len()).then_some(prefix)
    }

    /// Takes the rightmost label.
    #[inline]
    pub fn pop(&mut self) -> Option<&'a [u8]> {
        self.count = self.count.checked_sub(1)?;
        let (left, label) = self.wire.split_at(self.starts[self.count].into());
        self.wire = left;
        Some(&label[1..])
    }

    /// The labels not yet taken, in wire form.
    pub fn remaining(&self) -> &'a [u8] {
        self.wire
    }
}

/// The label of an endpoint that has no hostname.
pub fn dashed(address: IpAddr) -> CompactString {
    let text = address.to_compact_string();
    let mut label: CompactString =
        text.chars().map(|c| if c == '.' || c == ':' { '-' } else { c }).collect();
    if label.starts_with('-') {
        label.insert(0, '0');
    }
    if label.ends_with('-') {
        label.push('0');
    }
    label
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dashed_label_never_starts_or_ends_with_a_dash() {
        for (address, label) in [
            ("10.0.0.1", "10-0-0-1"),
            ("fd00::1", "fd00--1"),
            ("fd00::", "fd00--0"),
            ("::2", "0--2"),
        ] {
            assert_eq!(dashed(address.parse().unwrap()), label);
        }
    }

    #[test]
    fn a_suffix_inside_a_label_is_not_a_parent() {
        assert!(Prefix::of(b"\x07a\x05local\0", b"\x05local\0").is_none());
        assert!(Prefix::of(b"\x01a\x05local\0", b"\x05local\0").is_some());
    }

    #[test]
    fn odd_bytes_in_a_name_are_shown_escaped() {
        assert_eq!(Dotted(b"\x04a.\n\x1b\x01b\0").to_string(), r"a\046\010\027.b");
    }
}
