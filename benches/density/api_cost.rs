//! What a replica costs the API server and its etcd: to start, to stay, and while Pods churn.

use std::collections::BTreeMap;
use std::thread::sleep;

use serde::Serialize;

use crate::Options;
use crate::fleet::Fleet;
use crate::machine;
use crate::results::Samples;
use crate::servers::{Kind, Server};

const STARTED: [Kind; 3] = [Kind::Chart, Kind::ExactNames, Kind::CoreDns];
const KEPT_RUNNING: [Kind; 2] = [Kind::Chart, Kind::CoreDns];
const CHURNED_MEMBERS: usize = 300;

#[derive(Default, Serialize)]
pub struct Outcome {
    pub planes: usize,
    pub pod_json_bytes: usize,
    pub starts: BTreeMap<Kind, Starts>,
    /// One replica's share is lost in the API server's own work, so several run at once.
    pub replicas: usize,
    pub with_none: Running,
    pub with_replicas: BTreeMap<Kind, Running>,
}

#[derive(Default, Serialize)]
pub struct Starts {
    pub sync_seconds: Samples,
    pub api_cpu_seconds: Samples,
    pub api_mib: Samples,
}

/// CPU seconds of the API server and its etcd.
#[derive(Default, Serialize)]
pub struct Running {
    pub quiet_minute: f64,
    pub churn: f64,
}

pub fn measure(planes: usize, options: &Options) -> Outcome {
    let fleet = Fleet::open(planes);
    let replicas = usize::from(options.rounds).div_ceil(2);
    let mut outcome =
        Outcome { planes, replicas, pod_json_bytes: fleet.pod_json_bytes(), ..Outcome::default() };
    // The API server is busy for a while after its own start.
    sleep(options.length() * 10);
    for _ in 0..replicas {
        for kind in STARTED {
            let server = Server::start(kind, &fleet);
            let starts = outcome.starts.entry(kind).or_default();
            starts.sync_seconds.add(server.sync_seconds);
            starts.api_cpu_seconds.add(server.api_cpu_seconds);
            starts.api_mib.add(server.total(|id| machine::received_mib(id, fleet.cluster.addr)));
            drop(server);
            sleep(options.length());
        }
    }
    outcome.with_none = keep_running(&fleet, options);
    for kind in KEPT_RUNNING {
        eprintln!("{replicas} replicas of {}", kind.label());
        let _servers: Vec<Server> = (0..replicas).map(|_| Server::start(kind, &fleet)).collect();
        outcome.with_replicas.insert(kind, keep_running(&fleet, options));
    }
    outcome
}

fn keep_running(fleet: &Fleet, options: &Options) -> Running {
    sleep(options.length() * 3);
    let minute = || {
        let at_start = fleet.api_cpu_seconds();
        sleep(options.length() * 60);
        fleet.api_cpu_seconds() - at_start
    };
    // Every three minutes the API server goes through all Services to repair its allocators. That
    // costs more than all the replicas do, and can fall in only one of two minutes.
    let quiet_minute = minute().min(minute());
    let after_quiet = fleet.api_cpu_seconds();
    fleet.for_each("replacing", fleet.members().take(CHURNED_MEMBERS), |member| async move {
        fleet.replace_member(member).await;
        fleet.write_controller_slice(member.0).await;
    });
    Running { quiet_minute, churn: fleet.api_cpu_seconds() - after_quiet }
}
