//! Many new planes at once beside a throttled EndpointSlice controller: how long each Service
//! waits for its endpoints, and how many writes that takes.
//!
//! Backfill edits the controller's slices, which changes what the controller has left to do. So
//! there are two bursts, each on a cluster of its own: one without backfill, and one with it.

use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use http::Method;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{ListParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use crate::backfill_memory::spawn_backfill;
use crate::fleet::Fleet;
use crate::planes::{MEMBERS, NODE, Plane};
use crate::results::Samples;
use crate::support::objects::{Pod, namespace};
use crate::support::slicedns::{self, Slicedns, sum_series};
use crate::support::wait;

/// A quarter of the controller's default, as when other work takes the rest.
const CONTROLLER_QPS: u32 = 5;
const LIMIT: Duration = Duration::from_secs(1800);
/// Each has a cluster IP, as from HyperShift 4.23.
const SERVICES: [&str; 2] = ["etcd-client", "kube-apiserver"];

#[derive(Serialize)]
pub struct Burst {
    pub has_backfill: bool,
    pub seconds_to_create: f64,
    /// From a Service's last Pod turning ready until all of them are in its slices to stay.
    pub seconds: Samples,
    /// The changes to slices that were stored, whoever made them.
    pub writes: usize,
    /// How many of those were backfill's, by its own count.
    pub backfill_writes: usize,
    /// The API server's count of requests to write a slice, which has the refused ones too.
    pub write_requests: usize,
}

#[derive(Default)]
struct Service {
    pods_ready_at: Option<Instant>,
    slices: HashMap<String, EndpointSlice>,
    complete_since: Option<Instant>,
}

#[derive(Default)]
struct Record {
    /// By namespace and name.
    services: HashMap<(String, String), Service>,
    writes: usize,
}

/// A burst ends once every Service is complete and nobody has tried a write for `quiet`, so that
/// what the controller does as it catches up is counted too.
pub fn measure(planes: usize, quiet: Duration) -> Vec<Burst> {
    [false, true].map(|has_backfill| burst(planes, has_backfill, quiet)).into()
}

fn burst(planes: usize, has_backfill: bool, quiet: Duration) -> Burst {
    eprintln!("{planes} new planes, {} backfill", if has_backfill { "with" } else { "without" });
    let fleet = Fleet::empty(0);
    let record = Arc::new(Mutex::new(Record::default()));
    let watch = fleet.runtime.spawn(follow_slices(fleet.client.clone(), record.clone()));
    let controller = fleet.start_slice_controller(CONTROLLER_QPS);
    controller.wait_for_log("Caches are synced");
    let backfill = has_backfill.then(|| start_backfill(&fleet));
    let requests_before = write_requests(&fleet);

    let began = Instant::now();
    fleet.for_each("creating", 0..planes, |index| create(&fleet, Plane(index), &record));
    let seconds_to_create = began.elapsed().as_secs_f64();
    let mut requests = None;
    loop {
        // The runtime must run meanwhile, for the watch.
        fleet.runtime.block_on(async { tokio::time::sleep(quiet).await });
        assert!(!watch.is_finished(), "the watch on slices ended");
        assert!(began.elapsed() < LIMIT, "a Service is incomplete, or the writes never end");
        if record.lock().unwrap().is_complete() {
            let now = write_requests(&fleet);
            if requests.replace(now) == Some(now) {
                break;
            }
        }
    }

    let record = record.lock().unwrap();
    let mut seconds = Samples::default();
    for service in record.services.values() {
        let waited = service.complete_since.unwrap() - service.pods_ready_at.unwrap();
        seconds.add(waited.as_secs_f64());
    }
    let written =
        |it: Slicedns| it.metric("slicedns_backfill_writes_total", &[("result", "written")]);
    Burst {
        has_backfill,
        seconds_to_create,
        seconds,
        writes: record.writes,
        backfill_writes: backfill.map_or(0.0, |it| written(it).expect("a count")) as usize,
        write_requests: requests.unwrap() - requests_before,
    }
}

fn start_backfill(fleet: &Fleet) -> Slicedns {
    let backfill = spawn_backfill(
        slicedns::command()
            .args(["backfill", "--pod-selector=app", "--service", &SERVICES.join(",")])
            .arg(format!("--kubeconfig={}", fleet.cluster.kubeconfig().display())),
    );
    backfill.await_status(wait::STARTUP, "/readyz", 200);
    backfill.await_metric("slicedns_backfill_active", &[], 1.0..);
    backfill
}

fn write_requests(fleet: &Fleet) -> usize {
    let metrics = fleet.cluster.request(Method::GET, "/metrics", None).unwrap();
    let count = |verb| {
        let labels = [("resource", "endpointslices"), ("verb", verb)];
        sum_series(&metrics, "apiserver_request_total", &labels)
    };
    ["POST", "PUT", "PATCH", "DELETE"].into_iter().filter_map(count).sum::<f64>() as usize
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

impl Record {
    fn note(&mut self, slice: EndpointSlice, exists: bool) {
        self.writes += 1;
        let key =
            (slice.namespace().unwrap(), slice.labels()["kubernetes.io/service-name"].clone());
        let service = self.services.entry(key).or_default();
        if exists {
            service.slices.insert(slice.name_any(), slice);
        } else {
            service.slices.remove(&slice.name_any());
        }
        service.complete_since = has_every_pod(service.slices.values())
            .then(|| service.complete_since.unwrap_or_else(Instant::now));
    }

    fn is_complete(&self) -> bool {
        self.services.values().all(|service| service.complete_since.is_some())
    }
}

fn has_every_pod<'a>(slices: impl Iterator<Item = &'a EndpointSlice>) -> bool {
    let endpoints = slices.flat_map(|slice| &slice.endpoints);
    let ready = endpoints.filter(|e| e.conditions.as_ref().is_some_and(|c| c.ready == Some(true)));
    ready.flat_map(|endpoint| &endpoint.addresses).collect::<HashSet<_>>().len() == MEMBERS
}
