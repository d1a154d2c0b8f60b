//! How the fallback reaches the stock block, given where that listens and whom it lets in.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::{Result, ensure};
use ipnet::IpNet;

use super::names::{holds_ours, zones_of};
use super::syntax::{Stanza, has_variable};
use crate::tools::wiring::Wiring;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// The address at which the fallback asks the stock block.
pub enum Hop {
    /// The block already listens on 127.0.0.1.
    Loopback,
    /// The block binds only interfaces, whose addresses we can't know, so it must bind one more.
    AddedLoopback,
    /// One of the block's own addresses, or a variable that holds one.
    Own(String),
}

impl Hop {
    pub fn to(stock: &Stanza) -> Self {
        let binds = || stock.all("bind");
        let excepted: Vec<_> =
            binds().flat_map(|bind| bind.all("except")).flat_map(Stanza::args).collect();
        let hosts = || binds().flat_map(Stanza::args).filter(|host| !excepted.contains(host));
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
    pub fn check_passes(&self, stock: &Stanza, wiring: &Wiring) -> Result<()> {
        let applies = |acl: &&Stanza| {
            acl.args().next().is_none()
                || acl.args().flat_map(zones_of).any(|zone| holds_ours(wiring, &zone))
        };
        let mut some_are_allowed = false;
        for rule in stock.all("acl").filter(applies).flat_map(Stanza::children) {
            let types = section(rule, "type", "net");
            let is_a_transfer = |name: &&str| ["AXFR", "IXFR"].contains(&&*name.to_uppercase());
            // The fallback makes no zone transfers, so a rule for those alone can't stop it.
            if !types.is_empty() && types.iter().all(is_a_transfer) {
                continue;
            }
            let nets = section(rule, "net", "type");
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

/// The words of an `acl` rule that follow `keyword`, up to the rule's other keyword.
fn section<'a>(rule: &'a Stanza, keyword: &str, other_keyword: &str) -> Vec<&'a str> {
    let after_keyword = rule.args().skip_while(|word| *word != keyword).skip(1);
    after_keyword.take_while(|word| *word != other_keyword).collect()
}
