//! A look at a cluster from a kubeconfig alone, with the zone and the watches that `serve` uses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::ingest::cluster::Connector;
use crate::ingest::control::{Control, Origin};
use crate::ingest::feed::{self, Fault, FeedStatus};
use crate::model::object::sorted_set;
use crate::model::scope::{Scope, ServicePattern};
use crate::model::selector::Selector;
use crate::util::health::Health;
use crate::util::yaml;
use crate::zone::{Rules, Zone};

const CHART_VALUES: &str = include_str!("../../deploy/helm/slicedns/values.yaml");
const POLL: Duration = Duration::from_millis(50);
/// An overloaded API server may turn us away for this long before we give up.
const PATIENCE: Duration = Duration::from_secs(60);

/// What to look at, if the user names no Services. Each part has a selector of its own, and no one
/// selector takes in both, so each gets a zone.
pub struct Coverage {
    pub served: Watched,
    pub backfilled: Watched,
}

pub struct Watched {
    services: Vec<ServicePattern>,
    pods: Option<Selector>,
}

impl Watched {
    fn of(values: &Value) -> Self {
        let services = values["services"].as_array().into_iter().flatten();
        Self {
            services: services.filter_map(|name| name.as_str()?.parse().ok()).collect(),
            pods: values["podSelector"].as_str().and_then(|selector| selector.parse().ok()),
        }
    }

    /// Takes in what an installation covers.
    pub fn extend(&mut self, services: Vec<ServicePattern>, pods: Option<Selector>) {
        self.services = sorted_set(self.services.drain(..).chain(services));
        self.pods = pods.or(self.pods.take());
    }
}

impl Coverage {
    pub fn of_the_chart() -> Result<Self> {
        let values: Value = yaml::settings(CHART_VALUES, "")?.pop().unwrap_or_default();
        Ok(Self { served: Watched::of(&values), backfilled: Watched::of(&values["backfill"]) })
    }

    /// The rules of each zone, `serve`'s first. Whatever is `given` takes the place of the default.
    pub fn rules(self, given: &Rules) -> Vec<Rules> {
        let Self { mut served, mut backfilled } = self;
        backfilled.services.retain(|pattern| !served.services.contains(pattern));
        if !given.scope.services.is_empty() {
            served.services = given.scope.services.clone();
            backfilled.services.clear();
        }
        let parts = [served, backfilled].into_iter().filter(|part| !part.services.is_empty());
        let rules = parts.map(|Watched { services, pods }| {
            let scope =
                Scope { services, pods: given.scope.pods.clone().or(pods), ..given.scope.clone() };
            Rules { scope, ..given.clone() }
        });
        rules.collect()
    }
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

    /// The first lists come from the API server's cache, which may be as late as the controller.
    pub fn is_proved_current(&self) -> bool {
        self.feeds.iter().all(|feed| feed.progress().current_at > self.began)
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
