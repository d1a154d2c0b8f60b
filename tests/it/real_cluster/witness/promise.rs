//! Doubt never takes an answer away: the cases in which that is hardest, with the chart's flags.
//!
//! Every replica here sees every test's planes, so each test has addresses of its own.

use std::cell::Cell;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::scene::{LAG_MEMBERS, PODS, STALENESS};
use crate::support::cluster::Cluster;
use crate::support::dns::while_asking;
use crate::support::etcd_plane::{self, CLIENT, DISCOVERY, own_slice};
use crate::support::http_relay::{Fault, Gate, HttpRelay, Request, Verb};
use crate::support::objects::{self, Pod, Service, Slice};
use crate::support::slicedns::Slicedns;
use crate::support::{chart, wait};

const WATCHED: [&str; 3] = ["services", "endpointslices", "pods"];

/// Not `Cluster::shared`, where the chart's patterns would take in other tests' Services.
fn shared_cluster() -> Arc<Cluster> {
    static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(chart::cluster()));
    *shared = Arc::downgrade(&cluster);
    cluster
}

struct Plane {
    cluster: Arc<Cluster>,
    namespace: String,
    markers: Cell<u8>,
}

impl Plane {
    fn new(namespace: &str) -> Self {
        Self::on(shared_cluster(), namespace)
    }

    fn on(cluster: Arc<Cluster>, namespace: &str) -> Self {
        etcd_plane::create(&cluster, namespace);
        Self { cluster, namespace: namespace.into(), markers: Cell::new(0) }
    }

    fn replica(&self) -> Slicedns {
        chart::replica(&self.cluster.reader_kubeconfig())
    }

    /// Returns once the long watches are open, so that a later rule spares them.
    fn replica_behind(&self, relay: &HttpRelay) -> Slicedns {
        let replica = chart::replica(&relay.kubeconfig);
        for resource in WATCHED {
            relay.wait_for(1, |request| request.is(Verb::Watch, resource));
        }
        replica
    }

    fn create_pod(&self, name: &str) -> Value {
        self.cluster.create(etcd_plane::pod(&self.namespace, DISCOVERY, name))
    }

    fn make_ready(&self, pod: &Value, address: &str) -> Value {
        self.cluster.patch_status(pod, Pod::status("Running", &[address]))
    }

    /// Ready Pods, from `etcd-0` on.
    fn start_pods(&self, addresses: &[impl AsRef<str>]) -> Vec<Value> {
        let start = |(number, address)| {
            self.make_ready(&self.create_pod(&format!("etcd-{number}")), address)
        };
        addresses.iter().map(AsRef::as_ref).enumerate().map(start).collect()
    }

    /// The same, with their own slices and the controller's slice of `etcd-discovery`.
    fn start_members(&self, addresses: &[impl AsRef<str>]) -> Vec<Value> {
        let pods = self.start_pods(addresses);
        for pod in &pods {
            self.cluster.create(own_slice(pod, address_of(pod)));
        }
        self.cluster.create(self.controller_slice(DISCOVERY, &pods));
        pods
    }

    fn controller_slice(&self, service: &str, pods: &[Value]) -> Slice {
        let (port, number) = if service == CLIENT { ("client", 2379) } else { ("peer", 2380) };
        let empty = Slice::controller(&self.namespace, service, "abc").port(port, "TCP", number);
        pods.iter().fold(empty, |slice, pod| {
            let hostname = pod["spec"]["hostname"].as_str().unwrap();
            if pod["spec"]["subdomain"] == service {
                slice.member(hostname, address_of(pod)).of_pod(pod)
            } else {
                slice.address(address_of(pod)).of_pod(pod)
            }
        })
    }

    fn name(&self, relative: &str) -> String {
        etcd_plane::name(relative, &self.namespace)
    }

    fn member(&self, number: usize) -> String {
        self.name(&format!("etcd-{number}.{DISCOVERY}"))
    }

    /// Waits until the replica has every slice written so far, by writing one more.
    #[track_caller]
    fn await_slices(&self, replica: &Slicedns) {
        let hostname = format!("marker-{}", self.markers.replace(self.markers.get() + 1));
        let marker = Slice::hand_made(&self.namespace, CLIENT, &hostname);
        self.cluster.create(marker.member(&hostname, "10.20.255.1"));
        await_address(replica, &self.name(&format!("{hostname}.{CLIENT}")), "10.20.255.1");
    }
}

