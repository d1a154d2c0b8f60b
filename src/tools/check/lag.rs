//! Which planes the controller has wrong, leaving out what is only in flight.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Resource;
use kube::api::ListParams;
use kube::core::Request;
use tokio::time::{Instant, sleep};

use crate::ingest::cluster::Caller;
use crate::ingest::decode::decode_as;
use crate::model::object::{Key, Kind, Object, Slice, Uid};
use crate::ops::status::{self, Fleet};
use crate::tools::api;
use crate::tools::survey::Survey;
use crate::zone::{LateMember, Namespace, Zone};

/// A controller that is on time mends a difference well within this. It is backfill's default too.
const GRACE: Duration = Duration::from_secs(5);
/// The zone reads 20 namespaces a second, so this covers a fleet of 2,500.
const LONGEST_READS: Duration = Duration::from_secs(150);
const POLL: Duration = Duration::from_millis(200);
/// With more planes in question, one list of all slices is cheaper than a list for each.
const MOST_BY_NAMESPACE: usize = 200;
const READS_AT_ONCE: usize = 8;

pub async fn find(surveys: &[Survey], caller: &Caller, progress: &ProgressBar) -> Result<Fleet> {
    let zones: Vec<&Zone> = surveys.iter().map(|survey| &*survey.zone).collect();
    let began = Instant::now();
    // Each round takes what has been seen so far, and gives the controller the grace to mend it.
    // Only a read shows that a Pod is gone, so an all-clear waits for the reads, and for proof that
    // the watches are current.
    let (seen_by, suspects) = loop {
        let is_reading = zones.iter().any(|zone| zone.census().doubted_pods > 0)
            || !surveys.iter().all(Survey::is_proved_current);
        let seen_by = Instant::now();
        while seen_by.elapsed() < GRACE && !late_planes(&zones, seen_by).is_empty() {
            progress.set_message("waiting for changes in flight");
            sleep(POLL).await;
        }
        surveys.iter().try_for_each(Survey::check_watches)?;
        let suspects = late_planes(&zones, seen_by);
        if !suspects.is_empty() || !is_reading {
            break (seen_by, suspects);
        }
        ensure!(
            began.elapsed() < LONGEST_READS,
            "the API server is too slow to list Pods, or its cache is behind its etcd; try again"
        );
        progress.set_message("making sure that nothing is newer");
        sleep(POLL).await;
    };
    progress.set_message("confirming");
    let nodes = if suspects.is_empty() { None } else { nodes(caller).await };
    let has_its_node = |member: &LateMember| {
        member.needs_node.zip(nodes.as_ref()).is_none_or(|(node, nodes)| nodes.contains(&node))
    };
    let moved_on = services_ahead_of_us(&zones, suspects, caller).await?;
    let mut fleet = status::fleet(&zones, |member| {
        member.since <= seen_by && !moved_on.contains(&member.service) && has_its_node(member)
    });
    // What came up during the wait is in flight, as far as we know.
    if moved_on.is_empty() {
        fleet.healthy_planes += std::mem::take(&mut fleet.unjudged_planes);
        fleet.unjudged_members = 0;
    }
    Ok(fleet)
}

/// `None` if we can't read them. The controller rightly drops the Pods of a deleted Node.
async fn nodes(caller: &Caller) -> Option<HashSet<Uid>> {
    let name =
        api::from_json(|node| Uid::new(node["metadata"]["name"].as_str().unwrap_or_default()));
    let names =
        api::list(caller, "nodes", "/api/v1/nodes", ListParams::default().match_any(), name);
    Some(names.await.ok()?.into_iter().collect())
}

fn late_planes(zones: &[&Zone], seen_by: Instant) -> HashSet<Namespace> {
    let mut late = HashSet::default();
    for zone in zones {
        zone.each_plane(|namespace, plane| {
            if plane.account.late.iter().any(|member| member.since <= seen_by) {
                late.insert(namespace.clone());
            }
        });
    }
    late
}

/// The Services with a slice that our watch has yet to bring. It comes from the API server's cache,
/// and if that is late, a mended slice would pass for one that the controller is late with.
async fn services_ahead_of_us(
    zones: &[&Zone],
    suspects: HashSet<Namespace>,
    caller: &Caller,
) -> Result<HashSet<Key>> {
    let namespaces: Vec<Option<&str>> = match suspects.len() {
        0..=MOST_BY_NAMESPACE => suspects.iter().map(|namespace| Some(&**namespace)).collect(),
        _ => vec![None],
    };
    let is_news = |slice: &Arc<Slice>| {
        zones.iter().any(|zone| {
            zone.with_plane(slice.key.namespace(), |plane| {
                let held = plane.slices.get(&slice.key).map(|held| held.slice.version);
                plane.services.contains_key(&slice.service) && held < Some(slice.version)
            })
        })
    };
    let read = async |namespace: Option<&str>| {
        let mut services = Vec::new();
        let request =
            Request::new(EndpointSlice::url_path(&(), namespace)).list(&ListParams::default());
        let listed = caller.list(request, |format, item| {
            if let Some(Object::Slice(slice)) = decode_as(Kind::EndpointSlice, format, item).object
                && is_news(&slice)
            {
                services.push(slice.service.clone());
            }
        });
        listed.await.map(|_| services)
    };
    let lists = stream::iter(namespaces).map(read).buffer_unordered(READS_AT_ONCE);
    let services: Vec<Key> = lists.try_concat().await.context("can't list endpointslices")?;
    Ok(services.into_iter().collect())
}
