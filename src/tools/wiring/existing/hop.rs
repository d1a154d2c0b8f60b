//! How the fallback reaches the stock block, given where that listens and whom it lets in.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use ipnet::IpNet;

use super::names::{holds_ours, zones_of};
use super::syntax::{Entry, has_variable};
use crate::tools::wiring::Wiring;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub enum Hop {
    Loopback,
    /// The block binds only interfaces, whose addresses we can't know, so it must bind one more.
    AddedLoopback,
    /// An address, or a variable that holds one.
    Own(String),
}

impl Hop {
    pub fn to(stock: &Entry) -> Self {
        let binds = || stock.all("bind");
        let excepted: Vec<_> =
            binds().flat_map(|b| b.all("except")).flat_map(Entry::args).collect();
        let hosts = || binds().flat_map(Entry::args).filter(|host| !excepted.contains(host));
        // Go opens either wildcard for both address families.
        let has_loopback = |host: &str| match host.parse::<IpAddr>() {
            Ok(ip) => ip.is_unspecified() || ip == LOOPBACK,
            Err(_) => host == "lo" && !excepted.contains(&"127.0.0.1"),
        };
        if binds().next().is_none() || hosts().any(has_loopback) {
            return Self::Loopback;
        }
        let address = hosts().find(|host| host.parse::<IpAddr>().is_ok());
        let own = address.or_else(|| hosts().find(|host| has_variable(host)));
        own.map_or(Self::AddedLoopback, |host| Self::Own(host.into()))
    }

    /// Where the fallback's queries come from, if we can tell.
    fn source(&self) -> Option<IpAddr> {
        let Self::Own(host) = self else { return Some(LOOPBACK) };
        let ip: IpAddr = host.parse().ok()?;
        Some(if ip.is_ipv4() && ip.is_loopback() { LOOPBACK } else { ip })
    }

    /// Refuses rules that would let a client's query in, and then stop it as the fallback's.
    pub fn check_passes(&self, stock: &Entry, wiring: &Wiring) -> Result<()> {
        let applies = |acl: &&Entry| {
            acl.args().next().is_none()
                || acl.args().flat_map(zones_of).any(|zone| holds_ours(wiring, &zone))
        };
        let mut some_are_allowed = false;
        for rule in stock.all("acl").filter(applies).flat_map(Entry::children) {
            let types = rule.args().skip_while(|word| *word != "type").skip(1);
            let types: Vec<_> = types.take_while(|word| *word != "net").collect();
            let is_a_transfer = |name: &&str| ["AXFR", "IXFR"].contains(&&*name.to_uppercase());
            if !types.is_empty() && types.iter().all(is_a_transfer) {
                continue;
            }
            let after_net = rule.args().skip_while(|word| *word != "net").skip(1);
            let nets: Vec<_> = after_net.take_while(|word| *word != "type").collect();
            let is_for_all = nets.is_empty() || nets.contains(&"*");
            let has_source = |net: &&str| {
                let range = net.parse().or_else(|_| net.parse::<IpAddr>().map(IpNet::from));
                range.ok().zip(self.source()).is_some_and(|(range, ip)| range.contains(&ip))
            };
            let is_for_hop = is_for_all || nets.iter().any(has_source);
            if rule.name() == "allow" {
                if is_for_hop && rule.args().all(|word| word != "type") {
                    break;
                }
                some_are_allowed |= !is_for_hop;
            } else {
                ensure!(
                    !is_for_hop || (is_for_all && !some_are_allowed),
                    "{}: this rule of `acl` would stop the fallback; put `allow net {}` first",
                    rule.place(),
                    self.source().map_or("BOUND_ADDRESS".into(), |ip| ip.to_string())
                );
            }
        }
        Ok(())
    }
}
