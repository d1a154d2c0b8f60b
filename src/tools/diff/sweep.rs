//! Which addresses of a range to ask about. DNS can't list a zone, so PTRs are how to find names.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde::Serialize;

/// A node hands out its Pods' addresses from one small block, so Pods have neighbours.
const BLOCK: u128 = 256;
/// A fixed seed, so that two runs ask about the same addresses. Its value doesn't matter.
const SEED: u64 = 53;

#[derive(Serialize)]
pub struct Sweep {
    pub range: String,
    pub asked: usize,
    /// False if the range was only sampled.
    pub complete: bool,
}

/// Every address of `range`, or a sample if it has more than `limit`.
pub fn choose(range: IpNet, known: &[IpAddr], limit: usize) -> (Sweep, Vec<IpAddr>) {
    let first = number(range.network());
    let last = number(range.broadcast());
    let complete = last - first < limit as u128;
    let numbers = if complete { (first..=last).collect() } else { sample(range, known, limit) };
    let address = |number: u128| match range {
        IpNet::V4(_) => IpAddr::from(Ipv4Addr::from_bits(number as u32)),
        IpNet::V6(_) => IpAddr::from(Ipv6Addr::from_bits(number)),
    };
    let sweep = Sweep { range: range.to_string(), asked: numbers.len(), complete };
    (sweep, numbers.into_iter().map(address).collect())
}

/// The range's first block and those with a known address, from the bottom up, and then random
/// addresses. IPv6 gets no random ones, since none would ever be in use.
fn sample(range: IpNet, known: &[IpAddr], limit: usize) -> BTreeSet<u128> {
    let span = number(range.network())..=number(range.broadcast());
    let inside = known.iter().filter(|address| range.contains(*address)).copied().map(number);
    let blocks: BTreeSet<u128> = inside.chain([*span.start()]).map(|n| n - n % BLOCK).collect();
    let neighbours = (0..BLOCK).flat_map(|offset| blocks.iter().map(move |start| start + offset));
    let mut chosen: BTreeSet<u128> = neighbours.filter(|n| span.contains(n)).take(limit).collect();
    let mut random = fastrand::Rng::with_seed(SEED);
    // This ends, since the range has more than `limit` addresses.
    while range.addr().is_ipv4() && chosen.len() < limit {
        chosen.insert(random.u128(span.clone()));
    }
    chosen
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => v4.to_bits().into(),
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_keeps_to_its_range_and_its_limit() {
        let known = ["10.1.2.3", "fd01:0:0:7::5"].map(|text| text.parse().unwrap());
        for (range, limit, asked, complete, among) in [
            ("10.1.2.0/24", 256, 256, true, "10.1.2.255"),
            ("10.1.2.16/28", 15, 15, false, "10.1.2.16"),
            ("0.0.0.0/0", 1000, 1000, false, "10.1.2.200"),
            ("fd01::/126", 4, 4, true, "fd01::3"),
            ("::/0", 1000, 512, false, "fd01:0:0:7::ff"),
        ] {
            let range: IpNet = range.parse().unwrap();
            let (sweep, addresses) = choose(range, &known, limit);
            assert_eq!((sweep.asked, sweep.complete), (asked, complete), "{range}");
            assert!(addresses.iter().all(|address| range.contains(address)), "{range}");
            assert!(addresses.contains(&among.parse().unwrap()), "{range}");
        }
    }
}
