//! Compares slicedns with another server on every name that it serves or that a wiring captures.

mod capture;
mod classify;
mod plan;
mod sweep;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use hickory_proto::rr::{Name, RecordType};
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::sync::Mutex;
use tokio::time::{Interval, MissedTickBehavior};

use crate::dns::client::{self, Reply};
use crate::ops::admin::client as admin;
use crate::ops::explain::{Explanation, Question, name_or_address};
use classify::Evidence;
use plan::Plan;

pub use capture::Capture;
pub use classify::Group;
pub use plan::Search;
pub use sweep::Sweep;

/// An address leads to a name and its Service, that to the other members, and each to its PTR.
const MAX_WAVES: usize = 5;
const IN_FLIGHT: usize = 32;
const BEFORE_ASKING_AGAIN: Duration = Duration::from_secs(1);
/// The usual `cache 30`.
const LONGEST_CACHE: Duration = Duration::from_secs(30);
/// With this many unanswered, and more than answered, the rest would only take long.
const GIVE_UP_AFTER: usize = 50;

pub struct Comparison {
    server: SocketAddr,
    against: SocketAddr,
    admin: SocketAddr,
    pace: Mutex<Interval>,
    progress: ProgressBar,
}

#[derive(Serialize)]
pub struct Findings {
    pub compared: usize,
    /// Questions that one of the servers never answered.
    pub unanswered: Vec<Question>,
    pub differences: Vec<Difference>,
    pub sweeps: Vec<Sweep>,
}

#[derive(Serialize)]
pub struct Difference {
    pub group: Group,
    #[serde(flatten)]
    pub question: Question,
    pub slicedns: Reply,
    pub against: Reply,
}

struct Pair {
    ours: Reply,
    theirs: Reply,
    /// For how long they may go on giving that.
    cached_for: Duration,
}

enum Found {
    Same,
    Unanswered(Question, anyhow::Error),
    Different(Difference, Duration),
}

impl Comparison {
    pub fn new(
        server: SocketAddr,
        against: SocketAddr,
        admin: SocketAddr,
        rate: u32,
        progress: ProgressBar,
    ) -> Self {
        let mut pace = tokio::time::interval(Duration::from_secs(1) / rate);
        pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { server, against, admin, pace: Mutex::new(pace), progress }
    }

    /// A difference counts only if it is still there a moment later. One that fails the comparison
    /// is asked about a third time, once their cache has let go of it.
    pub async fn run(&self, search: Search) -> Result<Findings> {
        let plan = Plan::load(self.admin, search).await?;
        let first = plan.held.first().context("slicedns serves no names; check its --service")?;
        self.check_servers(&plan, first).await?;
        let (sweeps, questions) = plan.first_questions();
        let (compared, mut open) = self.explore(&plan, questions).await?;
        let mut findings =
            Findings { compared, unanswered: Vec::new(), differences: Vec::new(), sweeps };
        let mut pause = BEFORE_ASKING_AGAIN;
        for (doing, is_last) in [("asking again", false), ("asking a last time", true)] {
            if open.is_empty() {
                break;
            }
            self.progress.set_message(format!("waiting {pause:?}"));
            tokio::time::sleep(pause).await;
            self.progress.set_message(doing);
            for found in self.round(&plan, std::mem::take(&mut open), true).await?.0 {
                match found {
                    Found::Same => {}
                    Found::Unanswered(question, _) if is_last => findings.unanswered.push(question),
                    Found::Unanswered(question, _) => open.push(question),
                    Found::Different(difference, cached_for)
                        if difference.group.is_failure() && !is_last =>
                    {
                        pause = pause.max(cached_for.min(LONGEST_CACHE) + BEFORE_ASKING_AGAIN);
                        open.push(difference.question);
                    }
                    Found::Different(difference, _) => findings.differences.push(difference),
                }
            }
        }
        findings.differences.sort_by(|a, b| a.question.cmp(&b.question));
        Ok(findings)
    }

    /// Asks each question once, and then those that the present DNS's answers lead to.
    /// Returns how many it asked, and those that need asking again.
    async fn explore(&self, plan: &Plan, first: Vec<Question>) -> Result<(usize, Vec<Question>)> {
        let mut asked = BTreeSet::new();
        let mut open = Vec::new();
        let mut wave = first;
        for number in 0..MAX_WAVES {
            self.progress.set_message(if number == 0 { "comparing" } else { "following names" });
            wave.retain(|question| asked.insert(question.clone()));
            let (results, leads) = self.round(plan, wave, false).await?;
            open.extend(results.into_iter().filter_map(|found| match found {
                Found::Same => None,
                Found::Unanswered(question, _) => Some(question),
                Found::Different(difference, _) => Some(difference.question),
            }));
            wave = leads.into_iter().collect();
        }
        Ok((asked.len(), open))
    }

    async fn check_servers(&self, plan: &Plan, question: &Question) -> Result<()> {
        if self.ask_both(plan, question).await?.ours.status == "REFUSED" {
            let explanation = admin::explain(self.admin, &question.name).await?;
            let is_refused_to_all = classify::is_refused(&explanation);
            ensure!(is_refused_to_all, "{} refuses this client; check its --allow", self.server);
        }
        Ok(())
    }

