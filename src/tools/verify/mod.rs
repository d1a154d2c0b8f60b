//! Proves that a cluster's DNS reaches slicedns.
//!
//! It asks for markers: TXT records that only slicedns has, below the names that should be routed
//! to it. A real name would prove nothing. Its answer may come from a cache, and stock CoreDNS
//! gives the same one for as long as the controller keeps up.
//!
//! A wiring can send slicedns other Services' names too, so it also proves that those get answers.

mod canary;
mod findings;
mod hand_back;
mod plan;
mod probe;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures_util::future::{TryFutureExt, join, join_all};
use hickory_proto::rr::Name;

use crate::dns::client::{QueryType, Question, Reply, Status};
use crate::dns::wire::Transport;
use crate::ops::explain::WatchHealth;
use crate::ops::paths::Path;
use crate::util::text::printable;
use findings::{Check, Grade, Part};
use plan::SampleMember;
use probe::{MADE_UP_NAMESPACE, MissKind};

pub use canary::Canary;
pub use findings::VerifyFindings;
pub use hand_back::HandBack;
pub use plan::VerifyPlan;

const TRANSPORTS: [Transport; 2] = [Transport::Udp, Transport::Tcp];
/// How often each marker is asked for over each transport, so that the questions spread over the
/// cluster's DNS Pods.
const QUESTIONS: usize = 16;
/// How many more namespaces are asked, once the wiring seems limited to some.
const MAX_OTHER_NAMESPACES: usize = 64;

// The likely causes that a check can name.
const ONE_TRANSPORT: &str = "only one of UDP and TCP gets through: check the protocols in slicedns's NetworkPolicy and Service";
const SOME_NAMES: &str = "the wiring routes other names, but not this Service in this namespace: print it again with them, or name what it routes with --service and --namespace";
const SOME_NAMESPACES: &str = "the wiring is limited to some namespaces, so a new control plane bypasses slicedns: print it again without --namespace, or, if the limit is meant, give verify the same --namespace";
const UNROUTED: &str = "the wiring is limited to other namespaces: print it again without --namespace, or, if the limit is meant, give verify the same --namespace";
const TOO_MANY: &str = "there are too many namespaces to ask them all: name those that must be routed with --namespace";
const NO_MEMBER: &str = "these Services have no member in these namespaces, so no real address was compared: check --namespace and --service";
const NO_SHARDS: &str =
    "shards aren't routed, as with any wiring by suffix: name each one in the wiring";
const NO_REVERSE: &str = "the reverse zones aren't wired: print the wiring with --pod-cidr, which in a view needs CoreDNS 1.11.4";
const A_CACHE: &str = "a cache holds an older answer, or the member has just changed: try again when the cache's TTL has passed";
const NO_FALLBACK: &str = "the wiring sends slicedns names that it doesn't serve, and it has no --fallback: turn the standby on, or hand over less";
const DEAD_FALLBACK: &str = "the standby, or another --fallback server, is down, can't be reached, or loops back to slicedns: check its Pods and its Service's endpoints";
const CUT_OFF: &str = "the replica can't follow the API server, and gives the addresses that it last knew, unless its log says that it has handed the names back: check its egress and its role, and if CoreDNS isn't cut off too, scale slicedns to 0 meanwhile";

pub struct Verifier {
    pub against: SocketAddr,
    pub plan: VerifyPlan,
    /// The user didn't say which namespaces are routed, so all should be.
    pub expects_every_namespace: bool,
    pub requires_reverse: bool,
}

impl Verifier {
    pub async fn run(&self) -> Result<VerifyFindings> {
        self.ensure_it_answers().await?;
        let mut checks = self.check_required_markers().await;
        let mut unrouted = Vec::new();
        if self.expects_every_namespace {
            unrouted = self.survey_namespaces(&mut checks).await;
        }
        if checks.iter().all(|check| check.result != Grade::Failed) {
            checks.extend(self.check_shards().await);
            let members = self.plan.members.iter().map(|member| self.check_member(member));
            checks.extend(join_all(members).await.concat());
            if let Some(member) = &self.plan.reverse_stand_in {
                checks.extend(self.check_reverse(member).await);
            }
            checks.extend(self.plan.fallbacks.iter().map(check_fallback_server));
            checks.extend(join_all(TRANSPORTS.map(|over| self.check_other_service(over))).await);
        }
        checks.extend(self.plan.watches.iter().filter_map(check_watch));
        if self.plan.members.is_empty() {
            checks.push(Check::skipped(Part::Member, "no member was checked", NO_MEMBER));
        }
        Ok(VerifyFindings::new(self.against, checks, unrouted))
    }

