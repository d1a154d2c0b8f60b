//! What `slicedns wiring openshift --standby` prints. CoreDNS runs it in `real_cluster/openshift`.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixtures::save;
use crate::support::process::{Finished, run};
use crate::support::slicedns::command;

const CURRENT: &str = "\
# As saved by hand.
apiVersion: operator.openshift.io/v1
kind: DNS
spec:
  servers:
  - name: corp
    zones: [corp.example]
    forwardPlugin: {upstreams: ['192.0.2.1:5353']}
  - name: slicedns
    zones: [svc.cluster.local]
";

fn wiring(flags: &[&str], current: &str) -> Finished {
    let dir = TempDir::new().unwrap();
    run(command()
        .args(["wiring", "openshift", "--server=172.30.0.53", "--standby=172.30.0.54", "--current"])
        .arg(save(dir.path(), "dns.yaml", current))
        .args(flags))
}

#[test]
fn one_entry_has_slicedns_twice_then_the_standby_and_the_owners_entries_stay() {
    let corp = json!({
        "name": "corp", "zones": ["corp.example"], "forwardPlugin": {"upstreams": ["192.0.2.1:5353"]},
    });
    let upstreams = ["172.30.0.53:53", "172.30.0.53:53", "172.30.0.54:53"];
    let forward = json!({"policy": "Sequential", "upstreams": upstreams});
    let as_windows_saves_it = format!("\u{feff}---\n{CURRENT}---\n").replace('\n', "\r\n");
    for (flags, zones) in [
        (&[][..], json!(["svc.cluster.local", "in-addr.arpa", "ip6.arpa"])),
        (&["--pod-cidr=10.128.0.0/16"], json!(["svc.cluster.local", "128.10.in-addr.arpa"])),
    ] {
        let ours = json!({"name": "slicedns", "zones": zones, "forwardPlugin": forward});
        let cache = json!({"positiveTTL": "1s", "negativeTTL": "1s"});
        for current in [CURRENT, &as_windows_saves_it] {
            let printed = wiring(flags, current);
            let patch: Value = serde_saphyr::from_str(&printed.stdout).unwrap();
            assert_eq!(patch, json!({"spec": {"cache": cache, "servers": [corp, ours]}}));
            assert!(printed.stderr.contains("--fallback 172.30.0.54:53"), "{printed:?}");
        }
    }
}

#[test]
fn the_manifest_is_the_patched_object_without_what_the_cluster_wrote() {
    let current = format!(
        "{CURRENT}  logLevel: Debug\nstatus: {{clusterIP: 172.30.0.10}}\n\
         metadata: {{name: default, uid: a, resourceVersion: '7', labels: {{'on': 'no'}}}}\n"
    );
    let [patch, manifest, removal] = [&[][..], &["--manifest"], &["--manifest", "--remove"]]
        .map(|flags| serde_saphyr::from_str::<Value>(&wiring(flags, &current).stdout).unwrap());
    let mut expected = json!({
        "apiVersion": "operator.openshift.io/v1", "kind": "DNS",
        "metadata": {"name": "default", "labels": {"on": "no"}}, "spec": patch["spec"],
    });
    expected["spec"]["logLevel"] = "Debug".into();
    assert_eq!(manifest, expected);
    expected["spec"] = json!({"logLevel": "Debug", "servers": [patch["spec"]["servers"][0]]});
    assert_eq!(removal, expected);
}

#[test]
fn another_object_or_a_zone_that_is_taken_is_refused() {
    for (current, cause) in [
        (CURRENT.replace("operator.openshift", "config.openshift"), "oc get dns.operator/default"),
        (CURRENT.replace("corp.example", "In-Addr.arpa."), "already has the zone in-addr.arpa"),
        (format!("{CURRENT}status: {{clusterIP: 172.30.0.54}}"), "which would loop"),
    ] {
        let end = wiring(&[], &current);
        assert!(end.status.code() == Some(2) && end.stderr.contains(cause), "{end:?}");
    }
}
