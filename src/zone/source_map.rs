//! Each Service's sources. Most Services have a cluster IP and no slice that we watch, so those
//! take no more room here than a pointer.

use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;

use super::Sources;
use crate::model::object::{Key, Service};

enum Packed {
    Alone(Arc<Service>),
    Full(Box<Sources>),
}

impl Packed {
    fn read<T>(&self, read: impl FnOnce(&Sources) -> T) -> T {
        match self {
            Self::Alone(service) => read(&Sources::of(service.clone())),
            Self::Full(sources) => read(sources),
        }
    }
}

#[derive(Default)]
pub struct SourceMap(DashMap<Key, Packed, RandomState>);

impl SourceMap {
    /// An unknown Service has empty sources. The writer waits while `read` runs.
    pub fn read<T>(&self, service: &Key, read: impl FnOnce(&Sources) -> T) -> T {
        match self.0.get(service) {
            Some(entry) => entry.read(read),
            None => read(&Sources::default()),
        }
    }

    /// The Services whose sources `keep` picks, in no order.
    pub fn services_where(&self, keep: impl Fn(&Sources) -> bool) -> Vec<Key> {
        let kept = self.0.iter().filter(|entry| entry.read(&keep));
        kept.map(|entry| entry.key().clone()).collect()
    }

    /// Applies `change`, and then stores the sources in their smallest form, or not at all if they
    /// are empty.
    pub fn edit<T>(&self, service: &Key, change: impl FnOnce(&mut Sources) -> T) -> T {
        let mut entry =
            self.0.entry(service.clone()).or_insert_with(|| Packed::Full(Box::default()));
        let mut unpacked = None;
        let sources = match &mut *entry {
            Packed::Full(sources) => sources,
            Packed::Alone(service) => unpacked.insert(Box::new(Sources::of(service.clone()))),
        };
        let result = change(sources);
        match (sources.has_at_most_its_service(), sources.service.clone()) {
            (true, Some(service)) => *entry = Packed::Alone(service),
            (true, None) => {
                drop(entry);
                self.0.remove(service);
            }
            (false, _) => {
                if let Some(sources) = unpacked {
                    *entry = Packed::Full(sources);
                }
            }
        }
        result
    }
}
