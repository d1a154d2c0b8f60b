//! Ten times the size and more, with no API server: a stream of objects is replayed through the
//! decoder, the zone and the packet core. Each size has a process of its own, for its memory.

use std::hint::black_box;
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slicedns::testing::{Core, Transport};

use crate::machine;
use crate::planes::{Incarnation, MEMBERS, Plane};
use crate::questions::{self, Check};

const SAMPLES: usize = 20_000;
/// Fewer for a fleet of a few planes, which only shows that this still runs.
const SAMPLES_PER_PLANE: usize = 80;

#[derive(Deserialize, Serialize)]
pub struct Row {
    pub planes: usize,
    pub load_seconds: f64,
    pub peak_mib: f64,
    pub query_ns: f64,
    pub update_us: f64,
}

pub fn in_a_new_process(planes: usize) -> Row {
    eprintln!("replaying {planes} planes");
    let mut child = Command::new(std::env::current_exe().unwrap());
    let output = machine::on_server_core(child.arg(format!("--replay={planes}"))).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// The whole zone, with Pods.
pub fn replay(planes: usize) -> Row {
    let mut core = Core::listing(&["--pod-selector=app=etcd"]).unwrap();
    let mut loading = Duration::ZERO;
    for plane in (0..planes).map(Plane) {
        let objects = watched_objects(plane);
        loading +=
            timed(|| objects.iter().for_each(|(kind, json)| core.receive(kind, json.as_bytes())));
    }
    loading += timed(|| core.finish_list());
    let peak_mib = machine::memory_mib(std::process::id(), "VmHWM");

    let mut rng = fastrand::Rng::with_seed(1);
    let samples = SAMPLES.min(planes * SAMPLES_PER_PLANE);
    let members: Vec<_> =
        (0..samples).map(|_| (Plane(rng.usize(..planes)), rng.usize(..MEMBERS))).collect();
    let of = |&(plane, member): &(Plane, usize)| {
        questions::of_member((plane, member), plane.member_address(member, 0))
    };
    let mut questions = members.iter().flat_map(of).collect::<Vec<_>>();
    let mut reply = Vec::new();
    rng.shuffle(&mut questions);
    for question in &questions {
        core.respond(&question.bytes, Transport::Udp, &mut reply);
        assert!(question.accepts(&reply, Check::Strict), "{}", question.text);
    }
    // Side by side, as in a receive buffer.
    let packets: Vec<Vec<u8>> = questions.iter().map(|question| question.bytes.clone()).collect();
    let asking = timed(|| {
        packets
            .iter()
            .for_each(|packet| core.respond(black_box(packet), Transport::Udp, &mut reply))
    });

    let write = |(n, (plane, member)): (usize, &(Plane, usize))| {
        plane.own_slice(*member, &Incarnation { generation: n + 1, uid: None }).to_string()
    };
    let writes: Vec<String> = members.iter().enumerate().map(write).collect();
    let updating =
        timed(|| writes.iter().for_each(|json| core.receive("EndpointSlice", json.as_bytes())));
    Row {
        planes,
        load_seconds: loading.as_secs_f64(),
        peak_mib,
        query_ns: asking.as_secs_f64() * 1e9 / packets.len() as f64,
        update_us: updating.as_secs_f64() * 1e6 / writes.len() as f64,
    }
}

/// Each kind and JSON that the watches would bring.
fn watched_objects(plane: Plane) -> Vec<(String, String)> {
    let uid = |member| Some(format!("{}-{member}", plane.0));
    let mut objects =
        plane.objects(&std::array::from_fn(|m| Incarnation { generation: 0, uid: uid(m) }));
    for member in 0..MEMBERS {
        let mut pod = plane.pod(member);
        pod["status"] = plane.pod_status(member, 0);
        pod["metadata"]["uid"] = json!(uid(member));
        objects.push(pod);
    }
    objects.iter().map(|o: &Value| (o["kind"].as_str().unwrap().into(), o.to_string())).collect()
}

fn timed(work: impl FnOnce()) -> Duration {
    let started = Instant::now();
    work();
    started.elapsed()
}
