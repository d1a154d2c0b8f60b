//! What the feeds bring, at debug level. Only names, versions and addresses are shown, since
//! the rest of an object may hold secrets.

use std::net::IpAddr;

use tracing::debug;

use crate::model::event::Event;
use crate::model::object::{Arrival, Object};
use crate::util::text::joined;

const MAX_ADDRESSES: usize = 8;

pub fn log(watch: &str, events: &[Event]) {
    for event in events {
        match event {
            Event::Reset => debug!(%watch, "a list begins"),
            Event::FromCache => {}
            Event::CaughtUp => debug!(%watch, "a watch has caught up with its list"),
            Event::Listed { version } => debug!(%watch, version, "a list is complete"),
            Event::Apply(arrival @ Arrival { id, version, .. }) => {
                debug!(kind = ?id.kind, object = %id.key, version, addresses = %joined(&first_addresses(arrival)), "received");
            }
            Event::Delete(Arrival { id, version, .. }) => {
                debug!(kind = ?id.kind, object = %id.key, version, "gone");
            }
        }
    }
}

fn first_addresses(arrival: &Arrival) -> Vec<IpAddr> {
    match &arrival.object {
        Some(Object::Pod(pod)) => pod.addresses.iter().take(MAX_ADDRESSES).copied().collect(),
        Some(Object::Slice(slice)) => {
            slice.endpoints.iter().take(MAX_ADDRESSES).map(|endpoint| endpoint.address).collect()
        }
        _ => Vec::new(),
    }
}
