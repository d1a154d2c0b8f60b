//! Runs the scenes in turns, and prints their times.

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::dns::{self, Setup};
use crate::host::succeed;
use crate::plane::{LIMIT, Plane};
use crate::scenes::{Goal, SCENES, Scene};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::{etcd, objects};

/// A scene that has failed this often and never come up is not repeated: each takes the whole limit.
const MAX_FAILURES: usize = 2;

/// A step that was not reached within the limit is `None`.
#[derive(Debug, Default)]
struct Times {
    quorum: Option<Duration>,
    /// From quorum until `etcd-client` gives the live addresses and no other.
    resolved: Option<Duration>,
    /// From quorum until the API server has stored an object.
    stored: Option<Duration>,
}

/// One scene behind one DNS setup.
struct Row {
    scene: &'static Scene,
    setup: Setup,
    runs: Vec<Times>,
}

impl Row {
    fn run_once(&mut self, cluster: &Cluster) {
        let mut plane = Plane::new(cluster, self.setup);
        let started = (self.scene.start)(&mut plane);
        let mut times = Times { quorum: plane.time_to_quorum(started), ..Times::default() };
        if times.quorum.is_some() && self.scene.goal == Goal::ApiServer {
            let at_quorum = Instant::now();
            plane.mark_pods_ready();
            plane.start_apiserver();
            times.resolved = plane.time_to_live_addresses(at_quorum);
            times.stored = plane.time_to_stored_object(at_quorum);
        }

        let label = format!("{}-{:?}-{}", self.scene.name, self.setup, self.runs.len() + 1);
        let logs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("quorum").join(&label);
        plane.save_logs(&logs);
        println!("{label}: {times:.2?}");
        if !self.came_up(&times) {
            println!("    logs in {}", logs.display());
            for (count, error) in plane.member_errors().iter().take(4) {
                println!("    {count} x {error:.220}");
            }
        }
        self.runs.push(times);
    }

    fn came_up(&self, times: &Times) -> bool {
        match self.scene.goal {
            Goal::Quorum => times.quorum.is_some(),
            Goal::ApiServer => times.resolved.is_some() && times.stored.is_some(),
        }
    }

    fn failures(&self) -> usize {
        self.runs.iter().filter(|times| !self.came_up(times)).count()
    }

    fn never_comes_up(&self) -> bool {
        self.runs.len() >= MAX_FAILURES && self.failures() == self.runs.len()
    }

    fn print(&self) {
        let mut cells = vec![self.seconds(|times| times.quorum)];
        if self.scene.goal == Goal::ApiServer {
            cells.push(self.seconds(|times| times.resolved));
            cells.push(self.seconds(|times| times.stored));
            cells.push(self.seconds(|times| Some(times.quorum? + times.stored?)));
        }
        println!("| {} | {:?} | {} |", self.scene.name, self.setup, cells.join(" | "));
    }

    /// One step's time in every run, the shortest first.
    fn seconds(&self, step: fn(&Times) -> Option<Duration>) -> String {
        let mut times: Vec<_> = self.runs.iter().map(step).collect();
        times.sort_by_key(|time| time.unwrap_or(Duration::MAX));
        let show = |time: Option<Duration>| match time {
            Some(time) => format!("{:.2}", time.as_secs_f64()),
            None => "none".to_owned(),
        };
        times.into_iter().map(show).collect::<Vec<_>>().join(", ")
    }
}

#[test]
#[ignore = "needs root: run scripts/quorum"]
fn every_scene_comes_up_behind_slicedns() {
    let runs: usize = env::var("QUORUM_RUNS").expect("run scripts/quorum").parse().unwrap();
    let filter = env::var("QUORUM_FILTER").unwrap_or_default();
    let mut rows = Vec::new();
    for scene in SCENES.iter().filter(|scene| scene.name.contains(&filter)) {
        let row = |setup| Row { scene, setup, runs: Vec::new() };
        rows.extend([Setup::Slicedns, Setup::Stock].map(row));
    }
    let names = SCENES.map(|scene| scene.name);
    assert!(!rows.is_empty(), "no scene's name contains {filter:?}: choose from {names:?}");

    let cluster = Cluster::start();
    objects::create_services(&cluster);
    // In turns, so that a change in the machine's load falls on every row alike.
    for _ in 0..runs {
        for row in rows.iter_mut().filter(|row| !row.never_comes_up()) {
            row.run_once(&cluster);
        }
    }

    let etcd_version = succeed(etcd::program().arg("--version"));
    println!("\n{}", etcd_version.lines().next().unwrap_or_default());
    println!("CoreDNS {}\nslicedns {}\n", CoreDns::version(), dns::chart_arguments().join(" "));
    println!("| scene | DNS | quorum | then live addresses | then an object stored | in all |");
    println!("|---|---|---|---|---|---|");
    rows.iter().for_each(Row::print);

    let failed = rows.iter().filter(|row| row.setup == Setup::Slicedns && row.failures() > 0);
    let failed: Vec<_> = failed.map(|row| row.scene.name).collect();
    assert!(failed.is_empty(), "a step took over {LIMIT:?} behind slicedns in {failed:?}");
}
