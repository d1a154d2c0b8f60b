//! `slicedns check`: is the controller late, is slicedns in working order, and what is the next step?

mod installation;
mod lag;
mod next_step;

use std::sync::Arc;

use anyhow::Result;
use indicatif::ProgressBar;
use serde::Serialize;

use super::survey::{Coverage, Survey};
use super::wiring::inspect::{Inspection, inspect};
use crate::ingest::cluster::{Caller, Connector};
use crate::ops::status::{self, Fleet};
use crate::util::report::{Report, Tone};
use crate::zone::Rules;
use installation::{Part, Role};
use next_step::Step;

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

/// What is installed, as far as the next step depends on it.
#[derive(Default)]
struct Setup {
    parts: Vec<Part>,
    faults: Vec<Fault>,
    wiring: Option<Inspection>,
}

struct Fault {
    /// Its index among the parts.
    part: usize,
    problem: String,
    /// No query gets through, so wiring more to it would do harm.
    is_outage: bool,
}

/// `kubeconfig` is how the printed commands name the cluster, quoted for a shell.
pub async fn run(
    connector: Arc<Connector>,
    given: &Rules,
    kubeconfig: &str,
    progress: &ProgressBar,
) -> Result<Checkup> {
    let caller = Caller::new(connector.clone());
    progress.set_message("looking for an installation");
    let setup = Setup::read(&caller).await;
    let mut coverage = Coverage::of_the_chart()?;
    for part in setup.iter().flat_map(|setup| &setup.parts) {
        match part.role {
            Role::Server => coverage.served.extend(part.services(), part.pod_selector()),
            Role::Backfill => coverage.backfilled.extend(part.services(), part.pod_selector()),
            Role::Selectorless | Role::Standby => {}
        }
    }
    let surveys = Survey::each_of(&connector, coverage.rules(given), None, progress).await?;
    let fleet = lag::find(&surveys, &caller, progress).await?;
    let unchecked = setup.as_ref().err().map(|error| format!("{error:#}"));
    let setup = setup.unwrap_or_default();
    let next_step = match unchecked {
        Some(_) => Step::new("Mend that, and check again.", None),
        None => setup.next_step(&fleet, kubeconfig),
    };
    let wired = setup.wiring.as_ref().is_some_and(|wiring| wiring.is_wired);
    let faults = setup.faults.into_iter().map(|fault| fault.problem);
    let problems = faults.chain(setup.wiring.into_iter().flat_map(|it| it.problems)).collect();
    Ok(Checkup { fleet, installed: setup.parts, wired, problems, unchecked, next_step })
}

impl Setup {
    async fn read(caller: &Caller) -> Result<Self> {
        let mut setup = Self { parts: installation::parts(caller).await?, ..Self::default() };
        for (index, part) in setup.parts.iter().enumerate().filter(|(_, part)| part.wanted > 0) {
            let Part { namespace, name, ready, wanted, .. } = part;
            let has_service = matches!(part.role, Role::Server | Role::Standby);
            let is_outage = has_service && !part.is_routed(caller).await?;
            let problem = match is_outage {
                _ if ready < wanted => {
                    format!("{namespace}/{name} has {ready} of {wanted} replicas ready.")
                }
                true => format!("The Service {namespace}/{name} leads to no ready replica."),
                false => continue,
            };
            setup.faults.push(Fault { part: index, problem, is_outage });
        }
        // A server that is scaled to zero is as good as not installed.
        let installed = match setup.part(Role::Server).filter(|server| server.wanted > 0) {
            Some(server) => Some(server.as_installed(setup.part(Role::Standby), caller).await?),
            None => None,
        };
        setup.wiring = Some(inspect(caller, installed.as_ref()).await?);
        Ok(setup)
    }

    fn part(&self, role: Role) -> Option<&Part> {
        self.parts.iter().find(|part| part.role == role)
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
            report.command(command);
        }
    }
}
