//! slicedns and its peers at hosted-control-plane density: `scripts/bench`. The method is in
//! docs/performance.md. Linux only.

#[path = "../common/planes.rs"]
mod planes;
#[path = "../../tests/support/mod.rs"]
mod support;

// What runs.
mod fleet;
mod link;
mod load;
mod machine;
mod mock_api;
mod questions;
mod servers;

// What is measured.
mod api_cost;
mod backfill_memory;
mod capacity;
mod freshness;
mod incident;
mod latency;
mod neighbours;
mod new_planes;
mod price;
mod scale;

// What comes out.
mod charts;
mod report;
mod results;

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use fleet::Fleet;
use incident::Controller;
use results::Results;
use servers::Kind;
use support::coredns::CoreDns;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Capacity,
    /// Runs `capacity` too, which gives it its rates
    Latency,
    /// What a replica costs the API server
    ApiCost,
    /// What the wiring costs other names
    Price,
    Incident,
    Scale,
    /// New planes beside a throttled controller, without backfill and with it
    Backfill,
    /// Backfill's memory at the last size of fleet
    BackfillMemory,
    /// One tenant's updates beside another's huge objects
    Neighbours,
}

#[derive(Parser)]
#[command(name = "scripts/bench")]
struct Options {
    /// The sizes of fleet. `scale` goes to ten times the last
    #[arg(long, value_delimiter = ',', default_value = "2500", value_parser = clap::value_parser!(u16).range(2..=3000))]
    planes: Vec<u16>,

    /// What to measure
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "capacity,latency,api-cost,price,incident,scale,backfill,backfill-memory,neighbours"
    )]
    parts: Vec<Part>,

    /// Race only these
    #[arg(long, value_delimiter = ',')]
    servers: Vec<Kind>,

    /// Rounds at full load
    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,

    /// The unit of time: a round of UDP takes half of it, and an idle run eleven times it
    #[arg(long, default_value_t = 1.0)]
    seconds: f64,

    /// Writes to time
    #[arg(long, default_value_t = 1000)]
    writes: usize,

    /// Run the incident's model this many times faster. Caches don't follow, so it is only for tests
    #[arg(long, default_value_t = 1.0)]
    incident_speed: f64,

    /// How many planes are new in the incident. As many have a member replaced
    #[arg(long, default_value_t = 250, value_parser = clap::value_parser!(u16).range(1..=1500))]
    incident_planes: u16,

    /// The fleet's size for `api-cost`
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(2..=3000))]
    api_cost_planes: u16,

    /// The fleet's size for `price`. Its names should fit in CoreDNS's cache
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(2..=3000))]
    price_planes: u16,

    /// How many planes `backfill` starts at once
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u16).range(1..=3000))]
    new_planes: u16,

    /// The size of `neighbours`' huge objects, as a share of the full size
    #[arg(long, default_value_t = 1.0)]
    neighbour_size: f64,

    /// The folder for the JSON, the tables and the charts
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,

    #[arg(long, hide = true)]
    echo: Option<SocketAddr>,
    #[arg(long, hide = true)]
    replay: Option<usize>,
    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn servers(&self) -> &[Kind] {
        if self.servers.is_empty() { &Kind::RACERS } else { &self.servers }
    }

    fn length(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }
}

fn main() {
    let options = Options::parse();
    if let Some(addr) = options.echo {
        link::Udp::bind(addr).echo();
    }
    if let Some(planes) = options.replay {
        return println!("{}", serde_json::json!(scale::replay(planes)));
    }
    let mut results = Results { versions: versions(), ..Results::default() };
    let has = |part| options.parts.contains(&part);
    let last = options.planes[options.planes.len() - 1];
    for &planes in options.planes.iter().filter(|_| has(Part::Capacity) || has(Part::Latency)) {
        on_its_own_thread(|| race(planes.into(), &options, &mut results));
    }
    if has(Part::ApiCost) {
        results.api_cost = Some(api_cost::measure(options.api_cost_planes.into(), &options));
        save(&results, &options);
    }
    if has(Part::Price) {
        results.price = on_its_own_thread(|| price::measure(options.price_planes.into(), &options));
        save(&results, &options);
    }
    for controller in [Controller::Model, Controller::Real] {
        if has(Part::Incident) {
            let planes = options.incident_planes.into();
            results.incident.extend(incident::replay(planes, controller, options.incident_speed));
            save(&results, &options);
        }
    }
    if has(Part::Scale) {
        let sizes = [last.div_ceil(10), last, last * 10];
        results.scale = sizes.map(|planes| scale::in_a_new_process(planes.into())).into();
        save(&results, &options);
    }
    if has(Part::Backfill) {
        results.new_planes = new_planes::measure(options.new_planes.into(), options.length() * 15);
        save(&results, &options);
    }
    if has(Part::BackfillMemory) {
        results.backfill_memory =
            Some(backfill_memory::measure(last.into(), options.length() * 70));
        save(&results, &options);
    }
    if has(Part::Neighbours) {
        machine::take_generator_core(&[]);
        results.neighbours = neighbours::measure(options.neighbour_size, options.length());
        save(&results, &options);
    }
    println!("{}", report::markdown(&results));
    eprintln!("saved in {}", options.out.display());
    for (kind, row) in results.fleets.values().flatten() {
        assert!(row.answered > 0 && row.wrong == 0, "{} gave wrong answers, or none", kind.label());
    }
}

/// For a part that keeps to one core, so that what follows has every core again.
fn on_its_own_thread<T: Send>(part: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(part).join().unwrap())
}

fn race(planes: usize, options: &Options, results: &mut Results) {
    let mut fleet = Fleet::open(planes);
    machine::take_generator_core(&fleet.cluster.process_ids());
    capacity::measure(&mut fleet, options, results.fleets.entry(planes).or_default());
    save(results, options);
    for &kind in options.servers().iter().filter(|_| options.parts.contains(&Part::Latency)) {
        let row = results.fleets.entry(planes).or_default().entry(kind).or_default();
        latency::measure(kind, &fleet, options, row);
        save(results, options);
    }
}

fn save(results: &Results, options: &Options) {
    fs::create_dir_all(&options.out).unwrap();
    fs::write(options.out.join("results.json"), serde_json::to_string(results).unwrap()).unwrap();
    fs::write(options.out.join("results.md"), report::markdown(results)).unwrap();
    charts::draw(results, &options.out);
}

fn versions() -> Vec<String> {
    let first_line =
        |(program, flag)| machine::output(program, flag).lines().next().unwrap().to_owned();
    let programs = [
        ("etcd", "--version"),
        ("knotd", "--version"),
        ("nsd", "-v"),
        ("kube-apiserver", "--version"),
        ("uname", "-sr"),
    ];
    let ours = [
        format!("slicedns {}", env!("CARGO_PKG_VERSION")),
        format!("CoreDNS {}", CoreDns::version()),
    ];
    ours.into_iter().chain(programs.map(first_line)).chain([machine::processor()]).collect()
}
