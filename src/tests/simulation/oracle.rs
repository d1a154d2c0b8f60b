//! Questions a replica, and holds what it says against what it owes.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use super::link::Lane;
use super::objects::{ADDRESSES, Address, Member, Resource, ip};
use super::product::Replica;
use super::promise::{Case, Owed};
use super::server::Peer;
use super::store::Store;
use super::world::World;
use crate::tests::fixture::question;

/// By how much a replica may overstate how current it is.
const STALENESS_SLACK: Duration = Duration::from_secs(2);
const LONGEST_HEALTHY_STALENESS: Duration = Duration::from_secs(30);

static A_QUERIES: LazyLock<[Vec<u8>; Member::ALL.len()]> = LazyLock::new(|| {
    Member::ALL.map(|member| question(&format!("{} A", member.dns_name())).to_vec().unwrap())
});
static PTR_QUERIES: LazyLock<BTreeMap<Address, Vec<u8>>> = LazyLock::new(|| {
    let query = |address| question(&ip(address).to_string()).to_vec().unwrap();
    ADDRESSES.map(|address| (address, query(address))).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Address,
    Pointer,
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
    let case = |member| Case { member, truth: world.truth(member), store, seen: &peer.seen };
    let members = Member::ALL.map(case).map(|case| (case.owed(), case));
    let each_resource = |check: &dyn Fn(Resource) -> _| Resource::ALL.into_iter().find_map(check);
    let findings = [
        (Rule::Address, members.iter().find_map(|member| wrong_address(replica, member))),
        (Rule::Pointer, ADDRESSES.into_iter().find_map(|a| wrong_pointer(replica, &members, a))),
        (Rule::Lag, unjust_lag(replica, &members)),
        (Rule::Staleness, each_resource(&|r| false_staleness(replica, peer, store, r))),
        (Rule::Delivery, each_resource(&|resource| undelivered(peer, store, resource))),
    ];
    findings.into_iter().filter_map(|(rule, finding)| Some((rule, finding?))).collect()
}

type Judged<'a> = (Option<Owed>, Case<'a>);

fn wrong_address(replica: &Replica, (owed, case): &Judged<'_>) -> Option<String> {
    let Owed { because, answers } = owed.as_ref()?;
    let got = replica.ask(&A_QUERIES[case.member as usize]);
    let records = |answer: &Option<Address>| Vec::from_iter(answer.map(|a| ip(a).to_string()));
    answers.iter().all(|answer| records(answer) != got).then(|| {
        format!("{:?} is {got:?} and should be {:?}: {because}", case.member, records(&answers[0]))
    })
}

/// An address names no member that is known to be elsewhere. It names the member that is known
/// to be there, unless an endpoint that can't be placed yet claims it for another.
fn wrong_pointer(replica: &Replica, members: &[Judged<'_>], address: Address) -> Option<String> {
    let got = replica.ask(&PTR_QUERIES[&address]);
    let here = Some(address);
    let may_be_here =
        |(owed, _): &Judged<'_>| owed.as_ref().is_none_or(|o| o.answers.contains(&here));
    let is_possible = |name: &String| {
        members.iter().any(|judged| may_be_here(judged) && judged.1.member.dns_name() == *name)
    };
    if let Some(name) = got.iter().find(|name| !is_possible(name)) {
        return Some(format!("{} points to {name}, which isn't there", ip(address)));
    }
    let is_here = |owed: &Owed| owed.answers.iter().all(|answer| *answer == here);
    let holder = members.iter().find(|(owed, _)| owed.as_ref().is_some_and(is_here))?.1.member;
    let is_contested = members.iter().any(|(owed, case)| {
        let is_excused = owed.as_ref().is_some_and(|owed| owed.answers.contains(&here));
        case.member != holder && (is_excused || case.unplaced().contains(&here))
    });
    // Some resolvers read only the first record.
    (!is_contested && got.first() != Some(&holder.dns_name()))
        .then(|| format!("{} points to {got:?} and should point to {holder:?}", ip(address)))
}

fn unjust_lag(replica: &Replica, members: &[Judged<'_>]) -> Option<String> {
    let blamed = replica.lagging();
    let late = members.iter().filter(|(_, case)| !case.controller_is_right());
    let late: Vec<Member> = late.map(|(_, case)| case.member).collect();
    (blamed > late.len()).then(|| {
        format!("the controller is blamed for {blamed}, and can be late only for {late:?}")
    })
}

fn false_staleness(
    replica: &Replica,
    peer: &Peer,
    store: &Store,
    resource: Resource,
) -> Option<String> {
    let current_at = replica.current_at(resource);
    let staleness = current_at.elapsed();
    if staleness > LONGEST_HEALTHY_STALENESS && peer.link(Lane::of(resource)).has_healed() {
        return Some(format!("{resource:?} are healthy, and said to be {staleness:?} stale"));
    }
    let unsent = store.after(peer.seen.reach(resource).offered);
    let missed = unsent.iter().find(|write| write.key.resource() == resource)?.at;
    (current_at > missed + STALENESS_SLACK).then(|| {
        format!("{resource:?} are {:?} behind, and said to be {staleness:?}", missed.elapsed())
    })
}

fn undelivered(peer: &Peer, store: &Store, resource: Resource) -> Option<String> {
    let unread = store.after(peer.seen.reach(resource).held);
    let missed = unread.iter().find(|write| write.key.resource() == resource)?;
    (peer.link(Lane::of(resource)).must_be_current()).then(|| {
        format!("a write to {:?} hasn't arrived, though a watch could bring it", missed.key)
    })
}
