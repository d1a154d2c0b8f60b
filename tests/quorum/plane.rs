//! One hosted control plane for one run: its Pods, its DNS, its members and its API server.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::apiserver::ApiServer;
use crate::dns::{self, Servers, Setup};
use crate::etcd::{self, MEMBERS, Member};
use crate::host::Host;
use crate::support::cluster::Cluster;
use crate::support::process::Process;
use crate::support::wait;
use crate::{certificates, objects};

/// For quorum, and again for what follows it.
pub const LIMIT: Duration = Duration::from_secs(30);

pub struct Plane<'a> {
    pub cluster: &'a Cluster,
    pub pods: Vec<Value>,
    /// Whether `etcd-client` gets its slice when the Pods turn ready.
    pub controller_keeps_up: bool,
    /// Whether each member runs `slicedns register` before etcd.
    pub members_register: bool,
    first_host: Host,
    apiserver: Option<ApiServer>,
    members: Vec<Member>,
    servers: Option<Servers>,
    setup: Setup,
    dir: TempDir,
}

impl<'a> Plane<'a> {
    /// Starts with no Pod and no slice.
    pub fn new(cluster: &'a Cluster, setup: Setup) -> Self {
        objects::delete_pods_and_slices(cluster);
        let dir = TempDir::new().unwrap();
        certificates::write(dir.path());
        Self {
            cluster,
            pods: Vec::new(),
            controller_keeps_up: false,
            members_register: false,
            first_host: Host::FIRST,
            apiserver: None,
            members: Vec::new(),
            servers: None,
            setup,
            dir,
        }
    }

    pub fn create_pods(&mut self, first_host: Host) {
        self.pods = objects::create_pods(self.cluster, first_host);
        self.first_host = first_host;
    }

    /// Ends their members too. The members' data and the slices stay.
    pub fn delete_pods(&mut self) {
        self.members.clear();
        self.pods.drain(..).for_each(|pod| self.cluster.delete(&pod));
    }

    pub fn create_slice(&self, service: &str) {
        objects::create_slice(self.cluster, service, &self.pods);
    }

    pub fn mark_pods_ready(&self) {
        // The slice goes first, so that stock CoreDNS has it before anyone asks. Otherwise it
        // would cache the denial for 30 s, and the baseline would measure that.
        if self.controller_keeps_up {
            self.create_slice(objects::CLIENT);
        }
        self.pods.iter().for_each(|pod| objects::mark_ready(self.cluster, pod));
    }

    pub fn start_dns(&mut self) {
        self.servers = Some(Servers::start(self.cluster, self.setup));
    }

    /// Starts the members side by side on their Pods' hosts. Returns when that began.
    pub fn start_members(&mut self) -> Instant {
        let started = Instant::now();
        let kubeconfig = self.cluster.kubeconfig();
        let start = &|member| {
            let host = Host(self.first_host.0 + member);
            if self.members_register {
                register(member, host, &kubeconfig);
            }
            Member::start(member, host, self.dir.path())
        };
        self.members = thread::scope(|scope| {
            let starting: Vec<_> = (0..MEMBERS).map(|m| scope.spawn(move || start(m))).collect();
            starting.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        started
    }

    /// Replaces etcd-0's Pod, and keeps its data. Returns when the new one had its address.
    pub fn replace_first_member(&mut self, host: Host) -> Instant {
        self.members.remove(0);
        self.cluster.delete(&self.pods[0]);
        self.pods[0] = objects::create_pod(self.cluster, 0, host);
        let started = Instant::now();
        self.members.insert(0, Member::start(0, host, self.dir.path()));
        started
    }

    pub fn start_apiserver(&mut self) {
        self.apiserver = Some(ApiServer::start(self.dir.path()));
    }

    /// Until every member is healthy and has committed a write.
    pub fn time_to_quorum(&self, started: Instant) -> Option<Duration> {
        time_until(started, || self.members.iter().all(Member::commits))
    }

    /// Until `etcd-client` gives every Pod's address and no other.
    pub fn time_to_live_addresses(&self, started: Instant) -> Option<Duration> {
        let client = self.servers.as_ref().expect("running DNS").client();
        let live: Vec<_> = self.pods.iter().map(objects::address).collect();
        time_until(started, || {
            let reply = client.try_ask("etcd-client.hcp.svc.cluster.local A");
            let records = reply.map(|reply| reply.message.answers).unwrap_or_default();
            let mut given: Vec<_> = records.iter().map(|record| record.data.to_string()).collect();
            given.sort();
            given == live
        })
    }

    pub fn time_to_stored_object(&self, started: Instant) -> Option<Duration> {
        let apiserver = self.apiserver.as_ref().expect("a running API server");
        time_until(started, || apiserver.stores())
    }

    pub fn save_logs(&self, folder: &Path) {
        fs::create_dir_all(folder).unwrap();
        for (index, member) in self.members.iter().enumerate() {
            fs::write(folder.join(format!("etcd-{index}.log")), member.process.stderr()).unwrap();
        }
        if let Some(ApiServer { process, .. }) = &self.apiserver {
            fs::write(folder.join("apiserver.log"), process.stdout() + &process.stderr()).unwrap();
        }
    }

    /// The errors in the members' logs, the most frequent first.
    pub fn member_errors(&self) -> Vec<(usize, String)> {
        let mut counts = BTreeMap::<String, usize>::new();
        for member in &self.members {
            let log = member.process.stderr();
            let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            for entry in entries.filter(|entry| !entry["error"].is_null()) {
                let text =
                    format!("{}: {}", entry["msg"], entry["error"]).replace(char::is_numeric, "");
                *counts.entry(text).or_default() += 1;
            }
        }
        let mut counts: Vec<_> = counts.into_iter().map(|(text, count)| (count, text)).collect();
        counts.sort_by(|a, b| b.cmp(a));
        counts
    }
}

/// `None` past the limit.
fn time_until(started: Instant, reached: impl Fn() -> bool) -> Option<Duration> {
    while started.elapsed() < LIMIT {
        if reached() {
            return Some(started.elapsed());
        }
        thread::sleep(Duration::from_millis(20));
    }
    None
}

/// It runs on the hub, whose resolv.conf is a Pod's and names the test's CoreDNS.
fn register(member: usize, host: Host, kubeconfig: &Path) {
    let process = Process::spawn(
        dns::slicedns_command()
            .args(["register", &etcd::member_name(member), "--timeout=30s", "--kubeconfig"])
            .arg(kubeconfig)
            .env("POD_IP", host.address().to_string()),
    );
    // If it times out, so has the scene.
    wait::within(LIMIT * 2, "register to end", || process.exit_status().ok_or("it is running"));
}
