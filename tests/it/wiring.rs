//! What `slicedns wiring` prints. A real CoreDNS runs it in `real_cluster/wiring`.

use serde_json::{Value, json};

use crate::support::process::{Finished, run};
use crate::support::slicedns::command;

fn wiring(args: &str) -> Finished {
    run(command().arg("wiring").args(args.split(' ')))
}

fn without_comments(text: &str) -> String {
    text.lines().filter(|line| !line.starts_with('#')).map(|line| format!("{line}\n")).collect()
}

#[test]
fn aks_gets_the_corefile_blocks_under_a_server_key() {
    for form in ["--pod-cidr 10.244.0.0/15", "--suffix --namespace a b"] {
        let [aks, coredns] =
            ["aks", "coredns"].map(|on| wiring(&format!("{on} --server 10.0.0.53 {form}")).stdout);
        let config_map: Value = serde_saphyr::from_str(&aks).unwrap();
        assert_eq!(
            config_map["metadata"],
            json!({"name": "coredns-custom", "namespace": "kube-system"})
        );
        assert_eq!(config_map["data"], json!({"slicedns.server": without_comments(&coredns)}));
        let blocks = without_comments(&coredns);
        let (forward_block, _) = blocks.split_once("\n}").unwrap();
        assert!(!forward_block.contains("cache"), "{coredns}");
    }
}

#[test]
fn openshift_gets_suffixes_and_is_told_their_limits() {
    let printed = wiring(
        "openshift --server 172.30.0.53 [fd02::35]:1053 --namespace B,a,b --pod-cidr 10.128.0.0/15",
    );
    let zones = [
        "etcd-discovery.a.svc.cluster.local",
        "etcd-client.a.svc.cluster.local",
        "etcd-discovery.b.svc.cluster.local",
        "etcd-client.b.svc.cluster.local",
        "128.10.in-addr.arpa",
        "129.10.in-addr.arpa",
    ];
    let forward =
        json!({"policy": "Sequential", "upstreams": ["172.30.0.53:53", "[fd02::35]:1053"]});
    assert_eq!(
        serde_saphyr::from_str::<Value>(&printed.stdout).unwrap(),
        json!({"spec": {"servers": [{"name": "slicedns", "zones": zones, "forwardPlugin": forward}]}})
    );
    let comments = printed.stdout.replace("\n#  ", "");
    for limit in [
        "suffix only",
        "no fallback",
        "can't be routed by namespace",
        "cache can't be turned off",
        "Reverse lookups in 10.128.0.0/15 break",
    ] {
        assert!(comments.contains(limit) && printed.stderr.contains(limit), "{limit}: {printed:?}");
    }
}

#[test]
fn every_service_is_handed_over_only_when_asked_for_and_with_a_warning() {
    let [bare, all] = ["", " --all-services"]
        .map(|flag| wiring(&format!("openshift --server 172.30.0.53{flag}")));
    assert!(!bare.stdout.contains("- svc.cluster.local") && bare.stderr.contains("--namespace"));
    assert!(all.stdout.contains("- svc.cluster.local") && all.stderr.contains("without --service"));
}

#[test]
fn wiring_that_would_loop_or_not_parse_is_a_usage_error() {
    for (args, cause) in [
        ("coredns", "--server"),
        ("coredns --server slicedns.slicedns.svc", "give an IP address"),
        ("coredns --server 127.0.0.1", "would loop"),
        ("coredns --server [::1]:5354 --suffix", "would loop"),
        ("coredns --server 10.0.0.53 --suffix --port 5354", "would loop"),
        ("coredns --server 10.0.0.53 --namespace a'}", "give a namespace"),
        ("coredns --server 10.0.0.53 --pod-cidr 10.0.0.0/33", "give a CIDR"),
        ("coredns --server 10.0.0.53 --coredns-version 1.32", "a version of Kubernetes"),
        ("openshift --server 10.0.0.53 --service etcd-*", "name each Service"),
        (&format!("aks --server{}", " 10.0.0.53".repeat(15)), "at most 14"),
    ] {
        let finished = wiring(args);
        assert_eq!((finished.status.code(), &*finished.stdout), (Some(2), ""), "{args}");
        assert!(finished.stderr.contains(cause), "{args}: {}", finished.stderr);
    }
}
