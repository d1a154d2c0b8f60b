//! One turn's work on one Service: read it afresh, and write what that confirms.

use std::time::Duration;

use foldhash::HashMap;
use kube::api::GetParams;
use kube::core::Request;
use serde_json::Value;
use tracing::{debug, warn};

use super::correction::{Confirmed, Correction, Draft};
use super::fresh::{self, Node, Nodes, Whole};
use super::plan::{Edit, Listing, Need, Revision, revision};
use super::queue::Lane;
use super::write::{Change, Delivery};
use super::{Sender, Settings};
use crate::ingest::cluster::Failure;
use crate::ingest::decode::SERVICE_NAME_LABEL;
use crate::model::object::{Key, Pod, Service, sorted_set};

/// Bounds how old our word of a Node may be, however long the grace.
const OLDEST_NODE: Duration = Duration::from_secs(5);

pub struct Job {
    pub service: Key,
    pub lane: Lane,
    pub work: Work,
}

/// Edits come with the controller's slices that they were planned from.
pub enum Work {
    /// In the controller's slices.
    Correct(Vec<Edit>, Vec<Revision>),
    /// In slices of our own.
    Add(Vec<Edit>, Vec<Revision>),
    Delete(Need),
}

impl Work {
    pub fn needs(&self) -> Vec<Need> {
        match self {
            Self::Correct(edits, _) | Self::Add(edits, _) => {
                edits.iter().cloned().map(Need::Edit).collect()
            }
            Self::Delete(need) => vec![need.clone()],
        }
    }
}

pub struct Worker<'a> {
    pub sender: &'a Sender,
    pub settings: Settings,
    pub nodes: Nodes,
}

