//! An explanation, as `/explain` and `--output json` give it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::dns::client::{QueryType, Reply, Status};
use crate::ingest::feed::{FeedStatus, LATE_AFTER};
use crate::model::object::Kind;
use crate::ops::late::LateMemberRow;
use crate::ops::paths::Paths;
use crate::zone::Source;

#[derive(Debug, Deserialize, Serialize)]
pub struct Explanation {
    /// The name that was asked about, completed with the zone.
    pub name: String,
    pub answers: Vec<AnswerRow>,
    pub notes: Vec<String>,
    /// Only for a namespace.
    pub services: Vec<ServiceRow>,
    pub sources: Vec<Row>,
    /// How many more sources there are than `sources` holds.
    pub omitted: usize,
    /// The members among them that the controller has wrong or lacks.
    pub late: Vec<LateMemberRow>,
    /// Empty unless a running server was asked, and so are its paths.
    pub watches: Vec<WatchHealth>,
    #[serde(flatten)]
    pub paths: Paths,
}

impl Explanation {
    /// Whether slicedns itself refuses the name. A query can't show that, since with `--fallback`
    /// it gets another server's reply instead.
    pub fn is_refused(&self) -> bool {
        self.answers.iter().any(|answer| answer.reply.status == Status::Refused)
    }

    pub fn reply_to(&self, qtype: QueryType) -> Option<&Reply> {
        self.answers.iter().find(|answer| answer.r#type == qtype).map(|answer| &answer.reply)
    }

    /// Adds what a running server knows of the way to it, and of where its refusals go.
    pub fn with_paths(mut self, paths: Paths) -> Self {
        if self.is_refused() && !paths.fallback.is_empty() {
            self.notes.push("What slicedns would refuse is relayed to the fallback.".into());
        }
        if paths.canary.as_ref().is_some_and(|canary| canary.failure.is_some()) {
            self.notes.push(
                "The cluster's DNS bypasses slicedns, so clients may get stock answers instead."
                    .into(),
            );
        }
        Self { paths, ..self }
    }

    /// Adds the explanation of the same namespace by a zone with other Services.
    pub fn absorb(&mut self, other: Self) {
        if self.services.is_empty() && !other.services.is_empty() {
            *self = other;
        } else if !other.services.is_empty() {
            self.notes.extend(other.notes);
            self.services.extend(other.services);
            self.sources.extend(other.sources);
            self.late.extend(other.late);
            self.omitted += other.omitted;
        }
    }
}

/// What a query of one type gets.
#[derive(Debug, Deserialize, Serialize)]
pub struct AnswerRow {
    pub r#type: QueryType,
    #[serde(flatten)]
    pub reply: Reply,
}

/// One Service in the explanation of a namespace.
#[derive(Debug, Deserialize, Serialize)]
pub struct ServiceRow {
    /// Without its namespace.
    pub name: String,
    pub kind: ServiceType,
    /// How many addresses its own name has.
    pub address_count: usize,
    /// The first few of those, or an alias's target.
    pub records: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ServiceType {
    Headless,
    ClusterIp,
    ExternalName,
    Unusable,
}

/// One object's claim that a member has an address.
#[derive(Debug, Deserialize, Serialize)]
pub struct Row {
    /// The member's full name.
    pub name: String,
    pub address: IpAddr,
    pub ready: bool,
    pub ports: Vec<u16>,
    pub source: Source,
    pub kind: Kind,
    pub namespace: String,
    pub object: String,
    pub manager: Option<String>,
    pub resource_version: u64,
    /// The time since the object was created.
    pub age_seconds: Option<u64>,
    pub verdict: RowVerdict,
    /// Whether a watched Pod has this address, and no slice may know better.
    pub confirmed: bool,
    pub reason: String,
}

/// What became of a claim. Rows are sorted in this order.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RowVerdict {
    Won,
    /// It won, but the address's PTR goes to a better name in the same namespace.
    Alias,
    Lost,
    Disproved,
    /// A Pod that doesn't count as a source, such as one that isn't ready.
    Ignored,
}

impl Row {
    pub fn is_served(&self) -> bool {
        self.verdict == RowVerdict::Won && self.ready
    }
}

/// How current one of our watches on the API server is.
#[derive(Debug, Deserialize, Serialize)]
pub struct WatchHealth {
    pub name: String,
    pub staleness_seconds: f64,
    pub failure: Option<String>,
}

impl WatchHealth {
    pub fn is_late(&self) -> bool {
        self.failure.is_some() || self.staleness_seconds > LATE_AFTER.as_secs_f64()
    }

    pub fn of(feed: &FeedStatus) -> Self {
        let progress = feed.progress();
        let staleness_seconds = progress.current_at.elapsed().as_millis() as f64 / 1e3;
        Self { name: feed.name.clone(), staleness_seconds, failure: progress.failure }
    }
}
