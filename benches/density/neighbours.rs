//! What one tenant's huge objects cost another: the time from its write to its new answer, while
//! the huge ones are rewritten and asked for.

use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;

use crate::machine;
use crate::mock_api::{MockApi, Prepared};
use crate::results::Samples;
use crate::support::objects::{Service, Slice};
use crate::support::slicedns::{self, Slicedns};

const NOISY: &str = "noisy";
const QUIET_NAME: &str = "a.db.quiet.svc.cluster.local";
const NOISY_WRITE_EVERY: Duration = Duration::from_millis(50);
const QUIET_WRITE_EVERY: Duration = Duration::from_millis(7);
/// The most that a real API server takes in one slice.
const ENDPOINTS_PER_SLICE: usize = 1000;

#[derive(Serialize)]
pub struct Row {
    pub case: &'static str,
    /// The share of the case's full size.
    pub size: f64,
    pub update_ms: Samples,
    pub srv_ms: Samples,
    pub start_mib: f64,
    pub peak_mib: f64,
    /// A few seconds after the last write.
    pub rest_mib: f64,
    /// And after the huge objects were deleted.
    pub emptied_mib: f64,
}

/// The noisy tenant's objects. `round` makes each slice differ from its last version.
type Objects = fn(scale: &dyn Fn(usize) -> usize, round: u8) -> (Vec<Service>, Vec<Slice>);

const CASES: [(&str, Objects); 8] = [
    ("none", |_, _| (Vec::new(), Vec::new())),
    ("19,900 members on 20,000 ports", |scale, round| many_ports(scale, scale(20_000), round)),
    ("19,900 members on 100 ports", |scale, round| many_ports(scale, 100, round)),
    ("10,000 addresses in two slices of 100 ports", |scale, round| {
        let slice = |name, numbers| with_ports(dense(name, 0..scale(10_000), round), numbers);
        (one_service(), vec![slice("a", 1..101), slice("b", 101..201)])
    }),
    ("20,000 endpoints", |scale, round| {
        in_full_slices(scale(20_000), |slice, n| slice.member(&format!("m{n}"), &address(round, n)))
    }),
    ("2,000 Services on the same 100 addresses", |scale, round| {
        let names: Vec<String> = (0..scale(2000)).map(|n| format!("s{n}")).collect();
        let addresses: Vec<String> = (0..100).map(|n| address(0, n)).collect();
        let slice = |name: &String| {
            let endpoint = json!({"hostname": format!("h{round}"), "addresses": addresses});
            Slice::hand_made(NOISY, name, "a").endpoint(endpoint)
        };
        let services = names.iter().map(|name| Service::headless(NOISY, name));
        (services.collect(), names.iter().map(slice).collect())
    }),
    ("100,000 empty slices", |scale, round| {
        let slice = |n: usize| Slice::hand_made(NOISY, "s", &n.to_string());
        let slices = (0..scale(100_000)).map(|n| slice(n).port("p", "TCP", 1 + u16::from(round)));
        (one_service(), slices.collect())
    }),
    ("20,000 claims on one address", |scale, round| {
        in_full_slices(scale(20_000), |slice, n| slice.member(&format!("m{round}-{n}"), "10.0.0.1"))
    }),
];

fn one_service() -> Vec<Service> {
    vec![Service::headless(NOISY, "s")]
}

/// One Service with `count` members, in as few slices as the API server would take.
fn in_full_slices(
    count: usize,
    add_member: impl Fn(Slice, usize) -> Slice,
) -> (Vec<Service>, Vec<Slice>) {
    let slices = (0..count).step_by(ENDPOINTS_PER_SLICE).map(|first| {
        let members = first..count.min(first + ENDPOINTS_PER_SLICE);
        members.fold(Slice::hand_made(NOISY, "s", &first.to_string()), &add_member)
    });
    (one_service(), slices.collect())
}

fn many_ports(
    scale: &dyn Fn(usize) -> usize,
    ports: usize,
    round: u8,
) -> (Vec<Service>, Vec<Slice>) {
    let most = with_ports(dense("most", 0..scale(19_900), round), 1..1 + ports as u16);
    let one = Slice::hand_made(NOISY, "s", "one").member("z", "10.9.0.1").port("x", "TCP", 65_000);
    (one_service(), vec![most, one])
}

/// With 100 addresses to an endpoint, which is the most that the API server takes.
fn dense(name: &str, numbers: Range<usize>, round: u8) -> Slice {
    let addresses: Vec<String> = numbers.map(|n| address(round, n)).collect();
    let endpoints = addresses.chunks(100).map(|addresses| json!({ "addresses": addresses }));
    endpoints.fold(Slice::hand_made(NOISY, "s", name), Slice::endpoint)
}

