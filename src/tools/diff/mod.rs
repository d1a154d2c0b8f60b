//! Compares slicedns with another server on every name that it serves.

mod classify;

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
use crate::ops::explain::Question;
use classify::Evidence;

pub use classify::Group;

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

    /// A difference counts only if it is still there a moment later. One that nothing explains
    /// is asked about a third time, once their cache has let go of it.
    pub async fn run(&self) -> Result<Findings> {
        let mut open = self.questions().await?;
        let mut findings =
            Findings { compared: open.len(), unanswered: Vec::new(), differences: Vec::new() };
        self.check_servers(open.first().context("slicedns serves no names; check its --service")?)
            .await?;
        for (round, doing) in
            ["comparing", "asking again", "asking a last time"].into_iter().enumerate()
        {
            let (is_first, is_last, mut pause) = (round == 0, round == 2, BEFORE_ASKING_AGAIN);
            self.progress.set_message(doing);
            for found in self.round(std::mem::take(&mut open), !is_first).await? {
                match found {
                    Found::Same => {}
                    Found::Unanswered(question, _) if is_last => findings.unanswered.push(question),
                    Found::Unanswered(question, _) => open.push(question),
                    Found::Different(difference, _) if is_first => open.push(difference.question),
                    Found::Different(difference, cached_for)
                        if difference.group == Group::Unexplained && !is_last =>
                    {
                        pause = pause.max(cached_for.min(LONGEST_CACHE) + BEFORE_ASKING_AGAIN);
                        open.push(difference.question);
                    }
                    Found::Different(difference, _) => findings.differences.push(difference),
                }
            }
            if open.is_empty() {
                break;
            }
            self.progress.set_message(format!("waiting {pause:?}"));
            tokio::time::sleep(pause).await;
        }
        findings.differences.sort_by(|a, b| a.question.cmp(&b.question));
        Ok(findings)
    }

    async fn check_servers(&self, question: &Question) -> Result<()> {
        if self.ask_both(question).await?.ours.status == "REFUSED" {
            let answers = admin::explain(self.admin, &question.name).await?.answers;
            let is_refused_to_all = answers.iter().any(|answer| answer.reply.status == "REFUSED");
            ensure!(is_refused_to_all, "{} refuses this client; check its --allow", self.server);
        }
        Ok(())
    }

    async fn questions(&self) -> Result<Vec<Question>> {
        let (mut questions, mut after) = (BTreeSet::new(), None);
        loop {
            let page = admin::names(self.admin, after.as_deref()).await?;
            questions.extend(page.questions);
            ensure!(page.next.is_none() || page.next != after, "the admin port repeats a page");
            after = page.next;
            if after.is_none() {
                return Ok(questions.into_iter().collect());
            }
        }
    }

    async fn round(&self, questions: Vec<Question>, with_causes: bool) -> Result<Vec<Found>> {
        self.progress.reset();
        self.progress.set_length(questions.len() as u64);
        let comparing = stream::iter(questions).map(|question| self.compare(question, with_causes));
        let (mut results, mut kept) = (comparing.buffer_unordered(IN_FLIGHT), Vec::new());
        let (mut answered, mut unanswered) = (0, 0);
        while let Some(found) = results.try_next().await? {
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
        Ok(kept)
    }

    async fn compare(&self, question: Question, with_cause: bool) -> Result<Found> {
        let pair = match self.ask_both(&question).await {
            Ok(pair) if pair.ours == pair.theirs => return Ok(Found::Same),
            Ok(pair) => pair,
            Err(error) => return Ok(Found::Unanswered(question, error)),
        };
        let group =
            if with_cause { self.cause(&question, &pair).await? } else { Group::Unexplained };
        let difference = Difference { group, question, slicedns: pair.ours, against: pair.theirs };
        Ok(Found::Different(difference, pair.cached_for))
    }

    async fn cause(&self, question: &Question, Pair { ours, theirs, .. }: &Pair) -> Result<Group> {
        let (explanation, mut foreign) =
            (admin::explain(self.admin, &question.name).await?, Vec::new());
        for target in theirs.records.iter().filter(|_| question.r#type == "PTR") {
            let Ok(name) = Name::from_ascii(format!("{target}.")) else { continue };
            let reply = client::ask(self.server, &name, RecordType::A).await;
            foreign.extend(
                reply.is_ok_and(|r| Reply::of(&r).status == "REFUSED").then(|| target.clone()),
            );
        }
        let (qtype, explanation, foreign) = (&*question.r#type, &explanation, &foreign[..]);
        Ok(classify::classify(&Evidence { qtype, ours, theirs, explanation, foreign }))
    }

    async fn ask_both(&self, question: &Question) -> Result<Pair> {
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
        let (ours, theirs) = (Reply::of(&ours), Reply::of(&theirs));
        // A reverse name that it lacks goes to its upstream, which may say anything.
        let is_answer = ["NOERROR", "NODATA", "NXDOMAIN"].contains(&&*theirs.status);
        ensure!(
            is_answer || qtype == RecordType::PTR,
            "{} says {theirs} (check --against)",
            self.against
        );
        Ok(Pair { ours, theirs, cached_for })
    }
}
