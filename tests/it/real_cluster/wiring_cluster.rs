//! `wiring --kubeconfig` reads a real API server, and kubectl applies what it prints.

use std::fs;

use http::Method;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::cluster::{Cluster, object_path};
use crate::support::objects::Service;
use crate::support::process::{Finished, run};
use crate::support::{programs, slicedns, wait};

const STOCK: &str = ".:53 {\n\tkubernetes fleet.example in-addr.arpa\n    import custom/*.override\n}\n\nimport custom/*.server\n";
const OPERATOR: &str = "/apis/operator.openshift.io/v1/dnses/default";

/// One cluster plays each platform in turn, since a cluster is slow to start.
#[test]
#[ignore = "needs a control plane: run scripts/test"]
fn each_platform_is_read_wired_and_unwired_with_nothing_else_lost() {
    let cluster = Cluster::start();
    let corefile = cluster.create(config_map("dns-config", json!({"Corefile": STOCK})));
    let custom = json!({"a.override": "log", "no": " é\u{85}\n\n", "1": "a\n\n  b"});
    let custom = cluster.create(config_map("coredns-custom", custom));

    what_is_missing_is_asked_for(&cluster);
    let serve = [
        "serve",
        "--admin-listen=[::]:9153",
        "--lameduck=5s",
        "--zone=fleet.example",
        "--fallback=172.16.0.54",
    ];
    install(&cluster, "slicedns", "172.16.0.53", &serve);
    let wired = round_trip(&cluster, "coredns", &object_path(&corefile));
    let text = wired["data"]["Corefile"].as_str().unwrap();
    for part in ["fleet.example:53 {", "\n244.10.in-addr.arpa:53 {", "    log\n", "next REFUSED"] {
        assert!(text.contains(part) && text.ends_with(STOCK), "{part}: {text}");
    }

    // kubeadm's range is preferred to the Nodes', but only if it holds the DNS Pods.
    let kubeadm = cluster.create(config_map("kubeadm-config", json!({})));
    for (range, zone) in [("10.0.0.0/8", "10.in-addr.arpa"), ("10.9.0.0/16", "244.10.in-addr.arpa")]
    {
        let settings = format!("networking:\n  podSubnet: {range}\n");
        cluster.patch(&kubeadm, json!({"data": {"ClusterConfiguration": settings}}));
        let wired = round_trip(&cluster, "aks", &object_path(&custom));
        let text = wired["data"]["slicedns.server"].as_str().unwrap();
        assert!(text.contains(&format!("\n{zone}:53 {{")), "{text}");
    }
    let given = wiring(
        &cluster,
        "aks --server=172.16.0.53 --pod-cidr=10.7.0.0/16 --coredns-version=1.11.4",
    );
    assert!(given.stdout.contains(" 7.10.in-addr.arpa:53 {"), "{given:?}");
    assert!(kubectl(&cluster, "replace", &given.stdout).status.success());
    assert!(check(&cluster).contains("leaves out reverse lookups in the Pod range 10.244.0.0/16"));
    // The ConfigMap has changed since this was printed.
    assert!(kubectl(&cluster, "replace", &given.stdout).stderr.contains("has been modified"));

    become_openshift(&cluster);
    let wired = round_trip(&cluster, "openshift", OPERATOR);
    let ours = &wired["spec"]["servers"][1];
    assert_eq!(ours["zones"], json!(["svc.fleet.example", "128.10.in-addr.arpa"]));
    assert_eq!(ours["forwardPlugin"]["upstreams"][2], "172.16.0.54:53");
}

/// Adds what the command asks for, piece by piece.
fn what_is_missing_is_asked_for(cluster: &Cluster) {
    let expect = |finished: Finished, cause: &str| {
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(2), ""), "{cause}");
        assert!(finished.stderr.contains(cause), "{cause}: {}", finished.stderr);
    };
    let attempt = || wiring(cluster, "coredns --server=172.16.0.53");
    expect(attempt(), "--corefile");
    expect(wiring(cluster, "openshift --server=172.16.0.53"), "isn't OpenShift");

    let volumes =
        ["dns-config", "coredns-custom"].map(|it| json!({"name": it, "configMap": {"name": it}}));
    let pod = cluster.create(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "dns", "namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}},
        "spec": {"containers": [{"name": "coredns", "image": "dns.example/a:latest"}], "volumes": volumes},
    }));
    cluster.patch_status(&pod, json!({"podIPs": [{"ip": "10.244.1.2"}]}));
    expect(attempt(), "--coredns-version");

    let mut spec = pod["spec"].clone();
    spec["containers"][0]["image"] = "dns.example/a:v1.13.1".into();
    cluster.patch(&pod, json!({"spec": spec}));
    expect(attempt(), "--pod-cidr");

    let spec = json!({"podCIDRs": ["10.244.1.0/24"]});
    cluster.create(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "spec": spec}),
    );
    let mut as_reader = slicedns::command();
    as_reader.args(["wiring", "coredns", "--remove", "--kubeconfig"]);
    expect(run(as_reader.arg(cluster.reader_kubeconfig())), "can't get configmaps in kube-system");
}

