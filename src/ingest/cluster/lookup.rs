//! Small consistent reads, for what the watches can't tell. They are lists, so they need no
//! permission that the watches don't.

use std::sync::Arc;

use kube::core::Request;

use super::api::Failure;
use super::list::selectors;
use super::list_items::ListItems;
use super::position::Position;
use super::{Caller, Connector, Watch};
use crate::ingest::decode::decode;
use crate::model::event::{Finding, FoundPod, Subject};
use crate::model::object::{Arrival, Key, Object};
use crate::model::selector::Selector;

pub struct LookupClient {
    caller: Caller,
    watched: Option<Selector>,
}

impl LookupClient {
    pub fn new(connector: Arc<Connector>, watched: Option<Selector>) -> Self {
        Self { caller: Caller::new(connector), watched }
    }

    pub async fn look_up(&self, subject: &Subject) -> Result<Finding, Failure> {
        match subject {
            Subject::Pod(pod) => {
                let (version, first) = self.list(&Watch::one_pod(pod), pod).await?;
                Ok(Finding::Pod { version, found: self.classify(first) })
            }
            Subject::UnlabelledSlices(service) => {
                let (_, first) = self.list(&Watch::unlabelled_slices(service), service).await?;
                Ok(Finding::Slices { any: first.is_some() })
            }
        }
    }

    fn classify(&self, arrival: Option<Arrival>) -> FoundPod {
        let Some(arrival) = arrival else { return FoundPod::Absent };
        let Some(Object::Pod(pod)) = arrival.object else { return FoundPod::Unwatched(None) };
        if self.watched.as_ref().is_some_and(|selector| selector.matches(&pod.labels)) {
            FoundPod::Watched(pod)
        } else {
            FoundPod::Unwatched(pod.uid)
        }
    }

    /// The list's version and its first item, in the namespace of `object`.
    async fn list(&self, what: &Watch, object: &Key) -> Result<(u64, Option<Arrival>), Failure> {
        let params = selectors(what);
        let request = Request::new(what.path_in(Some(object.namespace()))).list(&params);
        let mut items = ListItems::default();
        let mut first = None;
        let keep_first = |chunk: &[u8]| {
            items.push(chunk, |item| {
                first.get_or_insert_with(|| decode(what.kind, item));
            })
        };
        self.caller.stream(request, keep_first).await?;
        Ok((Position::of(items.envelope())?.version, first))
    }
}
