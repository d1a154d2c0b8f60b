//! Queries, churn of slices and Pods, late Pod watches and API server restarts together, for a
//! long time: `scripts/soak`.

mod churn;
mod faults;
mod model;

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use self::churn::{Plane, SERVICE, name};
use self::faults::{Faults, PodFault};
use self::model::Model;
use crate::support::cluster::Cluster;
use crate::support::dns::query;
use crate::support::slicedns::{self, Slicedns};

const MEMBERS: usize = 100;
/// Members from this one on never change, so any other answer for them is wrong at once.
const CHURNED: usize = 80;
/// The parts of a round. The last two outlast the time that the model gives an answer to catch up.
const BEFORE_FAULT: Duration = Duration::from_secs(10);
const FAULT: Duration = Duration::from_secs(25);
const AFTER_FAULT: Duration = Duration::from_secs(25);
/// These pace the load; nothing waits on them for a result.
const WRITE_PACE: Duration = Duration::from_millis(20);
const QUERY_PACE: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
struct Tally {
    queries: u64,
    lost: u64,
    wrong: u64,
    worst_lag: Duration,
}

fn ask_until(end: Instant, server: &Slicedns, model: &Mutex<Model>) -> Tally {
    let mut tally = Tally::default();
    let mut rng = Rng::with_seed(2);
    let mut connection = server.tcp().connect().unwrap();
    while Instant::now() < end && tally.wrong < 20 {
        let index = rng.usize(..MEMBERS);
        let question = format!("{} A", name(index));
        let asked = Instant::now();
        tally.queries += 1;
        let reply = match tally.queries % 100 {
            0 => server.tcp().try_ask(&question),
            1..20 => connection.send(&[query(&question)]).and_then(|()| connection.receive()),
            _ => server.udp().try_ask(&question),
        };
        let Ok(answer) = reply.map(|reply| reply.to_string()) else {
            tally.lost += 1;
            continue;
        };
        match model.lock().unwrap().judge(index, asked, &answer) {
            Ok(lag) => tally.worst_lag = tally.worst_lag.max(lag),
            Err(why) => {
                tally.wrong += 1;
                println!("wrong: {question} gave {answer:?}, and {why}");
            }
        }
        thread::sleep(QUERY_PACE);
    }
    tally
}

fn let_reader_watch_pods(cluster: &Cluster) {
    let mut role = cluster.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/reader");
    let rule = json!({ "apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"] });
    role["rules"].as_array_mut().unwrap().push(rule);
    cluster.replace(role);
}

#[test]
#[ignore = "takes 15 minutes: run scripts/soak"]
fn no_answer_is_wrong_or_lost_and_memory_stays_flat() {
    let minutes: u64 =
        std::env::var("SOAK_MINUTES").map_or(15, |text| text.parse().expect("whole minutes"));
    let mut cluster = Cluster::start();
    let_reader_watch_pods(&cluster);
    let mut rng = Rng::with_seed(1);
    let model = Mutex::new(Model::new(MEMBERS));
    let mut planes: Vec<_> =
        (0..MEMBERS).map(|index| Plane::create(&cluster, &model, index, &mut rng)).collect();
    let faults = Faults::start(&cluster);
    let mut serve = slicedns::serve();
    serve.arg("--kubeconfig").arg(&faults.relay.kubeconfig);
    let server = Slicedns::start(serve.args(["--service", SERVICE, "--pod-selector=app=etcd"]));
    model.lock().unwrap().pods_healthy_since = Some(Instant::now());

    let end = Instant::now() + Duration::from_secs(60 * minutes);
    let mut resident_kib = Vec::new();
    let tally = thread::scope(|scope| {
        let asking = scope.spawn(|| ask_until(end, &server, &model));
        let is_running = || Instant::now() < end && !asking.is_finished();
        let mut churn_for = |cluster: &Cluster, time: Duration| {
            let started = Instant::now();
            while started.elapsed() < time && is_running() {
                planes[rng.usize(..CHURNED)].change(cluster, &mut rng);
                thread::sleep(WRITE_PACE);
            }
        };
        for fault in PodFault::ALL.into_iter().cycle().take_while(|_| is_running()) {
            if !resident_kib.is_empty() {
                model.lock().unwrap().api_up_since = None;
                cluster.restart_apiserver();
            }
            model.lock().unwrap().api_up_since = Some(Instant::now());
            churn_for(&cluster, BEFORE_FAULT);

            println!("round {}: {fault:?} Pod watch", resident_kib.len() + 1);
            model.lock().unwrap().pods_healthy_since = None;
            faults.begin(fault);
            churn_for(&cluster, FAULT);

            faults.end(fault);
            model.lock().unwrap().pods_healthy_since = Some(Instant::now());
            churn_for(&cluster, AFTER_FAULT);
            let resident = server.metric("process_resident_memory_bytes", &[]).unwrap();
            resident_kib.push(resident as u64 / 1024);
        }
        asking.join().unwrap()
    });

    let writes = model.lock().unwrap().writes;
    let restarts = resident_kib.len() - 1;
    let relists = server.metric("slicedns_watch_relists_total", &[]).unwrap();
    println!(
        "{minutes} minutes, {writes} writes, {restarts} restarts, {relists} relists, {tally:?}"
    );
    println!("resident KiB after each round: {resident_kib:?}");
    assert_eq!((tally.wrong, tally.lost), (0, 0));
    let warm = resident_kib[resident_kib.len() / 4];
    let last = resident_kib[resident_kib.len() - 1];
    assert!(last <= warm + warm / 20, "memory grew from {warm} to {last} KiB");
}
