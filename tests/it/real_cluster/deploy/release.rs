//! A Helm release named `slicedns` on a real API server, with the test as its kubelet.

use std::collections::BTreeSet;
use std::process::Command;

use http::Method;
use serde_json::Value;

use super::output;
use crate::support::cluster::Cluster;
use crate::support::process::Process;
use crate::support::slicedns::{self, Slicedns};
use crate::support::{ports, programs, shipped, wait};

/// The query for the Pods that answer DNS.
pub const REPLICAS: &str = "labelSelector=app.kubernetes.io/name%3Dslicedns";

pub struct Release<'a> {
    pub cluster: &'a Cluster,
    pub namespace: &'a str,
}

impl Release<'_> {
    pub fn helm(&self, verb: &str) -> Command {
        let mut helm = programs::command("helm");
        helm.arg("--kubeconfig").arg(self.cluster.kubeconfig());
        helm.args(["--namespace", self.namespace, verb, "slicedns"]);
        helm
    }

    /// Installs the chart, or upgrades to it.
    pub fn install(&self, flags: &[&str]) {
        let chart = shipped("deploy/helm/slicedns");
        output(self.helm("upgrade").arg(chart).arg("--install").args(flags));
    }

    pub fn deployment(&self, name: &str) -> Value {
        self.cluster.get(&format!("/apis/apps/v1/namespaces/{}/deployments/{name}", self.namespace))
    }

    /// A workload's own arguments, under its own account, but with no address to listen on.
    pub fn command_of(&self, workload: &Value) -> Command {
        let pod = &workload["spec"]["template"]["spec"];
        let account = pod["serviceAccountName"].as_str().unwrap();
        let token = self.cluster.token(self.namespace, account);
        let name = format!("{}-{account}", self.namespace);
        let kubeconfig = self.cluster.write_kubeconfig(&name, self.cluster.addr, &token);

        let container = &pod["containers"][0];
        let mut args: Vec<String> = serde_json::from_value(container["args"].clone()).unwrap();
        args.retain(|arg| !arg.starts_with("--admin-listen="));
        for variable in items(&container["env"]) {
            assert_eq!(variable["valueFrom"]["fieldRef"]["fieldPath"], "metadata.namespace");
            let reference = format!("$({})", variable["name"].as_str().unwrap());
            args = args.iter().map(|arg| arg.replace(&reference, self.namespace)).collect();
        }
        let mut command = slicedns::command();
        command.args(args).arg("--kubeconfig").arg(kubeconfig);
        command
    }

    /// Runs one replica of a backfill Deployment, until its probes pass.
    pub fn start_writer(&self, name: &str) -> Slicedns {
        let deployment = self.deployment(name);
        let writer = spawn_writer(&mut self.command_of(&deployment));
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        for probe in ["livenessProbe", "readinessProbe"] {
            let path = container[probe]["httpGet"]["path"].as_str().unwrap();
            writer.await_status(wait::STARTUP, path, 200);
        }
        writer
    }

    pub fn may(&self, account: &str, attributes: Value) -> bool {
        let user = format!("system:serviceaccount:{}:{account}", self.namespace);
        self.cluster.allows(&user, &attributes)
    }

    pub fn exists(&self, path: &str) -> bool {
        match self.cluster.request(Method::GET, path, None) {
            Err(kube::Error::Api(status)) if status.code == 404 => false,
            result => result.map(|_| true).unwrap(),
        }
    }
}

/// Runs a `backfill` command on a free port. It has no DNS address.
pub fn spawn_writer(command: &mut Command) -> Slicedns {
    let admin = ports::free();
    let process = Process::spawn(command.arg(format!("--admin-listen={admin}")));
    Slicedns { addr: admin, admin, process }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn slices_path(namespace: &str) -> String {
    format!("/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices")
}

pub fn ready_addresses(slice: &Value) -> impl Iterator<Item = &str> {
    let ready = items(&slice["endpoints"]).filter(|it| it["conditions"]["ready"] == true);
    ready.map(|endpoint| endpoint["addresses"][0].as_str().unwrap())
}

/// Waits until a namespace's slices have just these addresses as ready. Returns the slices.
#[track_caller]
pub fn await_endpoints(cluster: &Cluster, namespace: &str, expected: &[&str]) -> Value {
    wait::until(&format!("the endpoints {expected:?}"), || {
        let slices = cluster.get(&slices_path(namespace))["items"].take();
        let found: BTreeSet<_> = items(&slices).flat_map(ready_addresses).collect();
        if found.iter().eq(expected) { Ok(slices) } else { Err(slices) }
    })
}
