//! Every query gets a reply that hickory-proto can read, that fits, and that echoes it.

#![no_main]

use std::sync::LazyLock;

use slicedns::testing::Core;

const REVERSE_CIDRS: &str = "--reverse-cidr=10.128.0.0/14,10.1.0.0/24,172.30.0.10/32,fd02::/110";

/// One for the whole zone, and one for some of its Services.
static CORES: LazyLock<[Core; 2]> = LazyLock::new(|| {
    let objects = objects();
    [&[REVERSE_CIDRS][..], &["--service=etcd-*,dual,large,alias-*"]]
        .map(|flags| Core::new(&objects, flags).unwrap())
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CORES), |query: &[u8]| {
    // The id has no other effect on the reply, so its last bit picks the core.
    CORES[usize::from(query.get(1).unwrap_or(&0) & 1)].assert_replies_well(query);
});

/// `questions.txt` asks for each of these.
fn objects() -> String {
    let longest = "x".repeat(63);
    let mut objects = vec![
        include_str!("../../config/example-cluster.yaml").into(),
        alias("loop-a", "loop-b.n.svc.cluster.local"),
        alias("loop-b", "loop-a.n.svc.cluster.local"),
        alias("to-outside", "example.com"),
        alias("to-nothing", "missing.n.svc.cluster.local"),
        alias("to-apex", "cluster.local"),
        alias("to-port", "_peer._tcp.dual.n.svc.cluster.local"),
        alias("to-large", "large.n.svc.cluster.local"),
        alias("to-longest", &format!("{longest}.{longest}.svc.cluster.local")),
        alias("alias-1", "dual.n.svc.cluster.local"),
        headless("n", "empty"),
        headless("n", "dual"),
        slice("n", "dual", "IPv4", 2, |n| format!("hostname: m{n}, addresses: [10.1.0.{n}]")),
        slice("n", "dual", "IPv6", 3, |n| format!("hostname: m{n}, addresses: ['fd02::{n}']")),
        // Too large for UDP. Its members have no hostnames, and two share an address with `dual`.
        headless("n", "large"),
        slice("n", "large", "IPv4", 80, |n| format!("addresses: [10.1.0.{n}]")),
        // Its SRV records are too large for TCP.
        headless(&longest, &longest),
        slice(&longest, &longest, "IPv6", 100, |n| {
            format!("hostname: {n:x>63}, addresses: ['fd03::{n}', 'fd03::1']")
        }),
    ];
    // The last of these is one more than a chain may hold.
    objects
        .extend((2..=9).map(|n| {
            alias(&format!("alias-{n}"), &format!("alias-{}.n.svc.cluster.local", n - 1))
        }));
    objects.join("\n---\n")
}

fn alias(name: &str, target: &str) -> String {
    service("n", name, &format!("type: ExternalName, externalName: {target}"))
}

fn headless(namespace: &str, name: &str) -> String {
    service(namespace, name, "clusterIP: None")
}

fn service(namespace: &str, name: &str, spec: &str) -> String {
    format!(
        "apiVersion: v1
kind: Service
metadata: {{namespace: '{namespace}', name: {name}}}
spec: {{{spec}}}"
    )
}

fn slice(
    namespace: &str,
    service: &str,
    family: &str,
    members: usize,
    endpoint: fn(usize) -> String,
) -> String {
    let endpoints: Vec<_> = (1..=members).map(|n| format!("{{{}}}", endpoint(n))).collect();
    format!(
        "apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  namespace: '{namespace}'
  name: {service}-{suffix}
  labels:
    kubernetes.io/service-name: {service}
    service.kubernetes.io/headless: ''
    endpointslice.kubernetes.io/managed-by: endpointslice-controller.k8s.io
addressType: {family}
ports: [{{name: peer, port: 2380}}, {{name: dns, port: 53, protocol: UDP}}, {{port: 80}}]
endpoints: [{endpoints}]",
        suffix = family.to_lowercase(),
        endpoints = endpoints.join(", "),
    )
}