fn address_of(pod: &Value) -> &str {
    pod["status"]["podIP"].as_str().unwrap()
}

/// The data of the answer's records in their order, or the one word that stands for none.
fn ask(replica: &Slicedns, question: &str) -> Vec<String> {
    let reply = replica.udp().ask(question);
    let data: Vec<_> = reply.message.answers.iter().map(|r| r.data.to_string()).collect();
    if data.is_empty() { vec![reply.to_string()] } else { data }
}

#[track_caller]
fn await_address(replica: &Slicedns, name: &str, address: &str) {
    replica.udp().eventually(&format!("{name} A"), &format!("{name} 5 IN A {address}"));
}

fn refuse_new_requests(relay: &HttpRelay) {
    relay.inject(|_| Some(Fault::RetryAfter(429, 1)));
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn losing_one_services_slice_under_429s_leaves_the_others_names() {
    let plane = Plane::new("lost-slice");
    // One member has both slices, one the controller's, and one only its Pod.
    let pods = plane.start_pods(&["10.20.1.1", "10.20.1.2", "10.20.1.3"]);
    plane.cluster.create(own_slice(&pods[0], "10.20.1.1"));
    plane.cluster.create(plane.controller_slice(DISCOVERY, &pods[..2]));
    let client_slice = plane.cluster.create(plane.controller_slice(CLIENT, &pods));
    let relay = HttpRelay::start(&plane.cluster);
    let replica = plane.replica_behind(&relay);

    refuse_new_requests(&relay);
    plane.cluster.delete(&client_slice);
    plane.await_slices(&replica);
    for (number, address) in pods.iter().map(address_of).enumerate() {
        assert_eq!(ask(&replica, &format!("{} A", plane.member(number))), [address]);
        assert_eq!(ask(&replica, &format!("{address} PTR")), [plane.member(number)]);
    }
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_plane_that_starts_under_429s_has_all_its_answers() {
    let earlier = Plane::new("before-429s");
    let relay = HttpRelay::start(&earlier.cluster);
    let replica = earlier.replica_behind(&relay);

    refuse_new_requests(&relay);
    let plane = Plane::new("during-429s");
    // The controller is refused too, so it has written nothing yet.
    let pods = plane.start_pods(&["10.20.2.1", "10.20.2.2", "10.20.2.3"]);
    for pod in &pods {
        plane.cluster.create(own_slice(pod, address_of(pod)));
    }
    for (number, address) in pods.iter().map(address_of).enumerate() {
        let member = plane.member(number);
        await_address(&replica, &member, address);
        replica.udp().expect(&format!("{member} AAAA"), "NODATA");
        assert_eq!(ask(&replica, &format!("{address} PTR")), [member]);
    }
    for service in [DISCOVERY, CLIENT].map(|service| plane.name(service)) {
        let records = pods.iter().map(|pod| format!("{service} 5 IN A {}\n", address_of(pod)));
        replica.udp().eventually(&format!("{service} A"), &records.collect::<String>());
    }
    replica.udp().expect(&format!("{} A", plane.member(3)), "NXDOMAIN");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn over_a_minute_of_429s_changes_neither_a_denial_nor_the_lag() {
    // The lag is counted over all planes, so no other test's may be there.
    let plane = Plane::on(Arc::new(chart::cluster()), "long-429s");
    let pods = plane.start_members(&["10.20.3.1", "10.20.3.2"]);
    plane.cluster.create(plane.controller_slice(CLIENT, &pods));
    let relay = HttpRelay::start(&plane.cluster);
    let replica = plane.replica_behind(&relay);
    let deleted = format!("{} A", plane.member(0));
    plane.cluster.delete(&pods[0]);
    replica.udp().eventually(&deleted, "NXDOMAIN");
    replica.await_metric(LAG_MEMBERS, &[], 1.0..);

    refuse_new_requests(&relay);
    wait::within(Duration::from_secs(150), "70 s with no proof that the Pods are current", || {
        replica.udp().expect(&deleted, "NXDOMAIN");
        assert!(replica.metric(LAG_MEMBERS, &[]) >= Some(1.0));
        let staleness = replica.metric(STALENESS, PODS).unwrap();
        if staleness > 70.0 { Ok(()) } else { Err(staleness) }
    });
    assert!(replica.metric("slicedns_controller_lag_seconds", &[]) > Some(60.0));
    assert_eq!(ask(&replica, &format!("{} A", plane.member(1))), ["10.20.3.2"]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_controller_that_replays_unseen_pods_in_60_planes_hides_no_live_address() {
    let planes: Vec<_> = (0..60).map(|index| Plane::new(&format!("replayed-{index}"))).collect();
    let mut live = Vec::new();
    let mut replays = Vec::new();
    for (index, plane) in planes.iter().enumerate() {
        let addresses = [1, 2, 3].map(|host| format!("10.21.{index}.{host}"));
        let mut pods = plane.start_members(&addresses);
        for (number, (pod, address)) in pods.iter_mut().zip(addresses).enumerate() {
            pod["metadata"]["uid"] =
                json!(format!("00000000-0000-4000-8000-{index:06}{number:06}"));
            pod["status"]["podIP"] = json!(address.replace("10.21.", "10.22."));
            live.push((format!("{} A", plane.member(number)), address));
        }
        replays.push(plane.controller_slice(DISCOVERY, &pods));
    }
    let relay = HttpRelay::start(&planes[0].cluster);
    let replica = planes[0].replica_behind(&relay);
    let count_with_dead_addresses = || {
        let answers = live.iter().map(|(question, address)| {
            let answer = ask(&replica, question);
            assert!(answer.contains(address), "{question} gave {answer:?}, without {address}");
            answer
        });
        answers.filter(|answer| answer.len() > 1).count()
    };

    // With the reads held back, every plane is in doubt at once, however fast the machine is.
    let reads = Gate::held();
    let gate = Fault::Gate(reads.clone());
    relay.inject(move |request| request.is(Verb::Check, "pods").then(|| gate.clone()));
    for slice in replays {
        planes[0].cluster.replace(slice);
    }
    planes[0].await_slices(&replica);
    count_with_dead_addresses();
    reads.release();
    wait::until("the dead addresses to go", || match count_with_dead_addresses() {
        0 => Ok(()),
        members => Err(format!("{members} members have one")),
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_late_own_slice_does_not_undo_a_move_that_a_read_has_shown() {
    let plane = Plane::new("moved");
    let pod = plane.create_pod("etcd-0");
    let relay = HttpRelay::start(&plane.cluster);
    let pod_watch = Gate::default();
    let gate = Fault::Gate(pod_watch.clone());
    relay.inject(move |request| request.is(Verb::Watch, "pods").then(|| gate.clone()));
    let replica = plane.replica_behind(&relay);

    pod_watch.hold();
    plane.make_ready(&pod, "10.20.5.1");
    let moved = plane.make_ready(&pod, "10.20.5.2");
    plane.cluster.create(plane.controller_slice(DISCOVERY, &[moved]));
    // This Service has no slice, so only a read can give it the new address.
    await_address(&replica, &plane.name(CLIENT), "10.20.5.2");
    plane.cluster.create(own_slice(&pod, "10.20.5.1"));
    plane.await_slices(&replica);

    let member = plane.member(0);
    await_address(&replica, &member, "10.20.5.2");
    let record = format!("{member} 5 IN A 10.20.5.2");
    while_asking(&[replica.udp()], &format!("{member} A"), &record, || {
        pod_watch.release();
        plane.make_ready(&plane.create_pod("etcd-1"), "10.20.5.3");
        await_address(&replica, &plane.member(1), "10.20.5.3");
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_ready_holder_leads_the_ptr_before_a_newer_unready_one() {
    let (heir, former) = (Plane::new("heir"), Plane::new("former"));
    let older = heir.create_pod("etcd-0");
    // A Pod's age is in whole seconds.
    let second = Timestamp::now().as_second();
    wait::until("the next second", || {
        (Timestamp::now().as_second() > second).then_some(()).ok_or(second)
    });
    let newer = former.create_pod("etcd-0");
    former.cluster.patch_status(&newer, Pod::status("Pending", &["10.20.6.1"]));
    let replica = heir.replica();

    heir.make_ready(&older, "10.20.6.1");
    await_address(&replica, &heir.member(0), "10.20.6.1");
    wait::until("both names, with the Ready Pod's first", || {
        let names = ask(&replica, "10.20.6.1 PTR");
        if names == [heir.member(0), former.member(0)] { Ok(()) } else { Err(names.join(" ")) }
    });
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_holder_leads_the_ptr_before_the_own_slice_of_a_pod_with_no_address() {
    let (holder, claimant) = (Plane::new("holder"), Plane::new("claimant"));
    holder.start_members(&["10.20.7.1"]);
    let pod = claimant.create_pod("etcd-0");
    let replica = holder.replica();

    claimant.cluster.create(own_slice(&pod, "10.20.7.1"));
    claimant.await_slices(&replica);
    assert_eq!(ask(&replica, "10.20.7.1 PTR"), [holder.member(0), claimant.member(0)]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn the_ptr_of_a_pod_named_in_an_unserved_service_is_left_to_stock() {
    let plane = Plane::new("named-elsewhere");
    let peers = Service::headless(&plane.namespace, "peers");
    plane.cluster.create(peers.spec("selector", json!({ "app": "etcd" })));
    let pod = plane.cluster.create(etcd_plane::pod(&plane.namespace, "peers", "etcd-0"));
    let pods = [plane.make_ready(&pod, "10.20.8.1")];
    for service in ["peers", CLIENT] {
        plane.cluster.create(plane.controller_slice(service, &pods));
    }

    let replica = plane.replica();
    await_address(&replica, &plane.name(CLIENT), "10.20.8.1");
    replica.udp().expect("10.20.8.1 PTR", "REFUSED");
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_selectorless_services_slice_on_a_secondary_network_stands() {
    let cluster = shared_cluster();
    cluster.create(objects::namespace("other-team"));
    cluster.create(Service::headless("other-team", CLIENT));
    let pod = cluster.create(etcd_plane::pod("other-team", CLIENT, "etcd-0"));
    let pod = cluster.patch_status(&pod, Pod::status("Running", &["10.20.9.1"]));
    let slice = Slice::hand_made("other-team", CLIENT, "storage").member("etcd-0", "192.168.9.1");
    cluster.create(slice.of_pod(&pod));
    let replica = chart::replica(&cluster.reader_kubeconfig());
    let member = etcd_plane::name("etcd-0.etcd-client", "other-team");
    await_address(&replica, &member, "192.168.9.1");

    // A later change of the Pod doesn't refute it. The plane's name shows when that has arrived.
    cluster.patch_status(&pod, Pod::status("Running", &["10.20.9.2"]));
    let plane = Plane::new("beside-other-team");
    plane.start_pods(&["10.20.9.3"]);
    await_address(&replica, &plane.member(0), "10.20.9.3");
    assert_eq!(ask(&replica, &format!("{member} A")), ["192.168.9.1"]);
    assert_eq!(ask(&replica, "192.168.9.1 PTR"), [member]);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_port_added_after_the_own_slices_has_srv_records() {
    let plane = Plane::new("new-port");
    let pods = plane.start_members(&["10.20.10.1", "10.20.10.2"]);
    let replica = plane.replica();

    let ports = json!([{ "name": "peer", "port": 2380 }, { "name": "metrics", "port": 2381 }]);
    let service = Service::headless(&plane.namespace, DISCOVERY).into();
    plane.cluster.patch(&service, json!({ "spec": { "ports": ports } }));
    let name = plane.name(&format!("_metrics._tcp.{DISCOVERY}"));
    let records =
        [0, 1].map(|number| format!("{name} 5 IN SRV 0 50 2381 {}\n", plane.member(number)));
    replica.udp().eventually(&format!("{name} SRV"), &records.concat());

    plane.cluster.replace(plane.controller_slice(DISCOVERY, &pods).port("metrics", "TCP", 2381));
    plane.await_slices(&replica);
    replica.udp().expect(&format!("{name} SRV"), &records.concat());
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_probe_that_gets_410_leaves_the_long_watch_open() {
    let plane = Plane::new("expired-probe");
    let relay = HttpRelay::start(&plane.cluster);
    let replica = plane.replica_behind(&relay);
    let starts_over = |request: &Request| request.verb != Verb::Check && !request.is_probe();
    let at_the_start = relay.requests(starts_over).len();

    relay.inject(|request| request.is_probe().then_some(Fault::ErrorEvent(410)));
    // A second probe shows that the replica has dealt with the first one's failure.
    for resource in WATCHED {
        relay.wait_for(2, |request| request.resource == resource && request.fault.is_some());
    }
    plane.start_pods(&["10.20.11.1"]);
    await_address(&replica, &plane.member(0), "10.20.11.1");
    plane.await_slices(&replica);
    let later = relay.requests(starts_over).split_off(at_the_start);
    assert!(later.is_empty(), "{later:#?}");
}
