//! The commands of docs/deploy.md, run as they are written. The page's last section says what
//! stands in for what.

mod platform;
mod shell;

use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use super::release::{Release, items};
use super::standby::{outside_resolver, start_standby};
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::dns::Dns;
use crate::support::objects::{Service, Slice, namespace};
use crate::support::slicedns::{self, Slicedns};
use crate::support::{dns_relay, ports, wait};
use platform::{ClusterDns, Platform};
use shell::{Addresses, Shell, blocks};

const PLANE: &str = "clusters-demo";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/slicedns/deployments";
const OLD: &str = "10.128.0.1";
const NEW: &str = "10.128.0.2";
const FIRST_WITH_VIEWS: [u32; 3] = [1, 10, 0];
const FIRST_WITH_REVERSE_IN_VIEWS: [u32; 3] = [1, 11, 4];

#[test]
#[ignore = "needs a control plane, CoreDNS and helm: run scripts/test"]
fn each_platforms_path_hands_the_names_over_and_takes_them_back() {
    let cluster = Cluster::start();
    let _controllers = cluster.start_controllers(&[
        "deployment-controller",
        "replicaset-controller",
        "garbage-collector-controller",
    ]);
    cluster.create(namespace(PLANE));
    cluster.create(Service::headless(PLANE, "etcd-discovery"));
    cluster.create(Slice::controller(PLANE, "etcd-discovery", "a").member("etcd-0", OLD));
    cluster.create(Slice::self_registered(PLANE, "etcd-discovery", "etcd-0", NEW));

    thread::scope(|scope| {
        let reader = scope.spawn(|| {
            follow(&cluster, "CoreDNS", Platform::CoreDns);
            follow(&cluster, "AKS", Platform::Aks);
            follow(&cluster, "OpenShift", Platform::OpenShift);
        });
        while !reader.is_finished() {
            mark_pods_ready(&cluster);
            thread::sleep(Duration::from_millis(200));
        }
    });
}

fn follow(cluster: &Cluster, heading: &str, platform: Platform) {
    let [install, diff, print_wiring, apply_wiring, verify, unwire] = blocks(heading);
    let addr = ports::free();
    let cluster_dns = dns_relay::start(addr);
    let addresses =
        Addresses { replica: ports::free(), standby: ports::free(), coredns: addr, cluster_dns };
    let node_resolver = outside_resolver("192.0.2.1");
    let volume = TempDir::new().unwrap();
    let dns = ClusterDns {
        platform,
        cluster,
        addr,
        node_resolver: &node_resolver,
        volume: volume.path(),
    };
    dns.create_objects();
    let before = dns.configuration();
    let stock = dns.start();

    let mut shell = Shell::new(cluster, addresses);
    prepare(&shell);
    shell.run(&install);
    let standby = (platform == Platform::OpenShift).then(|| {
        let manifest = shell.run("helm get manifest slicedns --namespace slicedns");
        start_standby(cluster, &manifest, node_resolver.addr)
    });
    standby.iter().for_each(|standby| shell.addresses.standby = standby.addr);
    let mut replica = start_replica(cluster, &mut shell);
    let report = shell.run(&diff);
    assert!(report.contains(OLD), "{report}");
    await_member(cluster_dns, &[OLD, NEW]);
    let bypassed = shell.try_run(&verify);
    assert_eq!(bypassed.status.code(), Some(1), "{bypassed:?}");

    shell.run(&print_wiring);
    shell.run(&apply_wiring);
    drop(stock);
    let wired = dns.start();
    await_member(cluster_dns, &[NEW]);
    shell.run(&verify);

    // These are the same on every platform, and a rollout is slow.
    if platform == Platform::CoreDns {
        let [watch_one_plane, watch_every_plane] = blocks("Verify");
        let [upgrade] = blocks("Upgrade");
        let has_canary_name = || cluster.get(DEPLOYMENTS).to_string().contains("--canary-name");
        shell.run(&watch_one_plane);
        assert!(has_canary_name());
        if coredns_version() >= FIRST_WITH_VIEWS {
            shell.run(&watch_every_plane);
            assert!(!has_canary_name());
        }
        shell.run(&upgrade);
        drop(replica);
        replica = start_replica(cluster, &mut shell);
        replica.await_metric("slicedns_canary_reached", &[], 1.0..);
    }

    shell.run(&unwire);
    assert_eq!(dns.configuration(), before);
    drop(wired);
    let _stock = dns.start();
    await_member(cluster_dns, &[OLD, NEW]);
    drop(replica);

    let [scale_down, uninstall] = blocks("Roll back");
    shell.run(&scale_down);
    assert_eq!(cluster.get(&format!("{DEPLOYMENTS}/slicedns"))["spec"]["replicas"], 0);
    shell.run(&uninstall);
    assert_eq!(cluster.get(DEPLOYMENTS)["items"], json!([]));
}

fn coredns_version() -> [u32; 3] {
    let numbers: Vec<_> = CoreDns::version().split('.').map(|it| it.parse().unwrap()).collect();
    numbers.try_into().unwrap()
}

fn prepare(shell: &Shell<'_>) {
    let [build, every_plane, without_reverse, one_plane] = blocks("Prepare");
    shell.run(&build);
    shell.run(&match coredns_version() {
        version if version >= FIRST_WITH_REVERSE_IN_VIEWS => every_plane,
        version if version >= FIRST_WITH_VIEWS => every_plane + &without_reverse,
        _ => one_plane,
    });
}

/// With the installed Deployment's flags and account.
fn start_replica(cluster: &Cluster, shell: &mut Shell<'_>) -> Slicedns {
    let release = Release { cluster, namespace: "slicedns" };
    let installed = release.command_of(&release.deployment("slicedns"));
    let standby = shell.addresses.standby.to_string();
    let flags = (installed.get_args().map(|flag| flag.to_str().unwrap()))
        .filter(|flag| !flag.starts_with("--listen="))
        .map(|flag| flag.replace("172.30.0.54", &standby));
    let replica = Slicedns::start_at(shell.addresses.replica, slicedns::command().args(flags));
    shell.replica_admin = Some(replica.admin);
    replica
}

#[track_caller]
fn await_member(server: SocketAddr, expected: &[&str]) {
    let question = format!("etcd-0.etcd-discovery.{PLANE}.svc.cluster.local A");
    wait::until(&format!("the member to have {expected:?}"), || {
        let reply = Dns::udp(server).ask(&question);
        let mut found: Vec<_> =
            reply.message.answers.iter().map(|it| it.data.to_string()).collect();
        found.sort();
        if found == expected { Ok(()) } else { Err(reply.to_string()) }
    });
}

/// As a kubelet would, for `helm --wait`. They have been ready for longer than `minReadySeconds`.
fn mark_pods_ready(cluster: &Cluster) {
    let pods = "/api/v1/namespaces/slicedns/pods";
    let ready =
        json!({ "type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z" });
    let patch = json!({ "status": { "phase": "Running", "conditions": [ready] } });
    let pending = cluster.get(&format!("{pods}?fieldSelector=status.phase%3DPending"));
    for pod in items(&pending["items"]) {
        let path = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
        // A rollout may have deleted it since.
        let _ = cluster.request(http::Method::PATCH, &path, Some(&patch));
    }
}
