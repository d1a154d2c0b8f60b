//! SRV records, produced on demand: stored, they would take members times ports.

use std::net::IpAddr;

use crate::model::object::{Key, Port};
use crate::zone::{PortPositions, View};

/// No message could hold a tenth as many records.
const MAX_RECORDS: usize = 20_000;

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
}

impl<'z> SrvSet<'z> {
    pub fn service(self) -> &'z Key {
        &self.view.service.key
    }

    pub fn is_too_large(self) -> bool {
        let targets = self.view.members.as_ref().map_or(1, |members| members.hosts.len());
        // Counting the records is slower, and needed only if there could be that many.
        let could_be = self.numbers().nth(MAX_RECORDS / targets.max(1)).is_some();
        could_be && self.records().nth(MAX_RECORDS).is_some()
    }

    /// Each port number and target once, sorted in that order.
    pub fn records(self) -> impl Iterator<Item = (u16, Target<'z>)> {
        self.numbers().flat_map(move |(number, ports)| {
            self.targets_with(ports).map(move |target| (number, target))
        })
    }

    /// Each target of `records` once.
    pub fn targets(self) -> impl Iterator<Item = Target<'z>> {
        self.targets_with(self.selected().collect())
    }

    /// Equal shares of 100, as CoreDNS gives, and never 0.
    pub fn weight(self) -> u16 {
        100 / self.records().take(100).count().max(1) as u16
    }

    /// The positions of the ports that were asked for.
    fn selected(self) -> impl Iterator<Item = usize> {
        let is_selected = move |port: &Port| {
            self.only.is_none_or(|only| only.protocol == port.protocol && only.name == port.name)
        };
        (0..self.ports.len()).filter(move |&position| is_selected(&self.ports[position]))
    }

    /// The selected ports, grouped by number, since several names or protocols can share one.
    fn numbers(self) -> impl Iterator<Item = (u16, PortPositions)> {
        let mut selected = self.selected().peekable();
        std::iter::from_fn(move || {
            let number = self.ports[*selected.peek()?].number;
            let has_number = |position: &usize| self.ports[*position].number == number;
            Some((number, std::iter::from_fn(|| selected.next_if(has_number)).collect()))
        })
    }

    /// The members that have any of `ports`, or the Service itself if it has a cluster IP.
    fn targets_with(self, ports: PortPositions) -> impl Iterator<Item = Target<'z>> {
        let members = self.view.members.as_deref();
        let hosts = members.and_then(|members| {
            let positions = members.offers.as_ref()?.hosts_with(ports, members.hosts.len());
            Some(positions.map(|position| &members.hosts[position]))
        });
        let hosts = hosts.into_iter().flatten();
        let itself = Target { host: None, addresses: self.view.addresses() };
        hosts
            .map(|host| Target { host: Some(&host.name), addresses: &host.addresses })
            .chain(members.is_none().then_some(itself))
    }
}
