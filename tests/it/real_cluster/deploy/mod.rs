//! What `deploy/` ships: the chart, the kustomize base and the examples.

mod backfill;
mod compatibility;
mod flow_schema;
mod gitops;
mod installed;
mod monitoring;
mod openshift;
mod release;
mod rendered;
mod roles;
mod selectorless;
mod standby;
mod strings;

use std::process::Command;

use serde_json::Value;

use crate::support::process::run;
use crate::support::{programs, shipped};

/// `helm template`, which contacts no cluster. Each setting is `KEY=JSON`.
fn helm_template(release: &str, namespace: &str, settings: &[&str]) -> Command {
    let mut helm = programs::command("helm");
    helm.args(["template", release]).arg(shipped("deploy/helm/slicedns"));
    helm.args(["--kubeconfig=/dev/null", "--namespace", namespace]);
    helm.args(settings.iter().map(|setting| format!("--set-json={setting}")));
    helm
}

fn chart(namespace: &str, settings: &[&str]) -> String {
    output(&mut helm_template("slicedns", namespace, settings))
}

fn base() -> String {
    output(programs::command("kustomize").arg("build").arg(shipped("deploy/base")))
}

#[track_caller]
fn output(command: &mut Command) -> String {
    let finished = run(command);
    assert!(finished.status.success(), "{command:?}: {}", finished.stderr);
    finished.stdout
}

/// The objects of a manifest, in order of kind and name. So slicedns's own is the first of a kind.
fn objects(manifest: &str) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(manifest).unwrap();
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

#[track_caller]
fn object(manifest: &str, kind: &str) -> Value {
    objects(manifest).into_iter().find(|object| object["kind"] == kind).expect(kind)
}

#[track_caller]
fn named(manifest: &str, kind: &str, name: &str) -> Value {
    let is_it = |object: &Value| object["kind"] == kind && object["metadata"]["name"] == name;
    objects(manifest).into_iter().find(is_it).expect(kind)
}

fn arguments(manifest: &str) -> Vec<String> {
    let pod = &object(manifest, "Deployment")["spec"]["template"]["spec"];
    serde_json::from_value(pod["containers"][0]["args"].clone()).unwrap()
}
