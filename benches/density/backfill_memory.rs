//! Backfill's memory with the chart's defaults, beside a controller that has caught up.
//!
//! The API server is the mock, since a real one can't hold so many Pods on a small machine. It has
//! no Leases, so backfill runs with `--dry-run`, which watches and holds the same objects.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::machine;
use crate::mock_api::{MockApi, Prepared};
use crate::planes::{Incarnation, MEMBERS, Plane};
use crate::support::objects::{Pod, Service, Slice};
use crate::support::process::Process;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, shipped};

/// The apps beside etcd that the chart's Pod selector takes in, with their Services. Each has three
/// Pods. The last two stand for those that it doesn't know to leave out, such as a platform's
/// storage drivers. A real API server sends no Pod of any other app.
const APPS: [(&str, &[&str]); 5] = [
    (
        "kube-apiserver",
        &["kube-apiserver", "kube-apiserverlb", "konnectivity-server", "konnectivity-server-local"],
    ),
    ("openshift-apiserver", &["openshift-apiserver"]),
    ("private-router", &["router", "private-router"]),
    ("disk-csi-driver", &[]),
    ("file-csi-driver", &[]),
];

#[derive(Serialize)]
pub struct Outcome {
    pub planes: usize,
    pub pods: usize,
    pub sync_seconds: f64,
    pub steady_mib: f64,
    pub peak_mib: f64,
}

/// The steady figure is taken `settle` after the first sync.
pub fn measure(planes: usize, settle: Duration) -> Outcome {
    eprintln!("backfill's memory at {planes} planes");
    let objects = (0..planes).flat_map(|index| objects(Plane(index))).map(Prepared::new);
    let api = MockApi::start(&objects.collect::<Vec<_>>());
    let dir = TempDir::new().unwrap();

    let began = Instant::now();
    let backfill = spawn_backfill(
        as_the_chart_runs_it().arg("--dry-run").arg("--kubeconfig").arg(api.kubeconfig(dir.path())),
    );
    backfill.await_status(Duration::from_secs(600), "/readyz", 200);
    let sync_seconds = began.elapsed().as_secs_f64();
    sleep(settle);
    let overdue = backfill.metric("slicedns_backfill_overdue", &[]);
    assert_eq!((overdue, &*backfill.process.stdout()), (Some(0.0), ""), "the slices are right");
    let memory = |field| machine::memory_mib(backfill.process.id(), field);
    Outcome {
        planes,
        pods: planes * MEMBERS * (1 + APPS.len()),
        sync_seconds,
        steady_mib: memory("VmRSS"),
        peak_mib: memory("VmHWM"),
    }
}

/// Runs a `backfill` command on a free port. It has no DNS address.
pub fn spawn_backfill(command: &mut Command) -> Slicedns {
    let admin = ports::free();
    let process = Process::spawn(command.arg(format!("--admin-listen={admin}")));
    Slicedns { addr: admin, admin, process }
}

fn as_the_chart_runs_it() -> Command {
    let values = fs::read_to_string(shipped("deploy/helm/slicedns/values.yaml")).unwrap();
    let values: Value = serde_saphyr::from_str(&values).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let services = values["backfill"]["services"].as_array().unwrap();
    let mut command = slicedns::command();
    command
        .arg("backfill")
        .args(services.iter().map(|service| format!("--service={}", text(service))))
        .arg(format!("--pod-selector={}", text(&values["backfill"]["podSelector"])));
    command
}

/// The plane of the other parts, and [`APPS`].
fn objects(plane: Plane) -> Vec<Value> {
    let space = plane.namespace();
    let etcd: [Value; MEMBERS] = std::array::from_fn(|member| {
        let address = plane.member_address(member, 0).to_string();
        running(plane.pod(member), plane, member, &address)
    });
    let uid = |pod: &Value| pod["metadata"]["uid"].as_str().map(Into::into);
    let mut objects =
        plane.objects(&etcd.each_ref().map(|pod| Incarnation { generation: 0, uid: uid(pod) }));
    objects.extend(etcd);

    let mut cluster_ips =
        (0..).map(|n| format!("10.{}.{}.{}", 64 + n, plane.0 / 256, plane.0 % 256));
    for (index, (app, services)) in APPS.into_iter().enumerate() {
        let pods: [Value; MEMBERS] = std::array::from_fn(|member| {
            let address = plane.member_address(member, 1 + index).to_string();
            running(replica(plane, app, member), plane, (1 + index) * MEMBERS + member, &address)
        });
        for name in services {
            let service = Service::cluster_ip(&space, name, &[&cluster_ips.next().unwrap()]);
            let service = service.port("https", "TCP", 6443).spec("selector", json!({"app": app}));
            let slice = Slice::controller_for_cluster_ip(&space, name, "x7k2p");
            let slice = pods.iter().fold(slice.port("https", "TCP", 6443), |slice, pod| {
                slice.address(pod["status"]["podIP"].as_str().unwrap()).of_pod(pod)
            });
            objects.extend([service.into(), slice.into()]);
        }
        objects.extend(pods);
    }
    objects
}

/// A Deployment's Pod, of the size of etcd's.
fn replica(plane: Plane, app: &str, member: usize) -> Value {
    let mut pod = plane.pod(member);
    pod["metadata"]["name"] = json!(format!("{app}-7d9c6b5f48-x7k2{member}"));
    pod["metadata"]["labels"]["app"] = json!(app);
    let spec = pod["spec"].as_object_mut().unwrap();
    spec.retain(|field, _| field != "hostname" && field != "subdomain");
    pod
}

/// `number` tells the plane's Pods apart.
fn running(mut pod: Value, plane: Plane, number: usize, address: &str) -> Value {
    pod["metadata"]["uid"] = json!(format!("{:08x}-0000-4000-8000-{number:012x}", plane.0));
    pod["status"] = Pod::status("Running", &[address]);
    pod
}
