//! Whether slicedns's sources account for a difference between two answers.

use serde::Serialize;

use crate::dns::client::Reply;
use crate::ops::explain::{Explanation, Outcome, Row};
use crate::zone::precedence::Source;

/// A healthy watch is shown to be current about every 10 s.
const CURRENT_WITHIN_SECONDS: f64 = 15.0;

/// Where a difference has several causes, the last of them here counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    DocumentedDifference,
    MissingNameSupplied,
    StaleAddressHidden,
    Unexplained,
    WouldBreak,
}

impl Group {
    pub const ALL: [Self; 5] = [
        Self::StaleAddressHidden,
        Self::MissingNameSupplied,
        Self::DocumentedDifference,
        Self::Unexplained,
        Self::WouldBreak,
    ];

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Unexplained | Self::WouldBreak)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::DocumentedDifference => "documented difference",
            Self::MissingNameSupplied => "missing name supplied",
            Self::StaleAddressHidden => "stale address hidden",
            Self::Unexplained => "unexplained",
            Self::WouldBreak => "would break",
        }
    }
}

pub struct Evidence<'a> {
    pub qtype: &'a str,
    pub ours: &'a Reply,
    pub theirs: &'a Reply,
    pub explanation: &'a Explanation,
    /// Those of their PTR targets that slicedns refuses, since it doesn't follow them.
    pub foreign: &'a [String],
    /// Those of their PTR targets that are known to have left the address.
    pub moved: &'a [String],
    /// Whether the wiring sends this question to slicedns, and gives the client its reply.
    pub is_captured: bool,
}

pub fn classify(evidence: &Evidence<'_>) -> Group {
    let Evidence { qtype, ours, theirs, explanation, foreign, moved, is_captured } = *evidence;
    if is_captured && ours.records.is_empty() && !theirs.records.is_empty() {
        let is_stale =
            |record: &String| moved.contains(record) || is_stale_record(record, explanation);
        let all_stale = theirs.records.iter().all(is_stale);
        return if all_stale { Group::StaleAddressHidden } else { Group::WouldBreak };
    }
    let own = explanation.answers.iter().find(|answer| answer.r#type == qtype);
    // Either this server relays what it would refuse, or it is not the one that is explaining.
    let is_own = own.is_some_and(|answer| answer.reply == *ours);
    let is_denial = |reply: &Reply| ["NXDOMAIN", "NODATA"].contains(&&*reply.status);
    if is_denial(ours) && is_denial(theirs) && (is_own || is_refused(explanation)) {
        return Group::DocumentedDifference;
    }
    if !is_own {
        return Group::Unexplained;
    }
    if ours.status == "REFUSED" {
        return Group::DocumentedDifference;
    }
    let only_in = |one: &'_ Reply, other: &Reply| -> Vec<String> {
        one.records
            .iter()
            .filter(|record| other.records.binary_search(record).is_err())
            .cloned()
            .collect()
    };
    // Stock CoreDNS gives the ready endpoints of every slice, and nothing else.
    let hidden = only_in(theirs, ours).into_iter().map(|record| {
        let in_slices =
            || behind(&record, explanation).filter(|row| row.ready && row.kind != "Pod");
        // The address is not stale if the winner has it too, and only calls it unready.
        let is_withdrawn = |lost: &Row| {
            let mut winners = explanation.sources.iter().filter(|row| row.verdict == Outcome::Won);
            winners.any(|row| !row.ready && row.name == lost.name && row.address == lost.address)
        };
        match () {
            _ if in_slices().any(is_withdrawn) => Group::Unexplained,
            // The alias may be a Pod's, where it stands in for the same word of the controller's.
            _ if behind(&record, explanation).any(|row| row.verdict == Outcome::Alias) => {
                Group::DocumentedDifference
            }
            _ if in_slices().any(|row| is_known_stale(row, explanation)) => {
                Group::StaleAddressHidden
            }
            _ if foreign.contains(&record) => Group::DocumentedDifference,
            _ => Group::Unexplained,
        }
    });
    let supplied = only_in(ours, theirs).into_iter().map(|record| {
        let ready = || behind(&record, explanation).filter(|row| row.ready);
        let only_pods = ready().any(Row::is_served) && ready().all(|row| row.kind == "Pod");
        if only_pods { Group::MissingNameSupplied } else { Group::Unexplained }
    });
    hidden.chain(supplied).max().unwrap_or(Group::Unexplained)
}

pub fn is_stale_record(record: &str, explanation: &Explanation) -> bool {
    behind(record, explanation).any(|row| row.ready && is_known_stale(row, explanation))
}

/// By slicedns itself. With `--fallback`, a query gets another server's reply instead.
pub fn is_refused(explanation: &Explanation) -> bool {
    explanation.answers.iter().any(|answer| answer.reply.status == "REFUSED")
}

/// That a claim lost doesn't show that it is out of date: the winner may be the stale one.
fn is_known_stale(row: &Row, explanation: &Explanation) -> bool {
    if row.verdict != Outcome::Lost {
        return row.verdict == Outcome::Disproved;
    }
    let watches_are_current = (explanation.watches.iter())
        .all(|watch| watch.failure.is_none() && watch.staleness_seconds < CURRENT_WITHIN_SECONDS);
    let is_newer = |winner: &Row| {
        let registered_later = winner.source == Source::SelfRegistered.label()
            && winner.resource_version >= row.resource_version;
        // Of a claim whose address a Pod confirms, only the ports can be out of date.
        let may_be_stale =
            !row.confirmed || (winner.address == row.address && winner.ports != row.ports);
        may_be_stale && (registered_later || (winner.confirmed && watches_are_current))
    };
    explanation.sources.iter().filter(|row| row.verdict == Outcome::Won).any(|winner| {
        (winner.name == row.name || winner.address == row.address) && is_newer(winner)
    })
}

/// The claims that a record would come from: by its address, or by the name that it points to.
fn behind<'a>(record: &'a str, explanation: &'a Explanation) -> impl Iterator<Item = &'a Row> {
    let address = record.parse().ok();
    let (port, target) =
        record.split_once(' ').map_or((None, record), |(port, name)| (port.parse().ok(), name));
    let has_port = move |row: &Row| port.is_none_or(|port| row.ports.contains(&port));
    let sources = explanation.sources.iter();
    sources.filter(move |row| Some(row.address) == address || (row.name == target && has_port(row)))
}
