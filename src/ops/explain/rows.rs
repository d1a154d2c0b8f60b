//! The rows of an explanation: each object's claim to a member, its verdict, and the reason in
//! words.

use std::net::IpAddr;

use jiff::Timestamp;

use super::{Explainer, Row, RowVerdict};
use crate::model::object::Key;
use crate::zone::evidence::{Disproof, Standing};
use crate::zone::precedence::{Claim, Flaw, PodFlaw, Source, Verdict};
use crate::zone::{MAX_PORTS, MAX_SERVICE_SIZE, Sources, settled};

impl Explainer {
    /// The claims of a headless Service that `keep` picks, each member's winners first.
    pub(super) fn rows_of(&self, key: &Key, keep: impl Fn(&Claim<'_>) -> bool) -> Vec<Row> {
        let sources = self.zone().sources_of(key);
        let is_refused = sources.size() > MAX_SERVICE_SIZE;
        let Some(selection) = sources.selection().filter(|_| !is_refused) else {
            return Vec::new();
        };
        let claims = settled(&self.zone().evidence(), &self.rules, key, selection, &sources).claims;
        let row = |claim: &Claim<'_>| row(self.full_name(Some(&claim.host), key), claim, &sources);
        let mut rows: Vec<Row> = claims.iter().filter(|claim| keep(claim)).map(row).collect();
        rows.sort_by_cached_key(|r| {
            (r.name.clone(), r.address.is_ipv6(), r.verdict, r.object.clone(), r.address)
        });
        rows
    }

    /// Every claim on an address, with its verdict for the PTR. A claim that wins its member's name
    /// may still lose the PTR to another name.
    pub(super) fn rows_at(&self, address: IpAddr) -> Vec<Row> {
        let winners = self.zone().read().pointers(address).to_vec();
        let owner = self.zone().owner(address);
        let services = self.zone().services_with(address);
        let mut rows: Vec<Row> = services
            .iter()
            .flat_map(|key| self.rows_of(key, |claim| claim.address == address))
            .collect();
        let is_crowded = self.zone().read().is_crowded(address);
        for row in rows.iter_mut().filter(|row| row.is_served()) {
            let winner_in_namespace =
                winners.iter().find(|winner| winner.service.namespace() == row.namespace);
            let (verdict, reason) = match (winner_in_namespace, &owner) {
                (Some(winner), _)
                    if self.full_name(winner.host.as_deref(), &winner.service) == row.name =>
                {
                    continue;
                }
                (Some(_), _) => {
                    (RowVerdict::Alias, "its namespace has a better name for the address".into())
                }
                (None, Some(pod)) => (RowVerdict::Lost, format!("Pod {} has the address", pod.key)),
                (None, None) if is_crowded => (RowVerdict::Lost, "too many names claim it".into()),
                (None, None) => (RowVerdict::Lost, "the address is a cluster IP".into()),
            };
            row.verdict = verdict;
            row.reason = reason;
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

fn row(name: String, claim: &Claim<'_>, sources: &Sources) -> Row {
    let (kind, manager, created) = if claim.source == Source::Pod {
        let pod = sources.pods.iter().find(|pod| pod.key == *claim.object);
        ("Pod", None, pod.and_then(|pod| pod.created))
    } else {
        let slice = sources.slice(claim.object);
        let manager = slice.map(|slice| slice.manager.to_string()).filter(|m| !m.is_empty());
        ("EndpointSlice", manager, slice.and_then(|slice| slice.created))
    };
    let (verdict, reason) = in_words(claim);
    Row {
        name,
        address: claim.address,
        ready: claim.ready,
        ports: claim.ports.iter().take(MAX_PORTS).map(|port| port.number).collect(),
        source: claim.source.label().into(),
        kind: kind.into(),
        namespace: claim.object.namespace().into(),
        object: claim.object.name().into(),
        manager,
        resource_version: claim.recency.version.0,
        age_seconds: created.map(|at| Timestamp::now().duration_since(at).as_secs().max(0) as u64),
        verdict,
        confirmed: claim.standing == Standing::Agrees && !claim.is_overtaken,
        reason: reason.into(),
    }
}

fn in_words(claim: &Claim<'_>) -> (RowVerdict, &'static str) {
    use RowVerdict::{Disproved, Ignored, Lost, Won};
    match (claim.verdict, claim.source) {
        (Verdict::Won, _) if !claim.ready => (Won, "but it is not ready, so there is no record"),
        (Verdict::Won, _) if claim.standing == Standing::Ahead => {
            (Won, "it may be newer than the Pods that we hold")
        }
        (Verdict::Outranked(_) | Verdict::Superseded, _) if claim.is_overtaken => {
            (Lost, "a later slice says otherwise, and may be newer than the Pods")
        }
        (Verdict::Won, Source::SelfRegistered) => (Won, "self-registered slices come first"),
        (Verdict::Won, Source::Pod) => (Won, "a live Pod, and no self-registered slice stands"),
        (Verdict::Won, _) => (Won, "no better source names the member"),
        (Verdict::Outranked(Source::SelfRegistered), _) => {
            (Lost, "a self-registered slice names the member")
        }
        (Verdict::Outranked(Source::Pod), _) => (Lost, "a live Pod names the member"),
        (Verdict::Outranked(Source::OtherSlice), _) | (Verdict::Superseded, Source::OtherSlice) => {
            (Lost, "a newer slice names the member")
        }
        (Verdict::Superseded, Source::Pod) => {
            (Lost, "another Pod with the hostname is newer, or not terminating")
        }
        (Verdict::Superseded, _) => (Lost, "another self-registered slice was written later"),
        (Verdict::Void(Flaw::Disproved(disproof)), _) => (
            Disproved,
            match disproof {
                Disproof::Replaced => "its Pod was replaced: the UID differs",
                Disproof::Deleted => "its Pod was deleted",
                Disproof::Finished => "its Pod has finished",
                Disproof::Moved => "its Pod has left the address",
            },
        ),
        (Verdict::Void(Flaw::PodOvertaken), _) => (Ignored, "a slice may have newer word of it"),
        (Verdict::Void(Flaw::OfPod(flaw)), Source::Pod) => (
            Ignored,
            match flaw {
                PodFlaw::Finished => "it has finished",
                PodFlaw::NotSelected => "the Service's selector doesn't match it",
                PodFlaw::NotReady => "it is not ready, or is terminating",
                PodFlaw::FamilyNotServed => "the Service's ipFamilies lack this one",
            },
        ),
        (Verdict::Void(Flaw::OfPod(flaw)), _) => (
            Disproved,
            match flaw {
                PodFlaw::Finished => "its Pod has finished",
                PodFlaw::NotSelected => "the Service's selector no longer matches its Pod",
                PodFlaw::NotReady => "its Pod is no longer ready, or is terminating",
                PodFlaw::FamilyNotServed => "the Service's ipFamilies no longer have this one",
            },
        ),
    }
}
