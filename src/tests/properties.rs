use std::collections::BTreeMap;

use fastrand::Rng;
use hickory_proto::op::Message;
use hickory_proto::rr::rdata::opt::EdnsOption;
use serde_json::Value;

use super::fixture::*;
use super::model::{self, ADDRESSES, HOSTS, NAMESPACES, SERVICES};
use crate::model::event::{Coverage, Event};
use crate::testing::{Core, Transport, assert_parsers_agree};

fn every_question() -> Vec<Message> {
    let mut names: Vec<String> = NAMESPACES.map(String::from).into();
    for service in NAMESPACES.into_iter().flat_map(|n| SERVICES.map(|s| format!("{s}.{n}"))) {
        names.extend(
            HOSTS.iter().chain(&["_tcp", "_peer._tcp"]).map(|host| format!("{host}.{service}")),
        );
        names.push(service);
    }
    let forward =
        names.iter().flat_map(|name| ["A", "AAAA", "SRV"].map(|qtype| format!("{name} {qtype}")));
    forward.chain(ADDRESSES.map(String::from)).map(|text| question(&text)).collect()
}

/// For each object, its versions in order; `false` marks a deletion.
fn random_histories(rng: &mut Rng) -> Vec<Vec<(Value, bool)>> {
    let mut histories = BTreeMap::<String, Vec<_>>::new();
    for version in 1..=70 {
        let object = model::random_object(rng, version);
        histories.entry(model::identity(&object)).or_default().push((object, rng.u8(..6) > 0));
    }
    histories.into_values().collect()
}

/// Interleaves the histories with relists, some of them cut short.
fn replay(rng: &mut Rng, histories: &[Vec<(Value, bool)>], flags: &[&str]) -> Core {
    let mut core = Core::unsynced(flags, vec![Coverage::Snapshot]).unwrap();
    let mut order: Vec<usize> =
        histories.iter().enumerate().flat_map(|(n, h)| vec![n; h.len()]).collect();
    rng.shuffle(&mut order);
    let mut played = vec![0; histories.len()];
    let relist = |core: &mut Core, rng: &mut Rng, played: &[usize]| {
        let latest = (0..histories.len()).filter_map(|n| histories[n][..played[n]].last());
        let mut list: Vec<Event> =
            latest.filter(|(_, exists)| *exists).map(|(object, _)| apply(object)).collect();
        rng.shuffle(&mut list);
        core.feed(0, [&[Event::Reset], &list[..rng.usize(..=list.len())]].concat());
        core.feed(0, [&[Event::Reset], &list[..], &[Event::Listed { version: 0 }]].concat());
    };
    relist(&mut core, rng, &played);
    for n in order {
        let (object, exists) = &histories[n][played[n]];
        played[n] += 1;
        match rng.u8(..12) {
            0 => relist(&mut core, rng, &played),
            _ => core.feed(0, vec![if *exists { apply(object) } else { delete(object) }]),
        }
    }
    // What Pods prove depends on their past, which these random objects don't keep to. A list
    // forgets it, and changes no object, so the rest must be right already.
    if flags == WITNESS {
        relist(&mut core, rng, &played);
    }
    core
}

fn census(core: &Core) -> (crate::zone::Census, usize) {
    (core.responder.zone.census(), core.late_since().len())
}

#[test]
fn any_order_of_the_same_events_ends_in_the_same_bytes_and_the_records_we_meant() {
    let questions: Vec<_> = every_question().iter().map(|query| query.to_vec().unwrap()).collect();
    for seed in 0..70 {
        let rng = &mut Rng::with_seed(seed);
        let histories = random_histories(rng);
        let last = histories.iter().filter_map(|history| history.last());
        let mut objects: Vec<Value> =
            last.filter(|(_, exists)| *exists).map(|(object, _)| object.clone()).collect();
        let flags = if seed % 4 == 0 { &[] } else { WITNESS };
        let fresh = core(&objects, flags);
        objects.retain(|object| object["kind"] != "Pod" || flags == WITNESS);
        for (question, expected) in model::expected_answers(&objects) {
            assert_eq!(fresh.ask(&question), expected, "seed {seed}: {question}");
        }
        for address in ADDRESSES.into_iter().filter(|address| fresh.ask(address) != "REFUSED") {
            for name in fresh.ask(address).split(", ") {
                let forward = fresh
                    .ask(&format!("{name} {}", if address.contains(':') { "AAAA" } else { "A" }));
                assert!(
                    forward.split(", ").any(|a| a == address),
                    "seed {seed}: {address} points to {name}"
                );
            }
        }
        for _ in 0..3 {
            let replayed = replay(rng, &histories, flags);
            assert_eq!(census(&replayed), census(&fresh), "seed {seed}");
            for query in &questions {
                let [one, other] =
                    [&replayed, &fresh].map(|core| core.reply_bytes(query, Transport::Tcp));
                assert_eq!(one, other, "seed {seed}: {}", Message::from_vec(&one).unwrap());
            }
        }
    }
}

#[test]
fn a_damaged_query_is_read_as_hickory_reads_it_and_gets_a_valid_reply() {
    let rng = &mut Rng::with_seed(1);
    let core = core(
        &(1..60).map(|version| model::random_object(rng, version)).collect::<Vec<_>>(),
        WITNESS,
    );
    let questions = every_question();
    for _ in 0..30_000 {
        let mut query = questions[rng.usize(..questions.len())].clone();
        if rng.bool() {
            query = with_edns(query, rng.u16(..));
            let option = EdnsOption::Unknown(rng.u16(9..12), vec![1; rng.usize(..20)]);
            query
                .edns
                .iter_mut()
                .take(rng.usize(..2))
                .for_each(|edns| edns.options_mut().insert(option.clone()));
        }
        let mut bytes = query.to_vec().unwrap();
        for _ in 0..rng.u8(..3) {
            let at = rng.usize(..bytes.len());
            match rng.u8(..6) {
                0 => bytes.truncate(at + 1),
                1 => bytes.insert(at, rng.u8(..)),
                2 => bytes[at] = 0xC0,
                _ => bytes[at] ^= 1 << rng.u8(..8),
            }
        }
        assert_parsers_agree(&bytes);
        core.assert_replies_well(&bytes);
    }
}
