//! A real API server that holds the planes, and the writes that change them.

use std::path::Path;
use std::sync::Mutex;

use futures_util::{StreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::machine;
use crate::planes::{Incarnation, MEMBERS, NODE, Plane, SELF_REGISTERED};
use crate::support::cluster::{self, Cluster, collection_path, object_path};
use crate::support::objects::namespace;
use crate::support::process::Process;

/// From 1.33 on, each cluster IP that is allocated scans those before it.
const API_FLAGS: &[&str] = &["--emulated-version=1.32"];
/// Raise it when the planes' objects change, so that an older fill is not used.
const FILL_VERSION: u32 = 3;
const WRITERS: usize = 8;

/// A member: its plane, and its number there.
pub type Member = (Plane, usize);

pub struct Fleet {
    pub planes: usize,
    members: Mutex<Vec<[Incarnation; MEMBERS]>>,
    pub client: kube::Client,
    pub runtime: Runtime,
    pub cluster: Cluster,
}

impl Fleet {
    /// Fills a cluster the first time, and runs on a copy of that fill.
    pub fn open(planes: usize) -> Self {
        let saved =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fleet-{planes}-v{FILL_VERSION}"));
        if !saved.exists() {
            let fleet = Self::start(planes, None);
            fleet.for_each("filling", 0..planes, |index| fleet.create(Plane(index)));
            fleet.cluster.save(&saved);
        }
        eprintln!("starting an API server on {}", saved.display());
        let fleet = Self::start(planes, Some(&saved));
        // The members' own slices have the Pods' UIDs, in a twentieth of the bytes.
        let own = format!("endpointslice.kubernetes.io/managed-by={SELF_REGISTERED}");
        let path = format!("/apis/discovery.k8s.io/v1/endpointslices?labelSelector={own}");
        for slice in fleet.cluster.get(&path)["items"].as_array().expect("slices") {
            let pod = &slice["endpoints"][0]["targetRef"];
            let [plane, member] = ["namespace", "name"].map(|field| {
                let number = pod[field].as_str().and_then(|text| text.rsplit('-').next());
                number.and_then(|number| number.parse().ok()).expect("a numbered name")
            });
            fleet.note_uid((Plane(plane), member), &pod["uid"]);
        }
        fleet
    }

    /// With room for so many planes, but none of their objects.
    pub fn empty(planes: usize) -> Self {
        let fleet = Self::start(planes, None);
        fleet
            .cluster
            .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}}));
        fleet
    }

    /// The real EndpointSlice controller, which may make so many requests a second.
    pub fn start_slice_controller(&self, qps: u32) -> Process {
        let rate = format!("--kube-api-qps={qps}");
        let burst = format!("--kube-api-burst={qps}");
        self.cluster.start_controllers_with(&["endpointslice-controller"], &[&rate, &burst])
    }

    /// The size of a Pod as the API server has stored it.
    pub fn pod_json_bytes(&self) -> usize {
        let (plane, member) = self.members().last().expect("a member");
        self.cluster.get(&object_path(&plane.pod(member))).to_string().len()
    }

    /// What the API server and its etcd have used so far.
    pub fn api_cpu_seconds(&self) -> f64 {
        self.cluster.process_ids().into_iter().map(machine::cpu_seconds).sum()
    }

    fn start(planes: usize, saved: Option<&Path>) -> Self {
        let cluster = Cluster::start_from(saved, API_FLAGS);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let client =
            runtime.block_on(async { cluster::load(&cluster.kubeconfig()).await.try_into() });
        let members = Mutex::new(vec![Default::default(); planes]);
        Self { planes, members, client: client.unwrap(), runtime, cluster }
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = Member> + use<> {
        (0..self.planes * MEMBERS).map(|n| (Plane(n / MEMBERS), n % MEMBERS))
    }

    pub fn address(&self, member: Member) -> std::net::Ipv4Addr {
        member.0.member_address(member.1, self.now(member).generation)
    }

    /// Several at a time, with progress on stderr.
    pub fn for_each<T, F: Future<Output = ()>>(
        &self,
        doing: &str,
        items: impl ExactSizeIterator<Item = T>,
        work: impl Fn(T) -> F,
    ) {
        let total = items.len();
        let mut done = 0;
        let finished = stream::iter(items).map(work).buffer_unordered(WRITERS);
        self.runtime.block_on(finished.for_each(|()| {
            done += 1;
            if total >= 1000 && done % (total / 10) == 0 {
                eprintln!("  {doing}: {done} of {total}");
            }
            std::future::ready(())
        }));
    }

    async fn create(&self, plane: Plane) {
        self.post(&namespace(&plane.namespace())).await;
        for member in 0..MEMBERS {
            self.create_pod((plane, member)).await;
            self.report_address((plane, member)).await;
        }
        let other = plane.other_stateful_pod();
        self.post(&other).await;
        self.patch_status(&other, plane.pod_status(MEMBERS, 0)).await;
        for object in plane.objects(&self.of_plane(plane)) {
            self.post(&object).await;
        }
    }

    /// Gives a member its next address, which nothing has been told yet.
    pub fn advance(&self, (plane, member): Member) {
        self.members.lock().unwrap()[plane.0][member].generation += 1;
    }

    /// Leaves the new Pod with no address.
    pub async fn replace_pod(&self, member: Member) {
        // No kubelet would confirm that it has stopped.
        let at_once = json!({"gracePeriodSeconds": 0});
        self.request(Method::DELETE, &object_path(&member.0.pod(member.1)), &at_once).await;
        self.create_pod(member).await;
    }

    /// As the kubelet does.
    pub async fn report_address(&self, (plane, member): Member) {
        let status = plane.pod_status(member, self.now((plane, member)).generation);
        self.patch_status(&plane.pod(member), status).await;
    }

    pub async fn patch_status(&self, object: &Value, status: Value) {
        let path = object_path(object) + "/status";
        self.request(Method::PATCH, &path, &json!({ "status": status })).await;
    }

    pub async fn write_own_slice(&self, member: Member) {
        self.put(&member.0.own_slice(member.1, &self.now(member))).await;
    }

    pub async fn write_controller_slice(&self, plane: Plane) {
        self.put(&plane.etcd_slice("etcd-discovery", &self.of_plane(plane))).await;
    }

    /// The first write of a new member's own slice.
    pub async fn register(&self, member: Member) {
        self.post(&member.0.own_slice(member.1, &self.now(member))).await;
    }

    /// The first write of a new plane's, by the controller, with so many of its members.
    pub async fn create_controller_slice(&self, plane: Plane, members: usize) {
        let mut slice = plane.etcd_slice("etcd-discovery", &self.of_plane(plane));
        slice["endpoints"].as_array_mut().expect("endpoints").truncate(members);
        self.post(&slice).await;
    }

    pub async fn create_pod(&self, member: Member) {
        let created: Value =
            serde_json::from_str(&self.post(&member.0.pod(member.1)).await).unwrap();
        self.note_uid(member, &created["metadata"]["uid"]);
    }

    /// All of a replacement but the controller's part.
    pub async fn replace_member(&self, member: Member) {
        self.advance(member);
        self.replace_pod(member).await;
        self.report_address(member).await;
        self.write_own_slice(member).await;
    }

    fn note_uid(&self, (plane, member): Member, uid: &Value) {
        self.members.lock().unwrap()[plane.0][member].uid = uid.as_str().map(Into::into);
    }

    fn now(&self, (plane, member): Member) -> Incarnation {
        self.members.lock().unwrap()[plane.0][member].clone()
    }

    fn of_plane(&self, plane: Plane) -> [Incarnation; MEMBERS] {
        self.members.lock().unwrap()[plane.0].clone()
    }

    pub async fn post(&self, object: &Value) -> String {
        self.request(Method::POST, &collection_path(object), object).await
    }

    async fn put(&self, object: &Value) {
        self.request(Method::PUT, &object_path(object), object).await;
    }

    async fn request(&self, method: Method, path: &str, body: &Value) -> String {
        let format = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(CONTENT_TYPE, format!("application/{format}"));
        let response =
            self.client.request_text(request.body(body.to_string().into_bytes()).unwrap());
        response.await.unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }
}
