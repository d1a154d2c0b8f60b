//! Who is registering, and at which addresses.

use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};

use crate::model::name::{self, DomainName};
use crate::model::scope::parse_zone;

/// The member of a headless Service that is registering itself.
#[derive(Clone, Debug)]
pub struct Registrant {
    pub pod: String,
    pub service: String,
    pub namespace: String,
    pub zone: Option<DomainName>,
}

impl Registrant {
    pub fn name_in(&self, zone: &DomainName) -> String {
        format!("{}.{}.{}.svc.{zone}", self.pod, self.service, self.namespace)
    }
}

impl FromStr for Registrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const SHAPE: &str = "give POD.SERVICE.NAMESPACE.svc, with or without the zone";
        let text = text.trim().to_ascii_lowercase();
        let parts: Vec<&str> = text.strip_suffix('.').unwrap_or(&text).splitn(5, '.').collect();
        let [pod, service, namespace, "svc", zone @ ..] = &parts[..] else {
            return Err(SHAPE.into());
        };
        let is_name =
            |label: &str| name::is_label(label) && !label.starts_with('-') && !label.ends_with('-');
        if let Some(bad) = [pod, service, namespace].into_iter().find(|label| !is_name(label)) {
            return Err(format!("'{bad}' is not a DNS label; {SHAPE}"));
        }
        Ok(Self {
            pod: pod.to_string(),
            service: service.to_string(),
            namespace: namespace.to_string(),
            zone: zone.first().map(|zone| parse_zone(zone)).transpose()?,
        })
    }
}

/// POD_IP, and then the address of the other family in POD_IPS.
pub fn addresses_from(pod_ip: Option<&str>, pod_ips: Option<&str>) -> Result<Vec<IpAddr>> {
    let mut addresses: Vec<IpAddr> = Vec::new();
    let first = pod_ip.map(|text| ("POD_IP", text));
    let listed = pod_ips.into_iter().flat_map(|list| list.split(',')).map(|text| ("POD_IPS", text));
    for (variable, text) in first.into_iter().chain(listed) {
        let parsed = text.trim().parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
        let address = parsed.filter(can_be_an_endpoint).with_context(|| {
            format!("{variable} has '{text}', which is not a Pod's address; take it from the Pod's status with a fieldRef")
        })?;
        match addresses.iter().find(|known| known.is_ipv4() == address.is_ipv4()) {
            Some(known) if *known != address => {
                bail!(
                    "POD_IP and POD_IPS give both {known} and {address}; give one address of each family"
                )
            }
            Some(_) => {}
            None => addresses.push(address),
        }
    }
    ensure!(!addresses.is_empty(), "POD_IP is not set; take it from status.podIP with a fieldRef");
    Ok(addresses)
}

fn can_be_an_endpoint(address: &IpAddr) -> bool {
    let is_special = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    };
    !(is_special || address.is_unspecified() || address.is_loopback() || address.is_multicast())
}
