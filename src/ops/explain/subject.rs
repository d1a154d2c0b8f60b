//! Names as people type them.

use std::net::IpAddr;

use hickory_proto::rr::Name;

use crate::model::name::{self, DomainName};
use crate::model::object::Key;

const SHAPE: &str =
    "give a namespace, an address, or a name such as etcd-0.etcd-discovery.NAMESPACE";

pub enum Subject {
    Address(IpAddr),
    /// With what stands left of the Service's name.
    Service(Key, Option<String>),
    Namespace(String),
    Other,
}

/// Checks what can be checked without knowing the zone.
pub fn name_or_address(typed: &str) -> Result<String, String> {
    parse(typed, &"z".parse()?).map(|_| typed.into())
}

/// The full name to ask for, and what it is about.
pub fn parse(typed: &str, zone: &DomainName) -> Result<(Name, Subject), String> {
    let typed = typed.trim().to_ascii_lowercase();
    let reverse = || {
        let name = Name::from_ascii(format!("{}.", typed.trim_end_matches('.'))).ok()?;
        name.parse_arpa_name().ok().filter(|range| range.prefix_len() == range.max_prefix_len())
    };
    let address = typed.trim_matches(['[', ']']).parse::<IpAddr>().ok();
    if let Some(address) = address.or_else(|| reverse().map(|range| range.addr())) {
        return Ok((address.to_canonical().into(), Subject::Address(address.to_canonical())));
    }

    if typed.split('.').count() == 4 && typed.chars().all(|c| c == '.' || c.is_ascii_digit()) {
        return Err(format!("'{typed}' is not an address; {SHAPE}"));
    }

    let name = typed.strip_suffix('.').unwrap_or(&typed);
    let zone = zone.to_string();
    let is_elsewhere = name.ends_with(&format!(".{zone}"))
        || name == zone
        || name.contains(".svc.")
        || name.ends_with(".arpa");
    let relative = (name.strip_suffix(&format!(".svc.{zone}")).or(name.strip_suffix(".svc")))
        .or((!is_elsewhere).then_some(name));
    let full = relative.map_or(name.into(), |relative| format!("{relative}.svc.{zone}"));
    full.parse::<DomainName>().map_err(|_| format!("'{typed}' is not a DNS name; {SHAPE}"))?;
    let subject = match relative.map(|name| name.rsplitn(3, '.').collect::<Vec<_>>()).as_deref() {
        Some([namespace, service, below @ ..]) => {
            Subject::Service(Key::new(namespace, service), below.first().map(ToString::to_string))
        }
        Some([namespace]) if name::is_label(namespace) => Subject::Namespace(namespace.to_string()),
        Some(_) if relative == Some(name) => {
            return Err(format!("'{typed}' is not a namespace; {SHAPE}"));
        }
        _ => Subject::Other,
    };
    let name = Name::from_labels(full.split('.').map(str::as_bytes)).map_err(|_| SHAPE)?;
    Ok((name, subject))
}
