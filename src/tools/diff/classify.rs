//! Whether slicedns's sources account for a difference between two answers.

use serde::Serialize;

use crate::dns::client::{QueryType, Reply, Status};
use crate::model::object::Kind;
use crate::ops::explain::{Explanation, Row, RowVerdict, WatchHealth};
use crate::zone::Source;

/// A healthy watch is shown to be current about every 10 s.
const CURRENT_WITHIN_SECONDS: f64 = 15.0;

/// Why two answers differ. A difference with several causes is put in the last of their groups, in
/// this order.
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
    /// What matters most comes first.
    pub const ALL: [Self; 5] = [
        Self::WouldBreak,
        Self::Unexplained,
        Self::StaleAddressHidden,
        Self::MissingNameSupplied,
        Self::DocumentedDifference,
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

/// Two different replies to one question, and all that is known of why. Ours is slicedns's, and
/// theirs is the present DNS's.
pub struct Disagreement<'a> {
    pub qtype: QueryType,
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

pub fn classify(disagreement: &Disagreement<'_>) -> Group {
    let Disagreement { qtype, ours, theirs, explanation, foreign, moved, is_captured } =
        *disagreement;
    if is_captured && ours.records.is_empty() && !theirs.records.is_empty() {
        let is_stale =
            |record: &String| moved.contains(record) || is_stale_record(record, explanation);
        let all_stale = theirs.records.iter().all(is_stale);
        return if all_stale { Group::StaleAddressHidden } else { Group::WouldBreak };
    }
    // Our reply differs from the explanation's own if the server relayed the query to its fallback,
    // or if --admin belongs to another server than --server.
    let is_own = explanation.reply_to(qtype) == Some(ours);
    if ours.status.is_denial() && theirs.status.is_denial() && (is_own || explanation.is_refused())
    {
        return Group::DocumentedDifference;
    }
    if !is_own {
        return Group::Unexplained;
    }
    if ours.status == Status::Refused {
        return Group::DocumentedDifference;
    }
    let hidden = only_in(theirs, ours).map(|record| why_hidden(record, explanation, foreign));
    let supplied = only_in(ours, theirs).map(|record| why_supplied(record, explanation));
    hidden.chain(supplied).max().unwrap_or(Group::Unexplained)
}

fn only_in<'a>(one: &'a Reply, other: &'a Reply) -> impl Iterator<Item = &'a String> {
    one.records.iter().filter(move |record| other.records.binary_search(record).is_err())
}

/// Why the present DNS gives a record that slicedns doesn't.
fn why_hidden(record: &str, explanation: &Explanation, foreign: &[String]) -> Group {
    // Stock CoreDNS gives the ready endpoints of every slice, and nothing else.
    let in_slices =
        || claims_for(record, explanation).filter(|row| row.ready && row.kind != Kind::Pod);
    // The address is not stale if the winner has it too, and only calls it unready.
    let is_withdrawn = |lost: &Row| {
        let mut winners = explanation.sources.iter().filter(|row| row.verdict == RowVerdict::Won);
        winners.any(|row| !row.ready && row.name == lost.name && row.address == lost.address)
    };
    // A Pod's claim counts here too, since it may have won over the controller's for the same name.
    let is_alias = claims_for(record, explanation).any(|row| row.verdict == RowVerdict::Alias);
    if in_slices().any(is_withdrawn) {
        Group::Unexplained
    } else if is_alias {
        Group::DocumentedDifference
    } else if in_slices().any(|row| is_known_stale(row, explanation)) {
        Group::StaleAddressHidden
    } else if foreign.iter().any(|target| target == record) {
        Group::DocumentedDifference
    } else {
        Group::Unexplained
    }
}

/// Why slicedns gives a record that the present DNS doesn't. That is as it should be only if
/// a Pod is its sole source, since stock CoreDNS would know of any slice.
fn why_supplied(record: &str, explanation: &Explanation) -> Group {
    let ready = || claims_for(record, explanation).filter(|row| row.ready);
    let only_pods = ready().any(Row::is_served) && ready().all(|row| row.kind == Kind::Pod);
    if only_pods { Group::MissingNameSupplied } else { Group::Unexplained }
}

pub fn is_stale_record(record: &str, explanation: &Explanation) -> bool {
    claims_for(record, explanation).any(|row| row.ready && is_known_stale(row, explanation))
}

/// Whether a claim is disproved, or lost to one that is known to be newer. Losing alone doesn't
/// show that it is out of date: the winner may be the stale one.
fn is_known_stale(row: &Row, explanation: &Explanation) -> bool {
    if row.verdict != RowVerdict::Lost {
        return row.verdict == RowVerdict::Disproved;
    }
    let watches_are_current = explanation.watches.iter().all(is_current);
    let is_newer = |winner: &Row| {
        let registered_later = winner.source == Source::SelfRegistered
            && winner.resource_version >= row.resource_version;
        // Of a claim whose address a Pod confirms, only the ports can be out of date.
        let may_be_stale =
            !row.confirmed || (winner.address == row.address && winner.ports != row.ports);
        may_be_stale && (registered_later || (winner.confirmed && watches_are_current))
    };
    explanation.sources.iter().filter(|row| row.verdict == RowVerdict::Won).any(|winner| {
        (winner.name == row.name || winner.address == row.address) && is_newer(winner)
    })
}

fn is_current(watch: &WatchHealth) -> bool {
    watch.failure.is_none() && watch.staleness_seconds < CURRENT_WITHIN_SECONDS
}

/// The claims that a record would come from: by its address, or by the name that it points to.
fn claims_for<'a>(record: &'a str, explanation: &'a Explanation) -> impl Iterator<Item = &'a Row> {
    let address = record.parse().ok();
    // An SRV record is `PORT TARGET`, and a PTR is a target alone.
    let (port, target) =
        record.split_once(' ').map_or((None, record), |(port, name)| (port.parse().ok(), name));
    let has_port = move |row: &Row| port.is_none_or(|port| row.ports.contains(&port));
    let sources = explanation.sources.iter();
    sources.filter(move |row| Some(row.address) == address || (row.name == target && has_port(row)))
}
