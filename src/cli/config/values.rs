//! Parsers for the values of settings. Each error says what to write instead.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use ipnet::{IpNet, Ipv4Net};

const MAX_DURATION: Duration = Duration::from_secs(24 * 60 * 60);

pub use crate::dns::client::server_address as dns_server;

/// An address to listen on. `:PORT` means every address, as it does to Go programs.
pub fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let lone_port = text.strip_prefix(':').and_then(|port| port.parse::<u16>().ok());
    let address = match lone_port {
        Some(port) => Some(SocketAddr::from((Ipv6Addr::UNSPECIFIED, port))),
        None => text.parse().ok(),
    };
    address.ok_or("give an IP address and a port, such as 127.0.0.1:1053 or [::]:1053")
}

/// An admin port to ask, also as `kubectl port-forward` or a browser would show it.
pub fn admin_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim().trim_start_matches("http://").trim_end_matches('/');
    let address = text.replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| "give an IP address and a port, such as 127.0.0.1:9153")
}

/// A lone address is a range of one. A range of mapped IPv4 addresses becomes an IPv4 range.
pub fn cidr(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let range = text.parse().ok().or(text.parse::<IpAddr>().ok().map(IpNet::from));
    let range = range.ok_or("give a CIDR range, such as 10.128.0.0/14 or fd01::/48")?.trunc();
    Ok(match (range.addr().to_canonical(), range) {
        (IpAddr::V4(address), IpNet::V6(mapped)) => {
            Ipv4Net::new(address, mapped.prefix_len().saturating_sub(96)).map_or(range, IpNet::V4)
        }
        _ => range,
    })
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim();
    let duration = text.parse().map(Duration::from_secs).ok().or_else(|| sum_of_terms(text));
    duration
        .filter(|d| *d <= MAX_DURATION)
        .ok_or("give a duration of up to 24h, such as 500ms, 5s or 2m")
}

/// Adds up terms such as `1m 30s` one by one, since humantime's own sum can overflow and panic.
fn sum_of_terms(text: &str) -> Option<Duration> {
    // A term ends where the letters of its unit do.
    let is_one_term = |a: &u8, b: &u8| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic();
    let terms = text.as_bytes().chunk_by(is_one_term);
    let durations = terms.map(|term| humantime::parse_duration(str::from_utf8(term).ok()?).ok());
    durations.reduce(|sum, duration| sum?.checked_add(duration?))?
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    crate::model::name::is_label(&text)
        .then_some(text)
        .ok_or("give a namespace: 1 to 63 letters, digits or dashes")
}

pub fn service_in_namespace(text: &str) -> Result<String, &'static str> {
    let name = object_name(text).ok().filter(|name| name.split('.').count() == 2);
    name.ok_or("give a Service and its namespace, such as etcd-discovery.clusters-demo")
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let is_part = |part: &str| {
        crate::model::name::is_label(part) && !part.starts_with('-') && !part.ends_with('-')
    };
    (text.len() <= 253 && text.split('.').all(is_part))
        .then_some(text)
        .ok_or("give an object's name: letters, digits, dashes and dots")
}

pub fn label_value(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    crate::model::selector::is_label_value(text)
        .then(|| text.into())
        .ok_or("give a label value: 1 to 63 letters, digits, dashes, dots or underscores")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_the_sum_of_its_terms() {
        for (text, millis) in
            [("0", 0), (" 5 ", 5000), ("1m30s", 90_000), ("1 min 1.5 s", 61_500), ("2000µs", 2)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "1m 5", "24h 1ns", "18446744073709551615s 1000000000ns"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn ranges_are_normalised() {
        for (text, range) in [
            ("10.1.2.3/8", "10.0.0.0/8"),
            ("10.1.2.3", "10.1.2.3/32"),
            ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
            ("::ffff:10.0.0.1", "10.0.0.1/32"),
            ("FD00::/8", "fd00::/8"),
            ("::/0", "::/0"),
        ] {
            assert_eq!(cidr(text).unwrap().to_string(), range);
        }
    }
}
