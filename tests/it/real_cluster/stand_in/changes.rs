//! Writes a plane to the cluster, and changes its Pods at random.

use fastrand::Rng;

use super::objects::{Plane, Pod, one_in, pick, random_labels};
use super::stage::Stage;
use crate::support::objects::namespace;

const CHANGES_IN_A_PLANE: usize = 7;

#[derive(Clone, Copy, Debug)]
enum Change {
    Add,
    Delete,
    Replace,
    /// A Pod of another name takes over the addresses.
    HandOver,
    Move,
    FlipReadiness,
    Terminate,
    Finish,
    Relabel,
    /// It loses the label of `--pod-selector`, and then turns unready.
    LeaveSelector,
}

const CHANGES: [Change; 12] = [
    Change::Add,
    Change::Delete,
    Change::Replace,
    Change::HandOver,
    Change::Move,
    Change::FlipReadiness,
    Change::FlipReadiness,
    Change::Terminate,
    Change::Finish,
    Change::Relabel,
    Change::Relabel,
    Change::LeaveSelector,
];

pub fn create(stage: &Stage, plane: &Plane) {
    stage.cluster.create(namespace(&plane.name));
    create_services(stage, plane, false);
    for pod in &plane.pods {
        start(stage, &plane.name, pod);
    }
}

/// Returns what it did, for the report of a failure.
pub fn change(stage: &Stage, plane: &mut Plane, rng: &mut Rng) -> Vec<String> {
    let mut history = Vec::new();
    let mut changed = Vec::new();
    for step in 0..CHANGES_IN_A_PLANE {
        let index = rng.usize(..plane.pods.len());
        let pod = &plane.pods[index];
        // Only an unchanged Pod may leave, so an even chance would leave some seeds with none.
        let leaves = step == 0 && one_in(rng, 2);
        let change = if leaves { Change::LeaveSelector } else { pick(rng, &CHANGES) };
        let is_possible = match change {
            Change::Add => true,
            Change::Delete => plane.pods.len() > 1,
            Change::Replace | Change::HandOver => true,
            // So that the controller's endpoint differs from the Pod in readiness alone.
            Change::LeaveSelector => {
                !changed.contains(&pod.name) && plane.twins_of(pod).next().is_none()
            }
            _ => !pod.has_finished(),
        };
        if is_possible && pod.is_watched {
            history.push(format!("{change:?} {pod:?}"));
            changed.push(pod.name.clone());
            let new_name = format!("new-{step}");
            changed.push(new_name.clone());
            apply(stage, plane, rng, change, index, new_name);
        }
    }
    create_services(stage, plane, true);
    history
}

fn apply(
    stage: &Stage,
    plane: &mut Plane,
    rng: &mut Rng,
    change: Change,
    index: usize,
    new_name: String,
) {
    let cluster = &stage.cluster;
    let mut pod = plane.pods.remove(index);
    let object = pod.json(&plane.name);
    match change {
        Change::Add => {
            plane.pods.push(pod);
            pod = plane.random_pod(rng, new_name);
            start(stage, &plane.name, &pod);
        }
        Change::Delete => return stage.remove(&object),
        Change::Replace => {
            stage.remove(&object);
            pod = plane.random_pod(rng, pod.name);
            start(stage, &plane.name, &pod);
        }
        Change::HandOver => {
            stage.remove(&object);
            let addresses = pod.addresses;
            pod = plane.random_pod(rng, new_name);
            pod.addresses = addresses;
            start(stage, &plane.name, &pod);
        }
        Change::Move => {
            pod.addresses = plane.new_addresses(rng);
            cluster.patch_status(&object, pod.status());
        }
        Change::FlipReadiness => {
            pod.phase = "Running";
            pod.is_ready = !pod.is_ready;
            cluster.patch_status(&object, pod.status());
        }
        Change::Terminate => {
            // With no kubelet to confirm it, a Pod on a Node stays terminating.
            pod.is_terminating = true;
            cluster.delete(&object);
        }
        Change::Finish => {
            pod.phase = if one_in(rng, 2) { "Succeeded" } else { "Failed" };
            pod.is_ready = false;
            cluster.patch_status(&object, pod.status());
        }
        Change::Relabel => {
            pod.labels = random_labels(rng);
            cluster.patch(&object, pod.label_patch());
        }
        Change::LeaveSelector => {
            pod.is_watched = false;
            pod.is_ready = false;
            cluster.patch(&object, pod.label_patch());
            cluster.patch_status(&object, pod.status());
        }
    }
    plane.pods.push(pod);
}

fn create_services(stage: &Stage, plane: &Plane, late: bool) {
    for service in plane.services.iter().filter(|service| service.is_late == late) {
        stage.cluster.create(service.json(&plane.name));
    }
}

fn start(stage: &Stage, namespace: &str, pod: &Pod) {
    let object = stage.cluster.create(pod.json(namespace));
    stage.cluster.patch_status(&object, pod.status());
}
