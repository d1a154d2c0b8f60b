//! Compares slicedns with another server on every name that it serves or that a wiring captures.

mod classify;
mod plan;
mod sweep;

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use leaky_bucket::RateLimiter;
use serde::Serialize;

use super::inventory::Inventory;
use crate::dns::client::{QueryType, Question, Reply, Status};
use classify::Disagreement;
use plan::DiffPlan;

pub use classify::Group;
pub use plan::Capture;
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
    plan: DiffPlan,
    pace: RateLimiter,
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
    #[serde(skip)]
    cached_for: Duration,
}

/// Both replies to one question: slicedns's, and the present DNS's.
struct Pair {
    ours: Reply,
    theirs: Reply,
    /// For how long the present DNS may go on giving its reply from a cache.
    cached_for: Duration,
}

/// What came of asking a list of questions once.
#[derive(Default)]
struct Round {
    unanswered: Vec<Question>,
    differences: Vec<Difference>,
    /// The further questions that the present DNS's answers lead to.
    leads: BTreeSet<Question>,
}

impl Comparison {
    pub async fn new(
        server: SocketAddr,
        against: SocketAddr,
        admin: SocketAddr,
        wiring: Capture,
        rate: u32,
        progress: ProgressBar,
    ) -> Result<Self> {
        let plan = DiffPlan::new(Inventory::load(admin).await?, wiring)?;
        // The bucket counts in whole milliseconds, and rounding up keeps within the rate.
        let interval = Duration::from_millis(1000_u64.div_ceil(rate.into()));
        let pace = RateLimiter::builder().initial(1).max(1).interval(interval).build();
        Ok(Self { server, against, plan, pace, progress })
    }

    /// A difference counts only if it is still there a moment later. One that fails the comparison
    /// is asked about a third time, once the present DNS's cache has let go of it.
    pub async fn run(&self, sweep_limit: usize) -> Result<DiffFindings> {
        self.check_servers().await?;
        let (sweeps, questions) = self.plan.first_questions(sweep_limit);
        let (compared, open) = self.explore(questions).await?;

        let second = self.ask_again(open, Duration::ZERO, "asking again").await?;
        let (failures, mut differences): (Vec<_>, Vec<_>) =
            second.differences.into_iter().partition(|it| it.group.is_failure());
        let cached_for = failures.iter().map(|it| it.cached_for).max().unwrap_or_default();
        let mut open = second.unanswered;
        open.extend(failures.into_iter().map(|it| it.question));

        let last = self.ask_again(open, cached_for, "asking a last time").await?;
        differences.extend(last.differences);
        differences.sort_by(|a, b| a.question.cmp(&b.question));
        Ok(DiffFindings { compared, unanswered: last.unanswered, differences, sweeps })
    }

    /// Fails early if either server doesn't answer, or if slicedns refuses us a name that it
    /// serves.
    async fn check_servers(&self) -> Result<()> {
        let held = &self.plan.held;
        let first =
            held.questions.first().context("slicedns serves no names; check its --service")?;
        if self.ask_both(first).await?.ours.status == Status::Refused {
            let is_refused_to_all = held.explain(&first.name).await?.is_refused();
            ensure!(is_refused_to_all, "{} refuses this client; check its --allow", self.server);
        }
        Ok(())
    }

    /// Asks each question once, and then those that the present DNS's answers lead to.
    /// Returns how many it asked, and those that need asking again.
    async fn explore(&self, mut wave: Vec<Question>) -> Result<(usize, Vec<Question>)> {
        let mut asked = BTreeSet::new();
        let mut open = Vec::new();
        for number in 0..MAX_WAVES {
            self.progress.set_message(if number == 0 { "comparing" } else { "following names" });
            wave.retain(|question| asked.insert(question.clone()));
            let round = self.round(wave, false).await?;
            open.extend(round.unanswered);
            open.extend(round.differences.into_iter().map(|it| it.question));
            wave = round.leads.into_iter().collect();
        }
        Ok((asked.len(), open))
    }

    async fn ask_again(
        &self,
        open: Vec<Question>,
        cached_for: Duration,
        doing: &'static str,
    ) -> Result<Round> {
        if !open.is_empty() {
            let pause = cached_for.min(LONGEST_CACHE) + BEFORE_ASKING_AGAIN;
            self.progress.set_message(format!("waiting {pause:?}"));
            tokio::time::sleep(pause).await;
        }
        self.progress.set_message(doing);
        self.round(open, true).await
    }

    /// Asks each question once. A difference's cause takes requests to the admin port, so it is
    /// looked for only `with_causes`.
    async fn round(&self, questions: Vec<Question>, with_causes: bool) -> Result<Round> {
        self.progress.reset();
        self.progress.set_length(questions.len() as u64);
        let compare = async |question: Question| {
            let pair = self.ask_both(&question).await;
            let differs = |it: &&Pair| self.plan.is_difference(&question, &it.ours, &it.theirs);
            let group = match pair.as_ref().ok().filter(differs) {
                Some(pair) if with_causes => Some(self.cause(&question, pair).await?),
                Some(_) => Some(Group::Unexplained),
                None => None,
            };
            anyhow::Ok((question, pair, group))
        };
        let mut results = stream::iter(questions).map(compare).buffer_unordered(IN_FLIGHT);
        let mut round = Round::default();
        let mut answered = 0;
        while let Some((question, pair, group)) = results.try_next().await? {
            self.progress.inc(1);
            match pair {
                Err(error) if round.unanswered.len() >= GIVE_UP_AFTER.max(answered) => {
                    return Err(error);
                }
                Err(_) => round.unanswered.push(question),
                Ok(Pair { ours: slicedns, theirs: against, cached_for }) => {
                    answered += 1;
                    round.leads.extend(self.plan.leads(&against));
                    let difference =
                        |group| Difference { group, question, slicedns, against, cached_for };
                    round.differences.extend(group.map(difference));
                }
            }
        }
        Ok(round)
    }

    async fn cause(&self, question: &Question, pair: &Pair) -> Result<Group> {
        let Pair { ours, theirs, .. } = pair;
        if self.plan.passes_over(question, ours) {
            return Ok(Group::DocumentedDifference);
        }
        let explanation = self.plan.held.explain(&question.name).await?;
        let mut foreign = Vec::new();
        let mut moved = Vec::new();
        for target in theirs.records.iter().filter(|_| question.r#type == QueryType::Ptr) {
            match self.plan.held.explain_if_served(target).await? {
                None => foreign.push(target.clone()),
                // Only the name's explanation has the claim that won, which shows what is newer.
                Some(name) if classify::is_stale_record(&question.name, &name) => {
                    moved.push(target.clone());
                }
                Some(_) => {}
            }
        }
        Ok(classify::classify(&Disagreement {
            qtype: question.r#type,
            ours,
            theirs,
            explanation: &explanation,
            foreign: &foreign,
            moved: &moved,
            is_captured: self.plan.captures(question),
        }))
    }

    async fn ask_both(&self, question: &Question) -> Result<Pair> {
        self.pace.acquire_one().await;
        let (ours, theirs) = tokio::join!(question.ask(self.server), question.ask(self.against));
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
        let must_answer =
            question.r#type != QueryType::Ptr && self.plan.held.questions.contains(question);
        ensure!(
            theirs.status.is_answer() || !must_answer,
            "{} says {theirs} (check --against)",
            self.against
        );
        Ok(Pair { ours, theirs, cached_for })
    }
}
