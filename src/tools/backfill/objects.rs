//! The slim objects that `serve` holds, with the fields that only a slice's writer needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ServicePort;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::Deserialize;

use crate::ingest::decode::{Format, HEADLESS_LABEL, Item, decode, selection_of};
use crate::model::object::{self, Kind, Object, ObjectId, Selection, ServiceKind};

pub struct Service {
    pub selection: Selection,
    pub is_headless: bool,
    /// A finalizer holds it, and the controller creates no more slices for it.
    pub is_being_deleted: bool,
    pub labels: BTreeMap<String, String>,
    /// By the port's name.
    pub app_protocols: BTreeMap<String, String>,
}

pub struct Pod {
    pub slim: Arc<object::Pod>,
    pub uid: String,
    pub node: Option<String>,
}

pub struct Slice {
    pub slim: Arc<object::Slice>,
    pub is_headless: bool,
    /// A finalizer holds it, so deleting it again would change nothing.
    pub is_being_deleted: bool,
    /// All of it, if some backfill wrote it.
    pub whole: Option<Box<EndpointSlice>>,
}

pub enum Held {
    Service(Service),
    Pod(Pod),
    Slice(Slice),
}

/// One object from a watch.
pub struct Watched {
    pub id: ObjectId,
    version: u64,
    /// `None` if it can't be read, or is a Service that has no endpoints by its type.
    pub held: Option<Held>,
}

impl Item for Watched {
    /// It needs more fields than `serve`, and has only a JSON shape for them.
    const BEST_FORMAT: Format = Format::Json;

    fn decode(kind: Kind, _: Format, json: &[u8]) -> Self {
        let arrival = decode(kind, json);
        let held = arrival.object.and_then(|slim| complete(slim, json));
        Self { id: arrival.id, version: arrival.version, held }
    }

    fn version(&self) -> u64 {
        self.version
    }
}

#[derive(Deserialize)]
struct Extras {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    labels: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    ports: Vec<ServicePort>,
}

fn complete(slim: Object, json: &[u8]) -> Option<Held> {
    let Extras { metadata, spec } = serde_json::from_slice(json).ok()?;
    Some(match slim {
        Object::Pod(slim) => Held::Pod(Pod { slim, uid: metadata.uid, node: spec.node_name }),
        Object::Slice(slim) => {
            let is_a_backfills = slim.manager.starts_with("slicedns-");
            Held::Slice(Slice {
                slim,
                is_headless: metadata.labels.contains_key(HEADLESS_LABEL),
                is_being_deleted: metadata.deletion_timestamp.is_some(),
                whole: is_a_backfills.then(|| serde_json::from_slice(json).ok()).flatten(),
            })
        }
        Object::Service(slim) => {
            let is_headless = match slim.kind {
                ServiceKind::Headless(_) => true,
                ServiceKind::ClusterIp { .. } => false,
                ServiceKind::ExternalName(_) | ServiceKind::Unusable => return None,
            };
            let app_protocol =
                |port: ServicePort| Some((port.name.unwrap_or_default(), port.app_protocol?));
            Held::Service(Service {
                selection: selection_of(json)?,
                is_headless,
                is_being_deleted: metadata.deletion_timestamp.is_some(),
                labels: metadata.labels,
                app_protocols: spec.ports.into_iter().filter_map(app_protocol).collect(),
            })
        }
    })
}
