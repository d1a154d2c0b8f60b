//! Upgrades from the released charts, which come from the repository's history.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::release::Release;
use super::{arguments, named, objects, output};
use crate::compatibility::losses;
use crate::support::cluster::Cluster;
use crate::support::objects::namespace;
use crate::support::process::run;
use crate::support::{programs, shipped};

struct Released {
    commit: &'static str,
    /// Files that set its values, as a user would have stored them.
    stored: &'static [&'static str],
    /// Turns off what CHANGELOG.md says has been on by default since.
    as_before: &'static str,
}

const RELEASES: [Released; 2] = [
    Released {
        commit: "d04dfda",
        stored: &["values.yaml"],
        as_before: "--set=service.selectorless=false",
    },
    Released {
        commit: "3b7d5ef",
        stored: &["values.yaml", "values-0.2.0.yaml"],
        as_before: "--set=standby.keep=false",
    },
];

#[test]
#[ignore = "needs a control plane and helm: run scripts/test"]
fn released_values_keep_their_effect_and_only_reuse_values_is_refused() {
    let cluster = Cluster::shared();
    let chart = shipped("deploy/helm/slicedns");
    for Released { commit, stored, as_before } in RELEASES {
        let folder = TempDir::new().unwrap();
        let old_chart = chart_at(commit, folder.path());

        let inputs = shipped("tests/it/compatibility/inputs");
        let stored: Vec<_> = stored.iter().map(|name| inputs.join(name)).collect();
        let manifest = output(template(&chart, &stored).arg(as_before));
        expect_no_loss(&output(&mut template(&old_chart, &stored)), &manifest);

        // A copy of the old defaults, as `helm show values` gives one.
        let copy = output(&mut template(&chart, &[old_chart.join("values.yaml")]));
        assert_eq!(arguments(&copy), arguments(&output(&mut template(&old_chart, &[]))));

        let name = format!("chart-{commit}");
        cluster.create(namespace(&name));
        let release = Release { cluster: &cluster, namespace: &name };
        output(release.helm("install").arg(&old_chart).arg("--set=replicas=4"));
        let refused = run(release.helm("upgrade").arg(&chart).arg("--reuse-values"));
        assert!(refused.stderr.contains("upgrade with --reset-then-reuse-values"), "{refused:?}");
        release.install(&["--reset-then-reuse-values"]);
        assert_eq!(release.deployment("slicedns")["spec"]["replicas"], 4);
    }
}

fn chart_at(commit: &str, folder: &Path) -> PathBuf {
    let archive = folder.join("chart.tar");
    let mut git = Command::new("git");
    git.current_dir(shipped("")).args(["-c", "safe.directory=*", "archive", "--output"]);
    output(git.arg(&archive).args([commit, "deploy/helm"]));
    output(Command::new("tar").current_dir(folder).arg("-xf").arg(archive));
    folder.join("deploy/helm/slicedns")
}

fn template(chart: &Path, values: &[PathBuf]) -> Command {
    let mut helm = programs::command("helm");
    helm.args(["template", "slicedns", "--kubeconfig=/dev/null", "--namespace=dns"]);
    helm.arg("--no-hooks").arg(chart);
    helm.args(values.iter().map(|file| format!("--values={}", file.display())));
    helm
}

/// Every object of the old manifest is in the new one, with all that the values gave it.
fn expect_no_loss(old_manifest: &str, manifest: &str) {
    for mut old in objects(old_manifest) {
        let kind = old["kind"].as_str().unwrap().to_owned();
        let new = named(manifest, &kind, old["metadata"]["name"].as_str().unwrap());
        match kind.as_str() {
            "NetworkPolicy" => number_the_ports(&mut old),
            "PrometheusRule" => drop_the_wording(&mut old),
            // Chart 0.2.0 had one to check the image's version.
            "Deployment" => {
                old["spec"]["template"]["spec"].as_object_mut().unwrap().remove("initContainers");
            }
            _ => {}
        }
        assert_eq!(losses(&kind, &old, &new), [""; 0]);
    }
}

/// An alert keeps its name, labels, wait and link. alerts.yaml shows that it still fires for its fault.
fn drop_the_wording(rules: &mut Value) {
    for rule in rules["spec"]["groups"][0]["rules"].as_array_mut().unwrap() {
        rule.as_object_mut().unwrap().remove("expr");
        rule["annotations"].as_object_mut().unwrap().remove("summary");
    }
}

/// Chart 0.1.0 gave them by name.
fn number_the_ports(policy: &mut Value) {
    let numbers = json!({ "dns": 9053, "dns-tcp": 9053, "admin": 9253 });
    for rule in policy["spec"]["ingress"].as_array_mut().unwrap() {
        for port in rule["ports"].as_array_mut().unwrap() {
            if let Some(name) = port["port"].as_str() {
                port["port"] = numbers[name].clone();
            }
        }
    }
}
