//! Everything that one Service's answers are made from.

use std::cmp::Reverse;
use std::sync::Arc;

use super::unlabelled::UnlabelledSlice;
use crate::model::object::{Key, Pod, Selection, Service, ServiceKind, Slice};

/// Past this many endpoints, Pods or slices, a Service's names are refused, so that the forwarder
/// asks elsewhere.
pub const MAX_SERVICE_SIZE: usize = 20_000;

/// So many of the slices' ports cost a rebuild about as much as one endpoint.
const PORTS_PER_ENDPOINT: usize = 10;

#[derive(Clone, Default)]
pub struct Sources {
    pub service: Option<Arc<Service>>,
    /// Sorted by name, and then the newest first: a slice that is moving from one watch to
    /// another can be here twice.
    slices: Vec<Arc<Slice>>,
    /// How many endpoints the slices have between them.
    endpoints: usize,
    /// Likewise, how many ports.
    ports: usize,
    /// For a headless Service, the Pods that it selects and those whose subdomain names it.
    pub pods: Vec<Arc<Pod>>,
    /// Whether it may have a slice that we don't watch.
    pub unlabelled: Option<UnlabelledSlice>,
}

impl Sources {
    pub(super) fn of(service: Arc<Service>) -> Self {
        Self { service: Some(service), ..Self::default() }
    }

    /// `None` unless the Service exists and is headless.
    pub fn selection(&self) -> Option<&Selection> {
        match &self.service.as_ref()?.kind {
            ServiceKind::Headless(selection) => Some(selection),
            _ => None,
        }
    }

    /// The newest copy of each slice, by name.
    pub fn slices(&self) -> impl Iterator<Item = &Arc<Slice>> {
        self.slices.chunk_by(|a, b| a.key == b.key).map(|copies| &copies[0])
    }

    pub fn slice(&self, key: &Key) -> Option<&Arc<Slice>> {
        self.slices.get(self.position_of(key)).filter(|slice| slice.key == *key)
    }

    /// What a rebuild has to go through: its endpoints, Pods or slices, whichever are the most.
    pub fn size(&self) -> usize {
        self.endpoints.max(self.pods.len()).max(self.slices.len())
    }

    /// What a rebuild costs, counted in endpoints.
    pub(super) fn weight(&self) -> usize {
        self.size().max(self.ports / PORTS_PER_ENDPOINT)
    }

    pub(super) fn add_slice(&mut self, slice: Arc<Slice>) {
        let place = (&slice.key, Reverse(slice.version));
        let index =
            self.slices.partition_point(|other| (&other.key, Reverse(other.version)) < place);
        self.endpoints += slice.endpoints.len();
        self.ports += slice.ports.len();
        self.slices.insert(index, slice);
    }

    pub(super) fn remove_slice(&mut self, slice: &Arc<Slice>) {
        let first_copy = self.position_of(&slice.key);
        let from_there = &self.slices[first_copy..];
        if let Some(offset) = from_there.iter().position(|other| Arc::ptr_eq(other, slice)) {
            self.slices.remove(first_copy + offset);
            self.endpoints -= slice.endpoints.len();
            self.ports -= slice.ports.len();
        }
    }

    /// Whether there is nothing to keep beside the Service's own object, if that exists.
    pub(super) fn has_at_most_its_service(&self) -> bool {
        let has_doubt = self.service.is_some() && self.unlabelled.is_some();
        self.slices.is_empty() && self.pods.is_empty() && !has_doubt
    }

    fn position_of(&self, slice: &Key) -> usize {
        self.slices.partition_point(|other| other.key < *slice)
    }
}
