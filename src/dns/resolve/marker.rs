//! The marker: a name that only slicedns answers, so that a client can tell who did.

use std::sync::LazyLock;

use hickory_proto::rr::RecordType;

use super::Outcome;
use crate::model::name::{self, MAX_LABEL_LEN};

pub const LABEL: &str = "_slicedns";
/// Starts the record's text, which tells it from a wildcard of some other server.
pub const TEXT_PREFIX: &str = "replica=";

/// The record's text. `POD_NAME` goes before the host name, which for a Pod on the host's network
/// is the node's.
pub static TEXT: LazyLock<String> = LazyLock::new(|| {
    let replica = std::env::var("POD_NAME")
        .or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"))
        .unwrap_or_else(|_| "unknown".into());
    let replica: String =
        replica.chars().filter(char::is_ascii_graphic).take(MAX_LABEL_LEN).collect();
    format!("{TEXT_PREFIX}{replica}")
});

/// `left` holds the labels left of a Service's name or an address's.
///
/// One more label may come before the marker's. Caches keep even a TTL of 0 for seconds, so a
/// client gets past them only with a name that nobody has asked for.
pub fn resolve(left: &[u8], qtype: RecordType) -> Option<Outcome<'static>> {
    let is_marker =
        name::labels(left).last()? == LABEL.as_bytes() && name::labels(left).count() <= 2;
    is_marker.then_some(match qtype {
        RecordType::TXT => Outcome::Marker,
        // The canary asks this, to learn who answers what we refuse.
        RecordType::SOA => Outcome::Refused,
        _ => Outcome::NoData,
    })
}
