//! Every question that a plane could have an answer to, and what a server says to each.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use hickory_proto::rr::RData;

use super::objects::Plane;
use crate::support::dns::{Dns, Reply};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Question {
    /// Without the namespace and the zone. For a PTR, the address.
    pub name: String,
    pub record_type: &'static str,
}

#[derive(Debug, PartialEq)]
pub struct Answer {
    /// NOERROR, NODATA, NXDOMAIN and so on.
    pub status: String,
    /// An address, a name without the namespace and the zone, or for SRV `PORT NAME`.
    pub records: BTreeSet<String>,
}

pub type Answers = BTreeMap<Question, Answer>;

pub fn dashed(address: &str) -> String {
    address.replace(['.', ':'], "-")
}

pub fn address_questions(name: &str) -> [Question; 2] {
    ["A", "AAAA"].map(|record_type| Question { name: name.into(), record_type })
}

fn questions(plane: &Plane) -> BTreeSet<Question> {
    let mut questions = BTreeSet::new();
    for address in &plane.addresses {
        questions.insert(Question { name: address.clone(), record_type: "PTR" });
    }
    for service in plane.services.iter().map(|service| service.name) {
        questions.extend(address_questions(service));
        for port in ["", "_peer._tcp.", "_client._tcp."] {
            questions.insert(Question { name: format!("{port}{service}"), record_type: "SRV" });
        }
        for hostname in &plane.hostnames {
            questions.extend(address_questions(&format!("{hostname}.{service}")));
        }
        for address in &plane.addresses {
            let record_type = if address.contains(':') { "AAAA" } else { "A" };
            let name = format!("{}.{service}", dashed(address));
            questions.insert(Question { name, record_type });
        }
    }
    questions
}

pub fn record(server: SocketAddr, plane: &Plane) -> Answers {
    let suffix = format!(".{}.svc.cluster.local.", plane.name);
    let ask = |question: Question| {
        let Question { name, record_type } = &question;
        let reply = match *record_type {
            "PTR" => Dns::udp(server).ask(&format!("{name} PTR")),
            // These may not fit a datagram.
            "SRV" => Dns::tcp(server).ask(&format!("{name}{suffix} SRV")),
            _ => Dns::udp(server).ask(&format!("{name}{suffix} {record_type}")),
        };
        (question, read(&reply, &suffix))
    };
    questions(plane).into_iter().map(ask).collect()
}

fn read(reply: &Reply, suffix: &str) -> Answer {
    let mut records = BTreeSet::new();
    for record in &reply.message.answers {
        let data = match &record.data {
            // The weight is left out: differential/differences.md says how it differs.
            RData::SRV(srv) => format!("{} {}", srv.port, srv.target),
            other => other.to_string(),
        };
        records.insert(data.replace(suffix, ""));
    }
    let text = reply.to_string();
    let status = text.lines().next().filter(|line| !line.contains(' ')).unwrap_or("NOERROR");
    Answer { status: status.into(), records }
}
