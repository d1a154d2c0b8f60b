//! Names under `in-addr.arpa` (RFC 1035 §3.5) and `ip6.arpa` (RFC 3596 §2.5).

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use hickory_proto::rr::RecordType;

use super::{Answer, Outcome, marker};
use crate::model::name::{self, Prefix};
use crate::model::scope::Scope;
use crate::zone::Reader;

struct ReverseTree {
    suffix: &'static [u8],
    address_bits: u8,
    label_bits: u8,
    parse_label: fn(&[u8]) -> Option<u8>,
}

const V4: ReverseTree = ReverseTree {
    suffix: b"\x07in-addr\x04arpa\0",
    address_bits: 32,
    label_bits: 8,
    parse_label: octet,
};
const V6: ReverseTree = ReverseTree {
    suffix: b"\x03ip6\x04arpa\0",
    address_bits: 128,
    label_bits: 4,
    parse_label: nibble,
};

/// As much of an address as a name spells.
struct Spelled {
    address: IpAddr,
    /// How many leading bits of `address` the name gives. The rest are zero.
    bits: u8,
    /// Labels are left over that are no part of an address.
    has_excess: bool,
}

#[inline]
pub fn resolve<'z>(
    zone: &'z Reader<'_>,
    scope: &Scope,
    name: &[u8],
    qtype: RecordType,
) -> Answer<'z> {
    let in_tree = |tree: &'static ReverseTree| Some((tree, tree.read(name)?));
    let Some((tree, spelled)) = in_tree(&V4).or_else(|| in_tree(&V6)) else {
        return Answer::new(Outcome::Forbidden, 0);
    };
    let apex_labels = tree.apex_labels(scope, &spelled);
    let apex_len = tree.apex_len(name, apex_labels.unwrap_or(0));
    if spelled.has_excess
        && let Some(marker) = tree.marker(zone, name, &spelled, qtype)
    {
        return Answer::new(marker, apex_len);
    }
    let is_whole = spelled.bits == tree.address_bits && !spelled.has_excess;
    let pointers = if is_whole { zone.pointers(spelled.address) } else { &[] };
    let outcome = match pointers {
        [_, ..] if qtype == RecordType::PTR => Outcome::Pointers(pointers),
        [_, ..] => Outcome::NoData,
        [] if apex_labels.is_none() => Outcome::Refused,
        [] if is_whole && zone.withheld(spelled.address).is_some() => Outcome::Refused,
        [] if is_whole || spelled.has_excess => Outcome::NxDomain,
        [] if name.len() == apex_len => super::apex(qtype),
        // There may be known addresses below it (RFC 8020 §2).
        [] => Outcome::NoData,
    };
    Answer::new(outcome, apex_len)
}

impl ReverseTree {
    #[inline]
    fn read(&self, name: &[u8]) -> Option<Spelled> {
        let mut labels = Prefix::of(name, self.suffix)?;
        let mut value = 0u128;
        let mut bits = 0;
        let mut has_excess = false;
        while let Some(label) = labels.pop() {
            let Some(part) = (self.parse_label)(label).filter(|_| bits < self.address_bits) else {
                has_excess = true;
                break;
            };
            bits += self.label_bits;
            value |= u128::from(part) << (self.address_bits - bits);
        }
        let address = match self.address_bits {
            32 => Ipv4Addr::from(value as u32).into(),
            _ => Ipv6Addr::from(value).into(),
        };
        Some(Spelled { address, bits, has_excess })
    }

    /// How many labels of an address the name's zone has. That zone is the widest `--reverse-cidr`
    /// around the name, rounded up to whole labels, but never a whole address. `None` if there is
    /// no such range.
    #[inline]
    fn apex_labels(&self, scope: &Scope, spelled: &Spelled) -> Option<u8> {
        let most_bits = self.address_bits - self.label_bits;
        let around = (scope.reverse_cidrs.iter())
            .filter(|cidr| cidr.prefix_len() <= spelled.bits && cidr.contains(&spelled.address));
        around.map(|cidr| cidr.prefix_len().min(most_bits).div_ceil(self.label_bits)).min()
    }

    /// The marker below an address that has a PTR, which shows that its reverse zone is routed.
    #[cold]
    fn marker(
        &self,
        zone: &Reader<'_>,
        name: &[u8],
        spelled: &Spelled,
        qtype: RecordType,
    ) -> Option<Outcome<'static>> {
        if spelled.bits < self.address_bits || zone.pointers(spelled.address).is_empty() {
            return None;
        }
        let address_len = self.apex_len(name, self.address_bits / self.label_bits);
        marker::resolve(&name[..name.len() - address_len], qtype)
    }

    /// The length of the tree's suffix with `labels` more labels of `name`.
    fn apex_len(&self, name: &[u8], labels: u8) -> usize {
        if labels == 0 {
            return self.suffix.len();
        }
        let prefix = &name[..name.len() - self.suffix.len()];
        let below_apex = name::labels(prefix).count().saturating_sub(labels.into());
        let lengths_below = name::labels(prefix).take(below_apex).map(|label| 1 + label.len());
        name.len() - lengths_below.sum::<usize>()
    }
}

/// Decimal without leading zeros, so that an address has one name only.
fn octet(label: &[u8]) -> Option<u8> {
    if matches!(label, [b'0', _, ..]) {
        return None;
    }
    label.iter().try_fold(0u8, |value, &byte| {
        value.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)? as u8)
    })
}

fn nibble(label: &[u8]) -> Option<u8> {
    let [byte] = label else { return None };
    char::from(*byte).to_digit(16).map(|value| value as u8)
}
