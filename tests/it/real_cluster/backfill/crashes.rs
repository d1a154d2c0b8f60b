//! Replicas that are killed, beside a throttled controller.

use std::collections::BTreeSet;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::plane::{ACTIVE, BACKFILL, OVERDUE, Plane, WRITES, spawn, writes};
use crate::support::cluster::Cluster;
use crate::support::objects::CONTROLLER;
use crate::support::slicedns::Slicedns;
use crate::support::wait;

const FLAGS: &str = "--service api-* --grace 1s --rate 10";
const SERVICES: usize = 30;

/// Takes out the one that writes.
#[track_caller]
fn take_leader(replicas: &mut Vec<Slicedns>) -> Slicedns {
    let is_active = |replica: &Slicedns| replica.metric(ACTIVE, &[]) == Some(1.0);
    let index = wait::within(Duration::from_secs(20), "a replica to take over", || {
        std::thread::sleep(Duration::from_millis(50));
        replicas.iter().position(is_active).ok_or("none is active")
    });
    replicas.swap_remove(index)
}

/// Every live address is published, and backfill publishes no other.
#[track_caller]
fn await_convergence(plane: &Plane, pods: &[Value]) {
    let address = |pod: &Value| pod["status"]["podIP"].as_str().unwrap().to_owned();
    let live: BTreeSet<String> = pods.iter().map(address).collect();
    wait::until("the slices to match the Pods", || {
        let ours = plane.addresses(BACKFILL);
        let theirs = plane.addresses(CONTROLLER);
        let is_missing = |address: &&String| !ours.contains(address) && !theirs.contains(address);
        let missing: Vec<_> = live.iter().filter(is_missing).collect();
        let dead: Vec<_> = ours.iter().filter(|address| !live.contains(*address)).collect();
        if missing.is_empty() && dead.is_empty() {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
        Err(format!("missing: {missing:?}, dead: {dead:?}"))
    });
}

#[test]
#[ignore = "needs a control plane and CoreDNS: run scripts/test"]
fn killed_replicas_converge_and_leave_no_slice_of_a_deleted_pod() {
    let cluster = Cluster::start();
    let plane = Plane::new(&cluster, "hcp");
    let throttle = ["--kube-api-qps=0.3", "--kube-api-burst=3"];
    let controller = cluster.start_controllers_with(&["endpointslice-controller"], &throttle);
    let new_pod = |service: usize, round: usize| {
        let address = format!("10.1.{round}.{service}");
        plane.pod(&format!("api-{service}"), &format!("api-{service}-{round}"), &address)
    };
    let mut replicas = vec![plane.backfill(None, FLAGS), plane.backfill(None, FLAGS)];
    let mut pods = Vec::new();
    for service in 0..SERVICES {
        plane.service(&format!("api-{service}"));
        pods.push(new_pod(service, 0));
    }

    let mut random = fastrand::Rng::with_seed(1);
    for round in 1..=2 {
        let leader = take_leader(&mut replicas);
        leader.await_metric(WRITES, &[], f64::from(random.u8(2..8))..);
        leader.process.signal(Signal::SIGKILL);
        for service in random.choose_multiple(0..SERVICES, 10) {
            plane.remove(&pods[service]);
            pods[service] = new_pod(service, round);
        }
        // One more dies as it starts.
        let starting = spawn(plane.command(None, FLAGS));
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
        drop(starting);
        replicas.push(plane.backfill(None, FLAGS));
    }
    let leader = take_leader(&mut replicas);
    await_convergence(&plane, &pods);
    assert!(!plane.addresses(CONTROLLER).is_empty(), "the controller never ran");
    drop(controller);

    // A new process finds everything right, so its only write is for the one new Pod.
    await_convergence(&plane, &pods);
    leader.await_metric(OVERDUE, &[], ..1.0);
    drop(replicas);
    leader.process.signal(Signal::SIGTERM);
    assert!(leader.process.finish().status.success());
    let restarted = plane.backfill(None, FLAGS);
    pods.push(new_pod(0, 9));
    await_convergence(&plane, &pods);
    restarted.await_metric(WRITES, &[], 1.0..);
    assert_eq!(writes(&restarted), 1.0);
    drop(restarted);

    let _collector = cluster.start_controllers(&["garbage-collector-controller"]);
    let mut others = plane.addresses(BACKFILL);
    others.retain(|address| address != "10.1.9.0");
    plane.remove(&pods[SERVICES]);
    plane.await_addresses(BACKFILL, &others);
}
