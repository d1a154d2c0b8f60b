//! Builds the server's parts from its settings.

use std::sync::Arc;

use super::config::{NameArgs, ServeArgs};
use crate::dns::wire::Responder;
use crate::ingest::feed::FeedStatus;
use crate::model::event::Coverage;
use crate::ops::explain::Explainer;
use crate::zone::{Writer, Zone};

pub fn writer(names: &NameArgs, zone: &Arc<Zone>, feeds: Vec<Coverage>) -> Writer {
    Writer::new(zone.clone(), names.rules(), feeds)
}

pub fn responder(args: &ServeArgs, zone: &Arc<Zone>) -> Responder {
    Responder {
        zone: zone.clone(),
        scope: args.names.scope(),
        ttl: args.ttl,
        negative_ttl: args.negative_ttl,
        allow: args.allow.clone(),
    }
}

pub fn explainer(names: &NameArgs, zone: &Arc<Zone>, feeds: Vec<Arc<FeedStatus>>) -> Explainer {
    Explainer::new(zone.clone(), names.rules(), feeds)
}
