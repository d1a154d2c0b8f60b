//! slicedns beside CoreDNS's `kubernetes` plugin: every name and type, on the same objects.

mod fixture;
mod table;

use hickory_proto::rr::{RData, Record};

use self::table::Difference;
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::Reply;
use crate::support::slicedns::Slicedns;

const TYPES: [&str; 10] = ["A", "AAAA", "SRV", "PTR", "CNAME", "TXT", "SOA", "NS", "MX", "ANY"];
const TTL: u32 = 5;

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn every_difference_from_coredns_is_documented_and_every_documented_one_is_real() {
    let cluster = Cluster::start();
    let objects = fixture::objects();
    for object in &objects {
        cluster.create(object.clone());
    }
    // CoreDNS has one TTL for records and denials.
    let slicedns = Slicedns::watching(&cluster, &["--negative-ttl", &TTL.to_string()]);
    let coredns = CoreDns::watching(&cluster);

    let mut differences = Vec::new();
    for name in fixture::names(&objects) {
        let mut denied_types = Vec::new();
        for record_type in TYPES {
            let question = format!("{name} {record_type}");
            let replies = [slicedns.udp(), coredns.udp()].map(|dns| dns.ask(&question));
            let [ours, theirs] = summarize_both(&replies);
            if ours == "NXDOMAIN" {
                denied_types.push(record_type);
            }
            if ours != theirs {
                differences.push(Difference { name: shorten(&name), record_type, ours, theirs });
            }
        }
        // CoreDNS never gives NXDOMAIN for TXT or SOA, so it can't check those for us.
        assert!(
            denied_types.is_empty() || denied_types == TYPES,
            "{name} is NXDOMAIN only for {denied_types:?}"
        );
    }

    let allowed = table::read();
    let mut problems = Vec::new();
    for difference in &differences {
        if !allowed.iter().any(|entry| entry.covers(difference)) {
            let Difference { name, record_type, ours, theirs } = difference;
            problems.push(format!(
                "not listed: | `{name}` | `{record_type}` | `{ours}` | `{theirs}` |"
            ));
        }
    }
    let version = CoreDns::version();
    for entry in allowed.iter().filter(|entry| entry.only_in.as_ref().is_none_or(|v| *v == version))
    {
        if !differences.iter().any(|difference| entry.covers(difference)) {
            problems.push(format!("line {}: no such difference for {}", entry.line, entry.name));
        }
    }
    assert!(
        problems.is_empty(),
        "differences.md is not what the servers say:\n{}",
        problems.join("\n")
    );
}

/// Summaries of two replies, with their glue unless it is the same.
fn summarize_both(replies: &[Reply; 2]) -> [String; 2] {
    let glue = |reply: &Reply| section(&reply.message.additionals, "").join(", ");
    let same_glue = glue(&replies[0]) == glue(&replies[1]);
    replies.each_ref().map(|reply| match glue(reply) {
        glue if same_glue || glue.is_empty() => summarize(reply),
        glue => format!("{} + {glue}", summarize(reply)),
    })
}

/// All else that a client can tell from a reply, in the notation of differences.md.
/// What is usual is left out, so anything unusual makes a difference of its own.
fn summarize(reply: &Reply) -> String {
    let message = &reply.message;
    let question = message.queries[0].name.to_ascii();
    let status =
        reply.to_string().lines().next().filter(|line| !line.contains(' ')).map(String::from);
    let denial = matches!(status.as_deref(), Some("NXDOMAIN" | "NODATA"));
    let failure = status.is_some() && !denial;

    let mut parts = Vec::from_iter(status);
    parts.extend(section(&message.answers, &question));
    let mut summary = parts.join(", ");
    let has_soa = matches!(&message.authorities[..], [Record { data: RData::SOA(soa), ttl: TTL, .. }] if soa.minimum == TTL);
    if denial && !has_soa {
        summary += " (no SOA)";
    }
    if !failure && !message.metadata.authoritative {
        summary += " (no AA)";
    }
    summary
}

/// Sorted records, each with its owner and TTL only where those are unusual.
fn section(records: &[Record], usual_owner: &str) -> Vec<String> {
    let describe = |record: &Record| {
        let owner = record.name.to_ascii();
        let mut words = Vec::new();
        words.extend((owner != usual_owner).then(|| shorten(&owner)));
        words.extend((record.ttl != TTL).then(|| format!("ttl={}", record.ttl)));
        words.push(record.record_type().to_string());
        words.extend(record.data.to_string().split(' ').map(shorten));
        words.join(" ")
    };
    let mut lines: Vec<_> = records.iter().map(describe).collect();
    lines.sort();
    lines
}

fn shorten(name: &str) -> String {
    let name = name.trim_end_matches('.');
    name.strip_suffix(".svc.cluster.local").unwrap_or(name).to_owned()
}
