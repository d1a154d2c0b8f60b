//! The objects as backfill holds them. Each has the `slim` form that `serve` holds too, and the
//! further fields that are needed to write a slice.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ServicePort;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde::Deserialize;

use crate::ingest::decode::{Format, HEADLESS_LABEL, Item, decode, selection_of};
use crate::model::object::{self, Kind, Object, ObjectId, Selection, ServiceKind};

pub struct BackfillService {
    pub selection: Selection,
    pub is_headless: bool,
    /// A finalizer holds it, and the controller creates no more slices for it.
    pub is_being_deleted: bool,
    pub labels: BTreeMap<String, String>,
    /// By the port's name.
    pub app_protocols: BTreeMap<String, String>,
}

pub struct BackfillPod {
    pub slim: Arc<object::Pod>,
    pub uid: String,
    pub node: Option<String>,
}

pub struct BackfillSlice {
    pub slim: Arc<object::Slice>,
    pub is_headless: bool,
    /// A finalizer holds it, so deleting it again would change nothing.
    pub is_being_deleted: bool,
    /// The whole object, to compare with what it should be. It is kept only if a backfill wrote it.
    pub whole: Option<Box<EndpointSlice>>,
}

pub enum BackfillObject {
    Service(BackfillService),
    Pod(BackfillPod),
    Slice(BackfillSlice),
}

/// One object from a watch.
pub struct Watched {
    pub id: ObjectId,
    version: u64,
    /// `None` if it can't be read, or is a Service that has no endpoints by its type.
    pub held: Option<BackfillObject>,
}

impl Item for Watched {
    /// Our protobuf reader knows only the fields that `serve` needs, and backfill needs more.
    const BEST_FORMAT: Format = Format::Json;

    fn decode(kind: Kind, _: Format, json: &[u8]) -> Self {
        let arrival = decode(kind, json);
        let held = arrival.object.and_then(|slim| with_extras(slim, json));
        Self { id: arrival.id, version: arrival.version, held }
    }

    fn version(&self) -> u64 {
        self.version
    }
}

/// The fields that the slim objects lack. One shape serves for all three kinds.
#[derive(Deserialize)]
struct Extras {
    metadata: ExtraMetadata,
    #[serde(default)]
    spec: ExtraSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExtraMetadata {
    uid: String,
    labels: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ExtraSpec {
    node_name: Option<String>,
    ports: Vec<ServicePort>,
}

fn with_extras(slim: Object, json: &[u8]) -> Option<BackfillObject> {
    let Extras { metadata, spec } = serde_json::from_slice(json).ok()?;
    Some(match slim {
        Object::Pod(slim) => {
            BackfillObject::Pod(BackfillPod { slim, uid: metadata.uid, node: spec.node_name })
        }
        Object::Slice(slim) => {
            let is_from_a_backfill = slim.manager.starts_with("slicedns-");
            BackfillObject::Slice(BackfillSlice {
                slim,
                is_headless: metadata.labels.contains_key(HEADLESS_LABEL),
                is_being_deleted: metadata.deletion_timestamp.is_some(),
                whole: is_from_a_backfill.then(|| serde_json::from_slice(json).ok()).flatten(),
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
            BackfillObject::Service(BackfillService {
                selection: selection_of(json)?,
                is_headless,
                is_being_deleted: metadata.deletion_timestamp.is_some(),
                labels: metadata.labels,
                app_protocols: spec.ports.into_iter().filter_map(app_protocol).collect(),
            })
        }
    })
}
