//! Works out what a user asks about, from a name or an address as people type it.

use std::net::IpAddr;

use hickory_proto::rr::Name;

use crate::model::name::{self, DomainName};
use crate::model::object::Key;

const SHAPE: &str =
    "give a namespace, an address, or a name such as etcd-0.etcd-discovery.NAMESPACE";

pub enum Topic {
    Address(IpAddr),
    Service {
        key: Key,
        /// The labels left of the Service's name: a member's hostname, or `_PORT._PROTOCOL`.
        below: Option<String>,
    },
    Namespace(String),
    /// A DNS name that belongs to no Service.
    Other,
}

impl Topic {
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Service { key, .. } => Some(key.namespace()),
            Self::Namespace(namespace) => Some(namespace),
            Self::Address(_) | Self::Other => None,
        }
    }
}

/// Checks what can be checked before the server's zone is known, by parsing with a made-up zone.
pub fn name_or_address(typed: &str) -> Result<String, String> {
    parse(typed, &"z".parse()?).map(|_| typed.into())
}

/// The full name to ask for, and what it is about.
pub fn parse(typed: &str, zone: &DomainName) -> Result<(Name, Topic), String> {
    let typed = typed.trim().to_ascii_lowercase();
    if let Some(address) = address_in(&typed) {
        let address = address.to_canonical();
        return Ok((address.into(), Topic::Address(address)));
    }

    if typed.split('.').count() == 4 && typed.chars().all(|c| c == '.' || c.is_ascii_digit()) {
        return Err(format!("'{typed}' is not an address; {SHAPE}"));
    }

    let name = typed.strip_suffix('.').unwrap_or(&typed);
    let zone = zone.to_string();
    let relative = relative_to_svc(name, &zone);
    let full = relative.map_or(name.into(), |relative| format!("{relative}.svc.{zone}"));
    full.parse::<DomainName>().map_err(|_| format!("'{typed}' is not a DNS name; {SHAPE}"))?;
    let labels_from_right = relative.map(|name| name.rsplitn(3, '.').collect::<Vec<_>>());
    let topic = match labels_from_right.as_deref() {
        Some([namespace, service, below @ ..]) => Topic::Service {
            key: Key::new(namespace, service),
            below: below.first().map(ToString::to_string),
        },
        Some([namespace]) if name::is_label(namespace) => Topic::Namespace(namespace.to_string()),
        Some(_) if relative == Some(name) => {
            return Err(format!("'{typed}' is not a namespace; {SHAPE}"));
        }
        _ => Topic::Other,
    };
    let name = Name::from_labels(full.split('.').map(str::as_bytes)).map_err(|_| SHAPE)?;
    Ok((name, topic))
}

/// An address, with or without brackets, or the reverse name of one whole address.
fn address_in(typed: &str) -> Option<IpAddr> {
    if let Ok(address) = typed.trim_matches(['[', ']']).parse() {
        return Some(address);
    }
    let name = Name::from_ascii(format!("{}.", typed.trim_end_matches('.'))).ok()?;
    let range = name.parse_arpa_name().ok()?;
    (range.prefix_len() == range.max_prefix_len()).then(|| range.addr())
}

/// The part of `name` before `.svc.ZONE`, an ending that people may leave out or cut short.
/// `None` if the name is complete as it is, and has another ending.
fn relative_to_svc<'a>(name: &'a str, zone: &str) -> Option<&'a str> {
    if let Some(relative) = name.strip_suffix(&format!(".svc.{zone}")).or(name.strip_suffix(".svc"))
    {
        return Some(relative);
    }
    let is_elsewhere = name.ends_with(&format!(".{zone}"))
        || name == zone
        || name.contains(".svc.")
        || name.ends_with(".arpa");
    (!is_elsewhere).then_some(name)
}
