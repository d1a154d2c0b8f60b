//! `serve` as the chart runs it by default.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::shipped;
use super::slicedns::{self, Slicedns};

/// A cluster whose reader may also list and watch Pods, as the chart's account may.
pub fn cluster() -> Cluster {
    let cluster = Cluster::start();
    let mut role = cluster.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/reader");
    let rule = json!({ "apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"] });
    role["rules"].as_array_mut().expect("the reader's rules").push(rule);
    cluster.replace(role);
    cluster.wait_until_allowed("reader", &json!({ "verb": "list", "resource": "pods" }));
    cluster
}

/// A replica with the flags that the chart's default values give, but on free ports.
pub fn replica(kubeconfig: &Path) -> Slicedns {
    let values = fs::read_to_string(shipped("deploy/helm/slicedns/values.yaml"));
    let values: Value = serde_saphyr::from_str(&values.expect("read the values")).expect("YAML");
    let text = |value: &Value| value.as_str().expect("a string").to_owned();
    let services = values["services"].as_array().expect("a list of Services");
    Slicedns::start(
        slicedns::serve()
            .arg(format!("--kubeconfig={}", kubeconfig.display()))
            .arg(format!("--zone={}", text(&values["zone"])))
            .args(services.iter().map(|service| format!("--service={}", text(service))))
            .arg(format!("--pod-selector={}", text(&values["podSelector"])))
            .arg(format!("--workers={}", values["workers"]))
            .arg(format!("--lameduck={}s", values["lameduck"])),
    )
}
