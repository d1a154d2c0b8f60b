//! Each platform's DNS: its objects before slicedns, and a CoreDNS that runs what they say now.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use serde_json::{Value, json};

use super::super::installed::apply;
use super::super::openshift::start_openshift_dns;
use crate::support::cluster::Cluster;
use crate::support::coredns::CoreDns;
use crate::support::objects::namespace;
use crate::support::wait;

const CONFIG_MAPS: &str = "/api/v1/namespaces/kube-system/configmaps";
const OPERATORS: &str = "/apis/operator.openshift.io/v1/dnses";

#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    CoreDns,
    Aks,
    OpenShift,
}

pub struct ClusterDns<'a> {
    pub platform: Platform,
    pub cluster: &'a Cluster,
    pub addr: SocketAddr,
    pub node_resolver: &'a CoreDns,
    /// Stands in for the volume that has the ConfigMap `coredns-custom`.
    pub volume: &'a Path,
}

impl ClusterDns<'_> {
    pub fn create_objects(&self) {
        match self.platform {
            Platform::CoreDns => self.create_corefile(""),
            Platform::Aks => {
                self.create_corefile("import custom/*.server\n");
                self.apply_config_map("coredns-custom", json!({ "ours.override": "# Ours.\n" }));
            }
            Platform::OpenShift => self.create_operator(),
        }
    }

    /// All that a wiring may change.
    pub fn configuration(&self) -> Value {
        let data = |name| self.cluster.get(&format!("{CONFIG_MAPS}/{name}"))["data"].take();
        match self.platform {
            Platform::CoreDns => json!([data("coredns")]),
            Platform::Aks => json!([data("coredns"), data("coredns-custom")]),
            Platform::OpenShift => self.cluster.get(&format!("{OPERATORS}/default"))["spec"].take(),
        }
    }

    pub fn start(&self) -> CoreDns {
        let configuration = self.configuration();
        if self.platform == Platform::OpenShift {
            return start_openshift_dns(
                self.addr,
                self.cluster,
                &configuration,
                self.node_resolver,
            );
        }
        let custom = tempfile::tempdir_in(self.volume).unwrap().keep();
        for (key, text) in configuration[1].as_object().into_iter().flatten() {
            fs::write(custom.join(key), text.as_str().unwrap()).unwrap();
        }
        let corefile = configuration[0]["Corefile"].as_str().unwrap();
        let corefile = corefile.replace("import custom", &format!("import {}", custom.display()));
        let coredns = CoreDns::start(self.addr, &corefile);
        coredns.udp().eventually("synced.cluster.local A", "NXDOMAIN");
        coredns
    }

    fn create_corefile(&self, imports: &str) {
        let port = self.addr.port();
        let kubeconfig = self.cluster.kubeconfig();
        let resolver = self.node_resolver.addr;
        let corefile = format!(
            ".:{port} {{
    bind 127.0.0.1
    errors
    kubernetes cluster.local in-addr.arpa ip6.arpa {{
        kubeconfig {kubeconfig:?} test
        pods insecure
        fallthrough in-addr.arpa ip6.arpa
    }}
    forward . {resolver}
    cache 30
    loadbalance
}}
{imports}"
        );
        self.apply_config_map("coredns", json!({ "Corefile": corefile }));
        self.apply("kube-system", &workload("Deployment", "coredns", "coredns"));
    }

    fn create_operator(&self) {
        self.cluster.create(namespace("openshift-dns"));
        self.apply("openshift-dns", &workload("DaemonSet", "dns-default", "dns"));
        let schema = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
        self.cluster.create(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": "dnses.operator.openshift.io" },
            "spec": {
                "group": "operator.openshift.io",
                "scope": "Cluster",
                "names": { "kind": "DNS", "singular": "dns", "plural": "dnses" },
                "versions": [
                    { "name": "v1", "served": true, "storage": true, "schema": { "openAPIV3Schema": schema } },
                ],
            },
        }));
        let forward = json!({ "policy": "Random", "upstreams": [self.node_resolver.addr] });
        let operator = json!({
            "apiVersion": "operator.openshift.io/v1",
            "kind": "DNS",
            "metadata": { "name": "default" },
            "spec": { "servers": [{ "name": "office", "zones": ["corp.example"], "forwardPlugin": forward }] },
        });
        wait::until("the CRD to be served", || {
            self.cluster.request(http::Method::POST, OPERATORS, Some(&operator))
        });
    }

    fn apply_config_map(&self, name: &str, data: Value) {
        let metadata = json!({ "name": name });
        let object =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data });
        self.apply("kube-system", &object);
    }

    fn apply(&self, namespace: &str, object: &Value) {
        apply(self.cluster, namespace, &object.to_string());
    }
}

/// The page reads only its image.
fn workload(kind: &str, name: &str, container: &str) -> Value {
    let image = format!("example.invalid/coredns:v{}", CoreDns::version());
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": { "name": name },
        "spec": {
            "selector": { "matchLabels": { "app": name } },
            "template": {
                "metadata": { "labels": { "app": name } },
                "spec": { "containers": [{ "name": container, "image": image }] },
            },
        },
    })
}
