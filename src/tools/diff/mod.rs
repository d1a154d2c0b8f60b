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
use classify::Disagreement;
use plan::DiffPlan;

pub use capture::Capture;
pub use classify::Group;
pub use plan::Search;
pub use sweep::Sweep;

/// How often answers are followed to further questions. An address leads to a name and its Service,
/// that to the other members, and each of those to its PTR.
const MAX_WAVES: usize = 5;
const IN_FLIGHT: usize = 32;
const BEFORE_ASKING_AGAIN: Duration = Duration::from_secs(1);
/// The longest that we wait for the present DNS's cache: the `cache 30` of the usual Corefile.
const LONGEST_CACHE: Duration = Duration::from_secs(30);
/// A round fails once this many questions got no answer, and no fewer than got one. A server is
/// down then, and waiting out each remaining question would only take long.
const GIVE_UP_AFTER: usize = 50;

pub struct Comparison {
    server: SocketAddr,
    against: SocketAddr,
    admin: SocketAddr,
    pace: Mutex<Interval>,
    progress: ProgressBar,
}

#[derive(Serialize)]
pub struct DiffFindings {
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

/// Both replies to one question: slicedns's, and the present DNS's.
struct Pair {
    ours: Reply,
    theirs: Reply,
    /// For how long the present DNS may go on giving its reply from a cache.
    cached_for: Duration,
}

enum Found {
    Same,
    Unanswered(Question, anyhow::Error),
    Different { difference: Difference, cached_for: Duration },
}

/// What came of asking a list of questions once.
#[derive(Default)]
struct RoundResults {
    /// Every result but `Found::Same`.
    unsettled: Vec<Found>,
    /// The further questions that the present DNS's answers lead to.
    leads: BTreeSet<Question>,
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

    pub async fn run(&self, search: Search) -> Result<DiffFindings> {
        let plan = DiffPlan::load(self.admin, search).await?;
        let first = plan.held.first().context("slicedns serves no names; check its --service")?;
        self.check_servers(&plan, first).await?;
        let (sweeps, questions) = plan.first_questions();
        let (compared, open) = self.explore(&plan, questions).await?;
        let mut findings =
            DiffFindings { compared, unanswered: Vec::new(), differences: Vec::new(), sweeps };
        self.ask_again(&plan, open, &mut findings).await?;
        findings.differences.sort_by(|a, b| a.question.cmp(&b.question));
        Ok(findings)
    }

    /// A difference counts only if it is still there a moment later. One that fails the comparison
    /// is asked about a third time, once the present DNS's cache has let go of it.
    async fn ask_again(
        &self,
        plan: &DiffPlan,
        mut open: Vec<Question>,
        findings: &mut DiffFindings,
    ) -> Result<()> {
        let mut pause = BEFORE_ASKING_AGAIN;
        for (doing, is_last) in [("asking again", false), ("asking a last time", true)] {
            if open.is_empty() {
                break;
            }
            self.progress.set_message(format!("waiting {pause:?}"));
            tokio::time::sleep(pause).await;
            self.progress.set_message(doing);
            let round = self.round(plan, std::mem::take(&mut open), true).await?;
            for found in round.unsettled {
                match found {
                    Found::Same => {}
                    Found::Unanswered(question, _) if is_last => findings.unanswered.push(question),
                    Found::Unanswered(question, _) => open.push(question),
                    Found::Different { difference, cached_for }
                        if difference.group.is_failure() && !is_last =>
                    {
                        pause = pause.max(cached_for.min(LONGEST_CACHE) + BEFORE_ASKING_AGAIN);
                        open.push(difference.question);
                    }
                    Found::Different { difference, .. } => findings.differences.push(difference),
                }
            }
        }
        Ok(())
    }

