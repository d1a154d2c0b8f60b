//! What to ask the API server for. It filters wherever a selector can.

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;

use crate::ingest::decode::SERVICE_NAME_LABEL;
use crate::model::event::Coverage;
use crate::model::object::{Kind, sorted_set};
use crate::model::scope::ServicePattern;
use crate::model::selector::Selector;

/// A field selector takes one name, so each named Service needs its own watch. Past this many, one
/// unfiltered watch costs the API server less.
const MAX_SERVICE_WATCHES: usize = 4;

#[derive(Clone, Debug)]
pub struct Watch {
    /// As logs and metrics call it.
    pub name: String,
    pub kind: Kind,
    pub coverage: Coverage,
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
            coverage: Coverage::Kind(kind),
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
        let coverage =
            name.map_or(Coverage::Kind(Kind::Service), |name| Coverage::ServicesNamed(name.into()));
        Self { fields, coverage, ..Self::of::<Service>(Kind::Service, name) }
    }

    /// One watch has every slice of its Services. Two would each be late in their own way, and a
    /// slice that passed from one to the other would vanish in between.
    fn slices(services: &[&str]) -> Self {
        let labels = match services {
            [] => SERVICE_NAME_LABEL.into(),
            _ => format!("{SERVICE_NAME_LABEL} in ({})", services.join(",")),
        };
        Self { labels: Some(labels), ..Self::of::<EndpointSlice>(Kind::EndpointSlice, None) }
    }

    fn pods(selector: &Selector) -> Self {
        Self { labels: Some(selector.to_string()), ..Self::of::<Pod>(Kind::Pod, None) }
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

/// No object matches two of them.
pub fn watches_for(
    services: &[ServicePattern],
    pods: Option<&Selector>,
    namespace: Option<&str>,
) -> Vec<Watch> {
    let names = exact_names(services);
    let mut watches = service_watches(&names);
    watches.push(Watch::slices(&names));
    watches.extend(pods.map(Watch::pods));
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
