//! The rows of an explanation: each object's claim to a member, its verdict, and the reason in
//! words.

use std::net::IpAddr;

use super::{Explainer, Row, RowVerdict};
use crate::model::object::{Key, Kind};
use crate::ops::late::{flaw_in_words, seconds_since};
use crate::zone::{Claim, Flaw, MAX_PORTS, Origin, Outcome, Source, Verdict};

impl Explainer {
    /// The claims of a Service that `keep` picks, each member's winners first.
    pub(super) fn rows_of(&self, key: &Key, keep: impl Fn(&Claim<'_>) -> bool) -> Vec<Row> {
        let row = |claim: &Claim<'_>| row(self.full_name(Some(&claim.host), key), claim);
        let mut rows: Vec<Row> = self.zone().with_plane(key.namespace(), |plane| {
            let claims = plane
                .sources_of(key)
                .filter(|_| !plane.account.is_refused(key))
                .map(|sources| sources.settled(&self.rules));
            claims.iter().flatten().filter(|claim| keep(claim)).map(row).collect()
        });
        rows.sort_by_cached_key(|r| {
            (r.name.clone(), r.address.is_ipv6(), r.verdict, r.object.clone(), r.address)
        });
        rows
    }

    /// Every claim on an address, with its verdict for the PTR. A claim that wins its member's name
    /// may still lose the PTR to another name.
    pub(super) fn rows_at(&self, address: IpAddr) -> Vec<Row> {
        let winners = self.zone().read().pointers(address).to_vec();
        let services = self.zone().services_with(address);
        let mut rows: Vec<Row> = services
            .iter()
            .filter(|key| self.service(key).is_some_and(|service| service.is_headless()))
            .flat_map(|key| self.rows_of(key, |claim| claim.address == address))
            .collect();
        let names: Vec<String> = winners
            .iter()
            .map(|name| self.full_name(name.host.as_deref(), &name.service))
            .collect();
        for row in rows.iter_mut().filter(|row| row.is_served() && !names.contains(&row.name)) {
            let (verdict, reason) = match winners.first() {
                Some(first) if first.host.is_none() => {
                    (RowVerdict::Lost, "the address is a cluster IP")
                }
                _ if winners.iter().any(|name| name.service.namespace() == row.namespace) => {
                    (RowVerdict::Alias, "its namespace has a better name for the address")
                }
                Some(_) => (RowVerdict::Lost, "too many names claim it"),
                None => (RowVerdict::Lost, "the PTR is left to stock CoreDNS"),
            };
            row.verdict = verdict;
            row.reason = reason.into();
        }
        rows.sort_by_key(|row| row.verdict);
        rows
    }

    pub(super) fn full_name(&self, below: Option<&str>, service: &Key) -> String {
        let below = below.map(|labels| format!("{labels}.")).unwrap_or_default();
        format!(
            "{below}{}.{}.svc.{}",
            service.name(),
            service.namespace(),
            self.responder.scope.zone
        )
    }
}

fn row(name: String, claim: &Claim<'_>) -> Row {
    let (kind, manager, created) = match claim.origin {
        Origin::Pod(pod) => (Kind::Pod, None, pod.created),
        Origin::Slice(slice) => {
            let manager = (!slice.manager.is_empty()).then(|| slice.manager.to_string());
            (Kind::EndpointSlice, manager, slice.created)
        }
    };
    let (verdict, reason) = in_words(claim);
    Row {
        name,
        address: claim.address,
        ready: claim.ready,
        ports: claim.ports.iter().take(MAX_PORTS).map(|port| port.number).collect(),
        source: claim.source,
        kind,
        namespace: claim.origin.key().namespace().into(),
        object: claim.origin.key().name().into(),
        manager,
        resource_version: claim.origin.recency().version.0,
        age_seconds: created.map(|at| seconds_since(at.timestamp())),
        verdict,
        confirmed: claim.holder.is_some() && claim.verdict != Verdict::InDoubt,
        reason: reason.into(),
    }
}

fn in_words(claim: &Claim<'_>) -> (RowVerdict, &'static str) {
    use RowVerdict::{Disproved, Ignored, Lost, Won};
    match (claim.outcome, claim.verdict, claim.source) {
        (_, Verdict::Refuted(flaw), Source::Pod) => (Ignored, of_a_pod(flaw)),
        (_, Verdict::Refuted(flaw), _) => (Disproved, flaw_in_words(flaw)),
        (Outcome::Void, ..) => (Ignored, "a slice may have newer word of it"),
        (Outcome::LostTo(Source::Pod), ..) => {
            (Lost, "another Pod with the hostname is newer, or not terminating")
        }
        (Outcome::LostTo(_), _, Source::SelfRegistered) => {
            (Lost, "another self-registered slice was written later")
        }
        (Outcome::LostTo(_), ..) => (Lost, "a self-registered slice names the member"),
        (Outcome::Won, ..) if !claim.ready => (Won, "but it is not ready, so there is no record"),
        (_, Verdict::InDoubt, _) => (Won, "it may be newer than the Pods that we hold"),
        (_, Verdict::MayLead, _) => (Won, "it may be newer than its Pod's status"),
        (_, _, Source::SelfRegistered) => (Won, "self-registered slices come first"),
        (_, _, Source::Pod) => (Won, "a live Pod, and no self-registered slice stands"),
        (_, Verdict::Agrees, _) => (Won, "it agrees with its Pod"),
        (..) => (Won, "nothing refutes or outranks it"),
    }
}

fn of_a_pod(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::NotSelected => "the Service's selector doesn't match it",
        Flaw::NotReady => "it is not ready, or is terminating",
        Flaw::FamilyNotServed => "the Service's ipFamilies lack this one",
        _ => "it has finished",
    }
}