fn become_openshift(cluster: &Cluster) {
    for (group, kind, plural) in [("operator", "DNS", "dnses"), ("config", "Network", "networks")] {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}.openshift.io")},
            "spec": {
                "group": format!("{group}.openshift.io"), "scope": "Cluster",
                "names": {"kind": kind, "plural": plural}, "versions": [version],
            },
        });
        cluster.create(definition);
    }
    let objects = json!({"apiVersion": "v1", "kind": "List", "items": [
        {
            "apiVersion": "operator.openshift.io/v1", "kind": "DNS", "metadata": {"name": "default"},
            "spec": {"logLevel": "Debug", "servers": [{"name": "corp", "zones": ["corp.example"]}]},
        },
        {
            "apiVersion": "config.openshift.io/v1", "kind": "Network", "metadata": {"name": "cluster"},
        },
    ]});
    wait::until("the new kinds to be served", || {
        let applied = kubectl(cluster, "apply", &objects.to_string());
        if applied.status.success() { Ok(()) } else { Err(applied.stderr) }
    });
    for (path, status) in [
        (OPERATOR, json!({"clusterDomain": "fleet.example"})),
        (
            "/apis/config.openshift.io/v1/networks/cluster",
            json!({"clusterNetwork": [{"cidr": "10.128.0.0/16"}]}),
        ),
    ] {
        let patch = json!({"status": status});
        cluster.request(Method::PATCH, &format!("{path}/status"), Some(&patch)).unwrap();
    }
    assert!(wiring(cluster, "openshift --server=172.16.0.53").stderr.contains("give --standby"));
    install(cluster, "slicedns-standby", "172.16.0.54", &["-conf"]);
}

/// As much of one of the chart's Deployments as `wiring` and `check` go by.
fn install(cluster: &Cluster, name: &str, address: &str, args: &[&str]) {
    let labels = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "slicedns"});
    let service = Service::cluster_ip("default", name, &[address]).port("dns", "UDP", 53);
    cluster.patch(&cluster.create(service), json!({"metadata": {"labels": labels}}));
    let containers = json!([{"name": "main", "image": "dns.example/a", "args": args}]);
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    cluster.create(json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": "default", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": template},
    }));
}

fn check(cluster: &Cluster) -> String {
    let mut command = slicedns::command();
    run(command.args(["check", "--output=json", "--kubeconfig"]).arg(cluster.kubeconfig())).stdout
}

/// Wires twice and unwires, which must leave the object as it was. Returns it as it was wired.
fn round_trip(cluster: &Cluster, platform: &str, path: &str) -> Value {
    let apply = |flag: &str| {
        let printed = wiring(cluster, &format!("{platform} {flag}"));
        let replaced = kubectl(cluster, "replace", &printed.stdout);
        assert!(replaced.status.success(), "{printed:?} {replaced:?}");
        cluster.get(path)
    };
    let contents =
        |object: &Value| json!([object["data"], object["spec"], object["metadata"]["labels"]]);
    let before = cluster.get(path);
    assert!(check(cluster).contains("isn't wired"), "{}", check(cluster));
    let wired = apply("--server=172.16.0.53");
    let report = check(cluster);
    assert!(!report.contains("isn't wired") && !report.contains("The wiring"), "{report}");
    assert_eq!(contents(&apply("--server=172.16.0.53")), contents(&wired));
    assert_eq!(contents(&apply("--remove")), contents(&before));
    wired
}

fn config_map(name: &str, data: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "kube-system", "labels": {"team": "dns"}});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

fn wiring(cluster: &Cluster, args: &str) -> Finished {
    let mut command = slicedns::command();
    run(command.arg("wiring").args(args.split(' ')).arg("--kubeconfig").arg(cluster.kubeconfig()))
}

fn kubectl(cluster: &Cluster, verb: &str, objects: &str) -> Finished {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, objects).unwrap();
    let mut kubectl = programs::command("kubectl");
    run(kubectl.arg("--kubeconfig").arg(cluster.kubeconfig()).args([verb, "-f"]).arg(file.path()))
}
