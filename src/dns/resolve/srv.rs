//! SRV records, produced on demand: stored, they would take members times ports.

use std::net::IpAddr;

use crate::model::object::{Key, Port};
use crate::zone::{Host, View};

/// Bounds the work for one query. No message could hold a tenth as many records.
const MAX_TARGETS_TIMES_PORTS: usize = 20_000;

#[derive(Clone, Copy)]
pub struct SrvSet<'z> {
    pub(super) view: &'z View,
    /// Every port of the Service, sorted by number.
    pub(super) ports: &'z [Port],
    /// Keep only ports with this one's name and protocol.
    pub(super) only: Option<&'z Port>,
}

/// The name that a record points to: a member, or the Service itself.
#[derive(Clone, Copy)]
pub struct Target<'z> {
    pub host: Option<&'z str>,
    pub addresses: &'z [IpAddr],
    ports: &'z [Port],
}

impl<'z> SrvSet<'z> {
    pub fn service(self) -> &'z Key {
        &self.view.service.key
    }

    pub fn is_too_large(self) -> bool {
        let targets = self.view.members.as_ref().map_or(1, |members| members.hosts.len());
        self.numbers().nth(MAX_TARGETS_TIMES_PORTS / targets.max(1)).is_some()
    }

    /// Each port number and target once, sorted in that order.
    pub fn records(self) -> impl Iterator<Item = (u16, Target<'z>)> {
        self.numbers().flat_map(move |number| {
            let targets = self.candidates().filter(move |target| self.offers(target, number));
            targets.map(move |target| (number, target))
        })
    }

    /// Each target of `records` once.
    pub fn targets(self) -> impl Iterator<Item = Target<'z>> {
        self.candidates().filter(move |target| target.ports.iter().any(|port| self.selects(port)))
    }

    /// Equal shares of 100, as CoreDNS gives, and never 0.
    pub fn weight(self) -> u16 {
        100 / self.records().take(100).count().max(1) as u16
    }

    fn numbers(self) -> impl Iterator<Item = u16> {
        let by_number = self.ports.chunk_by(|a, b| a.number == b.number);
        by_number
            .filter_map(move |ports| Some(ports.iter().find(|port| self.selects(port))?.number))
    }

    fn offers(self, target: &Target<'_>, number: u16) -> bool {
        let from_number =
            &target.ports[target.ports.partition_point(|port| port.number < number)..];
        from_number.iter().take_while(|port| port.number == number).any(|port| self.selects(port))
    }

    fn selects(self, port: &Port) -> bool {
        self.only.is_none_or(|only| only.protocol == port.protocol && only.name == port.name)
    }

    fn candidates(self) -> impl Iterator<Item = Target<'z>> {
        let hosts: Option<&[Host]> = self.view.members.as_ref().map(|members| &*members.hosts);
        let itself = Target { host: None, addresses: self.view.addresses(), ports: self.ports };
        let members = hosts.unwrap_or_default().iter().map(|host| Target {
            host: Some(&host.name),
            addresses: &host.addresses,
            ports: &host.ports,
        });
        members.chain(hosts.is_none().then_some(itself))
    }
}
