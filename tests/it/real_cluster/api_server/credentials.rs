//! Real service accounts, with roles that fall short and tokens that are revoked.

use std::fs;

use serde_json::{Value, json};

use super::fixture::*;
use crate::support::cluster::Cluster;
use crate::support::slicedns::Slicedns;
use crate::support::wait;

/// Creates a service account with the named ClusterRole, and returns the account and a token.
fn account(cluster: &Cluster, name: &str, role: &str) -> (Value, String) {
    let account = cluster.create(json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": { "namespace": "default", "name": name },
    }));
    cluster.bind_cluster_role(
        name,
        role,
        json!({ "kind": "ServiceAccount", "namespace": "default", "name": name }),
    );
    let token = cluster.token("default", name);
    (account, token)
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_missing_permission_is_named_and_keeps_it_unready_until_granted() {
    let role = |slice_verbs: &[&str]| {
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": { "name": "lacking" },
            "rules": [
                { "apiGroups": [""], "resources": ["services"], "verbs": ["list", "watch"] },
                { "apiGroups": ["discovery.k8s.io"], "resources": [SLICES], "verbs": slice_verbs },
            ],
        })
    };
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "lacking", &[1]);
    cluster.create(role(&["get"]));
    let (_, token) = account(&cluster, "lacking", "lacking");
    let kubeconfig = cluster.write_kubeconfig("lacking", cluster.addr, &token);
    let slicedns = Slicedns::spawn(&mut service.serve(&kubeconfig));

    for (missing, granted) in [("list", &["list"][..]), ("watch", &["list", "watch"])] {
        let advice =
            format!(r#"grant "{missing}" on "endpointslices" in API group "discovery.k8s.io""#);
        wait_until_unready_with(&slicedns, &advice);
        slicedns.process.wait_for_log(&advice);
        cluster.replace(role(granted));
    }
    service.wait_for(&slicedns, &[1], CATCH_UP);
    assert!(errors(&slicedns, "forbidden") >= 2.0);
}

#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn a_rotated_token_is_read_from_the_kubeconfig_or_its_token_file() {
    let cluster = Cluster::shared();
    let service = Headless::create(&cluster, "rotated", &[1]);
    let (old_account, old) = account(&cluster, "rotated-old", "reader");
    let (_, new) = account(&cluster, "rotated-new", "reader");
    let file = tempfile::NamedTempFile::new().unwrap();
    let write_token = |token: &str| {
        fs::write(&file, token).unwrap();
        cluster.write_kubeconfig("rotated-inline", cluster.addr, token)
    };
    let url = format!("https://{}", cluster.addr);
    let user = json!({ "tokenFile": file.path() });
    let servers = [write_token(&old), cluster.write_kubeconfig_for("rotated-file", &url, user)]
        .map(|kubeconfig| Slicedns::start(&mut service.serve(&kubeconfig)));

    cluster.delete(&old_account);
    for slicedns in &servers {
        wait_for_metric(1.0, || errors(slicedns, "unauthorized"));
        service.expect(slicedns, 1);
    }
    write_token(&new);
    cluster.create(service.slice(2));

    for slicedns in &servers {
        service.wait_for(slicedns, &[1, 2], wait::CHANGE);
        assert_eq!(relists(slicedns), 0.0);
        let log = slicedns.process.stderr();
        assert!(!log.contains(&old) && !log.contains(&new), "a token was logged");
    }
}
