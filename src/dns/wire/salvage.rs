//! Finds what can still be read in a query that hickory-proto rejects as a whole.

use super::{HEADER_LEN, TYPE_OPT, u16_at};

/// A question's type and class.
const QUESTION_FIELDS: usize = 4;
/// A record's type, class, TTL and data length.
const RECORD_FIELDS: usize = 10;
/// A client-subnet option of 4 bytes, with family 0 and no address.
const SUBNET_OF_NO_FAMILY: [u8; 8] = [0, 8, 0, 4, 0, 0, 0, 0];

/// Where the fields of the first OPT record start, after its name. Its options may be broken.
pub fn find_opt(packet: &[u8]) -> Option<usize> {
    // The header counts questions at byte 4, answers at 6, authority at 8 and additional at 10.
    let count = |at| u16_at(packet, at).map(usize::from);
    let mut at = HEADER_LEN;
    for _ in 0..count(4)? {
        at = name_end(packet, at)? + QUESTION_FIELDS;
    }
    for _ in 0..count(6)? + count(8)? {
        at = record_end(packet, at)?;
    }
    for _ in 0..count(10)? {
        let fields = name_end(packet, at)?;
        if u16_at(packet.get(fields..fields + RECORD_FIELDS)?, 0)? == TYPE_OPT {
            return Some(fields);
        }
        at = record_end(packet, at)?;
    }
    None
}

/// A copy of `packet` whose client subnet of family 0 reads 0.0.0.0/0, which means the same.
/// `dig +subnet=0` sends family 0, and hickory-proto knows only families 1 and 2.
pub fn with_subnet_family(packet: &[u8]) -> Option<Vec<u8>> {
    let opt = find_opt(packet)?;
    let mut at = opt + RECORD_FIELDS;
    let options = packet.get(..at + usize::from(u16_at(packet, at - 2)?))?;
    while !options.get(at..)?.starts_with(&SUBNET_OF_NO_FAMILY) {
        at += 4 + usize::from(u16_at(options, at + 2)?);
    }
    let mut copy = packet.to_vec();
    // The low byte of the family, which follows the option's code and length.
    copy[at + 5] = 1;
    Some(copy)
}

fn record_end(packet: &[u8], start: usize) -> Option<usize> {
    let data = name_end(packet, start)? + RECORD_FIELDS;
    Some(data + usize::from(u16_at(packet, data - 2)?))
}

/// Follows no compression pointer, so the work is linear in the packet's length.
fn name_end(packet: &[u8], mut at: usize) -> Option<usize> {
    loop {
        match *packet.get(at)? {
            0 => return Some(at + 1),
            length @ 1..=63 => at += 1 + usize::from(length),
            0xC0.. => return Some(at + 2),
            _ => return None,
        }
    }
}
