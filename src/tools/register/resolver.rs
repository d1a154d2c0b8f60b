//! The Pod's name servers, asked directly. The C library would answer the Pod's
//! own name from the /etc/hosts that the kubelet wrote, and so prove nothing.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::dns::client::{self, QueryType, Question, Reply};
use crate::model::name::DomainName;
use crate::model::scope::parse_zone;
use crate::util::report::word;
use crate::util::text;

const RESOLV_CONF: &str = "/etc/resolv.conf";
const MAX_FILE_MIB: u64 = 1;

#[derive(Debug, PartialEq)]
pub struct Resolver {
    /// The next to ask is first.
    servers: Vec<SocketAddr>,
    /// The cluster's domain, as the search path shows it.
    pub zone: Option<DomainName>,
}

impl Resolver {
    pub fn at(server: SocketAddr) -> Self {
        Self { servers: vec![server], zone: None }
    }

    pub fn of_this_pod() -> Result<Self> {
        let contents = text::read(Path::new(RESOLV_CONF), MAX_FILE_MIB);
        let resolver = contents.and_then(|text| Self::parse(&text));
        resolver.with_context(|| format!("pass --server, or mend {RESOLV_CONF}"))
    }

    fn parse(text: &str) -> Result<Self> {
        let values = |keyword: &'static str| {
            text.lines().flat_map(move |line| {
                let mut words =
                    line.split(['#', ';']).next().unwrap_or_default().split_whitespace();
                (words.next() == Some(keyword)).then_some(words).into_iter().flatten()
            })
        };
        let servers: Vec<_> =
            values("nameserver").filter_map(|ip| client::server_address(ip).ok()).collect();
        ensure!(!servers.is_empty(), "it has no nameserver");
        // The kubelet writes `NAMESPACE.svc.ZONE` and then `svc.ZONE`. In a namespace called `svc`
        // the first starts with `svc.` too, and must be passed over.
        let zone = values("search")
            .filter_map(|domain| domain.strip_prefix("svc."))
            .find(|zone| !zone.starts_with("svc."));
        Ok(Self { servers, zone: zone.and_then(|zone| parse_zone(zone).ok()) })
    }

    /// Asks one server, and describes its reply: as `Ok` if it has `address`, and otherwise as
    /// `Err`. A server that gives no authoritative reply goes to the back of the line.
    pub async fn look_for(&mut self, name: &str, address: IpAddr) -> Result<String, String> {
        let server = self.servers[0];
        let qtype = QueryType::of(address);
        let reply = Question::new(name, qtype).ask(server).await;
        if !reply.as_ref().is_ok_and(|reply| reply.metadata.authoritative) {
            self.servers.rotate_left(1);
        }
        let reply = reply.map_err(|error| format!("nothing from {server} ({error})"))?;
        let seen = format!("{} {} from {server}", word(&qtype), Reply::of(&reply));
        let is_found = reply.answers.iter().any(|record| record.data.ip_addr() == Some(address));
        if is_found { Ok(seen) } else { Err(seen) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resolv_conf_gives_the_servers_and_the_zone() {
        let text = "# nameserver 10.0.0.9\r\nsearch svc.svc.fleet.example svc.fleet.example\r\n\
                    nameserver\t10.0.0.1 ; first\nnameserver fd00::a\noptions ndots:5";
        let servers = ["10.0.0.1:53", "[fd00::a]:53"].map(|server| server.parse().unwrap()).into();
        let zone = "fleet.example".parse().ok();
        assert_eq!(Resolver::parse(text).unwrap(), Resolver { servers, zone });
        assert!(Resolver::parse("search svc.cluster.local").is_err());
    }
}
