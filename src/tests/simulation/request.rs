//! A list or watch request, read from its URI.

use std::collections::BTreeMap;
use std::time::Duration;

use http::Uri;

use super::link::Lane;
use super::objects::{Key, Resource};
use super::product;
use super::store::Position;

/// A shorter watch is taken for a probe, whose events the replica need not apply.
const SHORTEST_LONG_WATCH: Duration = Duration::from_secs(60);
/// A list with a lower limit is taken for a sample, whose objects the replica need not apply.
const SMALLEST_FULL_PAGE: usize = 500;

pub struct Request {
    pub resource: Resource,
    pub namespace: Option<String>,
    parameters: BTreeMap<String, String>,
}

impl Request {
    pub fn parse(uri: &Uri) -> Self {
        let path: Vec<&str> = uri.path().split('/').collect();
        let resource = match path[path.len() - 1] {
            "services" => Resource::Services,
            "endpointslices" => Resource::Slices,
            "pods" => Resource::Pods,
            _ => panic!("the simulated API server only lists and watches, and got {uri}"),
        };
        let namespace = match path[..] {
            [.., "namespaces", namespace, _] => Some(namespace.into()),
            _ => None,
        };
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        let parameters = query.into_owned().filter(|(_, value)| !value.is_empty()).collect();
        Self { resource, namespace, parameters }
    }

    pub fn get(&self, parameter: &str) -> Option<&str> {
        self.parameters.get(parameter).map(String::as_str)
    }

    pub fn number(&self, parameter: &str) -> Option<usize> {
        self.get(parameter).map(|text| text.parse().expect(parameter))
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.get("watch"), Some("true" | "1"))
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.number("timeoutSeconds").unwrap_or(1800) as u64)
    }

    pub fn is_long_watch(&self) -> bool {
        self.is_watch() && self.timeout() >= SHORTEST_LONG_WATCH
    }

    /// That of its `resourceVersion`, where 0 means any.
    pub fn position(&self) -> Option<Position> {
        Some(self.number("resourceVersion")?.saturating_sub(self.resource.first_version()))
    }

    pub fn version(&self, position: Position) -> String {
        (self.resource.first_version() + position).to_string()
    }

    /// Whether it asks for everything that a replica follows of a resource.
    pub fn is_full_list(&self) -> bool {
        let is_sample = self.number("limit").is_some_and(|limit| limit < SMALLEST_FULL_PAGE);
        !self.is_watch() && self.namespace.is_none() && !is_sample
    }

    pub fn lane(&self) -> Lane {
        let is_read = self.namespace.as_ref().is_some_and(|namespace| namespace != "default");
        if is_read { Lane::Reads } else { Lane::of(self.resource) }
    }

    pub fn selects(&self, key: Key) -> bool {
        let has_field = |term: &str| match term.split_once('=') {
            Some(("metadata.name", name)) => name.trim_start_matches('=') == key.name(),
            _ => panic!("the simulated API server can't select by {term}"),
        };
        key.resource() == self.resource
            && self.namespace.as_ref().is_none_or(|namespace| namespace == key.service().namespace)
            && self.get("fieldSelector").is_none_or(has_field)
            && self.get("labelSelector").is_none_or(|text| product::selects(text, key.labels()))
    }
}
