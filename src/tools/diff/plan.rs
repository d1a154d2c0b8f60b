//! What to ask: the names that slicedns holds, and those that a wiring would send to it besides.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;

use super::capture::{Capture, Captured};
use super::sweep::{self, Sweep};
use crate::dns::client::Reply;
use crate::ops::admin::client as admin;
use crate::ops::explain::Question;

/// Where to look for names besides those that slicedns holds.
pub struct Search {
    /// If it has no ranges, those of the server's `--reverse-cidr` stand in.
    pub wiring: Capture,
    /// Ranges that the wiring doesn't capture, but whose PTRs may lead to names that it does.
    pub other_ranges: Vec<IpNet>,
    /// The most addresses to ask about in one range.
    pub limit: usize,
}

pub struct DiffPlan {
    /// The questions that slicedns's admin port lists.
    pub held: BTreeSet<Question>,
    pub captured: Captured,
    ranges: Vec<IpNet>,
    limit: usize,
}

impl DiffPlan {
    pub async fn load(admin: SocketAddr, search: Search) -> Result<Self> {
        let mut held = BTreeSet::new();
        let mut after = None;
        let last_page = loop {
            let mut page = admin::names(admin, after.as_deref()).await?;
            held.extend(page.questions.drain(..));
            if page.next.is_none() {
                break page;
            }
            ensure!(page.next != after, "the admin port repeats a page");
            after = page.next;
        };
        let Search { mut wiring, other_ranges, limit } = search;
        if wiring.ranges.is_empty() {
            let ranges: Result<_, _> =
                last_page.reverse_cidrs.iter().map(|range| range.parse()).collect();
            wiring.ranges = ranges.context("the admin port gives a bad range (check --admin)")?;
        }
        let zone = match last_page.zone {
            Some(zone) => zone,
            None => zone_of_an_older_server(admin).await?,
        };
        let ranges = IpNet::aggregate(&[&wiring.ranges[..], &other_ranges[..]].concat());
        Ok(Self { held, captured: Captured { wiring, zone }, ranges, limit })
    }

    pub fn first_questions(&self) -> (Vec<Sweep>, Vec<Question>) {
        let known: Vec<IpAddr> =
            self.held.iter().filter_map(|question| question.name.parse().ok()).collect();
        let mut questions: Vec<Question> = self.held.iter().cloned().collect();
        questions.extend(self.worth_asking(self.captured.guesses(self.held.iter())));
        let mut sweeps = Vec::new();
        for &range in &self.ranges {
            let (sweep, addresses) = sweep::choose(range, &known, self.limit);
            let pointer = |at: &IpAddr| Question { name: at.to_string(), r#type: "PTR".into() };
            questions.extend(addresses.iter().map(pointer));
            sweeps.push(sweep);
        }
        (sweeps, questions)
    }

    pub fn leads(&self, theirs: &Reply) -> Vec<Question> {
        self.worth_asking(self.captured.leads(theirs))
    }

    /// A name that slicedns doesn't hold matters only if it resolves today, and the client would
    /// get slicedns's reply. Otherwise every unused address would be reported.
    pub fn is_difference(&self, question: &Question, ours: &Reply, theirs: &Reply) -> bool {
        let matters = || {
            !theirs.records.is_empty()
                && self.captured.includes(question)
                && !self.captured.passes_over(question, ours)
        };
        ours != theirs && (self.held.contains(question) || matters())
    }

    /// SRV on a Service's own name is asked to find its members, and slicedns has already listed
    /// those of the Services that it holds.
    fn worth_asking(&self, mut questions: Vec<Question>) -> Vec<Question> {
        let is_held = |name: &str| {
            let question = |qtype: &str| Question { name: name.into(), r#type: qtype.into() };
            ["A", "AAAA", "CNAME"].iter().any(|qtype| self.held.contains(&question(qtype)))
        };
        questions.retain(|question| question.r#type != "SRV" || !is_held(&question.name));
        questions
    }
}

/// An older server's `/names` doesn't state the zone, but its `/explain` completes a short name
/// with it.
async fn zone_of_an_older_server(admin: SocketAddr) -> Result<String> {
    let name = admin::explain(admin, "a.b").await?.name;
    let zone = name.strip_prefix("a.b.svc.").context("can't tell the zone (check --admin)")?;
    Ok(zone.into())
}
