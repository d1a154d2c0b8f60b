//! Whether a name or a zone in the owner's Corefile meets the names that the wiring hands over.

use ipnet::IpNet;

use crate::model::scope::ServicePattern;
use crate::tools::wiring::{Form, Wiring, reverse_zones};

/// In lower case, with no final dot, so the root is empty.
pub fn normalized(name: &str) -> String {
    name.trim_end_matches('.').to_lowercase()
}

/// CoreDNS reads an address range as its reverse zones.
pub fn zones_of(word: &str) -> Vec<String> {
    word.parse::<IpNet>().map_or_else(|_| vec![normalized(word)], |cidr| reverse_zones(&[cidr]))
}

pub fn is_within(name: &str, zone: &str) -> bool {
    zone.is_empty() || name == zone || name.ends_with(&format!(".{zone}"))
}

/// Whether a name at or below `zone` can be handed over.
pub fn holds_ours(wiring: &Wiring, zone: &str) -> bool {
    let holds_reverse = wiring.reverse_zones().iter().any(|ours| is_within(ours, zone));
    let services = format!("svc.{}", wiring.zone);
    let namespace = zone.strip_suffix(&format!(".{services}")).filter(|rest| !rest.contains('.'));
    holds_reverse
        || is_within(&services, zone)
        || namespace.is_some_and(|namespace| has_namespace(wiring, namespace))
        || is_ours(wiring, zone)
}

/// Whether this very name is handed over.
pub fn is_ours(wiring: &Wiring, name: &str) -> bool {
    let Some(start) = name.strip_suffix(&format!(".svc.{}", wiring.zone)) else {
        return wiring.reverse_zones().iter().any(|zone| is_within(name, zone));
    };
    let mut labels = start.rsplit('.');
    let (Some(namespace), Some(service)) = (labels.next(), labels.next()) else { return false };
    let has_service = wiring.services.iter().any(|pattern| pattern.matches(service.as_bytes()));
    wiring.form == Form::AllServices || (has_service && has_namespace(wiring, namespace))
}

/// Whether a name that ends in `tail`, which may start inside a label, can be handed over.
pub fn can_end_ours(wiring: &Wiring, tail: &str) -> bool {
    let mut roots = wiring.reverse_zones();
    roots.push(format!("svc.{}", wiring.zone));
    if roots.iter().any(|root| root.ends_with(tail)) {
        return true;
    }
    let Some((first, zone)) = tail.split_once('.') else { return false };
    let is_below_a_root = roots.iter().any(|root| is_within(zone, root));
    let names_a_service =
        zone.split_once('.').is_some_and(|(_, rest)| roots.last().is_some_and(|root| root == rest));
    let is_another_service = names_a_service && !can_end_a_service(wiring, first);
    is_below_a_root && holds_ours(wiring, zone) && !is_another_service
}

/// A whole word such as `ingress` is taken for another Service's name, though a shard of etcd could
/// be called that too. Otherwise no rule that names any Service could be wired.
fn can_end_a_service(wiring: &Wiring, text: &str) -> bool {
    let can_end = |service: &ServicePattern| {
        service.matches(text.as_bytes()) || service.to_string().ends_with(text)
    };
    wiring.form == Form::AllServices || text.starts_with('-') || wiring.services.iter().any(can_end)
}

/// Whether a name that has `text` anywhere in it can be handed over.
pub fn can_be_inside_ours(wiring: &Wiring, text: &str) -> bool {
    let suffix = format!(".svc.{}", wiring.zone);
    // Each way in which the text can run into the suffix, or stop just before it.
    let mut overlaps = (0..=suffix.len()).filter(|&len| text.ends_with(&suffix[..len]));
    // It may also stop inside a Service's name, after a member's.
    let starts_a_service = |(_, start): (&str, &str)| {
        let can_start =
            |it: &ServicePattern| it.matches(start.as_bytes()) || it.to_string().starts_with(start);
        wiring.services.iter().any(can_start)
    };
    suffix.contains(text)
        || can_end_ours(wiring, text)
        || text.rsplit_once('.').is_none_or(starts_a_service)
        || overlaps.any(|len| can_end_ours(wiring, &format!("{text}{}", &suffix[len..])))
}

fn has_namespace(wiring: &Wiring, namespace: &str) -> bool {
    wiring.namespaces.is_empty() || wiring.namespaces.iter().any(|ours| ours == namespace)
}
