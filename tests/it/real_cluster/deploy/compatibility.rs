//! The values of chart 0.1.0, given to this chart.

use std::path::Path;

use serde_json::{Value, json};

use super::{arguments, helm_template, named, objects, output};
use crate::compatibility::{fixture, fixture_path, losses};
use crate::support::shipped;

fn chart_with(values: &Path, settings: &[&str]) -> String {
    output(helm_template("slicedns", "dns", settings).arg("--values").arg(values))
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_copy_of_the_released_defaults_keeps_its_services_and_its_pods() {
    let arguments = arguments(&chart_with(&fixture_path("default-values.yaml"), &[]));
    let is_scope = |flag: &&String| flag.starts_with("--service") || flag.starts_with("--pod-");
    let scope: Vec<&String> = arguments.iter().filter(is_scope).collect();
    assert_eq!(scope, ["--service=etcd-discovery", "--pod-selector=app=etcd"]);
}

/// CHANGELOG.md has the two differences: the Service's selector, and the NetworkPolicy's ports.
#[test]
#[ignore = "needs helm: run scripts/test"]
fn released_values_render_all_that_they_did() {
    let values = shipped("tests/it/compatibility/inputs/values.yaml");
    let manifest = chart_with(&values, &["service.selectorless=false"]);
    let released = objects(&fixture("manifest.yaml"));
    assert!(!released.is_empty());
    for mut old in released {
        if old["kind"] == "NetworkPolicy" {
            number_the_ports(&mut old);
        }
        if old["kind"] == "PrometheusRule" {
            drop_the_wording(&mut old);
        }
        let kind = old["kind"].as_str().unwrap();
        let new = named(&manifest, kind, old["metadata"]["name"].as_str().unwrap());
        assert_eq!(losses(kind, &old, &new), [""; 0]);
    }
}

/// An alert keeps its name, labels, wait and link. alerts.yaml shows that it still fires for its fault.
fn drop_the_wording(rules: &mut Value) {
    for rule in rules["spec"]["groups"][0]["rules"].as_array_mut().unwrap() {
        rule.as_object_mut().unwrap().remove("expr");
        rule["annotations"].as_object_mut().unwrap().remove("summary");
    }
}

fn number_the_ports(policy: &mut Value) {
    let numbers = json!({ "dns": 9053, "dns-tcp": 9053, "admin": 9253 });
    for rule in policy["spec"]["ingress"].as_array_mut().unwrap() {
        for port in rule["ports"].as_array_mut().unwrap() {
            port["port"] = numbers[port["port"].as_str().unwrap()].clone();
        }
    }
}