    /// Asks each question once, and then those that the present DNS's answers lead to.
    /// Returns how many it asked, and those that need asking again.
    async fn explore(
        &self,
        plan: &DiffPlan,
        first: Vec<Question>,
    ) -> Result<(usize, Vec<Question>)> {
        let mut asked = BTreeSet::new();
        let mut open = Vec::new();
        let mut wave = first;
        for number in 0..MAX_WAVES {
            self.progress.set_message(if number == 0 { "comparing" } else { "following names" });
            wave.retain(|question| asked.insert(question.clone()));
            let round = self.round(plan, wave, false).await?;
            open.extend(round.unsettled.into_iter().filter_map(|found| match found {
                Found::Same => None,
                Found::Unanswered(question, _) => Some(question),
                Found::Different { difference, .. } => Some(difference.question),
            }));
            wave = round.leads.into_iter().collect();
        }
        Ok((asked.len(), open))
    }

    /// Fails early if either server doesn't answer, or if slicedns refuses us a name that it
    /// serves.
    async fn check_servers(&self, plan: &DiffPlan, question: &Question) -> Result<()> {
        if self.ask_both(plan, question).await?.ours.status == "REFUSED" {
            let explanation = admin::explain(self.admin, &question.name).await?;
            let is_refused_to_all = classify::is_refused(&explanation);
            ensure!(is_refused_to_all, "{} refuses this client; check its --allow", self.server);
        }
        Ok(())
    }

    /// Asks each question once. A difference's cause takes requests to the admin port, so it is
    /// looked for only `with_causes`.
    async fn round(
        &self,
        plan: &DiffPlan,
        questions: Vec<Question>,
        with_causes: bool,
    ) -> Result<RoundResults> {
        self.progress.reset();
        self.progress.set_length(questions.len() as u64);
        let comparing =
            stream::iter(questions).map(|question| self.compare(plan, question, with_causes));
        let mut results = comparing.buffer_unordered(IN_FLIGHT);
        let mut round = RoundResults::default();
        let mut answered = 0;
        let mut unanswered = 0;
        while let Some((found, leads)) = results.try_next().await? {
            round.leads.extend(leads);
            self.progress.inc(1);
            match found {
                Found::Unanswered(_, error) if unanswered >= GIVE_UP_AFTER.max(answered) => {
                    return Err(error);
                }
                Found::Unanswered(..) => unanswered += 1,
                _ => answered += 1,
            }
            if !matches!(found, Found::Same) {
                round.unsettled.push(found);
            }
        }
        Ok(round)
    }

    async fn compare(
        &self,
        plan: &DiffPlan,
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
        Ok((Found::Different { difference, cached_for: pair.cached_for }, leads))
    }

    async fn cause(&self, plan: &DiffPlan, question: &Question, pair: &Pair) -> Result<Group> {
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
        Ok(classify::classify(&Disagreement {
            qtype: &question.r#type,
            ours,
            theirs,
            explanation: &explanation,
            foreign: &foreign,
            moved: &moved,
            is_captured: plan.captured.includes(question),
        }))
    }

    /// `None` for a name that slicedns doesn't serve. A query couldn't tell, since a server with
    /// `--fallback` answers for those too.
    async fn explain_if_ours(&self, plan: &DiffPlan, name: &str) -> Result<Option<Explanation>> {
        if !name.ends_with(&format!(".{}", plan.captured.zone)) || name_or_address(name).is_err() {
            return Ok(None);
        }
        let explanation = admin::explain(self.admin, name).await?;
        Ok(Some(explanation).filter(|explanation| !classify::is_refused(explanation)))
    }

    async fn ask_both(&self, plan: &DiffPlan, question: &Question) -> Result<Pair> {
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
        // An error from the present DNS is a fault only for a forward name that slicedns holds. It
        // passes unknown reverse names, and the outside targets of aliases, to its upstream, which
        // may say anything.
        let is_answer = ["NOERROR", "NODATA", "NXDOMAIN"].contains(&&*theirs.status);
        ensure!(
            is_answer || qtype == RecordType::PTR || !plan.held.contains(question),
            "{} says {theirs} (check --against)",
            self.against
        );
        Ok(Pair { ours, theirs, cached_for })
    }
}
