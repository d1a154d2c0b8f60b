//! The consistent read that settles a namespace. It is made of lists, so it needs no permission
//! that the watches don't.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ListParams;
use kube::core::Request;

use super::api::Failure;
use super::{Caller, Connector};
use crate::ingest::decode::{Format, decode_as};
use crate::model::event::{Finding, Lookup};
use crate::model::object::{Arrival, Key, Kind, Object, Uid};
use crate::model::selector::Selector;

/// A plane's other Pods are many and large, so a few are asked for by name. Past this many, one list
/// of them all is cheaper.
const MOST_BY_NAME: usize = 4;

pub struct LookupClient {
    caller: Caller,
    watched: Selector,
}

impl LookupClient {
    pub fn new(connector: Arc<Connector>, watched: Selector) -> Self {
        Self { caller: Caller::new(connector), watched }
    }

    pub async fn look_up(&self, lookup: &Lookup) -> Result<Finding, Failure> {
        let mut finding = Finding::default();
        let selected = ListParams::default().labels(&self.watched.to_string());
        finding.version = self.list(lookup, selected, |pod| finding.watched.push(pod)).await?;

        // A filtered list can't tell a Pod that is gone from one that has other labels.
        let readable = finding.watched.iter().filter(|pod| pod.object.is_some());
        let listed: HashSet<&Key> = readable.map(|pod| &pod.id.key).collect();
        let missing: Vec<_> =
            lookup.named.iter().filter(|(pod, _)| !listed.contains(pod)).collect();
        let living = self.uids_of(lookup, missing.iter().map(|(pod, _)| pod).collect()).await?;
        for (pod, uid) in missing {
            // A Pod that can't be read may be the one that was named.
            let lives =
                living.get(pod).is_some_and(|found| found.is_none_or(|found| found == *uid));
            if lives { &mut finding.unwatched } else { &mut finding.gone }
                .insert((pod.clone(), *uid));
        }
        Ok(finding)
    }

    /// The UID of each of these Pods that exists, whatever its labels.
    async fn uids_of(
        &self,
        lookup: &Lookup,
        pods: HashSet<&Key>,
    ) -> Result<HashMap<Key, Option<Uid>>, Failure> {
        let by_name =
            |pod: &&Key| ListParams::default().fields(&format!("metadata.name={}", pod.name()));
        let lists = match pods.len() {
            0..=MOST_BY_NAME => pods.iter().map(by_name).collect(),
            _ => vec![ListParams::default()],
        };
        let mut uids = HashMap::default();
        for params in lists {
            let keep_uid = |found: Arrival| {
                let uid = if let Some(Object::Pod(pod)) = found.object { pod.uid } else { None };
                uids.insert(found.id.key, uid);
            };
            self.list(lookup, params, keep_uid).await?;
        }
        Ok(uids)
    }

    /// Returns the list's version.
    async fn list(
        &self,
        lookup: &Lookup,
        params: ListParams,
        mut take: impl FnMut(Arrival),
    ) -> Result<u64, Failure> {
        let request = Request::new(Pod::url_path(&(), Some(&lookup.namespace))).list(&params);
        let decode = |format: Format, item: &[u8]| take(decode_as(Kind::Pod, format, item));
        self.caller.list(request, decode).await
    }
}
