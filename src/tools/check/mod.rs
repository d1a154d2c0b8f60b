//! `slicedns check`: is the controller late, is slicedns in working order, and what is the next step?

mod installation;
mod lag;

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;

use super::survey::Survey;
use super::wiring::Platform;
use super::wiring::inspect::{Inspection, inspect};
use crate::ingest::cluster::Caller;
use crate::ops::status::{self, Fleet, Plane};
use crate::util::report::{Report, Tone};
use installation::{Part, Role};

const CHART: &str = "deploy/helm/slicedns";

#[derive(Serialize)]
pub struct Checkup {
    #[serde(flatten)]
    pub fleet: Fleet,
    /// Empty if nothing is installed.
    pub installed: Vec<Part>,
    pub wired: bool,
    /// What is wrong with the installation or the wiring.
    pub problems: Vec<String>,
    /// Why those couldn't be checked, if they couldn't.
    pub unchecked: Option<String>,
    pub next_step: Step,
}

#[derive(Default, Serialize)]
pub struct Step {
    pub advice: String,
    pub command: Option<String>,
}

/// What is installed, as far as the next step depends on it.
#[derive(Default)]
struct Setup {
    parts: Vec<Part>,
    /// What is wrong with them, each with the index of its part.
    faults: Vec<(usize, String)>,
    wiring: Option<Inspection>,
    /// The address that the wiring should name.
    server: Option<String>,
}

/// `kubeconfig` is how the printed commands name the cluster, quoted for a shell.
pub async fn run(
    surveys: &[Survey],
    caller: &Caller,
    kubeconfig: &str,
    progress: &ProgressBar,
) -> Result<Checkup> {
    let (fleet, setup) = tokio::join!(lag::find(surveys, caller, progress), Setup::read(caller));
    let fleet = fleet?;
    let unchecked = setup.as_ref().err().map(|error| format!("{error:#}"));
    let setup = setup.unwrap_or_default();
    let next_step = match unchecked {
        Some(_) => step("Mend that, and check again.", None),
        None => setup.next_step(&fleet, kubeconfig),
    };
    let wired = setup.wiring.as_ref().is_some_and(|wiring| wiring.is_wired);
    let faults = setup.faults.into_iter().map(|(_, fault)| fault);
    let problems = faults.chain(setup.wiring.into_iter().flat_map(|it| it.problems)).collect();
    Ok(Checkup { fleet, installed: setup.parts, wired, problems, unchecked, next_step })
}

fn step(advice: &str, command: Option<String>) -> Step {
    Step { advice: advice.into(), command }
}

impl Setup {
    async fn read(caller: &Caller) -> Result<Self> {
        let mut setup = Self { parts: installation::parts(caller).await?, ..Self::default() };
        for (index, part) in setup.parts.iter().enumerate() {
            let Part { namespace, name, ready, wanted, .. } = part;
            let has_service = matches!(part.role, Role::Server | Role::Standby);
            if ready < wanted {
                setup.faults.push((
                    index,
                    format!("{namespace}/{name} has {ready} of {wanted} replicas ready."),
                ));
            } else if has_service && *wanted > 0 && !part.is_routed(caller).await? {
                setup.faults.push((
                    index,
                    format!("The Service {namespace}/{name} leads to no ready replica."),
                ));
            }
        }
        let installed = match setup.running(Role::Server) {
            Some(server) => Some(server.as_installed(setup.running(Role::Standby), caller).await?),
            None => None,
        };
        let address = installed.as_ref().and_then(|installed| installed.servers.first());
        setup.server = address.map(|address| address.ip().to_string());
        setup.wiring = Some(inspect(caller, installed.as_ref()).await?);
        Ok(setup)
    }

    /// A part that is scaled to zero is as good as not installed.
    fn running(&self, role: Role) -> Option<&Part> {
        self.parts.iter().find(|part| part.role == role && part.wanted > 0)
    }

