//! Asks for the marker, and tells what the replies say of the way to slicedns.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::dns::client::{QueryType, Question, Reply, Status};
use crate::dns::resolve::marker;
use crate::dns::wire::Transport;
use crate::model::scope::ServicePattern;
use crate::util::text::printable;

/// How long we wait for a reply: longer than the 5 s for which CoreDNS tries its upstreams.
const PATIENCE: Duration = Duration::from_secs(6);
/// A reply that takes this long shows that CoreDNS waited for an upstream. It gives up on a silent
/// one after 2 s, and on a connection after 1 s.
const SLOW: Duration = Duration::from_millis(900);

const SOME_PODS: &str = "some DNS Pods bypass slicedns: they haven't reloaded, have another Corefile, or can't reach it. Verify against each Pod's own address";

/// For a check that needs no real namespace.
pub const MADE_UP_NAMESPACE: &str = "slicedns-check";

/// A Service name that the pattern matches.
pub fn sample(pattern: &ServicePattern) -> String {
    match pattern {
        ServicePattern::Exact(name) => name.clone(),
        ServicePattern::Prefix(start) => start.chars().chain("check".chars()).take(63).collect(),
    }
}

pub async fn ask(server: SocketAddr, question: &Question, transport: Transport) -> Result<Reply> {
    let response = question.ask_over(transport, server, PATIENCE).await?;
    Ok(Reply::of(&response))
}

/// Why a marker didn't come back every time.
pub struct Miss {
    pub seen: String,
    pub cause: &'static str,
    pub kind: MissKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum MissKind {
    /// Some other reply came at once.
    Prompt,
    /// It came late, or not at all.
    Slow,
    /// The marker came back for only some of the questions.
    Partial,
}

/// Asks `times` times for the marker below `parent`, and names a replica that answered.
///
/// Every question has a socket of its own, so a Service spreads them over its DNS Pods.
/// One slow miss is forgiven, since a packet can be lost, and a forwarder can give up once on a
/// replica that is stopping. A prompt miss never is: it is how an unwired Pod answers.
pub async fn replica(
    server: SocketAddr,
    parent: &str,
    transport: Transport,
    times: usize,
) -> Result<String, Miss> {
    let mut replicas = Vec::new();
    let mut misses = Vec::new();
    let slow = |misses: &[Miss]| misses.iter().filter(|miss| miss.kind == MissKind::Slow).count();
    // A second slow miss settles it, and each further one would take seconds.
    while replicas.len() + misses.len() < times && slow(&misses) < 2 {
        match attempt(server, parent, transport).await {
            Ok(replica) => replicas.push(replica),
            Err(miss) => misses.push(miss),
        }
    }

    let missed = misses.len();
    let asked = missed + replicas.len();
    // The first miss tells most: by the second, a forwarder may have stopped waiting.
    match (replicas.pop(), misses.into_iter().next()) {
        (None, first) => Err(first.expect("at least one question is asked")),
        (Some(replica), None) => Ok(replica),
        (Some(replica), Some(only)) if missed == 1 && only.kind == MissKind::Slow => Ok(replica),
        (Some(_), Some(first)) => Err(Miss {
            seen: format!("{missed} of {asked} missed: {}", first.seen),
            cause: SOME_PODS,
            kind: MissKind::Partial,
        }),
    }
}

/// The random label keeps any cache from holding this name. It is a single label, since the printed
/// view routes at most two before a Service's name.
pub fn fresh_marker(parent: &str) -> String {
    format!("{:016x}.{}.{parent}", fastrand::u64(..), marker::LABEL)
}

async fn attempt(server: SocketAddr, parent: &str, transport: Transport) -> Result<String, Miss> {
    let name = fresh_marker(parent);
    let started = Instant::now();
    let reply = ask(server, &Question::new(name, QueryType::Txt), transport).await.map_err(|error| Miss {
        seen: error.to_string(),
        cause: "the cluster's DNS is down, or is waiting for slicedns: a NetworkPolicy drops the queries, or slicedns hangs",
        kind: MissKind::Slow,
    })?;
    let took = started.elapsed();
    let replica = reply.records.iter().find_map(|text| text.strip_prefix(marker::TEXT_PREFIX));
    replica.map(printable).ok_or_else(|| Miss {
        seen: printable(&reply.to_string()),
        cause: likely_cause(server, &reply, took),
        kind: if took >= SLOW { MissKind::Slow } else { MissKind::Prompt },
    })
}

fn likely_cause(server: SocketAddr, reply: &Reply, took: Duration) -> &'static str {
    match reply.status {
        _ if took >= SLOW => {
            "the cluster's DNS waited for slicedns and gave up: a NetworkPolicy drops the queries, slicedns hangs, or its address has changed"
        }
        Status::Refused => {
            "the query was refused: check slicedns's --allow and --service, and any acl in the Corefile"
        }
        Status::ServFail => {
            "the cluster's DNS has no upstream that answers: slicedns is down, or its address has changed"
        }
        _ if matches!(server.ip(), IpAddr::V4(ip) if ip.is_loopback()) => {
            "the query came from 127.0.0.1, as through a port-forward, and the view leaves that client to stock CoreDNS: ask from a Pod. Otherwise the Corefile was overwritten, or slicedns's address has changed"
        }
        _ => {
            "another server answered at once: the Corefile was overwritten or doesn't route this name, slicedns's address has changed, or slicedns was marked down (a NetworkPolicy, a hang) or refuses the forwarder (--allow)"
        }
    }
}