    async fn check_required_markers(&self) -> Vec<Check> {
        let VerifyPlan { services, namespaces, .. } = &self.plan;
        let names = namespaces.iter().flat_map(|namespace| {
            services.iter().map(move |service| self.plan.held.full_name(service, namespace))
        });
        let mut checks = join_all(names.map(|name| self.check_marker(name))).await.concat();
        if checks.iter().any(Check::is_routed) {
            // The wiring is there and slicedns is up, which rules out the usual causes.
            for pair in checks.chunks_mut(TRANSPORTS.len()) {
                let is_routed = pair.iter().any(Check::is_routed);
                let cause = if is_routed { ONE_TRANSPORT } else { SOME_NAMES };
                pair.iter_mut().for_each(|check| check.if_missed(Grade::Failed, cause));
            }
        }
        checks
    }

    /// Finds out whether the wiring is limited to some namespaces, and returns the real ones that
    /// it leaves out. `checks` has the first namespace's markers, and gains the others'.
    async fn survey_namespaces(&self, checks: &mut Vec<Check>) -> Vec<String> {
        let VerifyPlan { namespaces, other_namespaces, .. } = &self.plan;
        let is_first_routed = checks.iter().any(Check::is_routed);
        if is_first_routed {
            // A miss in a routed namespace has some other cause, which would spoil the survey.
            if !checks.iter().all(Check::is_ok) || namespaces[0] == MADE_UP_NAMESPACE {
                return Vec::new();
            }
            let mut made_up = self.check_namespace(MADE_UP_NAMESPACE).await;
            made_up.if_missed(Grade::Warning, SOME_NAMESPACES);
            let is_all_routed = made_up.is_ok();
            checks.push(made_up);
            if is_all_routed {
                return Vec::new();
            }
        }

        let step = other_namespaces.len().div_ceil(MAX_OTHER_NAMESPACES).max(1);
        let asked: Vec<_> = other_namespaces.iter().step_by(step).collect();
        let others = join_all(asked.iter().map(|name| self.check_namespace(name))).await;
        if !is_first_routed && !others.iter().any(Check::is_routed) {
            // Nothing is routed, and the first namespace's checks already say why.
            return Vec::new();
        }

        let mut unrouted = if is_first_routed { Vec::new() } else { namespaces.clone() };
        let missed = asked.iter().zip(&others).filter(|(_, check)| !check.is_routed());
        unrouted.extend(missed.map(|(namespace, _)| printable(namespace)));
        checks.extend(others);
        for check in checks.iter_mut().filter(|check| check.result == Grade::Failed) {
            check.if_missed(Grade::Failed, UNROUTED);
        }
        if asked.len() < other_namespaces.len() {
            let seen = format!("{} namespaces weren't asked", other_namespaces.len() - asked.len());
            checks.push(Check::skipped(Part::Marker, &seen, TOO_MANY));
        }
        unrouted
    }

    async fn check_namespace(&self, namespace: &str) -> Check {
        let name = self.plan.held.full_name(&self.plan.services[0], namespace);
        self.check_marker_over(Transport::Udp, &name).await
    }

    /// Fails unless the cluster's DNS gives some reply over both transports. No wiring routes the
    /// name that is asked, so a hung slicedns doesn't hold the reply up.
    async fn ensure_it_answers(&self) -> Result<()> {
        let question =
            Question::new(format!("dns-version.{}", self.plan.held.zone), QueryType::Txt);
        for transport in TRANSPORTS {
            let reply = probe::ask(self.against, &question, transport).await;
            reply.with_context(|| {
                format!(
                    "can't ask {} over {} (check --against, and this Pod's egress)",
                    self.against,
                    transport.label()
                )
            })?;
        }
        Ok(())
    }

    /// One check for each transport.
    async fn check_marker(&self, parent: String) -> Vec<Check> {
        join_all(TRANSPORTS.map(|transport| self.check_marker_over(transport, &parent))).await
    }

    async fn check_marker_over(&self, transport: Transport, parent: &str) -> Check {
        let found = probe::replica(self.against, parent, transport, QUESTIONS).await;
        let is_partial = found.as_ref().is_err_and(|miss| miss.kind == MissKind::Partial);
        let (seen, cause) = match found {
            Ok(replica) => (format!("answered by {replica}"), None),
            Err(miss) => (miss.seen, Some(miss.cause)),
        };
        Check { is_partial, ..Check::new(Part::Marker, parent, transport, &seen, cause) }
    }

