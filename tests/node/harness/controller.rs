//! The controllers that write EndpointSlices. They are stopped unless a test holds one of these.

use std::env;
use std::path::Path;

use super::shell::{kubeconfig, node_dir, sh};
use crate::support::http_relay::{Fault, Gate, HttpRelay, Verb};
use crate::support::process::Process;
use crate::support::programs;

#[must_use]
pub struct Controller {
    process: Process,
    relay: Option<HttpRelay>,
}

impl Controller {
    pub fn healthy() -> Self {
        Self { process: start(&kubeconfig()), relay: None }
    }

    /// It sees Pods and Services at once, but hears nothing more of slices. So after its first
    /// write for a Service it waits to see that write, and makes no other. This is the incident.
    pub fn late() -> Self {
        let relay = HttpRelay::in_front_of(&kubeconfig());
        let gate = Gate::default();
        let fault = Fault::Gate(gate.clone());
        relay.inject(move |it| it.is(Verb::Watch, "endpointslices").then(|| fault.clone()));
        let server = relay.url(&env::var("NODE_TOKEN").expect("the node's token"));
        sh(&format!(
            "export KUBECONFIG=relay.kubeconfig
             kubectl config set-cluster relay --server {server}
             kubectl config set-context relay --cluster relay
             kubectl config use-context relay"
        ));
        let process = start(&node_dir().join("relay.kubeconfig"));
        gate.hold();
        Self { process, relay: Some(relay) }
    }

    /// Waits for the line that a late controller logs about a Service, given as `NAMESPACE/NAME`.
    #[track_caller]
    pub fn expect_out_of_date(&self, service: &str) {
        self.process.wait_for_log(&format!(
            r#"key="{service}" err="EndpointSlice informer cache is out of date""#
        ));
    }
}

fn start(kubeconfig: &Path) -> Process {
    let process = Process::spawn(
        programs::command("kube-controller-manager")
            .arg(format!("--kubeconfig={}", kubeconfig.display()))
            .arg("--controllers=endpointslice,endpoint,endpointslicemirroring")
            // The relay holds a watch back line by line, which protobuf doesn't have.
            .arg("--kube-api-content-type=application/json")
            .args(["--leader-elect=false", "--secure-port=0"]),
    );
    process.wait_until_ready(|| {
        let synced = r#""Caches are synced" controller="endpoint_slice""#;
        process.stderr().contains(synced).then_some(()).ok_or("its caches have not synced")
    });
    process
}
