//! A member that the controller has wrong or lacks, as `status`, `explain` and `check` show it.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::object::Second;
use crate::util::text::{age, or_none};
use crate::zone::{Flaw, LateMember};

#[derive(Debug, Deserialize, Serialize)]
pub struct LateMemberRow {
    /// `HOST.SERVICE`.
    pub name: String,
    /// The address that the controller gives.
    pub controller: Option<IpAddr>,
    /// The one that it should give, which we do if the Service is headless.
    pub served: Option<IpAddr>,
    pub headless: bool,
    pub reason: String,
    /// For how long this process has seen it.
    pub age_seconds: u64,
    /// Since when it has been so, if its Pod's status tells.
    pub since: Option<Timestamp>,
}

impl LateMemberRow {
    pub const HEAD: [&str; 5] = ["MEMBER", "CONTROLLER", "SHOULD BE", "FOR AT LEAST", "BECAUSE"];

    pub fn of(member: &LateMember) -> Self {
        let reason = match (member.flaw, member.stated) {
            (Some(flaw), _) => flaw_in_words(flaw),
            (None, Some(_)) => "the member has another address",
            (None, None) => "the controller has yet to list it",
        };
        Self {
            name: format!("{}.{}", member.host, member.service.name()),
            controller: member.stated,
            served: member.served,
            headless: member.is_headless,
            reason: reason.into(),
            age_seconds: member.since.elapsed().as_secs(),
            since: member.began.map(Second::timestamp),
        }
    }

    pub fn cells(&self) -> Vec<String> {
        let seconds = self.since.map_or(self.age_seconds, seconds_since);
        vec![
            self.name.clone(),
            self.controller.map_or("missing".into(), |address| address.to_string()),
            or_none(self.served),
            age(seconds),
            self.reason.clone(),
        ]
    }
}

/// 0 for a time that another machine's clock has put in the future.
pub fn seconds_since(time: Timestamp) -> u64 {
    Timestamp::now().duration_since(time).as_secs().try_into().unwrap_or(0)
}

/// Of an endpoint.
pub fn flaw_in_words(flaw: Flaw) -> &'static str {
    match flaw {
        Flaw::Replaced => "its Pod was replaced: the UID differs",
        Flaw::Deleted => "its Pod was deleted",
        Flaw::Finished => "its Pod has finished",
        Flaw::Moved => "its Pod has left the address",
        Flaw::NotSelected => "the Service's selector no longer matches its Pod",
        Flaw::FamilyNotServed => "the Service's ipFamilies no longer have this one",
        Flaw::NotReady => "its Pod is no longer ready, or is terminating",
        Flaw::Ready => "its Pod is ready",
    }
}