    /// Checks that the names of etcd's shards are routed. A miss is only a warning, since a sound
    /// wiring may leave them out.
    async fn check_shards(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        for shard in &self.plan.shards {
            let name = self.plan.held.full_name(shard, &self.plan.namespaces[0]);
            let mut check = self.check_marker_over(Transport::Udp, &name).await;
            check.if_missed(Grade::Warning, NO_SHARDS);
            checks.push(check);
        }
        checks
    }

    /// Checks that a Service which isn't etcd's gets an answer. On OpenShift that comes from the
    /// standby, and no marker would show that it is dead. A denial counts as an answer.
    async fn check_other_service(&self, transport: Transport) -> Check {
        let question =
            Question::new(self.plan.held.full_name("kubernetes", "default"), QueryType::A);
        let ask = || probe::ask(self.against, &question, transport);
        // As for a marker, one lost reply is forgiven.
        let reply = ask().or_else(|_| ask()).await;
        let cause = match reply.as_ref().map(|reply| &reply.status) {
            Ok(status) if status.is_answer() => None,
            Ok(Status::Refused) => Some(NO_FALLBACK),
            _ => Some(DEAD_FALLBACK),
        };
        let seen = reply.map_or_else(|error| error.to_string(), |reply| reply.to_string());
        Check::new(Part::Fallback, &question.name, transport, &seen, cause)
    }

    async fn check_member(&self, member: &SampleMember) -> Vec<Check> {
        let checks = self.compare(Part::Member, &member.question, &member.addresses).await;
        [checks, self.check_reverse(member).await].concat()
    }

    async fn check_reverse(&self, member: &SampleMember) -> Vec<Check> {
        if !member.has_pointer() {
            return Vec::new();
        }
        let reverse_name = Name::from(member.address).to_ascii().trim_end_matches('.').to_owned();
        let (mut pointers, mut markers) = join(
            self.compare(
                Part::Ptr,
                &Question::new(&reverse_name, QueryType::Ptr),
                &member.pointers,
            ),
            self.check_marker(reverse_name.clone()),
        )
        .await;
        for (marker, pointer) in markers.iter_mut().zip(&mut pointers) {
            marker.part = Part::Reverse;
            if !marker.is_ok() {
                pointer.if_missed(Grade::Warning, NO_REVERSE);
            }
            let grade = if self.requires_reverse { Grade::Failed } else { Grade::Warning };
            marker.if_missed(grade, NO_REVERSE);
        }
        [markers, pointers].concat()
    }

    /// Compares the cluster DNS's answer for a real name with slicedns's own. A difference is only
    /// a warning: it may come from a cache, which is no bypass.
    async fn compare(&self, part: Part, question: &Question, ours: &Reply) -> Vec<Check> {
        let over = async |transport: Transport| {
            let reply = probe::ask(self.against, question, transport).await;
            let agrees = reply.as_ref().is_ok_and(|theirs| match question.r#type {
                // Stock CoreDNS gives an address a name in each of its Services.
                QueryType::Ptr => ours.records.iter().all(|name| theirs.records.contains(name)),
                _ => theirs == ours,
            });
            let theirs = reply.map_or_else(|error| error.to_string(), |reply| reply.to_string());
            if agrees {
                return Check::new(part, &question.name, transport, &theirs, None);
            }
            let seen = format!("{theirs}, but slicedns has {ours}");
            let check = Check::new(part, &question.name, transport, &seen, Some(A_CACHE));
            Check { result: Grade::Warning, ..check }
        };
        join_all(TRANSPORTS.map(over)).await
    }
}

/// A query through the cluster's DNS can't show a dead server that a cache or another one covers for.
fn check_fallback_server(server: &Path) -> Check {
    let Path { address, failure } = server;
    let seen = failure.as_deref().unwrap_or("it answers slicedns");
    let cause = failure.is_some().then_some(DEAD_FALLBACK);
    Check::new(Part::Fallback, &address.to_string(), Transport::Udp, seen, cause)
}

/// To reach a replica that no longer learns of changes is no success.
fn check_watch(watch: &WatchHealth) -> Option<Check> {
    let failure = watch.failure.as_deref()?;
    Some(Check::new(Part::Watch, &watch.name, Transport::Tcp, failure, Some(CUT_OFF)))
}
