//! The one thing to do next on a cluster.

use serde::Serialize;

use super::installation::{Part, Role};
use super::{Fault, Setup};
use crate::ops::status::{Fleet, Plane};
use crate::tools::wiring::Platform;
use crate::tools::wiring::inspect::Remedy;

const CHART: &str = "deploy/helm/slicedns";
const STANDBY: &str =
    " --set standby.enabled=true,standby.image=COREDNS_IMAGE,standby.clusterIP=OTHER_FREE_IP";
const BACKFILL: &str = " --set backfill.enabled=true";

#[derive(Serialize)]
pub struct Step {
    pub advice: String,
    pub command: Option<String>,
}

impl Step {
    pub fn new(advice: &str, command: Option<String>) -> Self {
        Self { advice: advice.into(), command }
    }
}

impl Setup {
    pub fn next_step(&self, fleet: &Fleet, kubeconfig: &str) -> Step {
        let is_late = fleet.planes.iter().any(Plane::is_late);
        let is_misrouted = fleet.planes.iter().any(|plane| plane.with_cluster_ip > 0);
        let has_backfill = self.part(Role::Backfill).is_some_and(|backfill| backfill.wanted > 0);
        let needs_backfill = is_misrouted && !has_backfill;
        let wiring = self.wiring.as_ref();
        let is_wired = wiring.is_some_and(|wiring| wiring.is_wired);
        let remedy = wiring.and_then(|wiring| wiring.remedy.as_ref());
        let apply = |flags: &str| Some(wiring?.platform?.pipeline(kubeconfig, flags));
        let Some(server) = self.part(Role::Server) else {
            let install = Some(self.install_command(kubeconfig));
            return match remedy {
                Some(_) => Step::new("Take the wiring out:", apply("--remove")),
                None if is_late => Step::new("Install slicedns, and check again:", install),
                None => Step::new(
                    "None is needed now. To be ready for a late controller, install slicedns:",
                    install,
                ),
            };
        };
        let upgrade = |advice: &str, values: &str| {
            let Part { release, namespace, .. } = server;
            let command = format!(
                "helm --kubeconfig {kubeconfig} upgrade {release} {CHART} --namespace {namespace} --reset-then-reuse-values{values}"
            );
            Step::new(advice, Some(command))
        };
        let look_into = |fault: &Fault| {
            let Part { namespace, name, .. } = &self.parts[fault.part];
            let command =
                format!("kubectl --kubeconfig {kubeconfig} -n {namespace} describe pods {name}");
            Step::new("Find out why its replicas don't serve:", Some(command))
        };
        if let Some(outage) = self.faults.iter().find(|fault| fault.is_outage) {
            return look_into(outage);
        }
        match remedy {
            // With backfill alone, it is meant to be 0.
            _ if server.wanted == 0 && is_late && (is_wired || !has_backfill) => {
                upgrade("Scale slicedns up:", " --set replicas=3")
            }
            Some(Remedy::Unwire) => {
                Step::new("Scale slicedns up, or take the wiring out:", apply("--remove"))
            }
            Some(Remedy::ServeZone(zone)) => {
                upgrade("Serve the cluster's zone:", &format!(" --set zone={zone}"))
            }
            Some(Remedy::RunStandby) if self.part(Role::Standby).is_some() => {
                upgrade("Bring the standby back:", " --set standby.enabled=true,standby.replicas=3")
            }
            Some(Remedy::RunStandby) => upgrade("Run a standby:", STANDBY),
            Some(Remedy::Wire(flags)) => {
                Step::new("Wire the cluster's DNS to slicedns:", apply(flags.trim_start()))
            }
            None if wiring.is_some_and(|wiring| !wiring.problems.is_empty()) => {
                Step::new("Mend the wiring by hand; see `slicedns wiring --help`.", None)
            }
            None if let Some(fault) = self.faults.first() => look_into(fault),
            None if needs_backfill => {
                let replicas =
                    if self.part(Role::Backfill).is_some() { ",backfill.replicas=2" } else { "" };
                upgrade(
                    "DNS can't help a Service with a cluster IP. Turn backfill on:",
                    &format!("{BACKFILL}{replicas}"),
                )
            }
            None if is_misrouted => Step::new(
                "Backfill runs, but Services with a cluster IP are still wrong. Look at its log, and at the values backfill.services and backfill.podSelector.",
                None,
            ),
            None if is_late => Step::new(
                "slicedns is in working order, and stands in for the controller. Find out why kube-controller-manager is late.",
                None,
            ),
            None if fleet.healthy_planes == 0 && fleet.planes.is_empty() => {
                Step::new("None. No Service is in scope; --service names others to look at.", None)
            }
            None => Step::new("None. The controller keeps up.", None),
        }
    }

    fn install_command(&self, kubeconfig: &str) -> String {
        let mut command = format!(
            "helm --kubeconfig {kubeconfig} install slicedns {CHART} --namespace slicedns --create-namespace --wait --set image.repository=IMAGE --set service.clusterIP=FREE_IP"
        );
        let wiring = self.wiring.as_ref();
        let dns = wiring.and_then(|wiring| wiring.address);
        command += &format!(" --set canary={}", dns.map_or("DNS_IP".into(), |ip| ip.to_string()));
        let zone = wiring.and_then(|wiring| wiring.zone.as_ref()).map(ToString::to_string);
        if let Some(zone) = zone.filter(|zone| zone != "cluster.local") {
            command += &format!(" --set zone={zone}");
        }
        if wiring.is_some_and(|wiring| wiring.platform == Some(Platform::Openshift)) {
            command += STANDBY;
        }
        command + BACKFILL
    }
}