fn with_ports(slice: Slice, numbers: Range<u16>) -> Slice {
    numbers.fold(slice, |slice, number| slice.port(&format!("p{number}"), "TCP", number))
}

fn address(network: u8, number: usize) -> String {
    Ipv4Addr::new(10, network, (number / 256) as u8, number as u8).to_string()
}

/// Each case at `size`, and at a tenth of that.
pub fn measure(size: f64, unit: Duration) -> Vec<Row> {
    let mut rows = Vec::new();
    for (case, objects) in CASES {
        // With no objects there is only one size, which shows what the machine itself adds.
        let sizes = if case == "none" { &[size][..] } else { &[size / 10.0, size] };
        for &size in sizes {
            eprintln!("beside {case}, at {size} of that size");
            rows.push(measure_case(case, objects, size, unit));
        }
    }
    rows
}

fn measure_case(case: &'static str, objects: Objects, size: f64, unit: Duration) -> Row {
    let scale = |count: usize| (count as f64 * size).ceil() as usize;
    let services: Vec<Prepared> = objects(&scale, 0).0.into_iter().map(Prepared::new).collect();
    let rounds: [Vec<Prepared>; 2] =
        [0, 1].map(|round| objects(&scale, round).1.into_iter().map(Prepared::new).collect());
    let quiet_service = Prepared::new(Service::headless("quiet", "db"));
    let api = MockApi::start(&[&services[..], &rounds[0], &[quiet_service]].concat());

    let dir = TempDir::new().unwrap();
    let mut serve = slicedns::serve();
    serve.arg("--kubeconfig").arg(api.kubeconfig(dir.path())).arg("--workers=1");
    let server = Slicedns::start(&mut machine::on_server_core(&serve));
    let memory = |field| machine::memory_mib(server.process.id(), field);
    let start_mib = memory("VmRSS");

    let is_over = AtomicBool::new(false);
    let (update_ms, srv_ms) = std::thread::scope(|scope| {
        let noisy = scope.spawn(|| make_noise(&api, &server, &rounds, &is_over));
        let update_ms = time_updates(&api, &server, unit * 10, &is_over);
        (update_ms, noisy.join().unwrap())
    });
    sleep(unit * 5);
    let rest_mib = memory("VmRSS");
    let peak_mib = memory("VmHWM");
    rounds[0].iter().chain(&services).for_each(|object| api.delete(object));
    sleep(unit * 5);
    let emptied_mib = memory("VmRSS");
    Row { case, size, update_ms, srv_ms, start_mib, peak_mib, rest_mib, emptied_mib }
}

/// Rewrites the slices in turn, and times an SRV query after each write.
fn make_noise(
    api: &MockApi,
    server: &Slicedns,
    rounds: &[Vec<Prepared>; 2],
    is_over: &AtomicBool,
) -> Samples {
    let mut srv_ms = Samples::default();
    let writes = rounds[1].iter().chain(&rounds[0]).cycle();
    for slice in writes.take_while(|_| !is_over.load(Relaxed)) {
        api.write(slice);
        sleep(NOISY_WRITE_EVERY);
        let asked = Instant::now();
        server.udp().ask(&format!("_x._tcp.s.{NOISY}.svc.cluster.local SRV"));
        srv_ms.add(asked.elapsed().as_secs_f64() * 1e3);
    }
    srv_ms
}

/// The writes keep to a schedule, so that a stall counts for every write that falls into it.
fn time_updates(
    api: &MockApi,
    server: &Slicedns,
    length: Duration,
    is_over: &AtomicBool,
) -> Samples {
    let count = length.div_duration_f64(QUIET_WRITE_EVERY).ceil() as u32;
    let first_address = u32::from(Ipv4Addr::new(10, 200, 0, 0));
    let start = Instant::now();
    let due = |write: u32| start + QUIET_WRITE_EVERY * write;
    let mut update_ms = Samples::default();
    let mut written = 0;
    let mut answered = 0;
    while answered < count && start.elapsed() < length + Duration::from_secs(60) {
        while written < count && due(written) <= Instant::now() {
            let address = Ipv4Addr::from(first_address + written).to_string();
            api.write(&Prepared::new(Slice::self_registered("quiet", "db", "a", &address)));
            written += 1;
        }
        let reply = server.udp().ask(&format!("{QUIET_NAME} A"));
        let address = reply.message.answers.first().and_then(|record| record.data.ip_addr());
        if let Some(std::net::IpAddr::V4(address)) = address {
            while answered <= u32::from(address) - first_address {
                update_ms.add(due(answered).elapsed().as_secs_f64() * 1e3);
                answered += 1;
            }
        }
        sleep(Duration::from_micros(200));
    }
    is_over.store(true, Relaxed);
    assert_eq!(answered, count, "some updates never arrived");
    update_ms
}
