//! An explanation, as `/explain` and `--output json` give it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::dns::client::Reply;
use crate::ingest::feed::FeedStatus;

#[derive(Debug, Deserialize, Serialize)]
pub struct Explanation {
    /// In full, as it was asked.
    pub name: String,
    pub answers: Vec<Answer>,
    pub notes: Vec<String>,
    /// Only for a namespace. An older server doesn't give it.
    #[serde(default)]
    pub services: Vec<ServiceRow>,
    pub sources: Vec<Row>,
    /// Sources past the limit.
    pub omitted: usize,
    /// Empty for a dump.
    pub watches: Vec<Watch>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Answer {
    pub r#type: String,
    #[serde(flatten)]
    pub reply: Reply,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct ServiceRow {
    /// Without its namespace.
    pub name: String,
    pub kind: String,
    /// How many addresses its own name has.
    pub address_count: usize,
    /// The first few of those, or an alias's target.
    pub records: Vec<String>,
}

/// One object's claim that a member has an address.
#[derive(Debug, Deserialize, Serialize)]
pub struct Row {
    /// The member's, in full.
    pub name: String,
    pub address: IpAddr,
    pub ready: bool,
    pub ports: Vec<u16>,
    pub source: String,
    pub kind: String,
    pub namespace: String,
    pub object: String,
    pub manager: Option<String>,
    pub resource_version: u64,
    /// Since the object was created.
    pub age_seconds: Option<u64>,
    pub verdict: Outcome,
    /// Whether a watched Pod has this address, and no slice may know better.
    #[serde(default)]
    pub confirmed: bool,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Won,
    /// It won, but the address's PTR goes to a better name in the same namespace.
    Alias,
    Lost,
    Disproved,
    /// A Pod that is no source.
    Ignored,
}

impl Row {
    pub fn is_served(&self) -> bool {
        self.verdict == Outcome::Won && self.ready
    }
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Watch {
    pub name: String,
    pub staleness_seconds: f64,
    pub failure: Option<String>,
}

impl Watch {
    /// A sound watch proves every 11 s that it is current.
    pub fn is_late(&self) -> bool {
        self.failure.is_some() || self.staleness_seconds > 15.0
    }

    pub fn of(feed: &FeedStatus) -> Self {
        let progress = feed.progress();
        let staleness_seconds = progress.current_at.elapsed().as_millis() as f64 / 1e3;
        Self { name: feed.name.clone(), staleness_seconds, failure: progress.failure }
    }
}
