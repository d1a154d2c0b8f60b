//! Objects read whole from the API server, just before a write that rests on them.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Resource;
use kube::api::{GetParams, ListParams};
use kube::core::Request;
use serde_json::Value;
use tokio::time::Instant;

use crate::ingest::cluster::{Caller, Failure, ListItems};
use crate::ingest::decode::decode;
use crate::model::object::{Key, Kind, Object, Pod, Service, Slice};

const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// An object as the zone would hold it, and with every field, known to us or not.
pub struct Whole<T> {
    pub slim: Arc<T>,
    pub json: Value,
}

/// `None` is every namespace.
pub async fn slices(
    caller: &Caller,
    namespace: Option<&str>,
    labels: &str,
) -> Result<Vec<Whole<Slice>>, Failure> {
    let path = EndpointSlice::url_path(&(), namespace);
    let slim = |object| if let Object::Slice(slice) = object { Some(slice) } else { None };
    list(caller, Kind::EndpointSlice, path, ListParams::default().labels(labels), slim).await
}

pub async fn pods(
    caller: &Caller,
    namespace: &str,
    labels: &str,
) -> Result<Vec<Whole<Pod>>, Failure> {
    let path = core::Pod::url_path(&(), Some(namespace));
    let slim = |object| if let Object::Pod(pod) = object { Some(pod) } else { None };
    list(caller, Kind::Pod, path, ListParams::default().labels(labels), slim).await
}

/// By a list, which needs no permission that the watch doesn't.
pub async fn service(caller: &Caller, key: &Key) -> Result<Option<Whole<Service>>, Failure> {
    let path = core::Service::url_path(&(), Some(key.namespace()));
    let by_name = ListParams::default().fields(&format!("metadata.name={}", key.name()));
    let slim = |object| if let Object::Service(service) = object { Some(service) } else { None };
    Ok(list(caller, Kind::Service, path, by_name, slim).await?.pop())
}

async fn list<T>(
    caller: &Caller,
    kind: Kind,
    path: String,
    params: ListParams,
    slim: fn(Object) -> Option<Arc<T>>,
) -> Result<Vec<Whole<T>>, Failure> {
    let mut found = Vec::new();
    let mut take = |item: &[u8]| {
        let both = decode(kind, item).object.and_then(slim).zip(serde_json::from_slice(item).ok());
        found.extend(both.map(|(slim, json)| Whole { slim, json }));
    };
    let mut items = ListItems::default();
    caller.stream(Request::new(path).list(&params), |chunk| items.push(chunk, &mut take)).await?;
    // A reply that is no list, such as a proxy's page, has no items either. It must not pass for
    // "there is none".
    items.check_is_a_list()?;
    Ok(found)
}

#[derive(Clone)]
pub enum Node {
    Deleted,
    /// It exists, or our role can't read Nodes.
    Present {
        zone: Option<String>,
    },
}

/// The Nodes that were read lately.
#[derive(Default)]
pub struct Nodes(RefCell<HashMap<String, (Instant, Node)>>);

impl Nodes {
    /// The Node as it was at most `max_age` ago.
    pub async fn read(
        &self,
        caller: &Caller,
        name: &str,
        max_age: Duration,
    ) -> Result<Node, Failure> {
        self.0.borrow_mut().retain(|_, (asked, _)| asked.elapsed() < max_age);
        if let Some((_, node)) = self.0.borrow().get(name) {
            return Ok(node.clone());
        }
        let asked = Instant::now();
        let request = Request::new("/api/v1/nodes").get(name, &GetParams::default());
        let node = match caller.call::<Value>(request).await {
            Ok(node) => Node::Present {
                zone: node["metadata"]["labels"][ZONE_LABEL].as_str().map(Into::into),
            },
            Err(failure) if failure.code == Some(403) => Node::Present { zone: None },
            Err(failure) if failure.code == Some(404) => Node::Deleted,
            Err(failure) => return Err(failure),
        };
        self.0.borrow_mut().insert(name.into(), (asked, node.clone()));
        Ok(node)
    }
}
