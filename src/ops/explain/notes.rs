//! The sentences that tell what an explanation's rows can't: above all, why something is missing.

use std::net::IpAddr;

use super::{Explainer, Row};
use crate::model::object::{Key, ServiceKind};
use crate::util::text::joined;
use crate::zone::{MAX_NAMES, MAX_PORTS, Withheld};

impl Explainer {
    /// Why a name at or below a Service answers as it does. `below` is the labels left of the
    /// Service's name. `None` if the rows say it all.
    pub(super) fn service_note(
        &self,
        key: &Key,
        below: Option<&str>,
        rows: &[Row],
        has_records: bool,
    ) -> Option<String> {
        let scope = &self.responder.scope;
        let slices: Vec<_> = self.zone().with_plane(key.namespace(), |plane| {
            plane.slices_of(key).map(|held| held.slice.clone()).collect()
        });
        if !scope.serves(key.name().as_bytes()) {
            let patterns = joined(&scope.services);
            return Some(format!("Service {key} is out of scope: --service is {patterns}."));
        }
        let Some(service) = self.service(key) else {
            let slices = slices.len();
            let hint =
                if below.is_none() { " For a member, give HOST.SERVICE.NAMESPACE." } else { "" };
            return Some(format!(
                "Service {key} doesn't exist. Slices that name it: {slices}.{hint}"
            ));
        };
        let has_members =
            self.zone().read().service(key.wire()).is_some_and(|v| v.members.is_some());
        let has_too_many_ports =
            self.zone().read().service(key.wire()).is_some_and(|view| view.ports().is_none());
        let is_port = below.is_some_and(|labels| labels.starts_with('_'));
        let host = below.filter(|_| !is_port);
        Some(match (&service.kind, host) {
            _ if is_port && has_too_many_ports => {
                format!("Service {key} has over {MAX_PORTS} ports, so its SRV records are refused.")
            }
            (ServiceKind::ExternalName(_), _) if below.is_some() => {
                format!("Service {key} is an alias, which has no names below it.")
            }
            (ServiceKind::ClusterIp { .. }, None) if is_port && !has_records => {
                no_such_port_note(key)
            }
            (ServiceKind::ClusterIp { .. }, Some(_)) => {
                format!(
                    "Service {key} has a cluster IP. Its endpoints' names are left to stock CoreDNS."
                )
            }
            (ServiceKind::ClusterIp { .. }, None) => {
                format!(
                    "Service {key} has a cluster IP, so no slice counts for its name. Service proxies route it by its slices."
                )
            }
            (ServiceKind::ExternalName(target), _) => {
                format!("Service {key} is an alias of {target}.")
            }
            _ if !has_members => format!(
                "Service {key} can't be read, or has too many endpoints, Pods or slices. The log says which."
            ),
            _ if has_records => return None,
            _ if slices.iter().any(|slice| slice.incomplete) => {
                format!(
                    "Service {key} has an FQDN slice, or one that can't be read whole, so nothing is denied."
                )
            }
            _ if rows.iter().any(Row::is_served) => no_such_port_note(key),
            _ if !rows.is_empty() => {
                "There is no ready endpoint among the sources that won.".into()
            }
            _ => self.no_endpoint_note(key, host),
        })
    }

    fn no_endpoint_note(&self, key: &Key, host: Option<&str>) -> String {
        let what = host.map_or("an endpoint".into(), |host| format!("an endpoint named {host}"));
        match &self.responder.scope.pods {
            Some(pods) => format!(
                "No slice of Service {key} has {what}, and no Pod with {pods} and an address offers one."
            ),
            None => format!(
                "No slice of Service {key} has {what}. Pods don't count without --pod-selector."
            ),
        }
    }

    pub(super) fn other_name_note(&self) -> String {
        format!(
            "This is not a name below a Service. Those end in SERVICE.NAMESPACE.svc.{}.",
            self.responder.scope.zone
        )
    }

    pub(super) fn address_notes(
        &self,
        address: IpAddr,
        rows: &[Row],
    ) -> impl Iterator<Item = String> {
        let zone = self.zone().read();
        let owner = zone.holder(address).map(|pod| format!("Pod {pod} has this address."));
        let circumstance = match zone.pointers(address) {
            [first] if first.host.is_none() => {
                Some(format!("It is the cluster IP of Service {}.", first.service))
            }
            _ if let Some(reason) = zone.withheld(address) => {
                Some(format!("Its PTR is left to stock CoreDNS, since {}.", in_words(reason)))
            }
            _ if rows.is_empty() => {
                Some("No Service in scope has it, as a member's address or a cluster IP.".into())
            }
            _ => None,
        };
        owner.into_iter().chain(circumstance)
    }
}

fn no_such_port_note(key: &Key) -> String {
    format!("Service {key} has no such port. Give _PORT._PROTOCOL.SERVICE.NAMESPACE.")
}

fn in_words(reason: Withheld) -> String {
    match reason {
        Withheld::NamedElsewhere => "that Pod's subdomain is a Service that we don't serve".into(),
        Withheld::HoldersTerminating => "that Pod is terminating, and may have passed it on".into(),
        Withheld::TooManyNames => format!("over {MAX_NAMES} names claim it"),
    }
}