impl Worker<'_> {
    /// Returns the needs that it has met.
    pub async fn run(&self, job: &Job) -> Result<Vec<Need>, Failure> {
        match &job.work {
            Work::Correct(edits, planned_from) | Work::Add(edits, planned_from) => {
                self.edit(job, edits, planned_from).await
            }
            Work::Delete(need) => {
                let is_met = self.delete(&job.service, need).await?;
                Ok(Vec::from_iter(is_met.then(|| need.clone())))
            }
        }
    }

    async fn edit(
        &self,
        job: &Job,
        edits: &[Edit],
        planned_from: &[Revision],
    ) -> Result<Vec<Need>, Failure> {
        let Job { service: key, .. } = job;
        let caller = &self.sender.caller;
        // The slices come first, so that the Service and the Pods are known to be newer than they are.
        let of_service = format!("{SERVICE_NAME_LABEL}={}", key.name());
        let slices = fresh::slices(caller, Some(key.namespace()), &of_service).await?;
        let controllers =
            slices.iter().map(|slice| &slice.slim).filter(|slice| slice.is_controllers());
        if let Some(slice) = controllers.clone().find(|slice| slice.incomplete) {
            // It may list the very Pods that seem to be lacking, so the whole Service is left.
            warn!(slice = %slice.key, "leaving a slice that can't be read whole");
            return Ok(Vec::new());
        }
        let revisions: Vec<Revision> = sorted_set(controllers.map(|slice| revision(slice)));
        if revisions != planned_from {
            // What waited out the grace was then a difference from our own late watch.
            debug!(service = %key, "the slices are newer than those that the watch has brought");
            return Ok(Vec::new());
        }
        let Some(service) = fresh::service(caller, key).await? else { return Ok(Vec::new()) };
        let pods = fresh::pods(caller, key.namespace(), &self.selector_for(&service)).await?;
        let confirmed = self.confirm(edits, &service.slim, &pods).await?;

        let correction =
            Correction { service: &service, slices: &slices, manager: self.settings.manager() };
        self.write(key, confirmed, |edits| match job.work {
            Work::Correct(..) => correction.in_place(edits),
            _ => correction.beside(edits),
        })
        .await
    }

    /// Writes the slices in order, and stops at a refusal: a later one may give up a Pod that the
    /// refused one was to take. But a refused addition, as under a quota, must not keep a dead address
    /// in another slice, so the rest are then drafted once more without it.
    async fn write(
        &self,
        service: &Key,
        mut edits: Vec<Confirmed<'_>>,
        draft: impl Fn(&[Confirmed<'_>]) -> Vec<Draft>,
    ) -> Result<Vec<Need>, Failure> {
        let mut met = Vec::new();
        let mut failure = None;
        for _ in 0..2 {
            let mut is_refused = false;
            for slice in draft(&edits) {
                match self.sender.send(service, &Change::Put(slice.json)).await {
                    Ok(Delivery::Overtaken) => break,
                    Ok(_) => met.extend(slice.edits.into_iter().map(Need::Edit)),
                    Err(refusal) => {
                        edits.retain(|confirmed| !slice.edits.contains(&confirmed.edit));
                        failure = Some(refusal);
                        is_refused = true;
                        break;
                    }
                }
            }
            if !is_refused || !met.is_empty() {
                break;
            }
        }
        failure.filter(|_| met.is_empty()).map_or(Ok(met), Err)
    }

    /// The watched Pods that the Service selects.
    fn selector_for(&self, service: &Whole<Service>) -> String {
        let labels = service.json["spec"]["selector"].as_object().into_iter().flatten();
        let terms =
            labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
        let terms: Vec<String> =
            self.settings.pods.iter().map(ToString::to_string).chain(terms).collect();
        terms.join(",")
    }

    /// The edits that the Service and the Pods, as they are now, still call for.
    async fn confirm<'p>(
        &self,
        edits: &[Edit],
        service: &Service,
        pods: &'p [Whole<Pod>],
    ) -> Result<Vec<Confirmed<'p>>, Failure> {
        let mut confirmed = Vec::new();
        // A Service that has lost its selector follows no Pod.
        let is_followed = |selection: &&_| {
            self.settings.is_ours_alone(selection) || !selection.selector.is_empty()
        };
        let Some(selection) = service.selection().filter(is_followed) else { return Ok(confirmed) };
        let pods: HashMap<_, _> = pods.iter().map(|pod| (pod.slim.uid, pod)).collect();
        for edit in edits {
            let pod = pods.get(&Some(edit.pod.1)).copied();
            let listing =
                pod.and_then(|pod| Listing::of(&pod.slim, edit.address, selection, &self.settings));
            if listing != edit.listing {
                continue;
            }
            let checks_node = edit.makes_ready() && !self.settings.is_ours_alone(selection);
            match self.node_of(pod.filter(|_| checks_node)).await? {
                Node::Present { zone } => {
                    confirmed.push(Confirmed { edit: edit.clone(), pod, zone })
                }
                Node::Deleted => debug!(pod = %edit.pod.0, "not adding a Pod whose Node is gone"),
            }
        }
        Ok(confirmed)
    }

    /// The controller rightly drops the Pods of a deleted Node. It did so a grace ago at the latest, so
    /// any read since then shows the deletion.
    async fn node_of(&self, pod: Option<&Whole<Pod>>) -> Result<Node, Failure> {
        match pod.and_then(|pod| pod.json["spec"]["nodeName"].as_str()) {
            Some(name) => {
                self.nodes
                    .read(&self.sender.caller, name, self.settings.grace.min(OLDEST_NODE))
                    .await
            }
            None => Ok(Node::Present { zone: None }),
        }
    }

    async fn delete(&self, service: &Key, need: &Need) -> Result<bool, Failure> {
        let slice = match need {
            Need::Withdraw(slice) if self.is_all_that_routes_a_pod(service, slice).await? => {
                return Ok(false);
            }
            Need::Withdraw(slice) | Need::Doubted(slice) | Need::HandOver(slice) => slice,
            Need::ClearLeftover(slice) | Need::ClearMirrored(slice) => {
                if !self.has_no_selector(service).await? {
                    return Ok(false);
                }
                let keeps_endpoints = !self.clear_endpoints(service).await?;
                if keeps_endpoints && matches!(need, Need::ClearMirrored(_)) {
                    return Ok(false);
                }
                slice
            }
            Need::Edit(_) => return Ok(false),
        };
        Ok(self.sender.send(service, &Change::Delete(slice.clone())).await? != Delivery::Overtaken)
    }

    /// With no selector, no slice of the controller's stands behind ours. So we don't take our watches'
    /// word that its Pod shouldn't be routed: they may be late, or have begun from an old cache.
    async fn is_all_that_routes_a_pod(&self, key: &Key, slice: &Revision) -> Result<bool, Failure> {
        if !self.settings.selectorless {
            return Ok(false);
        }
        let caller = &self.sender.caller;
        let of_service = format!("{SERVICE_NAME_LABEL}={}", key.name());
        let slices = fresh::slices(caller, Some(key.namespace()), &of_service).await?;
        let slice = slices.iter().find(|found| revision(&found.slim) == *slice);
        let Some((slice, service)) = slice.zip(fresh::service(caller, key).await?) else {
            return Ok(false);
        };
        let Some(selection) = service.slim.selection().filter(|it| self.settings.is_ours_alone(it))
        else {
            return Ok(false);
        };
        let pods = fresh::pods(caller, key.namespace(), &self.selector_for(&service)).await?;
        Ok(slice.slim.endpoints.iter().any(|endpoint| {
            let uid = endpoint.pod.as_ref().map(|(_, uid)| *uid);
            let pod = pods.iter().find(|pod| pod.slim.uid == uid);
            pod.and_then(|pod| Listing::of(&pod.slim, endpoint.address, selection, &self.settings))
                .is_some_and(|listing| listing.ready)
        }))
    }

    /// The Service may have got its selector back, which our watch has yet to bring.
    async fn has_no_selector(&self, service: &Key) -> Result<bool, Failure> {
        let fresh = fresh::service(&self.sender.caller, service).await?;
        let selection = fresh.as_ref().and_then(|service| service.slim.selection());
        Ok(selection.is_some_and(|selection| selection.selector.is_empty()))
    }

    /// Deletes the Endpoints object that a controller left behind, or it would be mirrored into new
    /// slices. Returns whether the Service now has none.
    async fn clear_endpoints(&self, service: &Key) -> Result<bool, Failure> {
        let caller = &self.sender.caller;
        let all = Request::new(format!("/api/v1/namespaces/{}/endpoints", service.namespace()));
        let endpoints: Value =
            match caller.call(all.get(service.name(), &GetParams::default())).await {
                Err(failure) if failure.code == Some(404) => return Ok(true),
                result => result?,
            };
        if !is_controllers(&endpoints["metadata"]) {
            warn!(%service, "keeping Endpoints that no controller wrote; delete them if they are stale");
            return Ok(false);
        }
        let version = endpoints["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        self.sender.delete_endpoints(service, version).await.map(|()| true)
    }
}

/// Whether the endpoints controller wrote an Endpoints object. Only from Kubernetes 1.33 on does it
/// say so in a label.
fn is_controllers(metadata: &Value) -> bool {
    let mut managers = metadata["managedFields"].as_array().into_iter().flatten();
    metadata["labels"]["endpoints.kubernetes.io/managed-by"] == "endpoint-controller"
        || metadata["annotations"]["endpoints.kubernetes.io/last-change-trigger-time"].is_string()
        || managers.any(|fields| fields["manager"] == "kube-controller-manager")
}
