//! Questions a replica, and holds what it says against what it owes.

use std::collections::BTreeMap;
use std::time::Duration;

use hickory_proto::op::ResponseCode;

use super::link::Lane;
use super::objects::{ADDRESSES, Address, Key, Object, Resource, Service, ip};
use super::product::Replica;
use super::promise::Case;
use super::server::Peer;
use super::store::{Store, Write};
use super::world::World;

/// A replica has this long to read the Pods, when nothing is in its way.
const READ_TIME: Duration = Duration::from_secs(2);
/// By how much a replica may overstate how current it is.
const STALENESS_SLACK: Duration = Duration::from_secs(2);
const LONGEST_HEALTHY_STALENESS: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Missing,
    Dead,
    Denial,
    Pointer,
    Ports,
    Lag,
    Staleness,
    Delivery,
}

/// For each rule that was broken, how it first was.
pub type Breaches = BTreeMap<Rule, String>;

pub fn check(replica: &mut Replica, peer: &Peer, store: &Store, world: &World) -> Breaches {
    if !replica.is_serving() {
        let is_due = Lane::ALL.into_iter().all(|lane| peer.link(lane).has_healed());
        let breach = (Rule::Delivery, "it isn't serving, though nothing is in its way".into());
        return Breaches::from_iter(is_due.then_some(breach));
    }
    let seen = &peer.seen;
    let could_read = peer.link(Lane::Reads).has_healed()
        && seen.last_question.is_none_or(|at| at.elapsed() >= READ_TIME);
    let could_date_first_pods = peer.link(Lane::Pods).could_date_first_list();
    let mut cases = Vec::new();
    for service in Service::all() {
        for member in service.members() {
            let truth = world.truth(member);
            cases.push(Case {
                service,
                member,
                truth,
                store,
                seen,
                could_read,
                could_date_first_pods,
            });
        }
    }
    let exam = Exam { replica, peer, store, cases };
    let each_resource = |check: &dyn Fn(Resource) -> _| Resource::ALL.into_iter().find_map(check);
    let findings = [
        (Rule::Pointer, ADDRESSES.into_iter().find_map(|address| exam.wrong_pointer(address))),
        (Rule::Ports, exam.served().find_map(|case| exam.missing_port(case))),
        (Rule::Lag, exam.wrong_lag()),
        (Rule::Staleness, each_resource(&|resource| exam.false_staleness(resource))),
        (Rule::Delivery, each_resource(&|resource| exam.undelivered(resource))),
    ];
    let findings = findings.into_iter().filter_map(|(rule, finding)| Some((rule, finding?)));
    findings.chain(exam.wrong_forward_names()).collect()
}

struct Exam<'a> {
    replica: &'a Replica,
    peer: &'a Peer,
    store: &'a Store,
    /// Sorted by Service.
    cases: Vec<Case<'a>>,
}

