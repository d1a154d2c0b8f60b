//! Many new planes at once beside a throttled EndpointSlice controller: how long each Service
//! waits for its endpoints, with `backfill` and without.
//!
//! The controller ignores backfill's slices, so one run gives both. Without backfill, a Service has
//! its endpoints when the controller's slices list them all; with it, when any slices do.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::planes::{CONTROLLER, MEMBERS, NODE, Plane};
use crate::results::Samples;
use crate::support::objects::{Pod, namespace};
use crate::support::process::Process;
use crate::support::{ports, slicedns};

/// A quarter of the controller's default, as when other work takes the rest.
const CONTROLLER_QPS: u32 = 5;
const LIMIT: Duration = Duration::from_secs(1800);
/// Each has a cluster IP, as from HyperShift 4.23.
const SERVICES: [&str; 2] = ["etcd-client", "kube-apiserver"];

#[derive(Default, Serialize)]
pub struct Outcome {
    /// Seconds from a Service's last Pod turning ready until all of them are in its slices.
    pub with_backfill: Samples,
    pub without: Samples,
    pub backfill_writes: usize,
    pub controller_writes: usize,
    pub seconds_to_create: f64,
}

#[derive(Default)]
struct Service {
    pods_ready_at: Option<Instant>,
    slices: HashMap<String, EndpointSlice>,
    complete_at: Option<Instant>,
    controller_complete_at: Option<Instant>,
}

#[derive(Default)]
struct Record {
    /// By namespace and name.
    services: HashMap<(String, String), Service>,
    backfill_writes: usize,
    controller_writes: usize,
}

pub fn measure(planes: usize) -> Outcome {
    let fleet = Fleet::empty(0);
    let record = Arc::new(Mutex::new(Record::default()));
    let watch = fleet.runtime.spawn(follow_slices(fleet.client.clone(), record.clone()));
    let _programs = start_programs(&fleet);

    let began = Instant::now();
    fleet.for_each("creating", 0..planes, |index| create(&fleet, Plane(index), &record));
    let seconds_to_create = began.elapsed().as_secs_f64();
    // The runtime must keep running, for the watch.
    fleet.runtime.block_on(async {
        while !record.lock().unwrap().is_settled() {
            assert!(!watch.is_finished(), "the watch on slices ended");
            assert!(began.elapsed() < LIMIT, "the controller never caught up, or slices were left");
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    });

    let record = record.lock().unwrap();
    let mut outcome = Outcome {
        backfill_writes: record.backfill_writes,
        controller_writes: record.controller_writes,
        seconds_to_create,
        ..Outcome::default()
    };
    for service in record.services.values() {
        let waited =
            |at: Option<Instant>| (at.unwrap() - service.pods_ready_at.unwrap()).as_secs_f64();
        outcome.with_backfill.add(waited(service.complete_at));
        outcome.without.add(waited(service.controller_complete_at));
    }
    outcome
}

fn start_programs(fleet: &Fleet) -> [Process; 2] {
    let kubeconfig = format!("--kubeconfig={}", fleet.cluster.kubeconfig().display());
    let controller = fleet.start_slice_controller(CONTROLLER_QPS);
    let backfill = Process::spawn(
        slicedns::command()
            .args(["backfill", &kubeconfig, "--pod-selector=app", "--service", &SERVICES.join(",")])
            .arg(format!("--admin-listen={}", ports::free())),
    );
    controller.wait_for_log("Caches are synced");
    backfill.wait_for_log("holding the Lease");
    [controller, backfill]
}

async fn create(fleet: &Fleet, plane: Plane, record: &Mutex<Record>) {
    let space = plane.namespace();
    fleet.post(&namespace(&space)).await;
    for (index, name) in SERVICES.into_iter().enumerate() {
        let service = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": space, "name": name},
            "spec": {"selector": {"app": name}, "ports": [{"port": 443}]},
        });
        fleet.post(&service).await;
        for member in 0..MEMBERS {
            let pod = Pod::member(&space, name, &format!("{name}-{member}")).label("app", name);
            let mut pod = Value::from(pod);
            pod["spec"]["nodeName"] = json!(NODE);
            fleet.post(&pod).await;
            let address: Ipv4Addr = plane.member_address(member, index);
            fleet.patch_status(&pod, Pod::status("Running", &[&address.to_string()])).await;
        }
        let mut record = record.lock().unwrap();
        let service = record.services.entry((space.clone(), name.into())).or_default();
        service.pods_ready_at = Some(Instant::now());
    }
}

async fn follow_slices(client: kube::Client, record: Arc<Mutex<Record>>) {
    let slices: Api<EndpointSlice> = Api::all(client);
    let ours = format!("kubernetes.io/service-name in ({})", SERVICES.join(","));
    let params = WatchParams::default().labels(&ours);
    let listed = slices.list(&ListParams::default().labels(&ours)).await.unwrap();
    let mut version = listed.metadata.resource_version.unwrap();
    loop {
        let mut events = Box::pin(slices.watch(&params, &version).await.unwrap());
        while let Some(event) = events.try_next().await.unwrap() {
            let (slice, exists) = match event {
                WatchEvent::Added(slice) | WatchEvent::Modified(slice) => (slice, true),
                WatchEvent::Deleted(slice) => (slice, false),
                WatchEvent::Bookmark(_) => continue,
                WatchEvent::Error(error) => panic!("the watch on slices failed: {error:?}"),
            };
            version = slice.resource_version().unwrap();
            record.lock().unwrap().note(slice, exists);
        }
    }
}

fn is_controllers(slice: &EndpointSlice) -> bool {
    slice.labels()["endpointslice.kubernetes.io/managed-by"] == CONTROLLER
}

impl Record {
    fn note(&mut self, slice: EndpointSlice, exists: bool) {
        if is_controllers(&slice) {
            self.controller_writes += 1;
        } else {
            self.backfill_writes += 1;
        }
        let key =
            (slice.namespace().unwrap(), slice.labels()["kubernetes.io/service-name"].clone());
        let service = self.services.entry(key).or_default();
        if exists {
            service.slices.insert(slice.name_any(), slice);
        } else {
            service.slices.remove(&slice.name_any());
        }
        if has_every_pod(service.slices.values()) {
            service.complete_at.get_or_insert_with(Instant::now);
        }
        if has_every_pod(service.slices.values().filter(|slice| is_controllers(slice))) {
            service.controller_complete_at.get_or_insert_with(Instant::now);
        }
    }

    /// The controller has caught up, and backfill has taken its slices out.
    fn is_settled(&self) -> bool {
        self.services.values().all(|service| {
            service.controller_complete_at.is_some() && service.slices.values().all(is_controllers)
        })
    }
}

fn has_every_pod<'a>(slices: impl Iterator<Item = &'a EndpointSlice>) -> bool {
    let endpoints = slices.flat_map(|slice| &slice.endpoints);
    let ready = endpoints.filter(|e| e.conditions.as_ref().is_some_and(|c| c.ready == Some(true)));
    ready.flat_map(|endpoint| &endpoint.addresses).collect::<HashSet<_>>().len() == MEMBERS
}
