//! A look at a cluster from a kubeconfig alone, with the zone and the watches that `serve` uses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use serde::Deserialize;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::ingest::cluster::Connector;
use crate::ingest::control::{Control, Origin};
use crate::ingest::feed::{self, Fault, FeedStatus};
use crate::model::scope::Scope;
use crate::util::health::Health;
use crate::util::yaml;
use crate::zone::{Rules, Zone};

const CHART_VALUES: &str = include_str!("../../deploy/helm/slicedns/values.yaml");
const POLL: Duration = Duration::from_millis(50);
/// An overloaded API server may turn us away for this long before we give up.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChartScope {
    services: Vec<String>,
    pod_selector: String,
    backfill: Option<Box<Self>>,
}

impl ChartScope {
    fn applied_to(&self, rules: &Rules) -> Result<Rules> {
        let services: Result<_, _> = self.services.iter().map(|name| name.parse()).collect();
        let services = services.map_err(anyhow::Error::msg)?;
        let pods = Some(self.pod_selector.parse().map_err(anyhow::Error::msg)?);
        Ok(Rules { scope: Scope { services, pods, ..rules.scope.clone() }, ..rules.clone() })
    }
}

/// What to look at. If `given` names no Services, that is what the chart's defaults cover: first
/// `serve`'s Services, then backfill's others. Each has a selector, and no one selector takes in both.
pub fn with_chart_defaults(given: &Rules) -> Result<Vec<Rules>> {
    let values: Vec<ChartScope> = yaml::settings(CHART_VALUES, "")?;
    let values = values.first().context("the chart has no values")?;
    let served = values.applied_to(given)?;
    let mut backfilled = values.backfill.as_ref().context("no backfill")?.applied_to(given)?;
    backfilled.scope.services.retain(|pattern| !served.scope.services.contains(pattern));
    let mut all = vec![served, backfilled];
    if !given.scope.services.is_empty() {
        all.truncate(1);
        all[0].scope.services = given.scope.services.clone();
    }
    for rules in all.iter_mut().filter(|_| given.scope.pods.is_some()) {
        rules.scope.pods = given.scope.pods.clone();
    }
    Ok(all)
}

/// One zone that is kept current for as long as the caller's `LocalSet` runs.
pub struct Survey {
    pub zone: Arc<Zone>,
    pub rules: Rules,
    feeds: Vec<Arc<FeedStatus>>,
    synced: oneshot::Receiver<()>,
    began: Instant,
}

impl Survey {
    /// Returns once each has all of its objects. With no `namespace`, they cover them all.
    pub async fn each_of(
        connector: &Arc<Connector>,
        rules: Vec<Rules>,
        namespace: Option<&str>,
        progress: &ProgressBar,
    ) -> Result<Vec<Self>> {
        let start = |rules: Rules| Self::start(connector, rules, namespace);
        let mut surveys: Vec<Self> = rules.into_iter().map(start).collect();
        for survey in &mut surveys {
            while survey.synced.try_recv().is_err() {
                survey.check_watches()?;
                progress.set_message(format!("reading {}", feed::awaited(&survey.feeds)));
                sleep(POLL).await;
            }
        }
        Ok(surveys)
    }

    fn start(connector: &Arc<Connector>, rules: Rules, namespace: Option<&str>) -> Self {
        let origins = Origin::watches(connector, &rules.scope, namespace);
        let control = Control::new(origins, rules.clone(), &Health::default());
        let (zone, feeds) = (control.zone.clone(), control.feeds.clone());
        let (signal, synced) = oneshot::channel();
        tokio::task::spawn_local(control.run(signal));
        Self { zone, rules, feeds, synced, began: Instant::now() }
    }

    /// Fails if a watch does. The watches would try for ever, and only an overload is worth a wait.
    pub fn check_watches(&self) -> Result<()> {
        for feed in &self.feeds {
            let progress = feed.progress();
            let is_hopeless =
                [Fault::Unreachable, Fault::Unauthorized, Fault::Forbidden, Fault::Unreadable]
                    .iter()
                    .any(|fault| progress.faults[*fault as usize] > 0);
            if let Some(cause) = progress.failure
                && (is_hopeless || self.began.elapsed() > PATIENCE)
            {
                bail!("can't read the cluster's {}: {cause}", feed.name);
            }
        }
        Ok(())
    }
}