impl Exam<'_> {
    fn served(&self) -> impl Iterator<Item = &Case<'_>> {
        self.cases.iter().filter(|case| case.service.is_served())
    }

    fn every_watch_delivers(&self) -> bool {
        Resource::ALL.map(Lane::of).iter().all(|lane| self.peer.link(*lane).must_be_current())
    }

    fn wrong_forward_names(&self) -> Vec<(Rule, String)> {
        let mut findings = Vec::new();
        for cases in self.cases.chunk_by(|a, b| a.service == b.service) {
            let service = cases[0].service;
            if !service.is_served() {
                continue;
            }
            findings.extend(self.wrong_name(&service.dns_name(), cases));
            for case in cases.iter().filter(|case| case.member.subdomain() == service) {
                let case = std::slice::from_ref(case);
                findings.extend(self.wrong_name(&case[0].member.dns_name(), case));
            }
        }
        findings
    }

    /// `cases` are the members whose addresses the name has.
    fn wrong_name(&self, name: &str, cases: &[Case<'_>]) -> Vec<(Rule, String)> {
        let mut findings = Vec::new();
        let (code, got) = self.replica.ask(&format!("{name} A"));
        let texts = |of: &dyn Fn(&Case<'_>) -> Vec<Address>| -> Vec<String> {
            cases.iter().flat_map(of).map(|address| ip(address).to_string()).collect()
        };
        let required = texts(&|case| case.required());
        if required.iter().any(|address| !got.contains(address)) {
            findings.push((Rule::Missing, format!("{name} is {got:?}, and owes {required:?}")));
        }
        let allowed = texts(&|case| case.allowed());
        if got.iter().any(|address| !allowed.contains(address)) {
            findings.push((Rule::Dead, format!("{name} is {got:?}, and may be {allowed:?}")));
        }
        for code in [code, self.replica.ask(&format!("{name} AAAA")).0] {
            let is_excused = code == ResponseCode::ServFail && !self.every_watch_delivers();
            if matches!(code, ResponseCode::Refused | ResponseCode::ServFail) && !is_excused {
                findings.push((Rule::Denial, format!("{name} gives {code:?}")));
            }
        }
        findings
    }

    fn wrong_pointer(&self, address: Address) -> Option<String> {
        let (code, got) = self.replica.ask(&ip(address).to_string());
        let wrong = |what: String| Some(format!("{} points to {got:?}, {what}", ip(address)));
        let leads_back = |name: &String| {
            self.replica.ask(&format!("{name} A")).1.contains(&ip(address).to_string())
        };
        if let Some(name) = got.iter().find(|name| !leads_back(name)) {
            return wrong(format!("and {name} lacks the address"));
        }
        let named = || self.cases.iter().filter(|case| case.service == case.member.subdomain());
        let watched = || named().filter(|case| case.member.is_watched());
        let may_leave_to_stock = watched().any(|case| {
            let is_here = case.pod().is_some_and(|pod| pod.address == Some(address));
            !case.service.is_served() && (is_here || !case.holds_current_pod())
        });
        for case in named().filter(|case| case.service.is_served()) {
            let is_excused = code == ResponseCode::Refused && may_leave_to_stock;
            let name = case.member.dns_name();
            if case.required().contains(&address) && !got.contains(&name) && !is_excused {
                return wrong(format!("and owes {name}"));
            }
        }
        // Some resolvers read only the first record.
        let holders = watched().filter(|case| case.due() == Some(address));
        let holder = holders.max_by_key(|case| case.pod().map(|pod| (pod.ready, pod.uid)))?;
        if !watched().all(Case::holds_current_pod) {
            None
        } else if !holder.service.is_served() && code != ResponseCode::Refused {
            wrong(format!("and hides {}", holder.member.dns_name()))
        } else if holder.service.is_served()
            && holder.is_known()
            && got.first() != Some(&holder.member.dns_name())
        {
            wrong(format!("and should begin with {:?}", holder.member))
        } else {
            None
        }
    }

    fn missing_port(&self, case: &Case<'_>) -> Option<String> {
        let held = self.peer.seen.reach(Resource::Services).held;
        let service = self.store.get(Key::Service(case.service), held);
        let is_owed = service == Some(&Object::Service { has_metrics_port: true })
            && case.service == case.member.subdomain()
            && case.is_known()
            && case.due().is_some();
        let name = format!("_metrics._tcp.{}", case.service.dns_name());
        let got = is_owed.then(|| self.replica.ask(&format!("{name} SRV")).1)?;
        let lacks_it = !got.iter().any(|record| record.ends_with(&case.member.dns_name()));
        lacks_it.then(|| format!("{name} is {got:?}, and lacks {:?}", case.member))
    }

    fn wrong_lag(&self) -> Option<String> {
        let blamed = self.replica.lagging();
        let judged = || self.served().filter(|case| case.service.has_selector());
        if blamed > 0 && !judged().any(Case::controller_may_seem_late) {
            return Some(format!("a controller that is on time is blamed for {blamed} members"));
        }
        // A member that isn't due in the answer may be there by its own slice, or by the endpoint
        // of another that has its address.
        let is_lacking = |case: &&Case<'_>| {
            let mut peers = judged().filter(|other| other.service == case.service);
            case.is_known() && case.due().is_some() && peers.all(|p| p.stated() != case.due())
        };
        let late = judged().find(is_lacking)?;
        let is_sure = self.every_watch_delivers() && !self.peer.was_ever_disturbed();
        (blamed == 0 && is_sure)
            .then(|| format!("the controller lacks {:?}, and isn't blamed", late.member))
    }

    fn writes_after(&self, position: usize, resource: Resource) -> impl Iterator<Item = &Write> {
        let writes = self.store.after(position).iter();
        writes.filter(move |write| write.key.resource() == resource && write.key.is_watched())
    }

    fn false_staleness(&self, resource: Resource) -> Option<String> {
        let link = self.peer.link(Lane::of(resource));
        let current_at = self.replica.current_at(resource);
        let staleness = current_at.elapsed();
        // The Pods are first listed after the slices.
        let has_begun =
            resource != Resource::Pods || self.peer.link(Lane::Slices).could_date_first_list();
        if staleness > LONGEST_HEALTHY_STALENESS && link.has_healed() && has_begun {
            return Some(format!("{resource:?} are healthy, and said to be {staleness:?} stale"));
        }
        let mut unsent = self.writes_after(self.peer.seen.reach(resource).offered, resource);
        let missed = if link.had_stuck_cache() {
            // A read from etcd shows only the objects that still exist.
            let exists = |write: &&Write| self.store.get(write.key, self.store.head()).is_some();
            unsent.filter(exists).last()?.at
        } else {
            unsent.next()?.at
        };
        // Until its first proof it counts from its start, and claims nothing of a cache before then.
        (current_at > missed.max(self.replica.started) + STALENESS_SLACK).then(|| {
            format!("{resource:?} are {:?} behind, and said to be {staleness:?}", missed.elapsed())
        })
    }

    fn undelivered(&self, resource: Resource) -> Option<String> {
        if self.peer.seen.needless_list == Some(resource) {
            return Some(format!("it dropped a watch on {resource:?} that worked"));
        }
        let missed = self.writes_after(self.peer.seen.reach(resource).offered, resource).next()?;
        (self.peer.link(Lane::of(resource)).must_be_current()).then(|| {
            format!("a write to {:?} hasn't arrived, though a watch could bring it", missed.key)
        })
    }
}
