//! What etcd asks, and a check of each reply that is cheap enough for the generator.

use std::collections::BTreeMap;

use hickory_proto::op::{Edns, Message, Query};
use hickory_proto::rr::{Name, RecordType};
use memchr::memmem;

use crate::fleet::{Fleet, Member};
use crate::planes::{PLAIN_SERVICES, Plane};

/// Queries of one length come in runs of this many, so that one system call can send a run.
pub const RUN: usize = 16;
const OPT_LEN: usize = 11;
const NOERROR: u8 = 0;
const NXDOMAIN: u8 = 3;
const REFUSED: u8 = 5;

#[derive(Clone)]
pub struct Question {
    /// As dnsperf reads it.
    pub text: String,
    pub bytes: Vec<u8>,
    expected: Expected,
}

#[derive(Clone)]
enum Expected {
    Address([u8; 4]),
    /// The host's and Service's labels, and the namespace's, which may be compressed apart.
    Pointer(Vec<u8>, Vec<u8>),
    NoData,
    Miss,
    /// Any record at all.
    Record,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Strict,
    /// A miss is outside `--service`.
    MissesRefused,
    /// While Pods are replaced, a member may have any of its addresses, or briefly none.
    Changing,
    Echo,
}

impl Question {
    fn new(name: Name, qtype: RecordType, expected: Expected) -> Self {
        let text = format!("{} {qtype}", name.to_ascii());
        let mut message = Message::query();
        message.add_query(Query::query(name, qtype)).set_edns(Edns::new());
        Self { text, bytes: message.to_vec().unwrap(), expected }
    }

    /// Whether `reply` is to this question at all.
    pub fn is_echoed_by(&self, reply: &[u8]) -> bool {
        let question = 12..self.bytes.len() - OPT_LEN;
        reply.get(question.clone()) == Some(&self.bytes[question])
    }

    pub fn accepts(&self, reply: &[u8], check: Check) -> bool {
        let rcode = reply[3] & 15;
        let answers = reply[7];
        let records = &reply[self.bytes.len() - OPT_LEN..];
        let has = |bytes: &[u8]| rcode == NOERROR && memmem::find(records, bytes).is_some();
        let addresses = || records.windows(6).filter(|w| w[..3] == [0, 4, 10]).map(|w| &w[2..]);
        match (&self.expected, check) {
            (_, Check::Echo) => true,
            (_, Check::Changing) if rcode == NXDOMAIN => true,
            (Expected::Pointer(..) | Expected::Miss, Check::Changing) if rcode == REFUSED => true,
            // The generation is in the second octet, but for its lowest bit.
            (Expected::Address(own), Check::Changing) => {
                addresses().any(|a| a[2..] == own[2..] && (a[1] ^ own[1]) & 1 == 0)
            }
            // `etcd-client`'s slice still has the old address.
            (Expected::Pointer(_, namespace), Check::Changing) => has(namespace),
            (Expected::Address(own), _) => addresses().any(|a| a == own),
            (Expected::Pointer(host, namespace), _) => has(host) && has(namespace),
            (Expected::Record, _) => rcode == NOERROR && answers > 0,
            (Expected::NoData, _) => (rcode, answers) == (NOERROR, 0),
            (Expected::Miss, Check::MissesRefused) => rcode == REFUSED,
            (Expected::Miss, _) => rcode == NXDOMAIN,
        }
    }
}

pub fn full_name((plane, member): Member) -> String {
    format!("{}.cluster.local", plane.member_name(member))
}

/// With `ndots:5`, a dial tries two names that don't exist and then the right one, each for
/// A and AAAA. The peer then looks up the PTR.
pub fn of_member(member: Member, address: std::net::Ipv4Addr) -> Vec<Question> {
    let short = member.0.member_name(member.1);
    let namespace = member.0.namespace();
    let name = |suffix: &str| Name::from_ascii(format!("{short}.{suffix}cluster.local.")).unwrap();
    let host = format!("\x06etcd-{}\x0eetcd-discovery", member.1).into_bytes();
    let mut questions = vec![
        Question::new(name(""), RecordType::A, Expected::Address(address.octets())),
        Question::new(name(""), RecordType::AAAA, Expected::NoData),
        Question::new(
            address.into(),
            RecordType::PTR,
            Expected::Pointer(host, namespace.clone().into()),
        ),
    ];
    for suffix in [format!("{namespace}.svc."), "svc.".into()] {
        let miss = |qtype| Question::new(name(&suffix), qtype, Expected::Miss);
        questions.extend([RecordType::A, RecordType::AAAA].map(miss));
    }
    questions
}

/// Every member's questions, shuffled.
pub fn mix(fleet: &Fleet) -> Vec<Question> {
    in_runs(fleet.members().flat_map(|m| of_member(m, fleet.address(m))).collect())
}

/// The address of each Service that isn't etcd's.
pub fn other_services(fleet: &Fleet) -> Vec<Question> {
    of_plain_services(fleet, |plane, index| {
        let name = format!("component-{index}.{}.svc.cluster.local.", plane.namespace());
        Question::new(Name::from_ascii(name).unwrap(), RecordType::A, Expected::Record)
    })
}

/// The PTR of one Pod of each of those.
pub fn other_pods(fleet: &Fleet) -> Vec<Question> {
    of_plain_services(fleet, |plane, index| {
        Question::new(plane.other_pods_address(index, 0).into(), RecordType::PTR, Expected::Record)
    })
}

/// An outside name with the last suffix of the search path, which is not under `svc.`.
pub fn outside_misses(fleet: &Fleet) -> Vec<Question> {
    of_plain_services(fleet, |plane, index| {
        let name = format!("api-{index}.plane-{}.example.com.cluster.local.", plane.0);
        Question::new(Name::from_ascii(name).unwrap(), RecordType::A, Expected::Miss)
    })
}

fn of_plain_services(fleet: &Fleet, ask: fn(Plane, usize) -> Question) -> Vec<Question> {
    let of_plane = |plane| (0..PLAIN_SERVICES).map(move |index| ask(Plane(plane), index));
    in_runs((0..fleet.planes).flat_map(of_plane).collect())
}

fn in_runs(mut all: Vec<Question>) -> Vec<Question> {
    let mut rng = fastrand::Rng::with_seed(1);
    rng.shuffle(&mut all);
    let mut by_length = BTreeMap::<usize, Vec<Question>>::new();
    all.into_iter().for_each(|q| by_length.entry(q.bytes.len()).or_default().push(q));
    let mut runs: Vec<_> = by_length.values().flat_map(|all| all.chunks_exact(RUN)).collect();
    rng.shuffle(&mut runs);
    runs.concat()
}
