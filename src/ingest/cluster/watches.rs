//! What to ask the API server for. It filters wherever a selector can.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::ingest::decode::{MANAGED_BY_LABEL, SERVICE_NAME_LABEL};
use crate::model::object::{Key, Kind, Slice, sorted_set};
use crate::model::scope::{Scope, ServicePattern};

const HEADLESS_LABEL: &str = "service.kubernetes.io/headless";
const CONTROLLER: &str = Slice::CONTROLLER;
/// A field selector takes one name. Past this many, one unfiltered watch is kinder.
const MAX_SERVICE_WATCHES: usize = 4;

#[derive(Clone, Debug)]
pub struct Watch {
    /// As logs and metrics call it.
    pub name: String,
    pub kind: Kind,
    /// Whether it has the controller's slices only if they carry the headless label.
    pub skips_unlabelled_slices: bool,
    pub(super) group: &'static str,
    pub(super) version: &'static str,
    pub(super) resource: &'static str,
    pub(super) labels: Option<String>,
    pub(super) fields: Option<String>,
}

impl Watch {
    fn of<R: Resource>(kind: Kind, part: Option<&str>) -> Self {
        let resource = R::URL_PATH_SEGMENT;
        let name = part.map_or(resource.into(), |part| format!("{resource}/{part}"));
        Self {
            name,
            kind,
            skips_unlabelled_slices: false,
            group: R::GROUP,
            version: R::VERSION,
            resource,
            labels: None,
            fields: None,
        }
    }

    fn services(name: Option<&str>) -> Self {
        let fields = name.map(|name| format!("metadata.name={name}"));
        Self { fields, ..Self::of::<Service>(Kind::Service, name) }
    }

    fn slices(part: Option<&str>, labels: String) -> Self {
        Self { labels: Some(labels), ..Self::of::<EndpointSlice>(Kind::EndpointSlice, part) }
    }

    pub(super) fn one_pod(pod: &Key) -> Self {
        let fields = Some(format!("metadata.name={}", pod.name()));
        Self { fields, ..Self::of::<Pod>(Kind::Pod, None) }
    }

    pub(super) fn unlabelled_slices(service: &Key) -> Self {
        let name = service.name();
        let labels = format!(
            "{SERVICE_NAME_LABEL}={name},!{HEADLESS_LABEL},{MANAGED_BY_LABEL}={CONTROLLER}"
        );
        Self::slices(None, labels)
    }

    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        let root =
            if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", self.group) };
        let namespace = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("{root}/{}{namespace}/{}", self.version, self.resource)
    }
}

/// No object is in two of them.
pub fn watches_for(scope: &Scope) -> Vec<Watch> {
    let names: Option<Vec<&str>> = (scope.services.iter())
        .map(|pattern| match pattern {
            ServicePattern::Exact(name) => Some(name.as_str()),
            ServicePattern::Prefix(_) => None,
        })
        .collect();
    let names: Vec<&str> = sorted_set(names.unwrap_or_default());
    let mut watches = match names.len() {
        1..=MAX_SERVICE_WATCHES => names.iter().map(|name| Watch::services(Some(name))).collect(),
        _ => vec![Watch::services(None)],
    };
    if names.is_empty() {
        // Between them, these skip only the controller's slices of Services with a cluster IP.
        // They are split by manager, so that a slice which gains or loses the headless label
        // doesn't pass from one to the other, and vanish in between.
        let headless =
            format!("{SERVICE_NAME_LABEL},{HEADLESS_LABEL},{MANAGED_BY_LABEL}={CONTROLLER}");
        let custom = format!("{SERVICE_NAME_LABEL},{MANAGED_BY_LABEL}!={CONTROLLER}");
        watches.push(Watch {
            skips_unlabelled_slices: true,
            ..Watch::slices(Some("headless"), headless)
        });
        watches.push(Watch::slices(Some("custom"), custom));
    } else {
        watches.push(Watch::slices(None, format!("{SERVICE_NAME_LABEL} in ({})", names.join(","))));
    }
    watches.extend(scope.pods.as_ref().map(|selector| Watch {
        labels: Some(selector.to_string()),
        ..Watch::of::<Pod>(Kind::Pod, None)
    }));
    watches
}
