//! The reverse zones that hold some ranges' addresses, and no others.

use std::net::IpAddr;

use ipnet::IpNet;

/// A range that ends inside an octet or a nibble becomes several zones, at most 128.
pub fn reverse_zones(cidrs: &[IpNet]) -> Vec<String> {
    let whole_labels = |cidr: IpNet| {
        let bits = cidr.prefix_len().next_multiple_of(if cidr.addr().is_ipv4() { 8 } else { 4 });
        cidr.subnets(bits).into_iter().flatten()
    };
    IpNet::aggregate(&cidrs.to_vec()).into_iter().flat_map(whole_labels).map(zone).collect()
}

fn zone(cidr: IpNet) -> String {
    let bits = usize::from(cidr.prefix_len());
    let (labels, suffix): (Vec<String>, _) = match cidr.network() {
        IpAddr::V4(v4) => {
            (v4.octets()[..bits / 8].iter().map(u8::to_string).collect(), "in-addr.arpa")
        }
        IpAddr::V6(v6) => (
            format!("{:032x}", v6.to_bits()).chars().take(bits / 4).map(Into::into).collect(),
            "ip6.arpa",
        ),
    };
    labels.iter().rev().map(|label| format!("{label}.")).collect::<String>() + suffix
}

/// The addresses of a reverse zone, or `None` for any other zone.
pub fn range_of(zone: &str) -> Option<IpNet> {
    let (labels, radix, bits) = match zone.strip_suffix("in-addr.arpa") {
        Some(labels) => (labels, 10, 8),
        None => (zone.strip_suffix("ip6.arpa")?, 16, 4),
    };
    let mut address: u128 = 0;
    let mut prefix_len: u8 = 0;
    for label in labels.split_terminator('.').rev() {
        prefix_len = prefix_len.checked_add(bits).filter(|len| *len <= 128)?;
        address |= u128::from(u8::from_str_radix(label, radix).ok()?) << (128 - prefix_len);
    }
    let address = match radix {
        10 => IpAddr::from(((address >> 96) as u32).to_be_bytes()),
        _ => IpAddr::from(address.to_be_bytes()),
    };
    IpNet::new(address, prefix_len).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_cover_the_ranges_exactly_and_once() {
        for (cidrs, expected) in [
            ("10.0.0.0/8", "10.in-addr.arpa"),
            ("10.128.0.0/15", "128.10.in-addr.arpa 129.10.in-addr.arpa"),
            ("10.1.2.6/31", "6.2.1.10.in-addr.arpa 7.2.1.10.in-addr.arpa"),
            ("10.1.0.0/17 10.1.128.0/17 10.1.3.0/24", "1.10.in-addr.arpa"),
            ("255.255.254.0/23", "254.255.255.in-addr.arpa 255.255.255.in-addr.arpa"),
            ("fd01::/16 10.0.0.0/16", "0.10.in-addr.arpa 1.0.d.f.ip6.arpa"),
            ("fd0a::/15", "a.0.d.f.ip6.arpa b.0.d.f.ip6.arpa"),
            ("0.0.0.0/0", "in-addr.arpa"),
        ] {
            let cidrs: Vec<IpNet> = cidrs.split(' ').map(|cidr| cidr.parse().unwrap()).collect();
            assert_eq!(reverse_zones(&cidrs).join(" "), expected);
            let ranges: Vec<IpNet> = expected.split(' ').filter_map(range_of).collect();
            assert_eq!(IpNet::aggregate(&ranges), IpNet::aggregate(&cidrs));
        }
    }
}
