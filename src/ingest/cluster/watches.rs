//! What to ask the API server for. It filters wherever a selector can.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::ingest::decode::{HEADLESS_LABEL, MANAGED_BY_LABEL, SERVICE_NAME_LABEL};
use crate::model::object::{Key, Kind, Slice, sorted_set};
use crate::model::scope::{Scope, ServicePattern};
use crate::model::selector::Selector;

const CONTROLLER: &str = Slice::CONTROLLER;
/// A field selector takes one name, so each named Service needs its own watch. Past this many, one
/// unfiltered watch costs the API server less.
const MAX_SERVICE_WATCHES: usize = 4;

#[derive(Clone, Debug)]
pub struct Watch {
    /// As logs and metrics call it.
    pub name: String,
    pub kind: Kind,
    /// Whether it has the controller's slices only if they carry the headless label.
    pub skips_unlabelled_slices: bool,
    /// `None` is every namespace.
    pub(super) namespace: Option<String>,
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
            namespace: None,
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

    fn pods(selector: &Selector) -> Self {
        Self { labels: Some(selector.to_string()), ..Self::of::<Pod>(Kind::Pod, None) }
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

    pub(super) fn path(&self) -> String {
        self.path_in(self.namespace.as_deref())
    }

    pub(super) fn path_in(&self, namespace: Option<&str>) -> String {
        let root =
            if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", self.group) };
        let namespace = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        format!("{root}/{}{namespace}/{}", self.version, self.resource)
    }
}

/// The watches that `serve` needs. No object matches two of them.
pub fn watches_for(scope: &Scope) -> Vec<Watch> {
    let names = exact_names(&scope.services);
    let mut watches = service_watches(&names);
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
        watches.push(all_slices_of(&names));
    }
    watches.extend(scope.pods.as_ref().map(Watch::pods));
    watches
}

/// Unlike `watches_for`, these include the slices of Services with a cluster IP.
pub fn watches_with_every_slice(
    services: &[ServicePattern],
    pods: &Selector,
    namespace: Option<&str>,
) -> Vec<Watch> {
    let names = exact_names(services);
    let mut watches = service_watches(&names);
    watches.push(all_slices_of(&names));
    watches.push(Watch::pods(pods));
    for watch in &mut watches {
        watch.namespace = namespace.map(Into::into);
    }
    watches
}

/// Empty if any pattern is a prefix, which the API server can't filter by.
fn exact_names(patterns: &[ServicePattern]) -> Vec<&str> {
    let names: Option<Vec<&str>> = (patterns.iter())
        .map(|pattern| match pattern {
            ServicePattern::Exact(name) => Some(name.as_str()),
            ServicePattern::Prefix(_) => None,
        })
        .collect();
    sorted_set(names.unwrap_or_default())
}

fn service_watches(names: &[&str]) -> Vec<Watch> {
    match names.len() {
        1..=MAX_SERVICE_WATCHES => names.iter().map(|name| Watch::services(Some(name))).collect(),
        _ => vec![Watch::services(None)],
    }
}

fn all_slices_of(names: &[&str]) -> Watch {
    match names {
        [] => Watch::slices(None, SERVICE_NAME_LABEL.into()),
        _ => Watch::slices(None, format!("{SERVICE_NAME_LABEL} in ({})", names.join(","))),
    }
}
