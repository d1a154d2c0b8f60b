//! From query bytes to reply bytes, with no socket: `cargo bench --bench query`.

#[path = "common/planes.rs"]
mod planes;

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use planes::Plane;
use slicedns::testing::{Core, Transport};

const PLANES: usize = 100;

fn query(name: Name, qtype: RecordType) -> Vec<u8> {
    let mut message = Message::query();
    message.add_query(Query::query(name, qtype)).set_edns(Edns::new());
    message.to_vec().expect("a valid query")
}

fn in_zone(name: String) -> Name {
    Name::from_ascii(name + ".cluster.local.").expect("a valid name")
}

fn answer(criterion: &mut Criterion) {
    let objects: String = (0..PLANES)
        .flat_map(|n| Plane(n).objects(&Default::default()))
        .map(|o| o.to_string())
        .collect();
    let core = Core::new(&objects, &[]).expect("valid objects");
    let mut case = |label: &str, rcode: ResponseCode, answers: usize, ask: fn(Plane) -> Vec<u8>| {
        let queries = (0..PLANES).map(Plane).map(ask).collect::<Vec<_>>();
        let mut reply = Vec::new();
        core.respond(&queries[0], Transport::Udp, &mut reply);
        let first = Message::from_vec(&reply).expect("a valid reply");
        assert_eq!(
            (first.metadata.response_code, first.answers.len()),
            (rcode, answers),
            "{label}"
        );
        let mut queries = queries.iter().cycle();
        criterion.bench_function(label, |bencher| {
            bencher.iter(|| {
                core.respond(
                    black_box(queries.next().expect("a cycle")),
                    Transport::Udp,
                    &mut reply,
                );
                black_box(reply.len())
            });
        });
    };
    case("hit", ResponseCode::NoError, 1, |plane| {
        query(in_zone(plane.member_name(0)), RecordType::A)
    });
    case("miss", ResponseCode::NXDomain, 0, |plane| {
        query(in_zone(format!("{}.{}.svc", plane.member_name(0), plane.namespace())), RecordType::A)
    });
    case("ptr", ResponseCode::NoError, 1, |plane| {
        query(plane.member_address(0, 0).into(), RecordType::PTR)
    });
    case("srv", ResponseCode::NoError, 3, |plane| {
        query(
            in_zone(format!("_peer._tcp.etcd-discovery.{}.svc", plane.namespace())),
            RecordType::SRV,
        )
    });
}

criterion_group!(benches, answer);
criterion_main!(benches);
