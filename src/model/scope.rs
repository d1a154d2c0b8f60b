//! Which names this server speaks for.

use std::fmt;
use std::str::FromStr;

use ipnet::IpNet;

use crate::model::name::{self, DomainName, MAX_LABEL_LEN, MAX_NAME_LEN};
use crate::model::selector::Selector;

/// In wire form. It leaves room for the longest `HOST.SERVICE.NAMESPACE.svc`, so every record has a
/// legal name.
const MAX_ZONE_LEN: usize = MAX_NAME_LEN - 3 * (1 + MAX_LABEL_LEN) - b"\x03svc".len();

#[derive(Clone, Debug)]
pub struct Scope {
    pub zone: DomainName,
    /// Empty means every Service.
    pub services: Vec<ServicePattern>,
    /// The ranges in which an unknown address is NXDOMAIN, and not REFUSED.
    pub reverse_cidrs: Vec<IpNet>,
    /// `--pod-selector`: the Pods that give addresses and can disprove endpoints.
    pub pods: Option<Selector>,
}

impl Scope {
    pub fn is_whole_zone(&self) -> bool {
        self.services.is_empty()
    }

    pub fn serves(&self, service: &[u8]) -> bool {
        self.is_whole_zone() || self.services.iter().any(|pattern| pattern.matches(service))
    }
}

pub fn parse_zone(text: &str) -> Result<DomainName, String> {
    let zone: DomainName = text.parse()?;
    if zone.wire().len() > MAX_ZONE_LEN {
        return Err(format!("use a zone of at most {} characters", MAX_ZONE_LEN - 2));
    }
    Ok(zone)
}

/// A `--service` value: `name`, or `start*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServicePattern {
    Exact(String),
    Prefix(String),
}

impl ServicePattern {
    pub fn matches(&self, service: &[u8]) -> bool {
        match self {
            Self::Exact(name) => service == name.as_bytes(),
            Self::Prefix(start) => service.starts_with(start.as_bytes()),
        }
    }
}

impl FromStr for ServicePattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.to_ascii_lowercase();
        let starts_well = |name: &str| name::is_label(name) && !name.starts_with('-');
        match text.strip_suffix('*') {
            Some(start) if start.is_empty() || starts_well(start) => Ok(Self::Prefix(start.into())),
            None if starts_well(&text) && !text.ends_with('-') => Ok(Self::Exact(text)),
            _ => {
                Err("give a Service name without its namespace, or the start of one followed by *")
            }
        }
    }
}

impl fmt::Display for ServicePattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(name) => f.write_str(name),
            Self::Prefix(start) => write!(f, "{start}*"),
        }
    }
}
