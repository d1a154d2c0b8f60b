//! Proves that a cluster's DNS reaches slicedns.
//!
//! Only a marker shows whether a name is routed. A real name's answer may come from a cache, and
//! stock CoreDNS gives the same one for as long as the controller keeps up.

mod canary;
mod findings;
mod plan;
mod probe;

use std::net::SocketAddr;

use anyhow::{Context, Result};
use futures_util::future::{join, join_all};
use hickory_proto::rr::{Name, RecordType};

use crate::dns::client::Reply;
use crate::dns::wire::Transport;
use crate::util::text::printable;
use findings::{Check, Grade};
use plan::Member;
use probe::MADE_UP_NAMESPACE;

pub use canary::Canary;
pub use findings::Findings;
pub use plan::Plan;

const TRANSPORTS: [Transport; 2] = [Transport::Udp, Transport::Tcp];

const ONE_TRANSPORT: &str = "only one of UDP and TCP gets through: check the protocols in slicedns's NetworkPolicy and Service";
const SOME_NAMES: &str = "the wiring routes other names, but not this Service in this namespace: print it again with them, or name what it routes with --service and --namespace";
const SOME_NAMESPACES: &str = "the wiring is limited to some namespaces, so a new control plane bypasses slicedns: name the routed ones with --namespace";
const NO_SHARDS: &str =
    "shards aren't routed, as with any wiring by suffix: name each one in the wiring";
const NO_REVERSE: &str = "the reverse zones aren't wired: print the wiring with --pod-cidr, which in a view needs CoreDNS 1.11.4";
const A_CACHE: &str = "a cache holds an older answer, or the member has just changed: try again when the cache's TTL has passed";

pub struct Verifier {
    pub against: SocketAddr,
    pub plan: Plan,
    /// The user didn't say which namespaces are routed, so all should be.
    pub expects_every_namespace: bool,
    pub requires_reverse: bool,
}

impl Verifier {
    pub async fn run(&self) -> Result<Findings> {
        self.ensure_it_answers().await?;
        let Plan { services, namespaces, members, .. } = &self.plan;
        let names = namespaces.iter().flat_map(|namespace| {
            services.iter().map(move |service| self.plan.full_name(service, namespace))
        });
        let mut checks = join_all(names.map(|name| self.marker(name))).await.concat();
        if checks.iter().any(Check::is_ok) {
            // The wiring is there and slicedns is up, which rules out the usual causes.
            for pair in checks.chunks_mut(TRANSPORTS.len()) {
                let cause = if pair.iter().any(Check::is_ok) { ONE_TRANSPORT } else { SOME_NAMES };
                pair.iter_mut().for_each(|check| check.if_missed(Grade::Failed, cause));
            }
        }
        if checks.iter().all(Check::is_ok) {
            checks.extend(self.made_up_names().await);
            checks
                .extend(join_all(members.iter().map(|member| self.member(member))).await.concat());
        }
        Ok(Findings::new(self.against, checks))
    }

    /// Any reply will do. No wiring routes this name, so a hung slicedns doesn't hold it up.
    async fn ensure_it_answers(&self) -> Result<()> {
        let name = format!("dns-version.{}", self.plan.zone);
        for transport in TRANSPORTS {
            probe::ask(self.against, &name, RecordType::TXT, transport).await.with_context(
                || {
                    format!(
                        "can't ask {} over {} (check --against, and this Pod's egress)",
                        self.against,
                        transport.label()
                    )
                },
            )?;
        }
        Ok(())
    }

    /// One check for each transport.
    async fn marker(&self, parent: String) -> Vec<Check> {
        join_all(TRANSPORTS.map(|transport| self.marker_over(transport, &parent))).await
    }

    async fn marker_over(&self, transport: Transport, parent: &str) -> Check {
        let (result, seen, cause) = match probe::replica(self.against, parent, transport).await {
            Ok(replica) => (Grade::Ok, format!("answered by {replica}"), None),
            Err(miss) => (Grade::Failed, miss.seen, Some(miss.cause)),
        };
        Check {
            part: "marker",
            name: printable(parent),
            transport: transport.label(),
            result,
            seen,
            cause,
        }
    }

    /// Names that a sound wiring may leave out.
    async fn made_up_names(&self) -> Vec<Check> {
        let Plan { services, namespaces, shards, .. } = &self.plan;
        let mut names = Vec::new();
        if let (Some(service), Some(namespace)) = (services.first(), namespaces.first()) {
            names.extend(
                shards.iter().map(|shard| (self.plan.full_name(shard, namespace), NO_SHARDS)),
            );
            if self.expects_every_namespace && namespace != MADE_UP_NAMESPACE {
                names.push((self.plan.full_name(service, MADE_UP_NAMESPACE), SOME_NAMESPACES));
            }
        }
        let mut checks = Vec::new();
        for (name, cause) in names {
            let mut check = self.marker_over(Transport::Udp, &name).await;
            check.if_missed(Grade::Warning, cause);
            checks.push(check);
        }
        checks
    }

    async fn member(&self, member: &Member) -> Vec<Check> {
        let qtype = if member.address.is_ipv4() { RecordType::A } else { RecordType::AAAA };
        let checks = self.compare("member", &member.name, qtype, &member.addresses).await;
        if member.pointers.records.is_empty() {
            return checks;
        }
        let reverse_name = Name::from(member.address).to_ascii().trim_end_matches('.').to_owned();
        let (mut pointers, mut markers) = join(
            self.compare("ptr", &reverse_name, RecordType::PTR, &member.pointers),
            self.marker(reverse_name.clone()),
        )
        .await;
        for (marker, pointer) in markers.iter_mut().zip(&mut pointers) {
            marker.part = "reverse";
            if !marker.is_ok() {
                pointer.if_missed(Grade::Warning, NO_REVERSE);
            }
            let grade = if self.requires_reverse { Grade::Failed } else { Grade::Warning };
            marker.if_missed(grade, NO_REVERSE);
        }
        [checks, markers, pointers].concat()
    }

    /// A difference is only a warning: a cached answer is no bypass.
    async fn compare(
        &self,
        part: &'static str,
        name: &str,
        qtype: RecordType,
        ours: &Reply,
    ) -> Vec<Check> {
        let over = async |transport: Transport| {
            let reply = probe::ask(self.against, name, qtype, transport).await;
            let agrees = reply.as_ref().is_ok_and(|theirs| match qtype {
                // Stock CoreDNS gives an address a name in each of its Services.
                RecordType::PTR => ours.records.iter().all(|name| theirs.records.contains(name)),
                _ => theirs == ours,
            });
            let theirs = reply.map_or_else(|error| error.to_string(), |reply| reply.to_string());
            let seen = if agrees { theirs } else { format!("{theirs}, but slicedns has {ours}") };
            Check {
                part,
                name: printable(name),
                transport: transport.label(),
                result: if agrees { Grade::Ok } else { Grade::Warning },
                seen: printable(&seen),
                cause: (!agrees).then_some(A_CACHE),
            }
        };
        join_all(TRANSPORTS.map(over)).await
    }
}