    fn next_step(&self, fleet: &Fleet, kubeconfig: &str) -> Step {
        if let Some((index, _)) = self.faults.first() {
            let Part { namespace, name, .. } = &self.parts[*index];
            let command =
                format!("kubectl --kubeconfig {kubeconfig} -n {namespace} describe pods {name}");
            return step("Find out why its replicas don't serve:", Some(command));
        }
        let platform = self.wiring.as_ref().and_then(|wiring| wiring.platform);
        if self.wiring.as_ref().is_some_and(|wiring| !wiring.problems.is_empty()) {
            return match (platform, &self.server) {
                (Some(platform), Some(server)) => step(
                    "Wire the cluster's DNS to slicedns:",
                    Some(platform.apply_command(kubeconfig, server)),
                ),
                (Some(platform), None) => step(
                    "Bring slicedns back, or take the wiring out:",
                    Some(platform.remove_command(kubeconfig)),
                ),
                (None, _) => {
                    step("Wire the cluster's DNS by hand; see `slicedns wiring --help`.", None)
                }
            };
        }
        let is_late = fleet.planes.iter().any(Plane::is_late);
        let needs_backfill = fleet.planes.iter().any(|plane| plane.with_cluster_ip > 0)
            && self.running(Role::Backfill).is_none();
        let backfill = if needs_backfill { " --set backfill.enabled=true" } else { "" };
        let helm = format!("helm --kubeconfig {kubeconfig}");
        match self.parts.iter().find(|part| part.role == Role::Server) {
            None => {
                let standby = match platform {
                    Some(Platform::Openshift) => {
                        " --set standby.enabled=true,standby.image=COREDNS_IMAGE,standby.clusterIP=FREE_IP"
                    }
                    _ => "",
                };
                let command = format!(
                    "{helm} install slicedns {CHART} --namespace slicedns --create-namespace --wait \
                     --set image.repository=IMAGE{standby}{backfill}"
                );
                let advice = match is_late {
                    true => "Install slicedns, and check again:",
                    false => {
                        "None is needed now. To be ready for a late controller, install slicedns:"
                    }
                };
                step(advice, Some(command))
            }
            Some(Part { release, namespace, wanted, .. })
                if needs_backfill || (is_late && *wanted == 0) =>
            {
                let (advice, replicas) = match wanted {
                    0 => ("Scale slicedns up:", " --set replicas=3"),
                    _ => ("DNS can't help a Service with a cluster IP. Turn backfill on:", ""),
                };
                let command = format!(
                    "{helm} upgrade {release} {CHART} --namespace {namespace} --reset-then-reuse-values{replicas}{backfill}"
                );
                step(advice, Some(command))
            }
            Some(_) if is_late => step(
                "slicedns is in working order, and stands in for the controller. Find out why kube-controller-manager is late.",
                None,
            ),
            Some(_) => step("None. The controller keeps up.", None),
        }
    }
}

impl Checkup {
    /// What is wrong, in one line.
    pub fn trouble(&self) -> Option<String> {
        let late = self.fleet.planes.iter().filter(|plane| plane.is_late()).count();
        let lag = (late > 0)
            .then(|| format!("planes that the EndpointSlice controller is late with: {late}"));
        self.problems.first().cloned().or(lag)
    }

    pub fn render(&self, report: &mut Report) {
        status::render_fleet(&self.fleet, report);
        report.gap();
        if let Some(cause) = &self.unchecked {
            report.line(Tone::Warning, &format!("The installation was not checked: {cause}"));
        } else if self.installed.is_empty() {
            report.line(Tone::Plain, "slicedns is not installed.");
        } else {
            let rows =
                self.installed.iter().map(|Part { namespace, name, ready, wanted, .. }| {
                    (
                        Tone::Plain,
                        vec![format!("{namespace}/{name}"), format!("{ready} of {wanted}")],
                    )
                });
            report.table_under(&["INSTALLED", "READY"], rows);
        }
        if self.wired && self.problems.is_empty() {
            report.line(Tone::Good, "The cluster's DNS is wired to it.");
        }
        self.problems.iter().for_each(|problem| report.line(Tone::Bad, problem));
        report.gap();
        report.line(Tone::Heading, &format!("Next step: {}", self.next_step.advice));
        if let Some(command) = &self.next_step.command {
            report.line(Tone::Plain, &format!("  {command}"));
        }
    }
}