    /// Returns the results other than `Same`, and the questions that the answers lead to.
    async fn round(
        &self,
        plan: &Plan,
        questions: Vec<Question>,
        with_causes: bool,
    ) -> Result<(Vec<Found>, BTreeSet<Question>)> {
        self.progress.reset();
        self.progress.set_length(questions.len() as u64);
        let comparing =
            stream::iter(questions).map(|question| self.compare(plan, question, with_causes));
        let mut results = comparing.buffer_unordered(IN_FLIGHT);
        let mut kept = Vec::new();
        let mut answered = 0;
        let mut unanswered = 0;
        let mut all_leads = BTreeSet::new();
        while let Some((found, leads)) = results.try_next().await? {
            all_leads.extend(leads);
            self.progress.inc(1);
            match found {
                Found::Unanswered(_, error) if unanswered >= GIVE_UP_AFTER.max(answered) => {
                    return Err(error);
                }
                Found::Unanswered(..) => unanswered += 1,
                _ => answered += 1,
            }
            kept.extend((!matches!(found, Found::Same)).then_some(found));
        }
        Ok((kept, all_leads))
    }

    async fn compare(
        &self,
        plan: &Plan,
        question: Question,
        with_cause: bool,
    ) -> Result<(Found, Vec<Question>)> {
        let pair = match self.ask_both(plan, &question).await {
            Ok(pair) => pair,
            Err(error) => return Ok((Found::Unanswered(question, error), Vec::new())),
        };
        let leads = plan.leads(&pair.theirs);
        if !plan.is_difference(&question, &pair.ours, &pair.theirs) {
            return Ok((Found::Same, leads));
        }
        let group =
            if with_cause { self.cause(plan, &question, &pair).await? } else { Group::Unexplained };
        let difference = Difference { group, question, slicedns: pair.ours, against: pair.theirs };
        Ok((Found::Different(difference, pair.cached_for), leads))
    }

    async fn cause(&self, plan: &Plan, question: &Question, pair: &Pair) -> Result<Group> {
        let Pair { ours, theirs, .. } = pair;
        if plan.captured.passes_over(question, ours) {
            return Ok(Group::DocumentedDifference);
        }
        let explanation = admin::explain(self.admin, &question.name).await?;
        let mut foreign = Vec::new();
        let mut moved = Vec::new();
        for target in theirs.records.iter().filter(|_| question.r#type == "PTR") {
            match self.explain_if_ours(plan, target).await? {
                None => foreign.push(target.clone()),
                // Only the name's explanation has the claim that won, which shows what is newer.
                Some(name) if classify::is_stale_record(&question.name, &name) => {
                    moved.push(target.clone());
                }
                Some(_) => {}
            }
        }
        Ok(classify::classify(&Evidence {
            qtype: &question.r#type,
            ours,
            theirs,
            explanation: &explanation,
            foreign: &foreign,
            moved: &moved,
            is_captured: plan.captured.includes(question),
        }))
    }

    /// It asks the admin port, since a server with `--fallback` answers queries for foreign names.
    async fn explain_if_ours(&self, plan: &Plan, name: &str) -> Result<Option<Explanation>> {
        if !name.ends_with(&format!(".{}", plan.captured.zone)) || name_or_address(name).is_err() {
            return Ok(None);
        }
        let explanation = admin::explain(self.admin, name).await?;
        Ok(Some(explanation).filter(|explanation| !classify::is_refused(explanation)))
    }

    async fn ask_both(&self, plan: &Plan, question: &Question) -> Result<Pair> {
        let name = match question.name.parse::<IpAddr>() {
            Ok(address) => address.into(),
            Err(_) => Name::from_labels(question.name.split('.').map(str::as_bytes))?,
        };
        let qtype = question.r#type.parse()?;
        self.pace.lock().await.tick().await;
        let (ours, theirs) = tokio::join!(
            client::ask(self.server, &name, qtype),
            client::ask(self.against, &name, qtype)
        );
        let ours =
            ours.with_context(|| format!("no answer from {} (check --server)", self.server))?;
        let theirs =
            theirs.with_context(|| format!("no answer from {} (check --against)", self.against))?;
        let ttl = theirs.answers.iter().chain(&theirs.authorities).map(|record| record.ttl).max();
        let cached_for = Duration::from_secs(ttl.unwrap_or(0).into());
        let ours = Reply::of(&ours);
        let theirs = Reply::of(&theirs);
        // A reverse name that it lacks goes to its upstream, which may say anything. So does the
        // outside target of an alias, which is among the names that slicedns doesn't hold.
        let is_answer = ["NOERROR", "NODATA", "NXDOMAIN"].contains(&&*theirs.status);
        ensure!(
            is_answer || qtype == RecordType::PTR || !plan.held.contains(question),
            "{} says {theirs} (check --against)",
            self.against
        );
        Ok(Pair { ours, theirs, cached_for })
    }
}
